"""Played pods behind tinyproxy, which alone knows the way to a server with a private CA."""

import re
from dataclasses import dataclass

import pytest

from tests.support import render
from tests.system import feast_support as feast
from tests.system.harness.certs import self_signed, signed_by
from tests.system.harness.errors import InitContainerFailed
from tests.system.harness.manifests import pod, service
from tests.system.harness.pod import Pod
from tests.system.harness.tools import need
from tests.system.ray_support import PATIENCE, ray_cluster, start_ray
from tests.trust.support import LAB, TRUST, containers_of, only, template_of, workload

HOST = "git.corp.example"
PROXY_URL = "http://proxy.default.svc:3128"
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


def listening(port):
    return {"readinessProbe": {"tcpSocket": {"port": port}}}


def start_company(cluster, *proxy_settings):
    authority = self_signed("Corp Root")
    crt, key = signed_by(authority, HOST)
    values = {"CRT": crt, "KEY": key, "MAKE_REPOSITORY": MAKE_REPOSITORY}
    env = [{"name": name, "value": value} for name, value in values.items()]
    origin = cluster.start(pod("origin", ["python", "-c", ORIGIN], env=env, **listening(8443)))
    settings = "\n".join(["Port 3128", "LogLevel Connect", *proxy_settings])
    script = 'echo "$1" >conf; exec "$0" -d -c conf'
    aliases = {"hostAliases": [{"ip": origin.ip, "hostnames": [HOST]}]}
    command = ["sh", "-c", script, need("tinyproxy"), settings]
    cluster.add([service("proxy", 3128)])
    proxy = cluster.start(pod("proxy", command, spec=aliases, **listening(3128)))
    origin.wait_ready()
    return Company(authority[0], proxy.wait_ready())


def start(cluster, objects, name=None):
    cluster.add(objects)
    return cluster.start(objects.one("Pod", name)).wait_initialized()


def failures(played, *names):
    done = {name: played.exec("main", CLIENTS[name]) for name in names or CLIENTS}
    return {name: each.stderr + each.stdout for name, each in done.items() if each.returncode}


def test_clients_need_both_the_proxy_and_the_bundle(cluster):
    company = start_company(cluster)

    def client(name, **changes):
        return start(cluster, render(workload("Pod", name), **company.settings | changes))

    assert "resolve host" in failures(client("no-proxy", proxy=None), "curl")["curl"]
    assert company.hosts_asked_for() == set()
    assert failures(client("wired")) == {}
    assert company.hosts_asked_for() == {HOST}
    for twin in (client("no-bundle", trust=None), client("wrong-ca", trust=only(LAB))):
        said = failures(twin)
        assert [name for name in CLIENTS if "certificate" not in said[name].lower()] == []


@pytest.mark.parametrize("url", [PASSWORD_URL, PROXY_URL], ids=["password", "none"])
def test_a_password_comes_from_a_secret(cluster, url):
    company = start_company(cluster, "BasicAuth robot sesame")
    secret = {"kind": "Secret", "metadata": {"name": "proxy", "namespace": "ml"}}
    cluster.add([secret | {"stringData": {"url": url}}])
    proxy = {"https": {"secretKeyRef": {"name": "proxy", "key": "url"}}}
    said = failures(
        start(cluster, render(workload("Pod"), **company.settings | {"proxy": proxy})), "curl"
    )
    assert said == {} if url == PASSWORD_URL else "407" in said["curl"]


def test_what_bypasses_the_proxy(cluster):
    company = start_company(cluster)
    cluster.add([service("web", 443, 6443)])
    web = pod("web", ["python", "-m", "http.server", "6443"], **listening(6443))
    web["metadata"]["labels"]["component"] = "apiserver"  # it backs the kubernetes Service too
    web = cluster.start(web).wait_ready()
    for name in ("wiki.corp.example", "elsewhere.example"):
        cluster.add_host(name, web.ip)
    proxy = PROXY | {"noProxy": [".corp.example"], "podNetworks": [f"{web.ip}/32"]}
    annotations = {TRUST: "true", "tls-render.dev/ray-client": "demo"}
    client = start(cluster, render(workload("Pod", annotations=annotations), proxy=proxy))
    services = ("web.default.svc", "web.default.svc.cluster.local", "kubernetes.default")
    targets = [f"{host}:443" for host in (*services, cluster.api_address)]
    targets += [f"{host}:6443" for host in (web.ip, "wiki.corp.example", "elsewhere.example")]
    urls = [f"http://{target}" for target in targets]
    script = "import requests, sys; [requests.get(url).raise_for_status() for url in sys.argv[1:]]"
    client.exec("main", ["python", "-c", script, *urls], check=True)
    client.exec("main", ["curl", "-fsS", "--fail-early", *urls], check=True)
    assert company.hosts_asked_for() == {"elsewhere.example"}


def test_feasts_init_container_clones_through_the_proxy(cluster):
    company = start_company(cluster)

    def clone(**changes):
        store = feast.demo_store(feastProjectDir={"git": {"url": REPOSITORY}})
        objects = render(store, **company.settings | changes)
        cluster.add(objects)
        later = containers_of(template_of(objects.one("Deployment"))).keys() - {"feast-init"}
        return cluster.start(objects.one("Deployment"), skip=later).wait_initialized()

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


def test_ray_works_and_keeps_its_traffic_from_the_proxy(cluster):
    """The played pods lie outside the default podNetworks, so this holds at any address."""
    company = start_company(cluster)
    client = workload("Pod", annotations={TRUST: "true", "tls-render.dev/ray-client": "demo"})
    objects = render(ray_cluster(), client, **company.settings)
    ray = start_ray(cluster, objects)
    assert ray.run_task() == ray.worker.host.name
    client = cluster.start(objects.one("Pod")).wait_initialized()
    submit = ["ray", "job", "submit", "--address=http://demo-head-svc:8265", "--", "true"]
    for command, said in ((["python", "-c", FETCH_IN_A_TASK], "hello"), (submit, "succeeded")):
        assert said in client.exec("main", command, timeout=PATIENCE, check=True).stdout
    assert company.hosts_asked_for() == {HOST}


def test_feast_works_and_keeps_its_traffic_from_the_proxy(cluster):
    company = start_company(cluster)
    client = feast.client_pod()
    client["metadata"]["annotations"][TRUST] = "true"
    objects = render(feast.demo_store(), client, **company.settings)
    server = feast.start_servers(cluster, objects)["feast-demo"]
    feast.materialize(server)
    assert feast.read_features(cluster.start(objects.one("Pod"))) == feast.EVERYTHING
    server.exec("online", CLIENTS["requests"], check=True)
    assert company.hosts_asked_for() == {HOST}
