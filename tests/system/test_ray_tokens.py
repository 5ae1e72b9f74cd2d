"""Tokens fail closed, with real Ray behind real nginx."""

import pytest

from tests.ray.specs import client, containers, core, env, ray
from tests.samples import today
from tests.support import render
from tests.system.harness import kuberay
from tests.system.node.pod import idle
from tests.system.ray_https_support import HTTPS
from tests.system.ray_support import PATIENCE, deploy_ray, with_a_worker

JOBS = "$RAY_API_SERVER_ADDRESS/api/jobs/"
PLAIN_JOBS = "http://demo-head-svc:8265/api/jobs/"
TOKEN = '-H "Authorization: Bearer $RAY_AUTH_TOKEN"'
A_JOB = """--json '{"entrypoint": "true"}'"""
# Ray 2.52 to 2.60 ask for no token unless they are told to. With this, the installed Ray does too.
OFF_BY_DEFAULT = core("ConfigMap", "image-defaults", data={"RAY_AUTH_MODE": "disabled"})
OFF_BY_DEFAULT["metadata"]["namespace"] = "ml"
DEFAULTS = [{"configMapRef": {"name": "image-defaults"}}]
BEFORE_2_61 = containers(envFrom=DEFAULTS)
START = 'sh -c "exec $KUBERAY_GEN_RAY_START_CMD" >/tmp/ray.log 2>&1 </dev/null & echo $!'


@pytest.fixture(autouse=True)
def _only_tokens(node):
    """No policy is enforced, so that only a token can refuse a caller."""
    with node.network_plugin(None):
        yield


def status(pod, url, *options):
    curl = 'curl -so /dev/null -w "%{http_code}" --cacert "$RAY_TLS_CA_CERT"'
    script = " ".join([curl, *options, f'"{url}"'])
    return pod.wait_initialized().exec("main", ["sh", "-c", script]).stdout


def test_ray_asks_for_the_token_under_a_kuberay_that_drops_auth_options(node):
    open_metrics = containers(envFrom=DEFAULTS, env=env(RAY_AUTH_SKIP_METRICS="1"))
    given = ray(head=BEFORE_2_61, worker=open_metrics, enableInTreeAutoscaling=True)
    objects = render(with_a_worker(given), client(), now=today())
    stored = kuberay.before_tokens(objects.one("RayCluster"))
    running = deploy_ray(node, [*objects, OFF_BY_DEFAULT], stored)
    notebook = node.rolled_out("notebook")

    assert status(notebook, PLAIN_JOBS) == status(notebook, JOBS) == "401"
    assert status(notebook, JOBS, TOKEN) == "200"
    listed = notebook.exec("main", ["ray", "job", "list"], check=True)
    assert "https://demo-https-" in listed.stdout
    assert status(notebook, f"http://{running.worker.ip}:8080/metrics") == "200"
    assert status(notebook, f"http://{running.head.ip}:8080/metrics") == "401"
    assert running.run_task() == running.worker.name
    check = ["ray", "health-check", "--address", "127.0.0.1:6379"]
    assert running.head.exec("autoscaler", check, timeout=PATIENCE).returncode == 0


def test_auth_options_alone_would_leave_that_ray_open(node):
    given = ray(head=BEFORE_2_61, authOptions={"mode": "token"})
    given["metadata"]["namespace"] = "ml"
    stored, objects = kuberay.before_tokens(given), render(client(), now=today())
    deploy_ray(node, [*objects, OFF_BY_DEFAULT], stored)
    assert status(node.rolled_out("notebook"), PLAIN_JOBS) == "200"


def test_the_proxy_is_open_only_while_ray_asks_for_a_token(node):
    """With its mode disabled, the installed Ray plays an image that is older than rayVersion."""
    objects = render(ray(), client(), now=today(), ray=HTTPS)
    resource = objects.one("RayCluster")
    node.apply(each for each in [*objects, *kuberay.services(resource)] if each is not resource)
    manifest = idle(kuberay.head_pod(resource), run=["create-cert", "https-proxy"])
    head = node.start(manifest).wait_ready()
    notebook = node.rolled_out("notebook")

    def wait_until(url, expected):
        node.until(lambda: status(notebook, url) == expected, f"{url} gives no {expected}")

    for mode in ("token", "disabled"):
        wait_until(JOBS, "502")
        started = head.exec("ray", ["sh", "-c", START], env={"RAY_AUTH_MODE": mode}, check=True)
        node.until(lambda: 10001 in head.listening_ports(), "Ray has not started")
        if mode == "token":
            wait_until(JOBS, "401")
            assert status(notebook, JOBS, TOKEN) == "200"
        else:
            wait_until(PLAIN_JOBS, "200")
            # This Ray answers a request that has a token with 401, which must not open the proxy.
            for options in ((), (A_JOB,), (TOKEN,), (TOKEN, A_JOB)):
                assert status(notebook, JOBS, *options) == "503"
            assert status(notebook, "$RAY_API_SERVER_ADDRESS/.without-token") == "404"
            assert notebook.exec("main", ["curl", "-s", PLAIN_JOBS]).stdout == "[]"
        head.exec("ray", ["sh", "-c", f"kill {int(started.stdout)}"], check=True)
        node.until(lambda: not {6379, 10001} & head.listening_ports(), "Ray has not stopped")
