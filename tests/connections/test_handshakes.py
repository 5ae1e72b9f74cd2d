"""Both ends of TLS: a caller needs a CA, and a server needs its certificate."""

import pytest

from tests.connections.support import ONLINE, Said, audited, caller, policy, resource, service
from tests.ray.specs import env, ray
from tests.support import rendered
from tests.system.feast_support import demo_store
from tests.system.harness.manifests import pod
from tests.trust.support import CORP, only

URL = f"https://{ONLINE}.ml.svc"
OWN_ROOT = {"sources": [{"ownRoot": True}]}
HEAD = {"ray.io/cluster": "demo", "ray.io/node-type": "head"}


def verdicts(said):
    calls = (w["calls"] for w in said.outline["workloads"] if "caller" in w["name"])
    return {call["verdict"] for each in calls for call in each}


def annotated(given, **annotations):
    keys = {f"tls-render.dev/{key.replace('_', '-')}": value for key, value in annotations.items()}
    given["metadata"]["annotations"] = keys
    return given


@pytest.mark.parametrize("issuer", [{}, {"issuer": {"type": "cert-manager"}}])
def test_a_caller_with_no_ca_does_not_work(issuer):
    said = Said(demo_store(), caller(URL), **issuer)
    assert said.found == ["warning untrusted-ca"] and verdicts(said) == {"untrusted-ca"}


def test_a_bundle_must_hold_our_root():
    trusting = annotated(caller(URL), trust="true")
    said = Said(demo_store(), trusting, trust=OWN_ROOT)
    assert said.found == [] and verdicts(said) == {"works"}
    assert Said(demo_store(), trusting, trust=only(CORP)).found == ["warning untrusted-ca"]


def mounting(volume, path):
    spec = {"volumes": [{"name": "v", **volume}]}
    return caller(URL, spec=spec, volumeMounts=[{"name": "v", "mountPath": path}])


@pytest.mark.parametrize(
    "calling",
    [
        pod("caller", ["curl", "-sk", URL]),
        pod("caller", env=env(URL=URL, TLS_SKIP_VERIFY="true")),
        pod("caller", env=env(URL=URL, JAVA_OPTS="-Djavax.net.ssl.trustStore=/a.jks")),
        mounting({"configMap": {"name": "feast-demo-client-ca"}}, "/a"),
        mounting({"secret": {"secretName": "unseen"}}, "/etc/certs"),
        mounting({"csi": {"driver": "a"}}, "/etc/ssl"),
    ],
)
def test_a_caller_that_may_manage_is_not_said_to_fail_or_to_work(calling):
    said = Said(demo_store(), calling)
    assert said.found == [] and verdicts(said) == {"unknown"}


def test_a_volume_for_something_else_is_no_ca():
    calling = mounting({"secret": {"secretName": "unseen"}}, "/etc/password")
    assert Said(demo_store(), calling).found == ["warning untrusted-ca"]


def server(port, *, is_mounted, image="unused", is_asked=True):
    volumes = [{"name": "v", "secret": {"secretName": "db-tls"}}] * is_mounted
    mounts = [{"name": "v", "mountPath": "/tls"}] * is_mounted
    front = service("db", {"app": "db"}, port)
    running = pod("db", spec={"volumes": volumes}, volumeMounts=mounts, image=image)
    return [annotated(front, serving_cert="db-tls") if is_asked else front, running]


def said_of(*inputs, **settings):
    found = audited(rendered(*inputs, **settings).resources)
    return sorted(f"{each.severity} {each.code.name}" for each in found)


def test_a_serving_cert_that_nothing_mounts():
    assert said_of(server(5000, is_mounted=True)) == []
    assert said_of(server(5000, is_mounted=False)) == ["warning plaintext"]
    [built] = rendered(server(5000, is_mounted=False)).problems
    assert "mounts Secret db-tls" in built.message
    assert said_of(server(5000, is_mounted=False)[0]) == []  # its pods are in another app


@pytest.mark.parametrize(("port", "severity"), [(5000, "error"), (8443, "warning")])
def test_tls_to_that_server_fails(port, severity):
    plain = server(port, is_mounted=False)
    assert Said(plain, caller(f"https://db:{port}")).found == [f"{severity} wrong-scheme"]
    assert Said(plain, caller(f"http://db:{port}")).found == []


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (
            "redis",
            "connection_string: db:6379,ssl=true,ssl_check_hostname=true,ssl_ca_certs=/ca.crt",
        ),
        ("postgres", "{host: db.ml.svc, sslmode: verify-full, sslrootcert_path: /usr/ca.crt}"),
    ],
)
@pytest.mark.parametrize(
    ("its_server", "said"),
    [
        (server(6379, is_mounted=True), []),
        (server(6379, is_mounted=False), ["error wrong-scheme", "warning plaintext"]),
        (server(6379, is_mounted=False, is_asked=False, image="redis:7"), ["error wrong-scheme"]),
        (server(6379, is_mounted=False, is_asked=False), ["warning database-unknown"]),
    ],
)
def test_a_database_that_serves_plaintext_is_never_verified(kind, settings, its_server, said):
    persistence = {"store": {"type": kind, "secretRef": {"name": "it"}}}
    store = demo_store(services={"onlineStore": {"persistence": persistence}})
    secret = resource("v1", "Secret", stringData={kind: settings})
    assert said_of(store, secret, its_server) == said
    databases = str(Said(store, secret, its_server).outline["workloads"])
    assert ("'verified'" in databases) == (not said)


def test_a_published_client_port_asks_outsiders_for_a_certificate():
    laptops = service("laptops", HEAD, 10001, type="NodePort")
    said = Said(ray(), laptops)
    assert said.found == ["warning missing-credential"] and "Service ml/laptops" in said.text
    assert "`tls-render client`" in said.text and "ingressDomain" in said.text
    assert Said(ray(), service("inside", HEAD, 10001)).found == []


def test_a_service_that_leads_only_to_a_closed_port():
    https, pods = {"tokenAuth": True, "https": True}, {"ray.io/node-type": "head"}
    cluster, chat = ray("RayService"), service("chat", pods, 80, 8000)
    said = Said(cluster, chat, ray=https)
    assert said.found == ["warning blocked-by-policy"] and "port 8444" in said.text
    assert Said(cluster, chat).found == []
    assert Said(cluster, chat, policy(ingress=[{"ports": [{"port": 8000}]}]), ray=https).found == []
    chat["spec"]["ports"].append({"name": "tls", "port": 443, "targetPort": 8444})
    assert Said(cluster, chat, ray=https).found == []


@pytest.mark.parametrize(
    ("port", "said"), [("metrics", []), ("other", ["warning blocked-by-policy"])]
)
def test_a_policy_may_name_the_port_that_kuberay_adds(port, said):
    spec = {"selector": {"matchLabels": HEAD}, "podMetricsEndpoints": [{"port": "metrics"}]}
    monitor = resource("monitoring.coreos.com/v1", "PodMonitor", spec=spec)
    theirs = policy(ingress=[{"ports": [{"port": port}]}])
    found = Said(ray(), monitor, theirs, ray={"tokenAuth": True, "https": True}).found
    assert [each for each in found if "blocked" in each] == said
