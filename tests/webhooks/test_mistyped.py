"""Whatever stands in a field that these steps read, the answer is output or a message."""

import copy
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from render.problems import Failure
from tests.mutation import paths
from tests.support import render
from tests.trust.support import CORP, TRUST, only, subscription
from tests.webhooks import test_adoption as adoption
from tests.webhooks.support import CALLERS, caller, calling, certificate, server, service

WRONG = (None, "", "a/b", 7, True, [], [None], ["a"], [{}], {}, {"a": None})
ASKING = {TRUST: "true", "tls-render.dev/watch-namespaces": "a"}
OPERATOR = server(
    annotations=ASKING,
    env=[{"name": "WATCH_NAMESPACE", "value": ""}],
    envFrom=[{"secretRef": {"name": "a"}}],
)
CALLING = [caller(calling(caBundle="Cg=="), kind=kind) for kind in CALLERS]
LEAF = certificate(issuer="ca", usages=["server auth"], secretTemplate={"labels": {"a": "b"}})
INPUTS = {
    "annotated": [service(), OPERATOR, subscription(config={"env": []}), *CALLING],
    "cert-manager": [
        *adoption.OPERATOR[:3],
        adoption.ROOT,
        adoption.CA_ISSUER,
        LEAF,
        adoption.ASKS,
    ],
    "service-ca": [*adoption.ASKS_SERVICE_CA, adoption.CA_MAP | {"data": {"a": "b"}}],
}


def render_with(name, path, value, issuer):
    holder = objects = copy.deepcopy(INPUTS[name])
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    proxy = {"http": "http://proxy:3128"}
    return render(objects, adopt=True, issuer={"type": issuer}, trust=only(CORP), proxy=proxy)


@pytest.mark.slow
@pytest.mark.parametrize("name", INPUTS)
@settings(max_examples=100)
@given(st.data(), st.sampled_from(WRONG), st.sampled_from(["local", "openshift", "cert-manager"]))
def test_a_mistyped_field_never_crashes(name, data, value, issuer):
    path = data.draw(st.sampled_from([path for path in paths(INPUTS[name]) if len(path) > 1]))
    with suppress(Failure):
        assert render_with(name, path, value, issuer)
