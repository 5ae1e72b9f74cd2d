"""The corners of NetworkPolicy that random policies rarely reach, and what the input can't tell."""

import pytest

from render.connections.labels import Labels
from render.connections.policies import OUTSIDE, Peer, unseen_pod
from render.manifests.resource import Resource
from tests.connections.support import resource
from tests.connections.test_policies import network

FROM_WEB = [{"from": [{"podSelector": {"matchLabels": {"app": "web"}}}]}]


def pod(labels=None, namespace="ml", **spec):
    return Peer(namespace, Labels(labels or {}), Resource({"spec": spec})["spec"])


def policy(ingress, selector=None):
    spec = {"podSelector": selector or {}, "ingress": ingress}
    return resource("networking.k8s.io/v1", "NetworkPolicy", namespace="ml", spec=spec)


def admits(policies, source, target=None, port=80):
    return network(policies).ingress(source, target or pod(), port).is_admitted


@pytest.mark.parametrize(("port", "expected"), [(79, False), (80, True), (82, True), (83, False)])
def test_a_range_includes_both_its_ends(port, expected):
    assert (
        admits([policy([{"ports": [{"port": 80, "endPort": 82}]}])], pod(), port=port) is expected
    )


def test_no_policy_guards_a_pod_on_the_hosts_network():
    assert admits([policy([])], pod()) is False
    assert admits([policy([])], pod(), pod(hostNetwork=True)) is True


def test_plugins_differ_on_a_caller_on_the_hosts_network():
    assert admits([policy(FROM_WEB)], pod(hostNetwork=True)) is None
    assert admits([policy([])], pod(hostNetwork=True)) is False


def test_a_policy_that_only_may_select_a_pod_gives_no_verdict():
    closed = [policy([], {"matchLabels": {"ray.io/cluster": "job-abcde"}})]
    unsure = [policy([], {"matchExpressions": [{"key": "a", "operator": "Exists"}]})]
    assert admits(closed, pod(), pod({"ray.io/cluster": "job-abcde"})) is False
    assert admits(unsure, pod(), Peer("ml", Labels({}, is_partial=True))) is None


def test_no_selector_admits_a_machine_outside_the_cluster():
    assert admits([policy([{"from": [{"namespaceSelector": {}}]}])], OUTSIDE) is False
    assert admits([policy([{"from": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]}])], OUTSIDE) is None


def test_a_namespaces_labels_are_known_only_from_its_object():
    by_team = policy([{"from": [{"namespaceSelector": {"matchLabels": {"team": "a"}}}]}])
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "other"}}
    assert admits([by_team], pod(namespace="other")) is None
    assert admits([by_team, namespace], pod(namespace="other")) is False


def test_not_in_selects_a_pod_that_lacks_the_label():
    others = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["web"]}]}
    assert admits([policy([], others)], pod(), pod()) is False
    assert admits([policy([], others)], pod(), pod({"app": "web"})) is True


def test_an_unseen_pod_may_have_any_label_but_those_ruled_out():
    anywhere = [{"from": [FROM_WEB[0]["from"][0] | {"namespaceSelector": {}}]}]
    assert admits([policy(anywhere)], unseen_pod()) is None
    assert admits([policy(anywhere)], unseen_pod(never=("app=",))) is False
