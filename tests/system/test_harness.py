"""The harness must be able to fail, or the tests that rest on it prove nothing."""

import base64
import socket

import pytest

from tests.support import load
from tests.system.harness import kuberay
from tests.system.harness.apiserver import reserved_port
from tests.system.harness.certs import self_signed
from tests.system.harness.crds import write_stand_ins
from tests.system.harness.manifests import pod
from tests.system.harness.tools import SHARED
from tests.system.harness.waiting import wait_for
from tests.system.harness.webhook import REFUSAL, refusing_webhook


def config_map(name, namespace="default", **fields):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, **fields}


def test_strict_validation_rejects_unknown_fields(api, crds):
    template = {"spec": {"containers": [{"name": "ray", "image": "ray"}]}}
    ray = {
        "apiVersion": "ray.io/v1",
        "kind": "RayCluster",
        "metadata": {"generateName": "ray-", "namespace": "new"},
        "spec": {"headGroupSpec": {"template": template}},
    }
    assert api.apply([config_map("good"), ray]) == []
    assert api.get(config_map("good")) is None
    errors = api.apply([config_map("bad", surprise={}), ray | {"surprise": {}}])
    assert ["surprise" in error for error in errors] == [True, True]
    # Only upstream's CRD knows what a spec holds.
    ray["spec"]["surprise"] = True
    assert ("surprise" in str(api.apply([ray]))) == crds.is_relative_to(SHARED)


def test_the_stand_in_crds_serve_what_upstreams_do(shared, tmp_path):
    def outline(file):
        spec = load(file.read_text("utf-8"))[0]["spec"]
        versions = {each["name"]: each["storage"] for each in spec["versions"] if each["served"]}
        return spec["group"], spec["names"]["kind"], spec["scope"], versions

    ours, theirs = (
        {file.name: outline(file) for file in folder.glob("*.yaml")}
        for folder in (write_stand_ins(tmp_path), shared / "crds")
    )

    assert ours == theirs


def test_pod_security_tells_restricted_from_not(api):
    assert "runAsNonRoot" in api.restricted_violations(pod("lax"))[0]
    security = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    assert api.restricted_violations(pod("strict", securityContext=security)) == []


@pytest.mark.parametrize(
    ("name", "served_name", "outcome"),
    [("right", "right.hooks.svc", REFUSAL), ("wrong", "localhost", "not wrong.hooks.svc")],
)
def test_the_api_server_verifies_a_webhook_by_its_service_name(api, name, served_name, outcome):
    certificate, key = self_signed(served_name)
    reference = {"name": name, "namespace": "hooks"}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    webhook = {
        "name": "test.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
        "rules": [{**rule, "operations": ["CREATE"]}],
        "clientConfig": {
            "service": reference,
            "caBundle": base64.b64encode(certificate.encode()).decode(),
        },
    }
    configuration = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [webhook],
    }
    with refusing_webhook(certificate, key) as port:
        api.route_to_loopback(reference, port)
        assert api.apply([configuration], dry_run=False) == []
        try:
            # The API server takes a moment to notice a new webhook.
            wait_for(
                lambda: outcome in "".join(api.apply([config_map("probe", name)])),
                60,
                lambda: api.apply([config_map("probe", name)]),
            )
        finally:
            api.delete([configuration])


def test_the_kuberay_stand_in_makes_valid_objects(api):
    ray = {"name": "ray", "image": "ray", "env": [{"name": "MINE", "value": "1"}]}
    group = {"template": {"spec": {"containers": [ray]}}}
    spec = {
        "authOptions": {"mode": "token"},
        "enableInTreeAutoscaling": True,
        "headGroupSpec": group,
        "workerGroupSpecs": [{"groupName": "small", **group}],
    }
    job = {"kind": "RayJob", "metadata": {"name": "train"}, "spec": {"rayClusterSpec": spec}}
    head, worker = kuberay.head_pod(job), kuberay.worker_pod(job)
    objects = kuberay.supporting_objects(job)
    assert api.apply([head, worker, kuberay.redis_cleanup_pod(job), *objects]) == []
    names = [item["metadata"]["name"] for item in objects]
    assert names == ["train-x7k2p-head-svc", "train-head-svc", "train-x7k2p"]
    wait_variables = [entry["name"] for entry in worker["spec"]["initContainers"][-1]["env"]]
    assert wait_variables == ["MINE", "RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "FQ_RAY_IP", "RAY_IP"]
    assert "MINE" not in str(head["spec"]["containers"][-1])


def test_a_reserved_port_serves_its_server_and_nobody_else():
    with reserved_port() as port:
        with socket.socket() as stranger, pytest.raises(OSError, match="in use"):
            stranger.bind(("127.0.0.1", port))
        with socket.create_server(("127.0.0.1", port)):
            socket.create_connection(("127.0.0.1", port), timeout=30).close()
