"""The commands of docs/migrating.md, with the real kubectl and API server."""

import json
import os
import subprocess

import pytest

from tests.docs import examples
from tests.hosts.support import ray, store, write
from tests.support import SEED, config
from tests.system.harness.tools import need

TEXT = {"capture_output": True, "text": True, "timeout": 300}
KINDS = "all,secrets,configmaps,pvc,sa,roles,rolebindings,networkpolicies,rayclusters"


@pytest.fixture
def shell(api, tmp_path, request):
    """Runs commands in a namespace of their own, in place of `ml`."""
    need("kubectl")
    namespace = request.node.name.replace("_", "-")[:40].rstrip("-")
    env = os.environ | {"KUBECONFIG": str(api.kubeconfig), "TLS_RENDER_SEED": SEED}

    def run(script):
        command = ["bash", "-eo", "pipefail", "-c", script.replace("-n ml", f"-n {namespace}")]
        done = subprocess.run(command, env=env | {"HOME": str(tmp_path)}, cwd=tmp_path, **TEXT)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(f"kubectl create namespace {namespace}")
    write(tmp_path, {"app/tls-render.yaml": config(namespace=namespace)})
    return run


def test_removing_it_leaves_nothing(shell, tmp_path):
    write(tmp_path / "app", {"ray.yaml": ray(), "store.yaml": store()})
    everything = f"kubectl -n ml get {KINDS},clusterroles,clusterrolebindings -o yaml"
    before = shell(everything).count("tls-render")
    shell("tls-render build app | kubectl apply -f -")
    assert shell(everything).count("tls-render") > before + 20

    shell(examples("docs/migrating.md", "sh", "## Removing")[0])

    assert shell(everything).count("tls-render") == before
    assert "create-cert" not in shell("kubectl -n ml get raycluster training -o yaml")


def with_a_claim():
    spec = store()
    claim = {"create": {}, "mountPath": "/data"}
    spec["spec"]["services"]["onlineStore"]["persistence"] = {"file": {"pvc": claim}}
    return spec


def test_removing_it_keeps_the_data(shell, tmp_path):
    write(tmp_path / "app", {"store.yaml": with_a_claim()})
    shell("tls-render build app | kubectl apply -f -")

    shell(examples("docs/migrating.md", "sh", "## Removing")[0])

    assert shell("kubectl -n ml get deployments -o name") == ""
    kept = json.loads(shell("kubectl -n ml get pvc feast-example-online -o json"))
    assert "deletionTimestamp" not in kept["metadata"]


def test_a_claim_of_the_operator_is_kept(shell, tmp_path):
    write(tmp_path / "app", {"store.yaml": with_a_claim()})
    owner = json.loads(shell("kubectl -n ml create -f app/store.yaml -o json"))
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    made = {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "feast-example-online", "ownerReferences": [reference]},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "5Gi"}}},
    }
    write(tmp_path, {"claim.yaml": made})
    uid = json.loads(shell("kubectl -n ml create -f claim.yaml -o json"))["metadata"]["uid"]
    script = examples("docs/migrating.md", "sh", "## From the Feast")[0]

    # No garbage collector runs here, so nothing would end a wait for it.
    shell(script.replace("--cascade=foreground", ""))

    kept = json.loads(shell("kubectl -n ml get pvc feast-example-online -o json"))["metadata"]
    assert kept["uid"] == uid and "ownerReferences" not in kept
    assert "claimName: feast-example-online" in shell("kubectl -n ml get deployment -o yaml")
