"""Upstream's samples, in both modes."""

import pytest

from tests.feast.specs import CORPUS, everything
from tests.support import render, run


@pytest.mark.parametrize("mode", ["standalone", "operator"])
@pytest.mark.parametrize("path", CORPUS, ids=lambda path: path.stem)
def test_a_sample_renders_and_then_stays_as_it_is(path, mode):
    objects = render(path, feast={"mode": mode})
    assert bool(objects.all("FeatureStore")) == (mode == "operator")
    assert render(objects.text, feast={"mode": mode}).text == objects.text


def test_the_samples_are_found(shared):
    assert len(CORPUS) >= 35


@pytest.mark.parametrize("issuer", ["local", "openshift", "cert-manager"])
def test_the_audit_finds_no_fault(issuer):
    objects = render(everything(), issuer={"type": issuer})
    run("check", "--now", "2026-12-01", "-", stdin=objects.text)
