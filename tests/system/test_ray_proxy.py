"""The life of the sidecar of `ray.https` under a real kubelet, with a light server for Ray."""

import http.client
import re
import ssl
from contextlib import closing, suppress
from copy import deepcopy

import pytest

from tests.ray.specs import by_name, ray, variables
from tests.samples import today
from tests.support import render
from tests.system.harness import certs, kuberay
from tests.system.node.pod import PodError
from tests.system.ray_https_support import COMPANY, HTTPS, issued_secret
from tests.system.ray_support import issue_certificates

SERVE = "demo-serve-svc.ml.svc"
# Like a Ray that drains, it goes on serving after SIGTERM. /held ends only after a call to /go.
IN_PLACE_OF_RAY = """
import http.server, os, signal, threading
go, state = threading.Event(), [b"running"]
signal.signal(signal.SIGTERM, lambda *_: state.append(b"draining"))

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(401 if self.path == "/api/version" else 200)
        self.end_headers()
        if self.path == "/exit":
            os._exit(0)
        if self.path == "/go":
            go.set()
        if self.path == "/held":
            go.wait()
        self.wfile.write(state[-1] + b" " + self.headers.get("a.b", "").encode())

listen = lambda port: http.server.ThreadingHTTPServer(("", port), Handler).serve_forever
threading.Thread(target=listen(8265), daemon=True).start()
listen(8000)()
"""


class Head:
    """A head pod, called from the node."""

    def __init__(self, node, manifest):
        self.node, self.pod = node, node.start(manifest)

    def connect(self, ca, name, port=8444):
        connection = http.client.HTTPConnection(name)
        plain, context = (
            self.node.connect(self.pod.ip, port, 120),
            ssl.create_default_context(cadata=ca),
        )
        context.verify_flags |= ssl.VERIFY_X509_STRICT  # as from Python 3.13
        connection.sock = context.wrap_socket(plain, server_hostname=name)
        return connection

    def get(self, ca, name=SERVE, port=8444, path="/", headers=None):
        """Return the status and the body, or None if there is no verified connection."""
        with suppress(OSError), closing(self.connect(ca, name, port)) as connection:
            connection.request("GET", path, headers=headers or {})
            reply = connection.getresponse()
            return reply.status, reply.read().decode().strip()
        return None

    def wait_for(self, ca, name=SERVE):
        self.node.until(lambda: self.get(ca, name) == RUNNING, f"{name} is not served")

    def wait_for_reload(self, ca):
        """For a moment, nginx's old worker accepts connections beside the new one."""

        def accepting():
            titles = self.pod.exec("https-proxy", ["sh", "-c", "cat /proc/[0-9]*/cmdline"]).stdout
            return len(re.findall("nginx: worker process(?! is shutting down)", titles))

        self.wait_for(ca)
        self.node.until(lambda: accepting() == 1, "the old worker still accepts")

    def end_ray(self):
        with suppress(OSError, PodError), self.node.connect(self.pod.ip, 8000) as plain:
            plain.sendall(b"GET /exit HTTP/1.0\r\n\r\n")
            plain.recv(1)

    def proxy(self):
        status = self.pod.status
        both = *status["initContainerStatuses"], *status["containerStatuses"]
        return next(each for each in both if each["name"] == "https-proxy")

    def kill_proxy(self):
        task = self.proxy()["containerID"].partition("://")[2]
        self.node.machine.run("ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=KILL", task)


RUNNING = 200, "running"


@pytest.fixture(scope="module")
def objects():
    return render(ray("RayService"), now=today(), ray=HTTPS, **COMPANY)


@pytest.fixture(scope="class")
def cluster_ca(class_node, objects):
    [secret] = issue_certificates(objects)
    class_node.apply([secret])
    return secret["stringData"]["ca.crt"]


@pytest.fixture(scope="class")
def heads(class_node, objects, cluster_ca):
    """Our head, and two twins whose proxy is an ordinary container with nginx's own limits."""
    ours = kuberay.head_pod(objects.one("RayService"))
    [main] = ours["spec"]["containers"]
    light = {"name": "ray", "image": main["image"], "command": ["python", "-c", IN_PLACE_OF_RAY]}
    ours["spec"] |= {
        "containers": [light],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 600,
    }
    twin = deepcopy(ours)
    proxy = twin["spec"]["initContainers"].pop()
    del proxy["restartPolicy"]
    proxy["command"][-1] = re.sub(
        "(large_client|ignore_invalid)_header.*", "", proxy["command"][-1]
    )
    twin["spec"]["containers"].append(proxy)
    started = [Head(class_node, each) for each in (ours, twin, twin)]
    for each in started:
        each.wait_for(cluster_ca)
    yield started
    for each in started:
        each.end_ray()


class TestInThisOrder:
    def test_a_head_is_ready_while_its_issuer_gives_nothing(self, heads, cluster_ca):
        heads[0].pod.wait_ready()
        assert heads[0].get(cluster_ca) == RUNNING
        assert "the pod's own stands in" in heads[0].pod.logs("https-proxy")

    def test_it_takes_each_certificate_with_no_restart(
        self, class_node, objects, heads, cluster_ca
    ):
        head, first, second = heads[0], certs.self_signed("first"), certs.self_signed("second")
        own, api = (
            next(n for n in objects.names("Service") if p in n) for p in ("-https-", "-api-")
        )
        assert head.get(first[0]) is None
        class_node.apply([issued_secret(objects, first)])
        head.wait_for_reload(first[0])
        issued = variables(by_name({"spec": head.pod.spec})["https-proxy"])["ISSUED_NAMES"].split()
        assert f"{api}.ml.svc" in issued
        for name in (*issued, f"{own}.ml.svc", "demo-serve-svc", "localhost"):
            for port in (8266, 8444):
                answers = [head.get(ca, name, port) for ca in (first[0], cluster_ca)]
                assert answers == ([RUNNING, None] if name in issued else [None, RUNNING]), name

        with closing(head.connect(first[0], SERVE)) as held:
            held.request("GET", "/held")
            reply = held.getresponse()
            class_node.apply([issued_secret(objects, second)])
            head.wait_for_reload(second[0])
            assert head.get(first[0]) is None
            head.get(second[0], path="/go")
            assert reply.read() == b"running "

        mismatched = issued_secret(objects, first)
        mismatched["stringData"]["tls.key"] = second[1]
        class_node.apply([mismatched])
        class_node.until(lambda: "can't be loaded" in head.pod.logs("https-proxy"), "no complaint")
        assert head.get(second[0]) == RUNNING
        assert (head.pod.restarts(), head.proxy()["restartCount"]) == ({"ray": 0}, 0)

    def test_it_passes_what_nginx_alone_would_not(self, heads, cluster_ca):
        def answers(**request):
            return [each.get(cluster_ca, "localhost", **request) for each in heads[:2]]

        assert [status for status, _ in answers(path="/" + "a" * 9000)] == [200, 414]
        assert [status for status, _ in answers(headers={"Cookie": "a" * 9000})] == [200, 400]
        assert answers(headers={"a.b": "dotted"}) == [(200, "running dotted"), RUNNING]

    def test_it_comes_back_though_the_pod_restarts_nothing(self, class_node, heads, cluster_ca):
        head, twin = heads[:2]
        twin.kill_proxy()
        assert twin.pod.wait_exit("https-proxy") == 137
        head.kill_proxy()
        class_node.until(lambda: head.proxy()["restartCount"] == 1, "it stays dead")
        head.wait_for(cluster_ca, "localhost")  # even with that mismatched pair in the Secret
        assert twin.get(cluster_ca, "localhost") is None
        assert head.pod.restarts() == {"ray": 0}

    def test_it_serves_until_ray_has_drained(self, class_node, heads, cluster_ca):
        head, twin = heads[0], heads[2]
        class_node.kubectl(
            "delete", "pod", "-n", "ml", head.pod.name, twin.pod.name, "--wait=false"
        )

        def answer(of):
            return of.get(cluster_ca, "localhost")

        class_node.until(lambda: answer(twin) is None, "the twin still serves")
        class_node.until(lambda: answer(head) != RUNNING, "Ray was not told to stop")
        assert answer(head) == (200, "draining")
        head.end_ray()
        # Long before its grace period ends.
        class_node.kubectl(
            "wait", "--for=delete", "-n", "ml", f"pod/{head.pod.name}", "--timeout=300s"
        )
