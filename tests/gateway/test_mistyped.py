"""A route with any one field of the wrong type renders, or gives a proper error."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from render.problems import Failure
from tests.feast.specs import store
from tests.gateway.specs import ON, route
from tests.gateway.test_passthrough import ONLINE, ingress, openshift_route, tls_route
from tests.mutation import REMOVED, mutated
from tests.support import render

ROUTES = [make(ONLINE, 443) for make in (route, tls_route, openshift_route, ingress)]
WRONG = [REMOVED, None, 1, True, "", "https", "a: b", [], [1], {}, {"a": [1]}]


@pytest.mark.slow
@settings(max_examples=100)
@given(st.data(), st.sampled_from(ROUTES), st.sampled_from(WRONG))
def test_a_mistyped_route_never_crashes(data, original, value):
    changed = original | {"spec": mutated(data, original["spec"], value)}
    with suppress(Failure):
        assert render(store(), changed, **ON).one(original["kind"])["spec"] == changed["spec"]
