"""Each operator of a label selector, on labels that are known wholly or in part."""

import pytest

from render.connections.labels import Labels
from render.manifests.resource import Resource
from tests.connections.support import Said, caller, policy
from tests.ray.specs import ray

LABELS = Labels({"tier": "web"}), Labels({"tier": "db"}), Labels({}), Labels({}, is_partial=True)


@pytest.mark.parametrize(
    ("expression", "answers"),
    [
        ({"operator": "In", "values": ["web"]}, [True, False, False, None]),
        ({"operator": "NotIn", "values": ["web"]}, [False, True, True, None]),
        ({"operator": "Exists"}, [True, True, False, None]),
        ({"operator": "DoesNotExist"}, [False, False, True, None]),
    ],
)
def test_each_operator(expression, answers):
    selector = Resource({"matchExpressions": [{"key": "tier", **expression}]}).root
    assert [each.match(selector) for each in LABELS] == answers


@pytest.mark.parametrize(("key", "is_blocked"), [("app", True), ("quarantined", False)])
def test_a_policy_admits_only_the_pods_that_lack_a_label(key, is_blocked):
    peer = {"podSelector": {"matchExpressions": [{"key": key, "operator": "DoesNotExist"}]}}
    said = Said(ray(), caller("http://demo-head-svc:8265"), policy(ingress=[{"from": [peer]}]))
    assert ("error blocked-by-policy" in said.found) is is_blocked
