"""Where a client's `ray job`, `ray list` and `serve deploy` are sent."""

import pytest

from tests.ray.specs import by_name, client, core, env, ray, variables
from tests.ray.test_https import ours
from tests.support import render, rendered

JOBS, SERVE = "RAY_API_SERVER_ADDRESS", "RAY_DASHBOARD_ADDRESS"
PLAIN = "http://demo-head-svc:8265"
FRONT = core("Service", "front", spec={"selector": {"ray.io/cluster": "demo"}})


@pytest.fixture(scope="module")
def address():
    return f"https://{ours(render(ray()))['metadata']['name']}.ml.svc"


def sh(script):
    return {"command": ["sh", "-c", script]}


def given(objects, container="main"):
    found = variables(by_name(objects.one("Deployment")["spec"]["template"])[container])
    return found.get(JOBS), found.get(SERVE)


def findings(*inputs, **settings):
    problems = rendered(*inputs, **settings).problems
    return [(each.code.name, each.severity) for each in problems]


def test_a_client_gets_both_addresses_and_the_ca_beside_the_public_roots(address):
    objects = render(ray(), client())
    assert given(objects) == (address, address) and not objects.warnings
    pod = by_name(objects.one("Deployment")["spec"]["template"])
    found = variables(pod["main"])
    assert found["REQUESTS_CA_BUNDLE"] == found["SSL_CERT_FILE"] != found["RAY_TLS_CA_CERT"]
    assert not any("RAY_" in name for name in variables(pod["join-ca-bundles"]))
    calls = rendered(ray(), client()).connections().calls
    assert [call.verdict for call in calls if call.port == 443] == ["works"]


@pytest.mark.parametrize(
    "fields",
    [
        {"env": env(RAY_ADDRESS=PLAIN)},
        {"env": env(RAY_ADDRESS="ray://demo-head-svc.ml.svc.cluster.local:10001")},
        {"env": env(RAY_ADDRESS="ray://front:10001")},
        {"env": env(MODEL="http://chat-serve-svc:8000", API="https://example.com")},
        {"env": env(ARRAY_URL="https://example.com", XRAY_ADDRESS="https://example.com")},
        {"env": env(RAY_JOB_WORKING_DIR="https://example.com/team/app/archive/main.zip")},
        {"env": env(RAY_CLUSTER_REDIS="redis://redis:6379")},
        sh(f"ray job submit --address {PLAIN} -- python train.py"),
        sh(f"ray job submit --address={PLAIN} -- python train.py --address db.example.com -a 1"),
        sh("ray job submit -- python train.py --address db.example.com"),
        sh('ray job submit --address "$RAY_API_SERVER_ADDRESS" -- true'),
        sh(f"export RAY_ADDRESS={PLAIN}; ray list nodes"),
        {"command": ["python", "-c", f"JobSubmissionClient('{PLAIN}')"]},
    ],
)
def test_a_client_that_names_its_own_cluster_is_moved_to_https(fields, address):
    objects = render(ray(), FRONT, client(**fields))
    assert given(objects) == (address, address) and not objects.warnings


@pytest.mark.parametrize(
    ("fields", "severity"),
    [
        ({"env": env(RAY_ADDRESS="https://batch.example.com")}, "note"),
        ({"env": env(RAY_ADDRESS="ray://batch-head-svc:10001")}, "note"),
        ({"env": env(RAY_ADDRESS="auto")}, "note"),
        ({"env": env(RAY_DASHBOARD_ADDRESS="https://batch.example.com")}, "note"),
        ({"env": env(RAY_ADDRESS="http://10.1.2.3:8265")}, "warning"),
        ({"env": env(RAY_ADDRESS="http://demo-head-svc.staging:8265")}, "warning"),
        ({"env": env(SECOND="http://batch-head-svc:8265")}, "warning"),
        ({"env": env(BATCH_RAY_URL="https://batch.example.com")}, "note"),
        ({"env": env(RAY_JOBS_URL="https://example.com/ray/ml/batch/")}, "note"),
        ({"args": ["--cluster", "https://batch-https-0123abcd.ml.svc"]}, "note"),
        (
            {"env": [{"name": "RAY_ADDRESS", "valueFrom": {"secretKeyRef": {"name": "x"}}}]},
            "warning",
        ),
        (sh("ray job submit --address http://batch-head-svc:8265 -- true"), "warning"),
        (sh('ray job submit --address "$(cat /where)" -- true'), "warning"),
        (sh("RAY_ADDRESS=https://batch.example.com ray list nodes"), "note"),
        (sh("ray start --head --dashboard-host 127.0.0.1 && ray job submit -- true"), "note"),
        ({"command": ["python", "-c", "JobSubmissionClient('https://batch.example.com')"]}, "note"),
    ],
)
def test_a_client_that_names_a_second_cluster_is_not_sent_to_ours(fields, severity):
    assert "https://demo-" not in str(given(render(ray(), client(**fields))))
    assert ("second-cluster", severity) in findings(ray(), client(**fields))


def test_a_second_cluster_in_a_config_map_counts():
    script = "JobSubmissionClient('https://batch.example.com')"
    caller = client(volumeMounts=[{"name": "code", "mountPath": "/code"}])
    caller["spec"]["template"]["spec"]["volumes"] = [{"name": "code", "configMap": {"name": "c"}}]
    assert given(render(ray(), caller, core("ConfigMap", "c", data={"a.py": script})))[0] is None
    shared = core("ConfigMap", "c", data={"RAY_ADDRESS": "https://batch.example.com"})
    assert (
        given(render(ray(), client(envFrom=[{"configMapRef": {"name": "c"}}]), shared))[0] is None
    )


def test_from_another_namespace_the_short_name_is_another_cluster(address):
    def far(host):
        caller = client("ml/demo", env=env(RAY_ADDRESS=f"http://{host}:8265"))
        caller["metadata"]["namespace"] = "lab"
        return given(render(ray(), caller, ray={"peers": [{"namespaceSelector": {}}]}))[0]

    assert (far("demo-head-svc"), far("demo-head-svc.ml")) == (None, address)


def test_each_container_is_judged_alone(address):
    caller = client()
    other = {"name": "other", "image": "x", "env": env(RAY_ADDRESS="https://batch.example.com")}
    caller["spec"]["template"]["spec"]["containers"].append(other)
    objects = render(ray(), caller)
    assert (given(objects)[0], given(objects, "other")[0]) == (address, None)


def test_the_users_own_choice_stands_without_a_word(address):
    for own in ("", "https://batch.example.com"):
        objects = render(ray(), client(env=env(RAY_API_SERVER_ADDRESS=own)))
        assert given(objects) == (own, None) and not objects.warnings
    assert given(render(ray(), client(env=env(RAY_API_SERVER_ADDRESS=address))))[1] == address


@pytest.mark.parametrize(
    ("fields", "severity"),
    [
        (sh(f"curl {PLAIN}/api/jobs/"), "error"),
        (sh(f"serve deploy -a {PLAIN} app.yaml"), "error"),
        (sh("until nc -z demo-head-svc 8265; do sleep 1; done"), "error"),
        ({"env": env(RAY_API_SERVER_ADDRESS=PLAIN)}, "error"),
        ({"env": env(RAY_DASHBOARD_ADDRESS=PLAIN)}, "error"),
        ({"env": env(DASHBOARD=PLAIN)}, "warning"),  # it may be for Ray's own client
    ],
)
def test_a_plain_call_that_no_variable_moves_is_reported(fields, severity, address):
    assert findings(ray(), client(**fields)) == [("blocked-by-policy", severity)]
    assert f"Call {address}" in render(ray(), client(**fields)).warnings
    assert findings(ray(), client(**fields), ray={"https": False}) == []


def test_a_cluster_that_is_not_in_the_input_is_taken_to_have_https(address):
    objects = render(client())
    assert given(objects) == (address, address) and "set ray.https: false" in objects.warnings
    for settings in ({"https": False}, {"tokenAuth": False}, {"mtls": False}):
        assert given(render(client(), ray=settings)) == (None, None)


SUBMIT = "ray job submit -- true"
IMAGES_CAS = "/etc/ssl/certs/ca-certificates.crt"


def annotated(caller, **annotations):
    caller["metadata"]["annotations"] |= {f"tls-render.dev/{k}": v for k, v in annotations.items()}
    return caller


def https_verdicts(*inputs, **settings):
    calls = rendered(*inputs, **settings).connections().calls
    return {call.verdict for call in calls if call.port == 443}


@pytest.mark.parametrize(
    ("script", "variables", "trust", "verdict"),
    [
        (SUBMIT, {}, "false", "untrusted-ca"),
        ("serve deploy app.yaml", {}, "false", "untrusted-ca"),
        (SUBMIT, {"REQUESTS_CA_BUNDLE": IMAGES_CAS}, None, "untrusted-ca"),
        (f"export REQUESTS_CA_BUNDLE={IMAGES_CAS}; ray list nodes", {}, None, "untrusted-ca"),
        ("python submit.py", {"REQUESTS_CA_BUNDLE": IMAGES_CAS}, None, "unknown"),
        ("ray job list --verify $RAY_TLS_CA_CERT", {"REQUESTS_CA_BUNDLE": "/x"}, None, "works"),
        (SUBMIT, {}, None, "works"),
        ('ray job submit --verify "$RAY_TLS_CA_CERT" -- true', {}, "false", "works"),
        ('REQUESTS_CA_BUNDLE="$RAY_TLS_CA_CERT" ray list nodes', {}, "false", "works"),
        (f"export REQUESTS_CA_BUNDLE=$(find-it); {SUBMIT}", {}, "false", "works"),
    ],
)
@pytest.mark.parametrize("issuer", ["local", "cert-manager"])
def test_a_command_is_judged_by_the_cas_that_it_reads(script, variables, trust, verdict, issuer):
    caller = client(**sh(script), env=env(**variables))
    caller = annotated(caller, trust=trust) if trust else caller
    assert https_verdicts(ray(), caller, issuer={"type": issuer}) == {verdict}


def test_a_client_beside_its_cluster_may_choose_the_issuers_certificate():
    settings = {"issuer": {"type": "cert-manager"}, "ray": {"httpsCertificate": "issuer"}}
    names = (each["metadata"]["name"] for each in render(ray(), **settings))
    api = next(name for name in names if name.startswith("demo-api-"))
    chosen = f"https://{api}.ml.svc"
    fields = sh(SUBMIT) | {"image": "python:3.13", "env": env(RAY_API_SERVER_ADDRESS=chosen)}
    objects = render(ray(), annotated(client(**fields), calls=api), **settings)
    assert given(objects) == (chosen, chosen) and not objects.warnings
    assert findings(ray(), client(**fields), **settings) == [("untrusted-ca", "error")]


@pytest.mark.parametrize(
    ("script", "variables", "remedy"),
    [
        (SUBMIT, {JOBS: "", "RAY_ADDRESS": "ray://demo-head-svc:10001"}, f"Set {JOBS}=https://"),
        ("ray list nodes --address demo-head-svc:6379", {JOBS: ""}, f"Set {JOBS}=https://"),
        ("ray logs cluster --address demo-head-svc:6379", {}, "Use `ray job logs`"),
    ],
)
def test_a_command_that_asks_the_cluster_for_its_dashboard_is_refused(script, variables, remedy):
    caller = client(**sh(script), env=env(**variables))
    [problem] = rendered(ray(), caller).problems
    assert problem.code.name == "blocked-by-policy" and remedy in problem.remedy
    assert findings(ray(), caller, ray={"https": False}) == []


def test_the_remedy_for_a_second_cluster_beats_ray_address(address):
    caller = client(env=env(RAY_ADDRESS="http://10.1.2.3:8265"))
    assert f"set {JOBS}={address} for that command" in render(ray(), caller).warnings
