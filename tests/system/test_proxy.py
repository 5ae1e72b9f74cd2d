"""Pods behind tinyproxy, which alone knows the way to a server with a private CA."""

import re
from dataclasses import dataclass

import pytest

from tests.feast.specs import secret
from tests.support import render
from tests.system import feast_support as feast
from tests.system.harness.certs import self_signed, signed_by
from tests.system.harness.manifests import pod, service
from tests.system.node.pod import InitContainerFailed, Pod, for_pods, idle
from tests.system.ray_support import PATIENCE, deploy_ray, ray_cluster, with_a_worker
from tests.trust.support import LAB, TRUST, only, workload

HOST = "git.corp.example"
PROXY_URL = "http://proxy.corp.svc:3128"
PROXY = {"http": PROXY_URL, "https": PROXY_URL}
PASSWORD_URL = PROXY_URL.replace("//", "//robot:sesame@")

# A Feast repository over git's plain-file protocol on 8443, and gRPC on 9443.
ORIGIN = """
import http.server, os, pathlib, ssl, subprocess
from concurrent.futures import ThreadPoolExecutor
import grpc

subprocess.run(["sh", "-ec", os.environ["MAKE_REPOSITORY"]], check=True)
pathlib.Path("pair").write_text(os.environ["CRT"] + os.environ["KEY"])
pair = os.environ["KEY"].encode(), os.environ["CRT"].encode()
rpc = grpc.server(ThreadPoolExecutor())
rpc.add_secure_port("0.0.0.0:9443", grpc.ssl_server_credentials([pair]))
rpc.start()
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("pair")
web = http.server.ThreadingHTTPServer(("", 8443), http.server.SimpleHTTPRequestHandler)
web.socket = context.wrap_socket(web.socket, server_side=True, do_handshake_on_connect=False)
web.serve_forever()
"""
MAKE_REPOSITORY = """
mkdir -p simple/tool; echo '<a href="tool-1.0.tar.gz">tool</a>' >simple/tool/index.html
git init -q demo; cd demo; mkdir feature_repo; echo hello >feature_repo/README.md; git add .
git -c user.name=test -c user.email=test@example.com commit -qm features
git update-server-info
"""
URL = f"https://{HOST}:8443"
REPOSITORY = f"{URL}/demo/.git"
GRPC = f"""
import grpc
channel = grpc.secure_channel("{HOST}:9443", grpc.ssl_channel_credentials())
try:
    channel.unary_unary("/no/such")(b"", timeout=60)
except grpc.RpcError as error:
    assert error.code() == grpc.StatusCode.UNIMPLEMENTED, error
"""
GET_EACH = """
import requests, sys
for url in sys.argv[1:]:
    requests.get(url, verify=False).raise_for_status()
"""
CLIENTS = {
    "urllib": ["python", "-c", f"import urllib.request as r; r.urlopen('{URL}')"],
    "requests": ["python", "-c", f"import requests; requests.get('{URL}').raise_for_status()"],
    "pip": ["pip", "index", "versions", "--retries=0", f"--index-url={URL}/simple", "tool"],
    "curl": ["curl", "-fsS", URL],
    "git": ["git", "clone", REPOSITORY],
    "grpc": ["python", "-c", GRPC],
}


@dataclass
class Company:
    ca: str
    proxy: Pod

    @property
    def settings(self):
        return {"trust": {"sources": [{"pem": self.ca}]}, "proxy": PROXY, "now": feast.today()}

    def hosts_asked_for(self):
        targets = re.findall(r"Request \(file descriptor \d+\): \w+ (\S+)", self.proxy.logs())
        return {re.sub(r"^\w+://|(:\d+)?(/.*)?$", "", target) for target in targets}


def start_server(node, name, port, command, **fields):
    probe = {"tcpSocket": {"port": port}, "periodSeconds": 1, "failureThreshold": 60}
    return node.start(pod(name, command, namespace="corp", readinessProbe=probe, **fields))


def start_company(node, *proxy_settings):
    authority = self_signed("Corp Root")
    crt, key = signed_by(authority, HOST)
    values = {"CRT": crt, "KEY": key, "MAKE_REPOSITORY": MAKE_REPOSITORY}
    env = [{"name": name, "value": value} for name, value in values.items()]
    origin = start_server(node, "origin", 8443, ["python", "-c", ORIGIN], env=env)
    settings = "\n".join(["Port 3128", "LogLevel Connect", *proxy_settings])
    command = ["sh", "-c", 'echo "$0" >conf; exec tinyproxy -d -c conf', settings]
    aliases = {"hostAliases": [{"ip": origin.ip, "hostnames": [HOST]}]}
    node.apply([service("proxy", 3128)], "corp")
    proxy = start_server(node, "proxy", 3128, command, spec=aliases)
    origin.wait_ready()
    return Company(authority[0], proxy.wait_ready())


def start(node, objects):
    node.apply(objects)
    return node.pod(objects.one("Pod")["metadata"]["labels"]).wait_initialized()


def failures(client, *names):
    done = {name: client.exec("main", CLIENTS[name]) for name in names or CLIENTS}
    return {name: each.stderr + each.stdout for name, each in done.items() if each.returncode}


def test_clients_need_both_the_proxy_and_the_bundle(node):
    company = start_company(node)

    def client(name, **changes):
        return start(node, render(workload("Pod", name), **company.settings | changes))

    assert "resolve host" in failures(client("no-proxy", proxy=None), "curl")["curl"]
    assert company.hosts_asked_for() == set()
    assert failures(client("wired")) == {}
    assert company.hosts_asked_for() == {HOST}
    for twin in (client("no-bundle", trust=None), client("wrong-ca", trust=only(LAB))):
        said = failures(twin)
        assert [name for name in CLIENTS if "certificate" not in said[name].lower()] == []


def test_a_password_comes_from_a_secret(node):
    company = start_company(node, "BasicAuth robot sesame")
    node.apply([secret("proxy", right=PASSWORD_URL, none=PROXY_URL)])

    def client(key):
        proxy = {"https": {"secretKeyRef": {"name": "proxy", "key": key}}}
        return start(node, render(workload("Pod", key), **company.settings | {"proxy": proxy}))

    assert failures(client("right"), "curl") == {}
    assert "407" in failures(client("none"), "curl")["curl"]


def test_what_bypasses_the_proxy(node):
    company = start_company(node)
    node.apply([service("web", 443, 6443)], "corp")
    web = start_server(node, "web", 6443, ["python", "-m", "http.server", "6443"]).wait_ready()
    for name in ("wiki.corp.example", "elsewhere.example"):
        node.add_host(name, web.ip)
    proxy = PROXY | {"noProxy": [".corp.example"], "podNetworks": [f"{web.ip}/32"]}
    annotations = {TRUST: "true", "tls-render.dev/ray-client": "demo"}
    client = start(node, render(workload("Pod", annotations=annotations), proxy=proxy))
    targets = ["web.corp.svc:443", "web.corp.svc.cluster.local:443"]
    targets += [f"{host}:6443" for host in (web.ip, "wiki.corp.example", "elsewhere.example")]
    urls = [f"http://{target}" for target in targets]
    api_server = "kubernetes.default", node.service_ip("kubernetes", "default")
    urls += [f"https://{host}/healthz" for host in api_server]
    client.exec("main", ["python", "-c", GET_EACH, *urls], check=True)
    client.exec("main", ["curl", "-fksS", "--fail-early", *urls], check=True)
    assert company.hosts_asked_for() == {"elsewhere.example"}


def test_feasts_init_container_clones_through_the_proxy(node):
    company = start_company(node)

    def clone(**changes):
        store = feast.demo_store(feastProjectDir={"git": {"url": REPOSITORY}})
        objects = render(store, **company.settings | changes)
        node.apply(for_pods(objects))
        manifest = idle(objects.one("Deployment"), run=["feast-init"], only=["online"])
        return node.start(manifest).wait_initialized()

    assert "Cloning into" in clone().logs()
    with pytest.raises(InitContainerFailed, match="certificate"):
        clone(trust=None)


# The runtime_env makes Ray's client server call its own pod by address, with urllib.
FETCH_IN_A_TASK = f"""
import os, ray, requests
ray.init("ray://demo-head-svc:10001", runtime_env={{"env_vars": {{"FILE": "README.md"}}}})
url = "{URL}/demo/feature_repo/"
fetch = ray.remote(num_cpus=0)(lambda: requests.get(url + os.environ["FILE"]).text)
print(ray.get(fetch.remote()), flush=True)
os._exit(0)
"""


def test_ray_works_and_keeps_its_traffic_from_the_proxy(node):
    """The node's pods lie outside the default podNetworks, so this holds at any address."""
    company = start_company(node)
    client = workload("Pod", annotations={TRUST: "true", "tls-render.dev/ray-client": "demo"})
    ray = deploy_ray(node, render(with_a_worker(ray_cluster()), client, **company.settings))
    assert ray.run_task() == ray.worker.hostname
    client = node.pod({"app": "app"}).wait_initialized()
    submit = ["sh", "-c", 'ray job submit --verify "$RAY_TLS_CA_CERT" -- true']
    for command, said in ((["python", "-c", FETCH_IN_A_TASK], "hello"), (submit, "succeeded")):
        assert said in client.exec("main", command, timeout=PATIENCE, check=True).stdout
    assert company.hosts_asked_for() == {HOST}


def test_feast_works_and_keeps_its_traffic_from_the_proxy(node):
    company = start_company(node)
    client = feast.client_pod()
    client["metadata"]["annotations"][TRUST] = "true"
    objects = render(feast.demo_store(), client, **company.settings)
    server = feast.deploy_servers(node, objects)["feast-demo"]
    feast.materialize(server)
    assert feast.read_features(node.pod({"app": "client"}).wait_ready()) == feast.EVERYTHING
    server.exec("online", CLIENTS["requests"], check=True)
    assert company.hosts_asked_for() == {HOST}
