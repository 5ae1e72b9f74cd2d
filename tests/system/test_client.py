"""`client`: what the exported folder holds. test_client_laptop.py has real clients use it."""

import os
import subprocess

import pytest

from tests.hosts.support import builtin, overlay
from tests.samples import RAY, STORE, app, client_ca, git, snapshot, today
from tests.support import dump, load, render, run
from tests.system.harness.tools import need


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
