"""Routes of each kind, published Services and scrapers."""

import pytest

from tests.connections.support import (
    CODES,
    ONLINE,
    OPERATOR,
    Said,
    audited,
    gateway_route,
    ingress,
    policy,
    resource,
    route,
    service,
)
from tests.ray.specs import NO_TOKEN, OPENSHIFT, containers, ray
from tests.support import rendered
from tests.system.feast_support import demo_store
from tests.system.harness.manifests import pod

HEAD = "demo-head-svc"
NGINX = {"ingressClassName": "nginx"}
TO_TLS = {"nginx.ingress.kubernetes.io/backend-protocol": "HTTPS"}


def virtual_service(name, port):
    rules = [{"route": [{"destination": {"host": f"{name}.ml.svc", "port": {"number": port}}}]}]
    return resource(
        "networking.istio.io/v1", "VirtualService", spec={"gateways": ["a"], "http": rules}
    )


def listing_services(version, kind):
    def make(name, port):
        return resource(
            version, kind, spec={"routes": [{"services": [{"name": name, "port": port}]}]}
        )

    return make


KINDS = {
    "Ingress": ingress,
    "Route": route,
    "HTTPRoute": gateway_route,
    "GRPCRoute": lambda name, port: gateway_route(name, port, "GRPCRoute"),
    "TLSRoute": lambda name, port: gateway_route(name, port, "TLSRoute"),
    "TCPRoute": lambda name, port: gateway_route(name, port, "TCPRoute"),
    "VirtualService": virtual_service,
    "IngressRoute": listing_services("traefik.io/v1alpha1", "IngressRoute"),
    "IngressRouteTCP": listing_services("traefik.io/v1alpha1", "IngressRouteTCP"),
    "HTTPProxy": listing_services("projectcontour.io/v1", "HTTPProxy"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_route(kind):
    make = KINDS[kind]
    missing = Said(demo_store(), make(ONLINE, 80), **OPERATOR)
    assert missing.found == ["error wrong-port"] and f"{kind} " in missing.text
    closed = Said(ray(), make(HEAD, 8265), **NO_TOKEN)
    assert closed.found[0] == "error blocked-by-policy" and "anyone could run" in closed.text
    assert Said(ray(), make("elsewhere", 8265)).found == []
    if kind != "TLSRoute":
        assert Said(
            ray(), make(HEAD, 8265), ray={"networkPolicy": False, "tokenAuth": False}
        ).found == ["error no-login"]
        assert Said(ray("RayService"), make("demo-serve-svc", 8000)).found == []


def backend_tls(hostname):
    spec = {"targetRefs": [{"name": ONLINE}], "validation": {"hostname": hostname}}
    return resource("gateway.networking.k8s.io/v1", "BackendTLSPolicy", spec=spec)


@pytest.mark.parametrize(
    ("inputs", "found"),
    [
        ([ingress(ONLINE, "http")], ["error wrong-port"]),
        ([ingress(ONLINE, 443, **NGINX)], ["error wrong-scheme"]),
        ([ingress(ONLINE, "https")], ["warning wrong-scheme"]),
        ([ingress(ONLINE, 443, TO_TLS, **NGINX)], []),
        ([ingress(ONLINE, 443, ingressClassName="traefik")], ["warning untrusted-ca"]),
        ([route(ONLINE, termination="edge")], ["error wrong-scheme"]),
        ([route(ONLINE, 6567, termination="reencrypt")], ["error untrusted-ca"]),
        ([route(ONLINE, "https", termination="passthrough")], ["warning name-not-in-certificate"]),
        ([gateway_route(ONLINE, 443)], ["warning wrong-scheme"]),
        ([gateway_route(ONLINE, 443), backend_tls(f"{ONLINE}.ml.svc")], []),
        (
            [gateway_route(ONLINE, 443), backend_tls("a.example")],
            ["warning name-not-in-certificate"],
        ),
        ([ingress(ONLINE, 443, TO_TLS), policy()], ["warning blocked-by-policy"]),
    ],
)
def test_a_route_to_a_tls_backend(inputs, found):
    assert Said(demo_store(), *inputs, feast={"networkPolicy": False}).found == found


def test_a_route_that_a_stores_default_policy_cuts_off_is_named():
    inputs = demo_store(), ingress(ONLINE, 443, TO_TLS, **NGINX)
    assert Said(*inputs).found == ["warning blocked-by-policy"]
    assert (
        "blocked-by-policy" not in Said(*inputs, feast={"peers": [{"namespaceSelector": {}}]}).text
    )


def test_a_port_that_the_heads_service_lacks():
    head = containers(ports=[{"name": "gcs", "containerPort": 6379}])
    assert "has only 6379 (gcs), 8080 (metrics)" in Said(ray(head=head), ingress(HEAD, 8265)).text


def test_a_router_that_ends_tls_has_no_client_certificate():
    assert Said(ray(), ingress(HEAD, "client", **NGINX)).found == ["error missing-credential"]


@pytest.mark.parametrize(
    ("settings", "services"), [(OPENSHIFT, {}), ({"ingressDomain": "apps.example.com"}, {"ui": {}})]
)
def test_our_own_routes_work(settings, services):
    said = Said(ray(), demo_store(services=services), **settings)
    assert said.found == []
    assert said.served("gRPC and ray://")["reach"]["publishedBy"]


def test_the_route_to_a_stores_ui_works_and_has_no_login():
    result = rendered(demo_store(services={"ui": {}}), feast={"uiRoute": True}, **OPENSHIFT)
    assert [each.code.name for each in result.problems if each.code.name in CODES] == ["no-login"]
    assert audited(result.resources) == []


def test_a_certificate_behind_a_passthrough_route_is_no_fault():
    spec = {"secretName": "shop-tls", "dnsNames": ["shop.example.com"], "issuerRef": {"name": "a"}}
    volumes = [{"name": "tls", "secret": {"secretName": "shop-tls"}}]
    inputs = [
        resource("cert-manager.io/v1", "Certificate", spec=spec),
        pod("shop", spec={"volumes": volumes}, volumeMounts=[{"name": "tls", "mountPath": "/tls"}]),
        service("shop", {"app": "shop"}, 443),
    ]
    assert [p.code.name for p in audited(rendered(inputs).resources)] == ["name-not-in-certificate"]
    passthrough = gateway_route("shop", 443, "TLSRoute", hostnames=["shop.example.com"])
    assert audited(rendered(inputs, passthrough).resources) == []


def monitor(kind, labels, **endpoint):
    key = "endpoints" if kind == "ServiceMonitor" else "podMetricsEndpoints"
    spec = {"selector": {"matchLabels": labels}, key: [endpoint]}
    return resource("monitoring.coreos.com/v1", kind, spec=spec)


ONLINE_LABELS, HEAD_LABELS = {"feast.dev/service-type": "online"}, {"ray.io/node-type": "head"}


@pytest.mark.parametrize("mode", [{}, OPERATOR], ids=["standalone", "operator"])
@pytest.mark.parametrize(
    ("endpoint", "found"),
    [
        ({"port": "http"}, ["warning wrong-port"]),
        ({"port": "https"}, ["error wrong-scheme"]),
        ({"port": "https", "scheme": "https"}, []),
        ({"port": "metrics"}, []),
    ],
)
def test_a_monitor_of_a_store(endpoint, found, mode):
    store = demo_store(services={"onlineStore": {"server": {"metrics": True}}})
    unguarded = {"feast": mode.get("feast", {}) | {"networkPolicy": False}}
    scrape = monitor("ServiceMonitor", ONLINE_LABELS, **endpoint)
    assert Said(store, scrape, **unguarded).found == found
    # By default a scraper is let in to the metrics alone.
    is_blocked = "blocked-by-policy" in Said(store, scrape, **mode).text
    assert is_blocked == (endpoint["port"] == "https")


@pytest.mark.parametrize("kind", ["ServiceMonitor", "PodMonitor"])
def test_a_monitor_of_a_cluster(kind):
    ports = [
        {"name": "dashboard", "containerPort": 8265},
        {"name": "metrics", "containerPort": 8080},
    ]
    cluster = ray(head=containers(ports=ports))
    assert Said(cluster, monitor(kind, HEAD_LABELS, port="metrics"), **NO_TOKEN).found == []
    said = Said(cluster, monitor(kind, HEAD_LABELS, port="dashboard"))
    assert said.found == ["warning blocked-by-policy"] and f"{kind} ml/it" in said.text


@pytest.mark.parametrize("kind", ["ServiceMonitor", "PodMonitor"])
def test_https_shuts_out_a_monitor_of_the_port_that_kuberay_declares(kind):
    inputs = ray(), monitor(kind, HEAD_LABELS, port="metrics")
    assert Said(*inputs, **NO_TOKEN).found == []
    said = Said(*inputs, ray={"tokenAuth": True, "https": True})
    assert said.found == ["warning blocked-by-policy"]
