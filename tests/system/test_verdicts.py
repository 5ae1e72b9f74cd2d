"""Each verdict, held against what a pod meets: real Ray and Feast, behind nftables."""

import json

import pytest

from render.connections.model import Via
from tests.connections.support import policy, resource, service
from tests.ray.specs import client, env, ray
from tests.samples import today
from tests.support import Objects, rendered
from tests.system.feast_support import client_pod, demo_store
from tests.system.harness.manifests import pod
from tests.system.ray_support import deploy_ray

ADDRESSES = {
    "JOBS": "http://demo-head-svc.ml:8265/api/jobs/",
    "JOBS_OVER_TLS": "https://demo-head-svc.ml.svc:8265/api/jobs/",
    "JOBS_BY_ALIAS": "http://jobs.ml.svc.cluster.local/api/jobs/",
    "AGENT": "http://demo-head-svc.ml:52365/api/local_raylet_healthz",
    "RAY_ADDRESS": "ray://demo-head-svc.ml.svc:10001",
    "ONLINE": "https://feast-demo-online.ml.svc/health",
    "ONLINE_AS_BEFORE": "http://feast-demo-online.ml/health",
    "ONLINE_IN_PLAINTEXT": "http://feast-demo-online.ml:443/health",
    "ONLINE_BY_ALIAS": "https://features.ml/health",
    "ONLINE_BY_STALE_ALIAS": "http://stale.ml/health",
}
# Dials each address with what its container has, and names the outcome as a verdict would.
DIAL = r"""
import errno, json, os, socket, ssl, sys
from urllib.parse import urlsplit

variables = os.environ
feast_ca = "/tls/online/tls.crt" if os.path.exists("/tls/online") else None

def dial(url):
    port = url.port or {"http": 80, "https": 443}[url.scheme]
    peer = socket.create_connection((url.hostname, port), 60)
    if url.scheme == "ray":
        return dial_ray(peer, url)
    if url.scheme == "https":
        context = ssl.create_default_context(cafile=feast_ca)
        peer = context.wrap_socket(peer, server_hostname=url.hostname)
    token = variables.get("RAY_AUTH_TOKEN")
    login = f"Authorization: Bearer {token}\r\n" if token else ""
    peer.sendall(f"GET {url.path} HTTP/1.0\r\nHost: {url.hostname}\r\n{login}\r\n".encode())
    answers = {b"200": "works", b"401": "missing-credential", b"403": "missing-credential"}
    return answers[answer[9:12]] if (answer := peer.recv(12))[:4] == b"HTTP" else "wrong-scheme"

def dial_ray(peer, url):
    if variables.get("RAY_USE_TLS"):
        context = ssl.create_default_context(cafile=variables["RAY_TLS_CA_CERT"])
        context.load_cert_chain(variables["RAY_TLS_SERVER_CERT"], variables["RAY_TLS_SERVER_KEY"])
        context.set_alpn_protocols(["h2"])
        peer = context.wrap_socket(peer, server_hostname=url.hostname)
    peer.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
    return "works" if peer.recv(4)[3:] == b"\4" else "missing-credential"  # a SETTINGS frame

def outcome(url):
    try:
        return dial(url)
    except ssl.SSLCertVerificationError as error:
        return "name-not-in-certificate" if "mismatch" in str(error) else "untrusted-ca"
    except (ssl.SSLError, ConnectionResetError):
        return "missing-credential" if url.scheme == "ray" else "wrong-scheme"
    except OSError as error:
        verdicts = {errno.EHOSTUNREACH: "blocked-by-policy", errno.ECONNREFUSED: "wrong-port"}
        return verdicts[error.errno]

print(json.dumps({name: outcome(urlsplit(variables[name])) for name in sys.argv[1:]}))
"""

HEAD, STORE = {"ray.io/identifier": "demo-head"}, {"feast.dev/name": "demo"}
CALLERS = {
    "notebook": client(env=env(**ADDRESSES)),
    "neighbour": client("sibling", "neighbour", env=env(**ADDRESSES)),
    "client": client_pod(env=env(**ADDRESSES)),
    "stranger": pod("stranger", env=env(**ADDRESSES)),
    "outsider": pod("outsider", namespace="web", env=env(**ADDRESSES)),
}
INPUTS = [
    *(ray(), ray(name="sibling"), demo_store(services={"offlineStore": None, "registry": None})),
    *(service("jobs", HEAD, 80, 8265), service("features", STORE, 443, 6567)),
    service("stale", STORE, 80, 6566),
    resource("v1", "Namespace") | {"metadata": {"name": "web", "labels": {"team": "web"}}},
    resource("v1", "Namespace") | {"metadata": {"name": "ml"}},
    *CALLERS.values(),
]
WEB = [{"namespaceSelector": {"matchLabels": {"team": "web"}}}]
NO_POLICY = {"ray": {"networkPolicy": False}, "feast": {"networkPolicy": False}}
DNS = {"to": [{"namespaceSelector": {}}], "ports": [{"port": 53, "protocol": "UDP"}]}


def apps(operator, *names):
    expression = {"key": "app", "operator": operator, "values": list(names)}
    return {"podSelector": {"matchExpressions": [expression]}}


def egress(*rules):
    """For the callers in the servers' namespace."""
    made = policy(policyTypes=["Egress"], egress=[DNS, *rules])
    made["spec"] |= apps("In", *CALLERS)
    return made


POLICIES = {
    "ours": ({}, []),
    "none": (NO_POLICY | {"feast": {"networkPolicy": False}}, []),
    "ours for Feast too": ({"feast": {"networkPolicy": True}}, []),
    "peers": ({"ray": {"peers": WEB}, "feast": {"networkPolicy": True, "peers": WEB}}, []),
    "ours and the namespace": ({}, [policy(ingress=[{"from": [{"podSelector": {}}]}])]),
    "ours and default deny": ({}, [policy()]),
    "a range of ports": (
        NO_POLICY,
        [policy(ingress=[{"ports": [{"port": 6567, "endPort": 8265}]}])],
    ),
    "a named port": ({}, [policy(selects=STORE, ingress=[{"ports": [{"port": "online"}]}])]),
    "all but one": (
        NO_POLICY,
        [policy(ingress=[{"from": [apps("NotIn", "notebook") | {"namespaceSelector": {}}]}])],
    ),
    "no egress": ({}, [egress()]),
    "egress to the Service's port": ({}, [egress({"ports": [{"port": 443}, {"port": 80}]})]),
    "egress to the pod's port": ({}, [egress({"ports": [{"port": 6567}, {"port": 8265}]})]),
    "egress to the head": (NO_POLICY, [egress({"to": [{"podSelector": {"matchLabels": HEAD}}]})]),
}


def render(settings, policies):
    settings = settings | {"ray": settings.get("ray", {}) | {"tokenAuth": True, "https": False}}
    result = rendered(INPUTS, policies, now=today(), **settings)
    return result, Objects(each.body for each in result.resources)


@pytest.fixture(scope="module")
def node(shared_node):
    with shared_node.emptied_after():
        yield shared_node


@pytest.fixture(scope="module")
def callers(node):
    _, objects = render(*POLICIES["ours for Feast too"])  # which labels its clients
    deploy_ray(node, objects, objects.one("RayCluster", "demo"))
    node.rolled_out("feast-demo")
    return {
        name: node.pod({"app": name}, each["metadata"].get("namespace", "ml")).wait_ready()
        for name, each in CALLERS.items()
    }


def dial(caller):
    done = caller.exec("main", ["python", "-S", "-c", DIAL, *ADDRESSES], check=True)
    return json.loads(done.stdout)


def predicted(result):
    """A call with no finding is held to work."""
    found = {}
    for call in result.connections().calls:
        if call.via == Via.ADDRESS and call.client.name in CALLERS:
            verdict = call.verdict if call.findings else "works"
            found[call.client.name, call.at["name"].text] = verdict
    return found


@pytest.mark.parametrize("name", POLICIES)
def test_every_caller_meets_what_was_predicted(node, callers, name):
    result, objects = render(*POLICIES[name])
    node.api.delete(node.api.list("networking.k8s.io/v1", "NetworkPolicy", "ml"))
    node.apply(objects.all("NetworkPolicy"))
    met = {(caller, to): got for caller in CALLERS for to, got in dial(callers[caller]).items()}
    for caller in CALLERS:  # a policy hides that nothing listens there
        if met[caller, "ONLINE_BY_STALE_ALIAS"] == "blocked-by-policy" and name != "none":
            met[caller, "ONLINE_BY_STALE_ALIAS"] = "wrong-port"
    assert met == predicted(result)


def test_the_matrix_holds_every_verdict():
    verdicts = (predicted(render(*each)[0]) for each in POLICIES.values())
    assert {verdict for each in verdicts for verdict in each.values()} == {
        *("works", "blocked-by-policy", "wrong-port", "wrong-scheme"),
        *("missing-credential", "name-not-in-certificate", "untrusted-ca"),
    }
