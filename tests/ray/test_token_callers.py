"""Sidecars, probes and scrapers that Ray's token would shut out."""

import pytest

from tests.connections.support import Said, resource
from tests.ray.specs import CERT_MANAGER, NO_TOKEN, containers, core, env, ray
from tests.support import render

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
        ("head", {"command": ["sh", "-c", "ray job submit -- true"]}, "dashboard"),
        ("worker", {"env": env(RAY="http://demo-head-svc.ml:8265/api/jobs/")}, "dashboard"),
        ("worker", {"args": ["--scrape", "localhost:8080/metrics"]}, "metrics"),
        ("worker", {"args": ["http://127.0.0.1:52365/logs"]}, "dashboard agent"),
    ],
)
def test_a_sidecar_that_calls_ray_is_named_and_told_where_the_token_is(group, fields, what):
    said = render(with_sidecar(group, **fields)).warnings
    assert f"the sidecar door calls Ray's {what} {REFUSED}" in said and said.count("warning:") == 1
    assert f"auth_token of Secret {TOKEN}" in said
    assert REFUSED not in render(with_sidecar(group, **fields), **NO_TOKEN).warnings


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


@pytest.mark.parametrize(
    ("probe", "fails"),
    [
        ({"httpGet": {"port": 8265, "path": "/api/version"}}, True),
        ({"httpGet": {"port": "dashboard", "path": "/api/jobs/"}}, True),
        ({"httpGet": {"port": 8080}}, True),
        ({"exec": {"command": ["wget", "http://localhost:8265/api/version"]}}, True),
        ({"httpGet": {"port": 8265, "path": "/"}}, False),
        ({"httpGet": {"port": 8000, "path": "/ready"}}, False),
        ({"httpGet": {"port": 52365, "path": "/api/local_raylet_healthz"}}, False),
        ({"exec": {"command": ["wget", "http://localhost:8265/api/gcs_healthz"]}}, False),
        ({"tcpSocket": {"port": 8265}}, False),
    ],
)
def test_a_probe_that_the_token_would_fail_is_named(probe, fails):
    head = containers(livenessProbe=probe, ports=[{"name": "dashboard", "containerPort": 8265}])
    assert ("livenessProbe: calls Ray's" in render(ray(head=head)).warnings) == fails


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
