"""`client`: real Feast and Ray clients, on a machine that has only the exported folder."""

import io
import os
import subprocess
import tarfile

import pytest

from tests.hosts.support import builtin, overlay
from tests.samples import RAY, STORE, app, client_ca, git, snapshot, today
from tests.support import OTHER_SEED, SEED, dump, load, render, run
from tests.system.feast_support import (
    EVERYTHING,
    demo_store,
    materialize,
    read_features,
    start_servers,
)
from tests.system.harness.manifests import pod
from tests.system.harness.tools import need
from tests.system.ray_support import PATIENCE, TASK, ray_cluster, start_ray

# No kubelet runs, so this plays `kubectl -n NAMESPACE port-forward service/NAME LOCAL:REMOTE`.
KUBECTL = """#!/usr/bin/env python
import asyncio, sys

_, _, namespace, verb, service, ports = sys.argv
local, remote = map(int, ports.split(":"))
assert verb == "port-forward"

async def copy(reader, writer):
    try:
        while data := await reader.read(65536):
            writer.write(data)
    finally:
        writer.close()

async def forward(reader, writer):
    host = service.removeprefix("service/") + f".{namespace}.svc.cluster.local"
    far_reader, far_writer = await asyncio.open_connection(host, remote)
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)

async def main():
    server = await asyncio.start_server(forward, "127.0.0.1", local)
    print("Forwarding", flush=True)
    await server.serve_forever()

asyncio.run(main())
"""
CONNECT = """
cd /tmp && chmod +x kubectl && PATH=/tmp:$PATH
sh "my kit/connect.sh" >log 2>&1 &
wanted=$(grep -c port-forward "my kit/connect.sh")
until [ "$(grep -c Forwarding log)" = "$wanted" ]; do sleep 0.1; done
"""


def laptop(cluster, name, folder, seed):
    """A pod with the folder, moved and connected. Returns it, and what env.sh gives its shell."""
    out = folder.parent / f"kit-{name}"
    run("client", "demo", folder, "--out", out, seed=seed)
    (folder.parent / "kubectl").write_text(KUBECTL)
    with tarfile.open(mode="w", fileobj=(archive := io.BytesIO())) as tar:
        tar.add(out, "my kit")
        tar.add(folder.parent / "kubectl", "kubectl")
    played = cluster.start(pod(name, namespace="home")).wait_ready()
    played.exec("main", ["tar", "-xoC", "/tmp"], stdin=archive.getvalue(), check=True)
    played.exec("main", ["sh", "-c", CONNECT], check=True)
    shell = played.exec("main", ["bash", "-c", '. "/tmp/my kit/env.sh" && env -0'], check=True)
    return played, dict(line.split("=", 1) for line in shell.stdout.split("\0") if line)


def test_a_real_feast_client(cluster, tmp_path):
    folder = app(tmp_path / "app", demo_store())
    materialize(start_servers(cluster, load(run("build", folder).stdout))["feast-demo"])
    played, env = laptop(cluster, "ours", folder, SEED)
    assert read_features(played, env=env) == EVERYTHING
    played, env = laptop(cluster, "theirs", folder, OTHER_SEED)
    assert "CERTIFICATE_VERIFY_FAILED" in read_features(played, "registry", env=env)["registry"]


def test_a_real_ray_client(cluster, tmp_path):
    folder = app(tmp_path / "app", ray_cluster(), ray={"tokenAuth": True})
    ray = start_ray(cluster, load(run("build", folder).stdout))

    def run_task(name, seed):
        played, env = laptop(cluster, name, folder, seed)
        env["RAY_CLIENT_RECONNECT_GRACE_PERIOD"] = "0"
        command = ["python", "-c", TASK, env["RAY_ADDRESS"]]
        return played.exec("main", command, env=env, timeout=PATIENCE)

    done = run_task("ours", SEED)
    assert done.stdout.splitlines()[-1:] == [ray.worker.host.name], done.stderr
    assert "CERTIFICATE_VERIFY_FAILED" in run_task("theirs", OTHER_SEED).stderr


def test_a_ca_that_only_the_cluster_has_is_fetched_with_kubectl(api, tmp_path):
    folder = app(tmp_path / "app", STORE, namespace="laptops", issuer={"type": "openshift"})
    injected = load(run("build", folder).stdout).one("ConfigMap", "feast-example-client-ca")
    injected["data"] = {"service-ca.crt": client_ca(render(STORE, now=today())).decode()}
    said = run("client", "example", folder, "--out", tmp_path / "kit", seed=None).stdout
    assert "You need a route to feast-example-online.laptops.svc.cluster.local" in said

    def connect():
        env = os.environ | {"KUBECONFIG": str(api.kubeconfig), "HOME": str(tmp_path)}
        return subprocess.run(["sh", tmp_path / "kit/connect.sh"], env=env, capture_output=True)

    assert b"not found" in connect().stderr
    assert api.apply([injected], dry_run=False) == []
    assert connect().returncode == 0
    assert (tmp_path / "kit/online-ca.crt").read_text() == injected["data"]["service-ca.crt"]


def test_under_cert_manager_ray_asks_for_a_certificate(api, tmp_path):
    folder = app(tmp_path / "app", RAY, issuer={"type": "cert-manager"})
    run("client", "training", folder, "--out", tmp_path / "kit", seed=None)
    [request] = load((tmp_path / "kit/certificate.yaml").read_text())
    assert api.apply([request]) == []
    assert request["spec"]["issuerRef"]["name"] in load(run("build", folder).stdout).names("Issuer")
    script = (tmp_path / "kit/connect.sh").read_text()
    assert script.count(f"get secret {request['spec']['secretName']} ") == 3


@pytest.mark.parametrize("mode", ["standalone", "operator"])
def test_a_feast_folder_holds_no_key(tmp_path, mode):
    run("client", "example", app(tmp_path / "app", feast={"mode": mode}), "--out", tmp_path / "kit")
    [config] = load((tmp_path / "kit/feature_store.yaml").read_text())
    assert config["online_store"]["path"] == "https://localhost:6566"
    assert (tmp_path / "kit/online-ca.crt").read_bytes() == client_ca(render(STORE, now=today()))
    assert not any(b"PRIVATE KEY" in data for data in snapshot(tmp_path / "kit").values())


def test_a_ray_folder_is_private_and_uses_the_external_host(tmp_path):
    git(tmp_path, "init")
    folder = app(tmp_path / "app", ingressDomain="apps.example.com")
    for _ in range(2):
        run("client", "RayCluster/ml/training", folder, "--out", tmp_path / "kit")
    files = snapshot(tmp_path / "kit")
    assert [path.name for path, data in files.items() if b"PRIVATE KEY" in data] == ["tls.key"]
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}
    assert "kit" not in git(tmp_path, "status", "--short")
    assert b"=ray://rayclient-training-ml.apps.example.com:443" in files[tmp_path / "kit/env.sh"]


def test_refusals(tmp_path):
    folder = app(tmp_path, STORE, RAY.replace("training", "example"))
    before = snapshot(tmp_path)
    for name, out, said in (
        ("example", "kit", "Write FeatureStore/ml/example or RayCluster/ml/example."),
        ("other", "kit", "the input has no such FeatureStore or Ray cluster"),
        ("FeatureStore/example", ".", "holds other files"),
    ):
        assert said in run("client", name, folder, "--out", tmp_path / out, code=1).stderr
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("role", ["generators", "transformers"])
def test_an_overlay_that_patches_what_we_made_gives_the_same_folder(tmp_path, role):
    need("kustomize")
    spec = {"issuer": {"trustDomain": "prod"}}
    plain = app(tmp_path / "plain", **spec)
    edit = {"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"revisionHistoryLimit": 2}}
    edit["metadata"] = {"name": "feast-example", "namespace": "ml"}
    files = {"after.yaml": builtin("PatchTransformer", patch=dump(edit))}
    fields = {"transformers": ["tls-render.yaml", "after.yaml"]}
    if role == "generators":
        fields = {"resources": None, role: ["tls-render.yaml"], "transformers": ["after.yaml"]}
        spec["resources"] = ["specs.yaml"]
    patched = overlay(tmp_path, STORE, RAY, spec=spec, files=files, **fields)

    def export(name, folder):
        run("client", name, folder, "--out", tmp_path / "kit")
        return snapshot(tmp_path / "kit")

    for name in ("example", "training"):
        assert export(name, patched) == export(name, plain)


def test_rendered_output_is_refused_since_it_lacks_its_config(tmp_path):
    rendered = run("build", app(tmp_path / "app", issuer={"trustDomain": "prod"})).stdout
    done = run("client", "training", "-", "--out", tmp_path / "kit", stdin=rendered, code=1)
    assert "is already rendered" in done.stderr and not (tmp_path / "kit").exists()


def test_an_export_leaves_nothing_of_the_one_before(tmp_path):
    folder = app(tmp_path / "app", ray={"tokenAuth": True})
    for kit, names in (("a", ["example", "training"]), ("b", ["training", "example"])):
        for name in names:
            run("client", name, folder, "--out", tmp_path / kit)
    ray, feast = ({path.name for path in snapshot(tmp_path / kit)} for kit in "ab")
    assert ray & feast == {".gitignore", "connect.sh", "env.sh"} and "tls.key" in ray


def test_the_variables_find_their_folder_whatever_cdpath_says(tmp_path):
    run("client", "training", app(tmp_path / "app"), "--out", tmp_path / "my kit")
    script = 'CDPATH=.; . "my kit/env.sh"; cat "$RAY_TLS_CA_CERT"'
    read = subprocess.check_output(["bash", "-c", script], cwd=tmp_path)
    assert read == (tmp_path / "my kit/ca.crt").read_bytes()
