"""The containers that we add fit the pod, and are told apart from the user's."""

import pytest

from tests.ray.specs import NO_TOKEN, OPENSHIFT, by_name, containers, env, ray, variables
from tests.support import errors, render
from tests.system.harness import kuberay


def head_of(objects):
    return objects.one("RayCluster")["spec"]["headGroupSpec"]["template"]


def with_parameters(parameters, **fields):
    given = ray(head=containers(**fields))
    given["spec"]["headGroupSpec"]["rayStartParams"] = parameters
    return given


@pytest.mark.parametrize(
    ("parameters", "fields", "field"),
    [
        ({"dashboard-port": "8443"}, {}, "rayStartParams[dashboard-port]"),
        ({"port": 8443}, {}, "rayStartParams.port"),
        ({"node-manager-port": "$P"}, {"env": env(P="8443")}, "rayStartParams[node-manager-port]"),
        ({"worker-port-list": "8442,8443"}, {}, "rayStartParams[worker-port-list]"),
        ({"min-worker-port": "8400"}, {}, "rayStartParams[min-worker-port]"),
        ({}, {"args": ["ulimit -n 9; ray start --head \\\n --dashboard-port 8443"]}, "args"),
        ({}, {"command": ["ray", "start", "--port=8443"]}, "command"),
        ({}, {"env": env(DASHBOARD_METRIC_PORT="8443")}, "env[0]"),
        ({}, {"ports": [{"containerPort": 8443}]}, "ports[0]"),
    ],
)
def test_a_port_of_the_proxy_is_an_error(parameters, fields, field):
    given = with_parameters(parameters, **fields)
    assert f"{field}: clashes with oauth-proxy's port" in errors(given, **OPENSHIFT)
    assert render(given, ray={"oauth": False}, **OPENSHIFT)


def test_so_is_serve_on_that_port():
    given = ray("RayService", job={"serveConfigV2": "http_options: {port: 8443}"})
    assert "serveConfigV2: clashes with oauth-proxy's port" in errors(given, **OPENSHIFT)


@pytest.mark.parametrize(
    ("parameters", "fields"),
    [
        ({"object-store-memory": "8443", "max-worker-port": "11000"}, {}),
        ({"min-worker-port": "0", "max-worker-port": "65535"}, {}),
        ({}, {"args": ["wait-for --port 8443 && ray start --head; notify --port=8443"]}),
        ({}, {"ports": [{"containerPort": 8443, "protocol": "UDP"}]}),
    ],
)
def test_what_does_not_listen_there_is_no_clash(parameters, fields):
    objects = render(with_parameters(parameters, **fields), **OPENSHIFT)
    assert "oauth-proxy" in by_name(head_of(objects))


@pytest.mark.parametrize(("name", "mtls"), [("oauth-proxy", True), ("create-cert", False)])
def test_a_users_container_with_a_name_of_ours_is_wired_like_its_neighbour(name, mtls):
    given = ray(head=containers({"name": name}, {"name": "neighbour"}))
    settings = {"trust": {"sources": [{"ownRoot": True}]}, "proxy": {"https": "http://proxy:3128"}}
    found = by_name(head_of(render(given, ray={"mtls": mtls}, **settings)))
    assert {"SSL_CERT_FILE", "HTTPS_PROXY"} < set(variables(found[name]))
    assert found[name] | {"name": "neighbour"} == found["neighbour"]


def test_our_containers_take_the_ray_containers_user_and_group():
    identity = {"runAsUser": 1001, "runAsGroup": 100}
    given = ray("RayJob", head=containers(securityContext=identity))
    job = render(given, **OPENSHIFT, **NO_TOKEN).one("RayJob")
    found = by_name(kuberay.head_pod(job)) | by_name(kuberay.submitter_pod(job))
    for name in ("create-cert", "oauth-proxy", "ray-job-submitter"):
        assert identity.items() < found[name]["securityContext"].items()


@pytest.mark.parametrize(
    ("image", "given", "user", "is_confined"),
    [
        ("rayproject/ray:2.61.0", {}, 1000, True),
        ("rayproject/ray:2.61.0", {"runAsUser": 0}, 1000, True),
        ("corp/trainer", {}, None, False),
        ("corp/trainer", {"runAsUser": 0}, 0, False),
        ("corp/trainer", {"runAsNonRoot": True}, None, True),
        ("corp/trainer", {"runAsUser": 7}, 7, True),
    ],
)
def test_the_submitter_runs_as_a_user_that_can_run_ray(image, given, user, is_confined):
    groups = {"fsGroup": 5, "supplementalGroups": [6]}
    head = containers(image=image) | {"securityContext": given | groups}
    job = render(ray("RayJob", head=head), **NO_TOKEN).one("RayJob")
    pod = job["spec"]["submitterPodTemplate"]["spec"]
    context = pod["containers"][0]["securityContext"]
    assert pod["securityContext"] == groups and context.get("runAsUser") == user
    assert ("runAsNonRoot" in context) == ("capabilities" in context) == is_confined
