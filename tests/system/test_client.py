"""`client`: what the exported folder holds. test_client_laptop.py has real clients use it."""

import base64
import json
import os
import subprocess

import pytest

from tests.docs import examples
from tests.hosts.support import builtin, overlay
from tests.samples import RAY, STORE, app, client_ca, git, snapshot, today
from tests.support import dump, load, render, run
from tests.system.feast_support import demo_store
from tests.system.harness.crds import crd
from tests.system.harness.tools import need
from tests.system.harness.waiting import wait_for
from tests.system.ray_support import issue_certificates


class Laptop:
    """A user of the real API server who has the rights that the manual lists, and no seed."""

    def __init__(self, api, folder, namespace, secrets=()):
        self._folder, self._namespace = folder, namespace
        [role] = load(examples("docs/laptop.md", "yaml", "## Rights")[0])
        role["metadata"]["namespace"] = namespace
        if secrets:
            certificates = {"apiGroups": ["cert-manager.io"], "resources": ["certificates"]}
            reads = {"apiGroups": [""], "resources": ["secrets"], "resourceNames": secrets}
            role["rules"] += [certificates | {"verbs": ["create"]}, reads | {"verbs": ["get"]}]
        binding = {key: role[key] for key in ("apiVersion", "metadata")} | {
            "kind": "RoleBinding",
            "roleRef": {"kind": "Role", "name": role["metadata"]["name"]},
            "subjects": [{"kind": "User", "name": "laptop"}],
        }
        assert api.apply([role, binding], dry_run=False) == []
        wait_for(
            lambda: api.allows("laptop", "get", "services", namespace=namespace),
            60,
            lambda: "the role is not in force",
        )
        config = json.loads(api.kubeconfig.read_text())
        config["users"][0]["user"]["as"] = "laptop"
        (kubeconfig := api.kubeconfig.with_name("laptop")).write_text(json.dumps(config))
        self._env = os.environ | {"KUBECONFIG": str(kubeconfig), "HOME": str(folder)}

    def shell(self, script):
        options = {"env": self._env, "cwd": self._folder, "text": True, "capture_output": True}
        return subprocess.run(["sh", "-c", script], **options)

    def connect(self):
        """Run connect.sh up to its port forwards, which need a kubelet."""
        return self.shell((self._folder / "connect.sh").read_text().partition("pids=\n")[0])

    def is_refused(self, secret):
        return "Forbidden" in self.shell(f"kubectl -n {self._namespace} get secret {secret}").stderr


def issued(api, certificate, revision, ca):
    """Play cert-manager, which leaves a CertificateRequest for each revision that it issues."""
    name, namespace = (certificate["metadata"][key] for key in ("name", "namespace"))
    marks = {"name": name, "revision": str(revision)}
    metadata = {"name": f"{name}-{revision}", "namespace": namespace}
    metadata["annotations"] = {f"cert-manager.io/certificate-{k}": v for k, v in marks.items()}
    request = certificate | {"kind": "CertificateRequest", "metadata": metadata}
    request["status"] = {"ca": base64.b64encode(ca).decode()}
    assert api.apply([request], dry_run=False) == []
    api.patch_status(certificate, {"revision": revision})


@pytest.mark.parametrize("issuer", ["local", "cert-manager", "openshift"])
def test_a_feast_laptop_needs_no_right_to_a_private_key(api, tmp_path, issuer):
    namespace, ca = f"feast-{issuer}", client_ca(render(STORE, now=today()))
    folder = app(tmp_path / "app", STORE, namespace=namespace, issuer={"type": issuer})
    arguments = "client", "example", folder, "--out", tmp_path / "kit"
    said = run(*arguments, seed=None, env={"HOME": tmp_path}).stdout
    assert ("You need a route to feast-example-online" in said) == (issuer != "local")
    laptop = Laptop(api, tmp_path / "kit", namespace)
    assert laptop.connect().returncode != 0

    built = load(run("build", folder).stdout)
    if issuer == "openshift":
        built.one("ConfigMap", "feast-example-client-ca")["data"] = {"service-ca.crt": ca.decode()}
    stored = [each for kind in ("ConfigMap", "Secret", "Certificate") for each in built.all(kind)]
    assert api.apply(stored, dry_run=False) == []
    if issuer == "cert-manager":
        (crds := tmp_path / "crds").mkdir()
        (crds / "a.json").write_text(
            json.dumps(crd("cert-manager.io", "CertificateRequest", ["v1"]))
        )
        api.install_crds(crds)
        assert "Has it been issued?" in laptop.connect().stderr
        for each in built.all("Certificate"):
            issued(api, each, 1, b"retired")
            issued(api, each, 2, ca)
    done = laptop.connect()
    assert done.returncode == 0, done.stderr
    assert {path.read_bytes() for path in (tmp_path / "kit").glob("*-ca.crt")} == {ca}
    assert laptop.is_refused("feast-example-online-tls")


def test_under_cert_manager_a_ray_laptop_reads_only_its_own_key_and_the_token(api, tmp_path):
    folder = app(tmp_path / "app", RAY, namespace="ray-laptop", issuer={"type": "cert-manager"})
    run("client", "training", folder, "--out", tmp_path / "kit", seed=None)
    built = load(run("build", folder).stdout)
    [request] = load((tmp_path / "kit/certificate.yaml").read_text())
    own = request["spec"]["secretName"]
    laptop = Laptop(api, tmp_path / "kit", "ray-laptop", [own, "training"])
    assert laptop.shell("kubectl apply -f certificate.yaml").returncode == 0

    built.append(request)
    secrets = issue_certificates(built)
    token = secrets[0] | {"stringData": {"auth_token": "KubeRay's"}}
    token["metadata"] = token["metadata"] | {"name": "training"}
    assert api.apply([*secrets, token], dry_run=False) == []
    api.patch_status(request, {"conditions": [{"type": "Ready", "status": "True"}]})
    done = laptop.connect()
    assert done.returncode == 0, done.stderr
    [mine] = (each["stringData"] for each in secrets if each["metadata"]["name"] == own)
    assert {name: (tmp_path / "kit" / name).read_text() for name in mine} == mine
    assert laptop.is_refused(request["spec"]["issuerRef"]["name"])

    # The manual reads env.sh while connect.sh is still at work, maybe after another cluster's.
    script = "mv ray_auth_token later; RAY_AUTH_TOKEN=other; . ./env.sh; mv later ray_auth_token"
    done = laptop.shell(script + '; cat "$RAY_AUTH_TOKEN_PATH"; printf %s "${RAY_AUTH_TOKEN-}"')
    assert (done.stdout, done.stderr) == ("KubeRay's", "")


def test_a_ray_certificate_that_the_seed_gives_needs_the_seed(tmp_path):
    arguments = "client", "training", app(tmp_path / "app"), "--out", tmp_path / "kit"
    said = run(*arguments, seed=None, env={"HOME": tmp_path}, code=1).stderr
    assert "there is no seed" in said and not (tmp_path / "kit").exists()


def test_a_servers_own_secret_is_never_fetched(tmp_path):
    store = demo_store(
        services={"onlineStore": {"server": {"tls": {"secretRef": {"name": "own"}}}}}
    )
    arguments = "client", "demo", app(tmp_path / "app", store), "--out", tmp_path / "kit"
    assert "tls.crt of Secret ml/own, and save it here as online-ca.crt" in run(*arguments).stdout
    (tmp_path / "kit/online-ca.crt").write_text("from its owner")
    run(*arguments)
    assert "secret" not in (tmp_path / "kit/connect.sh").read_text()
    assert (tmp_path / "kit/online-ca.crt").read_text() == "from its owner"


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
