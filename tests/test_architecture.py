"""A default image either starts on arm64, or the render says that it does not."""

import pytest

from render.config.settings import Images
from tests.commands.test_check import audit
from tests.ray.specs import OPENSHIFT, client, containers, ray
from tests.reports import analysed
from tests.samples import STORE
from tests.support import load, render, rendered

ARCH = "kubernetes.io/arch"
ON_ARM = {"nodeSelector": {ARCH: "arm64"}}
TERM = {"matchExpressions": [{"key": ARCH, "operator": "In", "values": ["amd64", "arm64"]}]}
REQUIRED = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [TERM]}}
PREFERRED = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": TERM}]}


def said(*inputs, **settings):
    found = analysed(rendered(*inputs, **settings)).render_findings
    return [str(each) for each in found if "only for amd64" in each.message]


def test_each_default_image_was_checked_against_its_build_files():
    """Before you change this list, see that upstream publishes the image for arm64."""
    assert set(Images("feast")) - {"feast", None} == {
        "docker.io/fullstorydev/grpcurl:v1.9.1-alpine",
        "docker.io/library/alpine:3.23",
        "docker.io/library/busybox:1.37.0",
        "docker.io/library/nginx:1.30-alpine",
        "registry.k8s.io/kubectl:v1.34.1",
        "quay.io/openshift/origin-oauth-proxy:4.17",  # amd64 only
    }


@pytest.mark.parametrize(
    "head",
    [
        ON_ARM,
        {"affinity": {"nodeAffinity": REQUIRED}},
        {"affinity": {"nodeAffinity": PREFERRED}},
        {"tolerations": [{"key": ARCH, "value": "arm64", "effect": "NoSchedule"}]},
        containers(image="rayproject/ray:2.61.0-py312-aarch64"),
    ],
)
def test_a_head_for_arm64_is_told_of_oauth_proxy(head):
    [warning] = said(ray(head=head), **OPENSHIFT)
    assert "origin-oauth-proxy" in warning and "arm64 nodes" in warning
    assert not said(ray(head=head), images={"oauthProxy": "corp/oauth-proxy"}, **OPENSHIFT)
    assert not said(ray(head=head), ray={"https": True})


def test_only_check_mentions_it_while_any_node_may_get_the_head():
    assert not said(ray(worker=ON_ARM), **OPENSHIFT)
    assert "only for amd64" in audit(render(ray(), **OPENSHIFT), "note")
    pinned = ray(head={"nodeSelector": {ARCH: "amd64"}})
    assert "only for amd64" not in audit(render(pinned, **OPENSHIFT), "note")


@pytest.mark.parametrize(("version", "warnings"), [("0.60.0", 1), ("0.61.0", 0)])
def test_feast_has_an_image_for_arm64_from_0_61(version, warnings):
    [store] = load(STORE)
    store["spec"]["services"] = {"onlineStore": {"server": ON_ARM}}
    assert len(said(store, feast={"version": version})) == warnings


def test_a_users_own_container_is_not_judged():
    own = client(image="quay.io/openshift/origin-oauth-proxy:4.17")
    own["spec"]["template"]["spec"] |= ON_ARM
    assert not said(ray(), own)
