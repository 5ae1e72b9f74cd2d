"""`ray.https`, with real Ray behind real nginx, on the real node."""

import json

import pytest

from tests.ray.specs import client, ray
from tests.samples import today
from tests.support import render, secret_file
from tests.system.harness import kuberay
from tests.system.node.capture import Capture
from tests.system.node.pod import idle
from tests.system.ray_https_support import (
    GREETING,
    HTTPS,
    JOB,
    SECRET_CODE,
    call_serve,
    start_serve,
    submit_job,
)
from tests.system.ray_support import (
    PATIENCE,
    deploy_ray,
    with_a_worker,
)

SERVE = "https://demo-serve-svc.ml.svc:8444"
# The job's code travels on to a worker, which runs a task from it.
ON_THE_WORKER = f"""
{JOB}
import socket, ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
ray.init()
[worker] = [n for n in ray.nodes() if "node:__internal_head__" not in n["Resources"]]
pinned = NodeAffinitySchedulingStrategy(worker["NodeID"], soft=False)
read = lambda: (socket.gethostname(), len(open("job.py").read()) > 0)
print(*ray.get(ray.remote(num_cpus=0, scheduling_strategy=pinned)(read).remote()))
"""
STREAM = """
import os, sys, requests
get = lambda path, **more: requests.get(
    sys.argv[1] + path, verify=os.environ["RAY_TLS_CA_CERT"], timeout=60, **more
)
lines = get("/stream", stream=True).iter_lines(chunk_size=1, decode_unicode=False)
print(next(lines).decode(), get("/go").status_code, next(lines).decode())
"""
UPLOAD = """
import os, requests
url = os.environ["RAY_API_SERVER_ADDRESS"] + "/api/packages/gcs/_ray_pkg_large.zip"
session = requests.Session()
session.headers["Authorization"] = "Bearer " + os.environ["RAY_AUTH_TOKEN"]
session.verify = os.environ["RAY_TLS_CA_CERT"]
print(session.put(url, data=bytes(100 * 2**20 - 1)).status_code, session.get(url).status_code)
"""
# Prints Ray's answer to each request on its own port, then through the proxy.
BOTH_WAYS = """
import http.client, json, os, ssl, sys
host, plain, tls, requests = json.load(sys.stdin)
context = ssl.create_default_context(cafile=os.environ["RAY_TLS_CA_CERT"])
def ask(connection, path, headers):
    token = {"Authorization": "Bearer " + os.environ["RAY_AUTH_TOKEN"]}
    connection.request("GET", path, headers=headers | token | {"Host": "ray"})
    reply = connection.getresponse()
    body = reply.read()
    seen = json.loads(body) if reply.status == 200 else {}
    kept = {name: seen.get("headers", {}).get(name) for name in headers}
    url = seen.get("url", "").partition(":")[2]
    return reply.status, url, kept, reply.getheader("X-Accel-Buffering")
own = lambda: http.client.HTTPConnection(host, plain)
proxied = lambda: http.client.HTTPSConnection(host, tls, context=context)
print(json.dumps([[ask(connect(), *each) for each in requests] for connect in (own, proxied)]))
"""


@pytest.fixture(scope="module")
def objects():
    inputs = [with_a_worker(ray("RayService")), ray(name="sibling"), client()]
    return render(inputs, now=today(), ray=HTTPS)


@pytest.fixture(scope="class")
def demo(class_node, objects):
    return deploy_ray(class_node, objects, objects.one("RayService"))


@pytest.fixture(scope="class")
def notebook(class_node, objects, demo):
    """A client of demo, which also holds the sibling's CA."""
    pod = class_node.rolled_out("notebook")
    [ca] = [s for s in objects.all("Secret") if s["metadata"]["name"].startswith("sibling-ca")]
    pod.exec("main", ["tee", "/tmp/sibling.crt"], stdin=secret_file(ca, "ca.crt"), check=True)
    return pod


@pytest.fixture(scope="class")
def serving(class_node, demo):
    start_serve(demo)
    # Serve's proxy listens before it has learnt its routes.
    ask = ["curl", "-fs", "localhost:8000"]
    for pod in (demo.head, demo.worker):
        class_node.until(lambda pod=pod: pod.exec("ray", ask).stdout, f"{pod.name} does not serve")


def token_of(pod):
    token = pod.exec("main", ["printenv", "RAY_AUTH_TOKEN"], check=True).stdout.strip()
    assert len(token) >= 32
    return token.encode()


def both_ways(pod, plain, tls, requests):
    given = json.dumps([pod.ip, plain, tls, requests])
    return json.loads(pod.exec("ray", ["python", "-c", BOTH_WAYS], stdin=given, check=True).stdout)


class TestOneCluster:
    def test_a_job_runs_and_no_packet_holds_its_code_or_the_token(self, class_node, demo, notebook):
        with Capture(class_node) as capture:
            done = submit_job(notebook, ON_THE_WORKER)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "https://demo-https-" in done.stdout
        assert GREETING in done.stdout and f"{demo.worker.name} True" in done.stdout
        assert capture.bytes_to(443) > len(ON_THE_WORKER)
        assert capture.ports_that_carried(token_of(notebook)) == set()
        assert capture.ports_that_carried(SECRET_CODE.encode()) == set()

    def test_no_token_is_refused(self, notebook):
        done = submit_job(notebook, env={"RAY_AUTH_MODE": "disabled", "RAY_AUTH_TOKEN": None})
        assert done.returncode and "has no token" in done.stderr, done.stderr
        ask = 'curl -si --cacert "$RAY_TLS_CA_CERT" "$RAY_API_SERVER_ADDRESS/api/jobs/"'
        assert notebook.exec("main", ["sh", "-c", ask]).stdout.startswith("HTTP/1.1 401")

    def test_another_clusters_ca_is_refused(self, notebook):
        done = submit_job(notebook, ca="/tmp/sibling.crt")
        assert done.returncode and "CERTIFICATE_VERIFY_FAILED" in done.stderr

    def test_the_largest_upload_that_ray_takes(self, notebook):
        done = notebook.exec("main", ["python", "-c", UPLOAD], timeout=PATIENCE)
        assert done.stdout == "200 200\n", done.stderr

    def test_a_browsers_token_cookie_never_leaves_tls(self, notebook):
        log_in = 'curl -fsi -X POST -H "Authorization: Bearer $RAY_AUTH_TOKEN" '
        log_in += '--cacert "$RAY_TLS_CA_CERT" "$RAY_API_SERVER_ADDRESS/api/authenticate"'
        headers = notebook.exec("main", ["sh", "-c", log_in], check=True).stdout.splitlines()
        [cookie] = [line for line in headers if line.startswith("Set-Cookie")]
        assert "; Secure" in cookie

    def test_each_pod_answers_for_serve(self, demo, notebook, serving):
        options = "--location", "--header", "serve_tenant: a"
        for to in ((), ("--connect-to", f"::{demo.head.ip}:")):  # the Service leads to the worker
            done = call_serve(notebook, f"{SERVE}/moved?a=b", *options, *to)
            assert done.returncode == 0, done.stderr
            assert done.json["url"].endswith("://demo-serve-svc.ml.svc:8444/here?a=b")
            assert done.json["headers"]["serve_tenant"] == "a"

    def test_serve_fails_with_another_ca_or_name(self, class_node, demo, notebook, serving):
        class_node.add_host("other.example.com", demo.worker.ip)
        assert call_serve(notebook, SERVE, ca="/tmp/sibling.crt").returncode == 60
        assert call_serve(notebook, "https://other.example.com:8444").returncode == 60

    def test_serve_gets_the_requests_that_its_own_port_takes(self, demo, serving):
        paths = "/" + "a" * 60_000, "/?q=" + "a" * 60_000, "//a//b", "/a%2Fb/../c?%zz", "/a;b|{c}"
        headers = {"cookie": "a" * 100_000}, {"a.b": "c", "d_e": "f", "g!": "h"}
        requests = [*((path, {}) for path in paths), *(("/", each) for each in headers)]
        own, proxied = both_ways(demo.worker, 8000, 8444, requests)
        assert proxied == own and {(each[0], each[3]) for each in own} == {(200, "no")}
        assert [each[2] for each in own[-2:]] == list(headers)

    def test_only_malformed_paths_are_refused(self, demo, serving):
        answers = both_ways(demo.worker, 8000, 8444, [(p, {}) for p in ("/%00", "/5%", "/../a")])
        assert [{each[0] for each in side} for side in answers] == [{200}, {400}]

    def test_the_dashboard_gets_as_many_long_headers_as_it_takes(self, demo):
        headers = {f"x.{number}": "a" * 8000 for number in range(100)}
        own, proxied = both_ways(demo.head, 8265, 8266, [("/api/version", headers)])
        assert proxied == own and own[0][0] == 200

    def test_a_reply_streams(self, notebook, serving):
        done = notebook.exec("main", ["python", "-c", STREAM, SERVE])
        assert done.stdout == "first 200 second\n", done.stderr

    def test_the_proxy_cannot_find_the_ca_key(self, class_node, objects, demo):
        [secret] = [s for s in objects.all("Secret") if s["metadata"]["name"].startswith("demo-ca")]
        line = secret_file(secret, "ca.key").decode().splitlines()[2]
        search = ["grep", "-RqsF", "-e", line, "/etc/create-cert", "/etc/https-proxy"]
        copy = class_node.start(idle(kuberay.head_pod(demo.resource), labels={})).wait_initialized()
        assert copy.exec("create-cert", search).returncode == 0
        assert demo.head.exec("https-proxy", search).returncode != 0


def test_without_it_the_same_capture_holds_both(node):
    deploy_ray(node, render(ray(), client(), now=today(), ray=HTTPS | {"https": False}))
    notebook = node.rolled_out("notebook")
    with Capture(node) as capture:
        done = submit_job(notebook, env={"RAY_API_SERVER_ADDRESS": "http://demo-head-svc:8265"})
    assert GREETING in done.stdout, done.stdout + done.stderr
    assert capture.ports_that_carried(token_of(notebook)) == {8265}
    assert capture.ports_that_carried(SECRET_CODE.encode()) == {8265}
