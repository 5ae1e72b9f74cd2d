"""Sidecars, probes and scrapers that Ray's token would shut out."""

import pytest

from tests.connections.support import Said, audited, resource
from tests.ray.specs import (
    CERT_MANAGER,
    NO_TOKEN,
    client,
    containers,
    core,
    env,
    ray,
    selecting_job,
)
from tests.support import render

FAULT, WARNING = ["error missing-credential"], ["warning missing-credential"]
OLD = "rayproject/ray:2.46.0"
POD_IP = [{"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}]
REFUSED = "without the token"
TOKEN = render(ray()).one("RayCluster")["spec"]["authOptions"]["secretName"]
NGINX = core("ConfigMap", "nginx", data={"site.conf": "proxy_pass http://127.0.0.1:8265;"})


def with_sidecar(group="head", kind="RayCluster", **fields):
    pod = containers({"name": "door", "image": "corp/door:1", **fields})
    pod["volumes"] = [
        {"name": "nginx", "configMap": {"name": "nginx"}},
        {"name": "token", "secret": {"secretName": TOKEN}},
    ]
    return [ray(kind, **{group: pod}), NGINX]


def mounting(name):
    return {"volumeMounts": [{"name": name, "mountPath": "/etc/door"}]}


@pytest.mark.parametrize(
    ("group", "fields", "what"),
    [
        ("head", {"args": ["--upstream=http://localhost:8265"]}, "dashboard"),
        ("head", {"env": env(UPSTREAM="[::1]:8265")}, "dashboard"),
        ("head", mounting("nginx"), "dashboard"),
        ("head", {"args": ["--upstream=http://$(IP):8265"], "env": POD_IP}, "dashboard"),
        ("head", {"command": ["sh", "-c", "curl $IP:8265/api/jobs/"], "env": POD_IP}, "dashboard"),
        ("worker", {"env": env(RAY="http://demo-head-svc.ml:8265/api/jobs/")}, "dashboard"),
        ("worker", {"args": ["--scrape", "localhost:8080/metrics"]}, "metrics"),
        ("worker", {"args": ["http://127.0.0.1:52365/logs"]}, "dashboard agent"),
    ],
)
def test_a_sidecar_that_calls_ray_is_named_and_told_where_the_token_is(group, fields, what):
    said = Said(with_sidecar(group, **fields))
    assert said.found == WARNING and f"the sidecar door calls Ray's {what} {REFUSED}" in said.text
    assert f"auth_token of Secret {TOKEN}" in said.text
    assert Said(with_sidecar(group, **fields), **NO_TOKEN).found == []


@pytest.mark.parametrize(
    ("group", "script", "more", "found"),
    [
        ("head", "ray job submit -- true", {}, FAULT),
        ("head", "ray job list --address http://localhost:8265", {}, FAULT),
        (
            "head",
            "serve status",
            {"env": env(RAY_DASHBOARD_ADDRESS="http://127.0.0.1:8265")},
            FAULT,
        ),
        ("worker", "ray list nodes --address=http://demo-head-svc:8265", {}, FAULT),
        ("head", "ray job list", {"envFrom": [{"secretRef": {"name": "unseen"}}]}, WARNING),
        ("head", "fetch > ~/.ray/auth_token; ray job list", {}, WARNING),
        ("head", ". /vault/env; ray job list", {}, WARNING),
        ("head", "export RAY_AUTH_TOKEN=$(cat /t); ray job list", {}, []),
        ("head", "ray job list", {"env": env(RAY_ADDRESS="http://elsewhere:8265")}, []),
        ("head", "echo ray job list; ray job --help", {}, []),
        ("head", "until curl -f localhost:8265; do nc -z localhost 8265; done", {}, []),
    ],
)
def test_only_rays_own_commands_certainly_fail(group, script, more, found):
    assert Said(with_sidecar(group, command=["sh", "-c", script], **more)).found == found


@pytest.mark.parametrize(
    "fields",
    [
        {"env": env(RAY_AUTH_TOKEN_PATH="/token")},
        {
            "env": [
                {"name": "T", "valueFrom": {"secretKeyRef": {"name": TOKEN, "key": "auth_token"}}}
            ]
        },
        mounting("token"),
        {"args": ["http://localhost:8265/api/gcs_healthz"]},
        {"args": ["http://localhost:8000", "http://notlocalhost:8265", "--listen=0.0.0.0:8080"]},
    ],
)
def test_a_sidecar_that_has_the_token_or_needs_none_is_left_alone(fields):
    assert not render(with_sidecar(**{"args": ["http://localhost:8265"]} | fields)).warnings


def test_a_login_proxy_is_told_what_https_leaves_open():
    given = with_sidecar(args=["--upstream=http://localhost:8265"])
    assert "port 8266 of ray.https bypasses it" in render(given, ray={"https": True}).warnings
    assert "8266" not in render(given).warnings


def test_a_token_in_a_secret_with_a_random_name_needs_a_name_first():
    given = with_sidecar(kind="RayService", args=["http://localhost:8265"])
    assert "you name in authOptions.secretName" in render(given, **CERT_MANAGER).warnings


def running(*command):
    return {"exec": {"command": list(command)}}


VERSION = "http://localhost:8265/api/version"


def getting(**more):
    return {"httpGet": {"port": 8265, "path": "/api/version", **more}}


@pytest.mark.parametrize(
    ("probe", "found"),
    [
        (getting(), FAULT),
        (getting(port="dashboard", path="api/jobs/"), FAULT),
        (getting(httpHeaders=[{"name": "Accept", "value": "*/*"}]), FAULT),
        ({"httpGet": {"port": 8080}}, FAULT),
        (running("wget", VERSION), FAULT),
        (running("sh", "-c", f"curl -sf {VERSION}"), FAULT),
        (running("curl", VERSION), WARNING),  # it exits with 0 on a 401
        (running("sh", "-c", f"wget {VERSION} || true"), WARNING),
        (running("sh", "-c", f'curl -f -H "Authorization: Bearer $RAY_AUTH_TOKEN" {VERSION}'), []),
        (running("ray", "job", "list", "--address=http://localhost:8265"), []),
        (getting(httpHeaders=[{"name": "Authorization", "value": "Bearer t"}]), []),
        (getting(host="example.com"), []),
        (getting(path="/"), []),
        (getting(path="/api/authentication_mode"), []),
        (getting(port=8000, path="/ready"), []),
        (getting(port=52365, path="/api/local_raylet_healthz?verbose=1"), []),
        (running("wget", "http://localhost:8265/api/gcs_healthz"), []),
        ({"tcpSocket": {"port": 8265}}, []),
    ],
)
def test_a_probe_that_the_token_would_fail_is_named(probe, found):
    head = containers(livenessProbe=probe, ports=[{"name": "dashboard", "containerPort": 8265}])
    said = Said(ray(head=head))
    assert said.found == found and ("livenessProbe: calls Ray's" in said.text) == bool(found)


def test_a_probe_is_no_fault_where_ray_may_be_too_old_to_ask():
    given = ray(head=containers(image="corp/ml:1", livenessProbe=getting()), rayVersion=None)
    assert Said(given).found == WARNING


def test_no_policy_stands_between_a_pod_and_itself():
    closed = resource("networking.k8s.io/v1", "NetworkPolicy", spec={"podSelector": {}})
    closed["spec"]["policyTypes"] = ["Ingress", "Egress"]
    given = ray(head=containers(livenessProbe=getting()), workerGroupSpecs=[])
    assert Said(given, closed).found == FAULT


def submitter(**fields):
    return {"submitterPodTemplate": {"spec": containers(**fields)}}


@pytest.mark.parametrize(
    ("given", "path", "found"),
    [
        ([ray(worker=containers(image=OLD))], "containers[0].image", FAULT),
        ([ray(enableInTreeAutoscaling=True, autoscalerOptions={"image": OLD})], "ns.image", FAULT),
        ([ray(autoscalerOptions={"image": OLD})], "", []),
        ([ray("RayJob", job=submitter(image=OLD))], "submitterPodTemplate", FAULT),
        ([ray("RayCronJob", job=submitter(image=OLD))], "submitterPodTemplate", FAULT),
        ([ray("RayJob", job=submitter(image=OLD, command=["/submit"]))], "image", WARNING),
        ([ray("RayJob", job=submitter(env=env(RAY_AUTH_MODE="disabled")))], "env[0]", FAULT),
        ([ray("RayJob", job=submitter())], "", []),
        ([ray(), selecting_job(**submitter(image=OLD))], "RayJob ml/guest", FAULT),
        ([ray(), selecting_job(**submitter(env=env(URL="http://demo-head-svc:8265")))], "", []),
        ([ray(), client(image=OLD)], "Deployment ml/notebook", WARNING),
    ],
)
def test_a_ray_that_is_given_the_token_and_cannot_send_it(given, path, found):
    said = Said(given)
    assert said.found == found and path in said.text
    assert ("send the token that the head asks for" in said.text) == bool(found)


def test_a_token_that_kuberay_does_not_know_of_is_a_fault_of_the_manifests():
    pod = containers(env=env(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN="t"))
    for given in ([ray("RayService", head=pod)], [ray(head=pod), selecting_job()]):
        found = [p for p in audited(Said(given).rendered.resources) if "by hand" in str(p)]
        assert [(p.severity, p.at.resource.kind) for p in found] == [("error", given[-1]["kind"])]


@pytest.mark.parametrize(
    ("fields", "port", "is_refused"),
    [
        ({}, "8080", True),
        ({}, None, True),
        ({}, "9100", False),
        ({"env": env(RAY_AUTH_SKIP_METRICS="1")}, "8080", False),
        ({"image": "rayproject/ray:2.55.0"}, "8080", False),
    ],
)
def test_a_scrape_annotation_is_named_where_metrics_ask_for_the_token(fields, port, is_refused):
    given = ray(head=containers(**fields))
    written = {"prometheus.io/scrape": "true"} | ({"prometheus.io/port": port} if port else {})
    given["spec"]["headGroupSpec"]["template"]["metadata"] = {"annotations": written}
    assert ("RAY_AUTH_SKIP_METRICS=1" in render(given).warnings) == is_refused


def monitor(kind, **endpoint):
    key = "podMetricsEndpoints" if kind == "PodMonitor" else "endpoints"
    selector = {"matchLabels": {"ray.io/node-type": "head"}}
    spec = {"selector": selector, key: [{"port": "metrics", **endpoint}]}
    return resource("monitoring.coreos.com/v1", kind, spec=spec)


@pytest.mark.parametrize("kind", ["PodMonitor", "ServiceMonitor"])
def test_a_monitor_with_no_token_is_named_and_each_remedy_works(kind):
    said = Said(ray(), monitor(kind))
    assert said.found == ["warning missing-credential"] and "RAY_AUTH_SKIP_METRICS=1" in said.text

    sending = monitor(kind, authorization={"credentials": {"name": TOKEN, "key": "auth_token"}})
    assert Said(ray(), sending).found == []
    for pod in (
        containers(env=env(RAY_AUTH_SKIP_METRICS="1")),
        containers(image="rayproject/ray:2.55.0"),
    ):
        assert Said(ray(head=pod, worker=pod), monitor(kind)).found == []
    assert Said(ray(), monitor(kind), **NO_TOKEN).found == []
