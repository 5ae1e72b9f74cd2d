"""`diff` names the callers of Serve that `ray.https` cuts off, and the steps that spare them."""

from itertools import pairwise

import pytest

from render.workloads.ray.spec.names import Names
from tests.ray.specs import client, containers, env, ray
from tests.samples import app
from tests.support import run

CONFIG = "grpc_options: {port: 9000, grpc_servicer_functions: [greeter.add]}\napplications: []\n"
SERVICE = ray("RayService", "chat", job={"serveConfigV2": CONFIG})
CEASE = "Calls that cease to work"


def caller(address):
    mounts = [{"name": "ca", "mountPath": "/ca"}]
    given = env(CHAT_URL=address, SSL_CERT_FILE="/ca/ca.crt")
    deployment = client(name="web", env=given, volumeMounts=mounts)
    secret = {"secretName": Names("RayService", "chat").ca_secret}
    secret["items"] = [{"key": "ca.crt", "path": "ca.crt"}]
    deployment["spec"]["template"]["spec"]["volumes"] = [{"name": "ca", "secret": secret}]
    del deployment["metadata"]["annotations"]
    return deployment


def admitting(**rule):
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": "own"},
        "spec": {"podSelector": {}, "ingress": [{"from": [{"podSelector": {}}], **rule}]},
    }


@pytest.fixture
def diff(tmp_path):
    def compare(old, new, *options):
        """Each side is the value of ray.https, then the input."""
        for name, (https, *inputs) in (("old", old), ("new", new)):
            app(tmp_path / name, *inputs, ray={"https": https})
        return run("diff", tmp_path / "old", tmp_path / "new", *options, code=1).stdout

    return compare


def test_both_ports_are_named_with_the_order_of_steps(diff):
    said = diff([False, SERVICE], [True, SERVICE]).partition(CEASE)[2]
    assert "RayService ml/chat: port 8000 closes at once to the callers of Ray Serve" in said
    assert "HTTPS on port 8444 answers only once the new cluster takes over" in said
    steps = ("First admit them to port 8000", "turn ray.https on", "move the callers", "Last, take")
    assert sorted(steps, key=said.index) == list(steps)
    assert "port 9000 closes at once to the callers of Ray Serve's gRPC, for good" in said


def test_the_comment_does_not_say_that_nothing_breaks(diff):
    said = diff([False, SERVICE], [True, SERVICE], "-o", "markdown")
    assert "Breaks" in said and "Nothing breaks" not in said and "8000" in said


def test_the_steps_cut_no_caller_off(diff):
    plain, secure = caller("http://chat-serve-svc:8000"), caller("https://chat-serve-svc:8444")
    both, grpc = (
        admitting(ports=[{"port": 8000}, {"port": 9000}]),
        admitting(ports=[{"port": 9000}]),
    )
    steps = [
        [False, SERVICE, plain],
        [False, SERVICE, plain, both],
        [True, SERVICE, plain, both],
        [True, SERVICE, secure, both],
        [True, SERVICE, secure, grpc],
    ]
    for old, new in pairwise(steps):
        assert CEASE not in diff(old, new)
    assert "Deployment ml/web" in diff(steps[0], [True, SERVICE, plain]).partition(CEASE)[2]


def test_a_caller_that_moves_in_the_same_sync_is_named(diff):
    plain, secure = caller("http://chat-serve-svc:8000"), caller("https://chat-serve-svc:8444")
    said = diff([False, SERVICE, plain], [True, SERVICE, secure]).partition(CEASE)[2]
    assert "Deployment ml/web: calls Ray Serve over HTTPS of RayService ml/chat" in said


def test_a_policy_that_names_no_port_provides_for_nobody(diff):
    assert "port 9000 closes" in diff([False, SERVICE], [True, SERVICE, admitting()])


def test_a_plain_cluster_counts_only_if_it_shows_that_it_serves(diff):
    serving = ray(head=containers(ports=[{"name": "serve", "containerPort": 8000}]))
    assert "once the cluster's pods are replaced" in diff([False, serving], [True, serving])
    assert CEASE not in diff([False, ray()], [True, ray()])


def test_a_new_service_has_no_callers_to_lose(diff):
    secure = caller("https://chat-serve-svc:8444")
    assert CEASE not in diff([True, ray()], [True, ray(), SERVICE, secure])
