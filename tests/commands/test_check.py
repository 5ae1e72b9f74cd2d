import base64
import json
import subprocess

import pytest

from render.manifests.parse import parse
from render.problems import Problems
from tests.reports import check
from tests.samples import RAY, STORE, app, online_secret, ray_ca
from tests.support import OTHER_SEED, TODAY, config, dump, load, render, run
from tests.system.harness import certs
from tests.system.harness.manifests import pod
from tests.system.harness.tools import need

WEBHOOK = """
apiVersion: v1
kind: Service
metadata:
  name: hook
  namespace: ml
  annotations: {tls-render.dev/serving-cert: hook-tls}
spec: {selector: {app: hook}, ports: [{port: 443, targetPort: 9443}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: hook, namespace: ml}
spec:
  template:
    metadata: {labels: {app: hook}}
    spec:
      containers:
      - name: hook
        args: [--tls-cert-file=/certs/tls.crt]
        volumeMounts: [{name: certs, mountPath: /certs}]
      volumes: [{name: certs, secret: {secretName: hook-tls}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: hook
  annotations: {tls-render.dev/inject-ca: ml/hook}
webhooks:
- name: hook.example.com
  clientConfig: {service: {namespace: ml, name: hook}}
"""


def client(name, annotation, target):
    made = pod(name)
    made["metadata"]["annotations"] = {f"tls-render.dev/{annotation}": target}
    return made


INPUTS = (
    STORE,
    RAY,
    WEBHOOK,
    client("a", "feast-client", "example"),
    client("b", "ray-client", "training"),
)


def audit(objects, severity="error"):
    found = check(parse(dump(objects).encode(), "", Problems()), TODAY, 30, None)
    return "\n".join(str(each) for each in found if each.severity == severity)


@pytest.fixture
def objects():
    return render(*INPUTS)


@pytest.fixture(scope="module")
def strangers():
    return render(*INPUTS, seed=OTHER_SEED)


@pytest.mark.parametrize("issuer", ["local", "openshift", "cert-manager"])
def test_what_we_render_has_no_fault(shared, issuer):
    for mode in ("standalone", "operator"):
        assert audit(render(*INPUTS, issuer={"type": issuer}, feast={"mode": mode})) == ""
    files = sorted(shared.glob("corpus/*/*.yaml"))
    faults = {f.name: audit(render(f, issuer={"type": issuer}, adopt=True)) for f in files}
    assert len(faults) > 90 and not any(faults.values()), faults


def test_a_key_that_is_not_the_certificates(objects):
    other = objects.one("Secret", "hook-tls")
    online_secret(objects)["data"]["tls.key"] = other["data"]["tls.key"]
    assert "online-tls: data[tls.key]: is not the key of tls.crt" in audit(objects)


def test_a_chain_that_does_not_verify(objects, strangers):
    online_secret(objects)["data"]["ca.crt"] = online_secret(strangers)["data"]["ca.crt"]
    assert "does not verify against ca.crt" in audit(objects)


def test_a_certificate_for_another_service(objects):
    objects.one("Secret", "hook-tls")["data"] = online_secret(objects)["data"]
    said = audit(objects)
    assert "is served at Service hook, but names feast-example-online" in said
    assert "calls hook.ml.svc, but" in said


@pytest.mark.parametrize(
    ("kind", "name", "field", "said"),
    [
        (
            "ValidatingWebhookConfiguration",
            "hook",
            "webhooks",
            "does not verify Secret ml/hook-tls",
        ),
        (
            "ConfigMap",
            "feast-example-client-ca",
            "data",
            "not verify Secret ml/feast-example-online",
        ),
    ],
)
def test_a_ca_from_another_seed(objects, strangers, kind, name, field, said):
    objects.one(kind, name)[field] = strangers.one(kind, name)[field]
    assert said in audit(objects)


def test_a_ray_client_from_another_seed(objects, strangers):
    [name] = [each for each in objects.names("Secret") if "ray-client" in each]
    objects.one("Secret", name)["data"] = strangers.one("Secret", name)["data"]
    assert f"does not verify Secret ml/{name}" in audit(objects)


def test_a_webhook_with_no_bundle(objects):
    del objects.one("ValidatingWebhookConfiguration")["webhooks"][0]["clientConfig"]["caBundle"]
    assert "caBundle: is missing" in audit(objects)


def test_a_path_that_is_not_mounted(objects):
    container = objects.one("Deployment", "hook")["spec"]["template"]["spec"]["containers"][0]
    container["args"] = ["--tls-cert-file=/certs/server.crt", "--key", "/keys/tls.key"]
    objects.one("Pod", "a")["spec"]["containers"][0]["volumeMounts"].pop()
    said = audit(objects)
    assert "reads /certs/server.crt, which Secret ml/hook-tls does not provide" in said
    assert "reads /keys/tls.key, and nothing is mounted there" in said
    assert "Pod ml/a" in said


def test_a_path_that_an_injector_mounts_can_be_excused():
    reader = pod("a")
    reader["spec"]["containers"][0]["args"] = ["--key=/vault/secrets/tls.key"]
    assert "nothing is mounted there" in audit(reader)
    reader["metadata"]["annotations"] = {"tls-render.dev/skip": "true"}
    assert audit(reader) == "" and "nothing is mounted there" in audit(reader, "note")


@pytest.mark.parametrize("change", ["namePrefix: eu-", "namespace: other"])
def test_a_parent_overlay_that_renames(tmp_path, objects, change):
    (tmp_path / "rendered.yaml").write_text(objects.text)
    (tmp_path / "kustomization.yaml").write_text(f"resources: [rendered.yaml]\n{change}")
    built = subprocess.check_output([need("kustomize"), "build", tmp_path], text=True)
    assert "was rendered as ml/training and renamed afterwards" in audit(load(built))


@pytest.mark.parametrize(
    ("part", "edit"),
    [
        ("workerGroupSpecs[0]", lambda spec: spec["initContainers"][0]["command"].append("true")),
        ("containers[0]", lambda spec: spec["containers"][0]["env"].clear()),
        (
            "containers[0]",
            lambda spec: spec["containers"][0]["volumeMounts"][0].update(name="ca-vol"),
        ),
        ("workerGroupSpecs[0]", lambda spec: spec["volumes"].pop()),
    ],
)
def test_an_edit_to_what_we_injected_into_ray(objects, part, edit):
    spec = objects.one("RayCluster")["spec"]["workerGroupSpecs"][0]["template"]["spec"]
    spec["initContainers"][0]["image"] = "mirror.example.com/ray:2.61.0"
    spec["containers"][0]["env"].append({"name": "MINE", "value": "1"})
    assert audit(objects) == ""
    edit(spec)
    assert f"{part}: what tls-render added here was edited after rendering" in audit(objects)


def test_a_worker_group_added_after_the_render(objects):
    objects.one("RayCluster")["spec"]["workerGroupSpecs"] += load(RAY)[0]["spec"][
        "workerGroupSpecs"
    ]
    said = audit(objects)
    assert "workerGroupSpecs[1]: was added after rendering" in said and "was edited" not in said


def test_what_a_controller_made_from_our_output_was_not_renamed(objects):
    deployment = objects.one("Deployment", "feast-example")
    metadata = deployment["metadata"] | {"name": "feast-example-5d9c7b"}
    replica_set = deployment | {"kind": "ReplicaSet", "metadata": metadata}
    assert "renamed afterwards" in audit([*objects, replica_set])
    metadata["ownerReferences"] = [{"kind": "Deployment", "controller": True}]
    assert audit([*objects, replica_set]) == ""


def test_what_is_outside_the_input_is_a_note(objects):
    rest = [each for each in objects if each["kind"] != "Secret"]
    assert audit(rest) == ""
    assert "Secret ml/hook-tls is not in the input" in audit(rest, "note")


def test_manifests_that_are_not_ours():
    def by_hand(name):
        authority = certs.self_signed("Corp CA")
        crt, key = certs.signed_by(authority, name)
        objects = load(WEBHOOK)
        for each in objects:
            each["metadata"].pop("annotations", None)
        bundle = base64.b64encode(authority[0].encode()).decode()
        objects[2]["webhooks"][0]["clientConfig"]["caBundle"] = bundle
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": objects[1]["metadata"].copy()}
        secret["metadata"]["name"] = "hook-tls"
        return dump(objects, secret | {"stringData": {"tls.crt": crt, "tls.key": key}})

    command = "check", "-", "--expires-within", "0"
    assert run(*command, stdin=by_hand("hook.ml.svc"), seed=None).stdout.endswith("no faults\n")
    said = run(*command, stdin=by_hand("hook.dev.svc"), seed=None, code=1).stdout
    assert "but names hook.dev.svc" in said and "PRIVATE" not in said


def test_a_key_in_a_config_map():
    key = certs.self_signed("a")[1]
    found = audit(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"k": key}}
    )
    assert "data.k: holds a private key" in found and key.splitlines()[1] not in found


def test_specs_that_are_not_rendered_yet_are_not_just_passed(tmp_path):
    assert "has a config, but is not rendered yet" in run("check", app(tmp_path)).stdout


def test_a_validator_in_a_folder_audits_what_was_made(tmp_path):
    validator = config(expiresWithin=400) | {"kind": "TLSCheck"}
    said = run("build", app(tmp_path, STORE, validator), code=1).stderr
    assert "input.yaml: Secret ml/feast-example-online-tls: data[tls.crt]: " in said


def test_expiry_as_json(tmp_path):
    text = run("build", app(tmp_path, STORE), "--now=2026-12-01").stdout
    command = "check", "-", "-o", "json", "--now=2027-06-01"
    assert json.loads(run(*command, stdin=text, seed=None).stdout)["faults"] == 0
    report = json.loads(run(*command, "--expires-within=60d", stdin=text, seed=None, code=1).stdout)
    first = report["problems"][0]
    assert report["faults"] == 3 and first["message"].endswith("expires in 54 days, on 2027-07-25")
    assert text.splitlines()[first["line"] - 1].startswith("  tls.crt: ")


def test_a_key_that_a_volume_lists_and_its_secret_lacks(objects):
    del ray_ca(objects)["data"]["ca.key"]
    assert "has no ca.key, so the pod can't start" in audit(objects)


def test_a_metrics_service_is_not_taken_to_serve_the_webhooks_certificate():
    metrics = """
    apiVersion: v1
    kind: Service
    metadata: {name: metrics, namespace: ml}
    spec: {selector: {app: hook}, ports: [{name: https, port: 8443}]}
    """
    objects = render(WEBHOOK.replace("--tls-cert-file=/certs/tls.crt", "--leader-elect"), metrics)
    assert audit(objects) == ""
    objects.one("Service", "hook")["spec"]["selector"] = {"app": "another"}
    assert "is served at Service metrics, but names hook" in audit(objects)
