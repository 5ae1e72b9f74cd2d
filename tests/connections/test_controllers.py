"""What each ingress controller, and a Gateway, needs before it reaches a backend."""

import json

import pytest
import yaml

from tests.connections.support import ONLINE, Said, gateway_route, ingress, resource, service
from tests.ray.specs import ray
from tests.system.feast_support import demo_store
from tests.system.harness.tools import CHECKOUT

API = "gateway.networking.k8s.io/v1"
NGINX, ALB = "nginx.ingress.kubernetes.io/", "alb.ingress.kubernetes.io/"
TRAEFIK = "traefik.ingress.kubernetes.io/service."
SCHEME, CA = ["error wrong-scheme"], "feast-demo-client-ca"
REGISTRY = "feast-demo-registry"
KONG_VERIFIES = {"konghq.com/protocol": "https", "konghq.com/tls-verify": "true"}


def said(*inputs):
    return Said(demo_store(), *inputs, feast={"networkPolicy": False})


@pytest.mark.parametrize(
    ("controller", "backend", "annotations", "found"),
    [
        ("nginx", ONLINE, {f"{NGINX}backend-protocol": "https"}, []),
        ("nginx", ONLINE, {f"{NGINX}backend-protocol": "GRPCS"}, SCHEME),
        ("nginx", ONLINE, {f"{NGINX}ssl-protocols": "TLSv1.3"}, SCHEME),
        ("nginx", ONLINE, {f"{ALB}backend-protocol": "HTTPS"}, SCHEME),
        ("nginx", ONLINE, {"nginx.org/ssl-services": ONLINE}, []),
        ("nginx", ONLINE, {"nginx.org/ssl-services": "other"}, SCHEME),
        ("nginx", REGISTRY, {f"{NGINX}backend-protocol": "GRPCS"}, []),
        ("nginx", REGISTRY, {f"{NGINX}backend-protocol": "HTTPS"}, SCHEME),
        ("nginx", REGISTRY, {f"{NGINX}backend-protocol": "GRPC"}, SCHEME),
        ("internal", ONLINE, {f"{NGINX}backend-protocol": "HTTPS"}, []),
        ("internal", ONLINE, {f"{NGINX}rewrite-target": "/"}, ["warning wrong-scheme"]),
        ("haproxy", ONLINE, {"haproxy.org/server-ssl": "true"}, []),
        ("kong", ONLINE, {"konghq.com/protocols": "https"}, SCHEME),
        ("kong", ONLINE, {"konghq.com/protocol": "https"}, SCHEME),  # it belongs on the Service
        ("alb", ONLINE, {f"{ALB}backend-protocol": "HTTPS"}, []),
        ("alb", ONLINE, {f"{ALB}healthcheck-protocol": "HTTPS"}, SCHEME),
        ("alb", ONLINE, {f"{ALB}backend-protocol": "https"}, ["error route-refused"]),
        ("alb", REGISTRY, {f"{ALB}backend-protocol": "HTTPS"}, SCHEME),
        (
            "alb",
            REGISTRY,
            {f"{ALB}backend-protocol": "HTTPS", f"{ALB}backend-protocol-version": "GRPC"},
            [],
        ),
        ("traefik", ONLINE, {}, ["warning untrusted-ca"]),
    ],
)
def test_annotations_of_an_ingress(controller, backend, annotations, found):
    assert said(ingress(backend, 443, annotations, ingressClassName=controller)).found == found


def test_an_ingress_class_names_its_controller():
    spec = {"controller": "k8s.io/ingress-nginx"}
    named = resource("networking.k8s.io/v1", "IngressClass", "internal", None, spec=spec)
    assert said(named, ingress(ONLINE, 443, ingressClassName="internal")).found == SCHEME


def transport(**spec):
    return resource("traefik.io/v1alpha1", "ServersTransport", spec=spec)


@pytest.mark.parametrize(
    ("controller", "annotations", "found"),
    [
        ("kong", {"konghq.com/protocol": "https"}, []),
        ("kong", {"konghq.com/protocol": "grpcs"}, SCHEME),
        ("kong", {"konghq.com/protocol": "HTTPS"}, SCHEME),  # Kong ignores it
        ("kong", KONG_VERIFIES, ["warning untrusted-ca"]),
        ("kong", KONG_VERIFIES | {"konghq.com/ca-certificates-secrets": "ca"}, []),
        ("alb", {f"{ALB}backend-protocol": "HTTPS"}, []),
        ("nginx", {f"{NGINX}backend-protocol": "HTTPS"}, SCHEME),  # it belongs on the Ingress
        ("traefik", {f"{TRAEFIK}serverstransport": "ml-it@kubernetescrd"}, SCHEME),
        (
            "traefik",
            {
                f"{TRAEFIK}serversscheme": "https",
                f"{TRAEFIK}serverstransport": "ml-it@kubernetescrd",
            },
            [],
        ),
    ],
)
def test_annotations_of_its_service(controller, annotations, found):
    own = service("own", {"feast.dev/name": "demo"}, 80, 6567)
    own["metadata"]["annotations"] = annotations
    route = ingress("own", 80, ingressClassName=controller)
    assert said(own, route, transport(insecureSkipVerify=True)).found == found


def test_kong_does_not_heed_app_protocol():
    own = service("own", {"feast.dev/name": "demo"}, 443, 6567)
    own["spec"]["ports"][0]["appProtocol"] = "https"
    assert said(own, ingress("own", 443, ingressClassName="kong")).found == SCHEME


@pytest.mark.parametrize(
    ("secret", "name", "found"),
    [
        ("ml/ca", ONLINE, []),
        ("ml/ca", "", ["warning name-not-in-certificate"]),
        ("ca", ONLINE, ["error route-refused"]),
    ],
)
def test_ingress_nginx_verifies_only_with_a_name_and_a_namespace(secret, name, found):
    settings = {"backend-protocol": "HTTPS", "proxy-ssl-verify": "on"}
    settings |= {"proxy-ssl-secret": secret, "proxy-ssl-name": name}
    annotations = {NGINX + key: value for key, value in settings.items()}
    assert said(ingress(ONLINE, 443, annotations, ingressClassName="nginx")).found == found


@pytest.mark.parametrize(("port", "found"), [("443", []), (443, []), (80, ["error wrong-port"])])
def test_an_action_of_the_aws_controller_names_the_backend(port, found):
    action = {"forwardConfig": {"targetGroups": [{"serviceName": ONLINE, "servicePort": port}]}}
    annotations = {f"{ALB}actions.split": json.dumps(action), f"{ALB}actions.broken": "{"}
    annotations[f"{ALB}backend-protocol"] = "HTTPS"
    for name, expected in (("split", found), ("broken", [])):
        route = ingress(name, "use-annotation", annotations, ingressClassName="alb")
        assert said(route).found == expected


@pytest.mark.parametrize("version", ["traefik.io/v1alpha1", "traefik.containo.us/v1alpha1"])
def test_traefik_leads_through_a_traefik_service(version):
    weighted = {"weighted": {"services": [{"name": ONLINE, "port": 80}]}}
    routes = [{"services": [{"name": "it", "kind": "TraefikService"}]}]
    balancer = resource(version, "TraefikService", spec=weighted)
    assert said(balancer).found == []
    route = resource(version, "IngressRoute", spec={"routes": routes})
    assert said(balancer, route).found == ["error wrong-port"]


def test_an_annotation_about_the_front_end_asks_no_tls_of_a_plain_backend():
    route = ingress(
        "demo-head-svc", 8265, {"konghq.com/protocols": "https"}, ingressClassName="kong"
    )
    assert "wrong-scheme" not in Said(ray(), route).text


@pytest.mark.parametrize(
    ("spec", "found"),
    [
        ({"serverName": ONLINE, "rootCAs": [{"configMap": CA}]}, []),
        ({"serverName": ONLINE, "rootCAsSecrets": ["unseen"]}, []),
        ({"rootCAs": [{"configMap": CA}]}, ["warning name-not-in-certificate"]),
        ({"serverName": ONLINE}, ["error untrusted-ca"]),
    ],
)
def test_traefik_verifies_by_its_servers_transport(spec, found):
    routes = [{"services": [{"name": ONLINE, "port": 443, "serversTransport": "it"}]}]
    result = said(
        resource("traefik.io/v1alpha1", "IngressRoute", spec={"routes": routes}), transport(**spec)
    )
    assert result.found == found and ("ServersTransport" in result.text) == bool(found)


def backend_tls(**validation):
    spec = {"targetRefs": [{"name": ONLINE}], "validation": {"hostname": ONLINE, **validation}}
    return resource(API, "BackendTLSPolicy", spec=spec)


def listing(*names):
    return backend_tls(caCertificateRefs=[{"kind": "ConfigMap", "name": each} for each in names])


@pytest.mark.parametrize(
    ("policy", "found"),
    [
        (listing(CA), []),
        (listing("it", CA), []),
        (listing("unseen"), []),
        (listing("it"), ["error untrusted-ca"]),
        (backend_tls(wellKnownCACertificates="System"), ["error untrusted-ca"]),
    ],
)
def test_the_ca_of_a_backend_tls_policy(policy, found):
    other = resource("v1", "ConfigMap", data={"bundle.pem": ""})
    assert said(gateway_route(ONLINE, 443), policy, other).found == found


def grant(namespace="ml", kind="HTTPRoute", source="web", **to):
    origin = {"group": "gateway.networking.k8s.io", "kind": kind, "namespace": source}
    spec = {"from": [origin], "to": [{"group": "", "kind": "Service", **to}]}
    return resource(API, "ReferenceGrant", namespace=namespace, spec=spec)


@pytest.mark.parametrize(
    ("given", "is_granted"),
    [
        ([grant()], True),
        ([grant(name=ONLINE)], True),
        ([], False),
        ([grant(name="other")], False),
        ([grant(namespace="web")], False),
        ([grant(kind="GRPCRoute")], False),
        ([grant(source="other")], False),
    ],
)
def test_a_backend_in_another_namespace_needs_a_grant(given, is_granted):
    result = said(gateway_route(ONLINE, 443, namespace="web"), listing(CA), *given)
    assert result.found == ([] if is_granted else ["warning route-refused"])
    assert is_granted or "ReferenceGrant" in result.text


def test_a_missing_grant_does_not_hide_an_open_port():
    route = gateway_route("demo-head-svc", 8265, namespace="web")
    found = Said(ray(), route, ray={"networkPolicy": False, "tokenAuth": False}).found
    assert found == ["warning route-refused", "warning no-login"]


def gateway(namespace="infra", **listener):
    listeners = [{"name": "web", "port": 443, "protocol": "HTTPS", **listener}]
    return resource(API, "Gateway", "edge", namespace, spec={"listeners": listeners})


def allowing(source, **more):
    return {"allowedRoutes": {"namespaces": {"from": source, **more}}}


def selecting(**labels):
    return allowing("Selector", selector={"matchLabels": labels})


ALL = allowing("All")


@pytest.mark.parametrize(
    ("edge", "parent", "reason"),
    [
        (gateway(**ALL), {}, None),
        (gateway("ml"), {"namespace": "ml"}, None),
        (gateway(**selecting(team="a")), {}, None),  # only the cluster knows its labels
        (gateway(hostname="*.example.com", **ALL), {"sectionName": "web", "port": 443}, None),
        (gateway(), {"name": "unseen"}, None),
        (gateway(), {}, "allowedRoutes.namespaces"),
        (gateway(**selecting(**{"kubernetes.io/metadata.name": "a"})), {}, "from namespace ml"),
        (gateway(**ALL), {"sectionName": "other"}, "sectionName"),
        (gateway(protocol="TLS", **ALL), {}, "takes a HTTPRoute"),
        (gateway(allowedRoutes={"kinds": [{"kind": "GRPCRoute"}]}), {}, "allowedRoutes.kinds"),
        (gateway(hostname="*.example.org", **ALL), {}, "hostname"),
    ],
)
def test_a_listener_must_take_the_route(edge, parent, reason):
    parents = [{"name": "edge", "namespace": "infra"} | parent]
    route = gateway_route(ONLINE, 443, parentRefs=parents, hostnames=["a.example.com"])
    result = said(route, listing(CA), edge)
    assert result.found == (["error route-refused"] if reason else [])
    assert (reason or "") in result.text
    parents.append({"name": "another"})
    assert said(route, listing(CA), edge).found == (["warning route-refused"] if reason else [])


def test_the_example_in_the_docs_attaches():
    blocks = (CHECKOUT / "docs/gateway.md").read_text(encoding="utf-8").split("```yaml")[1:3]
    config, edge = (yaml.safe_load(each.partition("```")[0]) for each in blocks)
    result = Said(ray(), edge, **config["spec"])
    assert result.found == [] and result.served("gRPC and ray://")["reach"]["publishedBy"]
    del edge["spec"]["listeners"][0]["allowedRoutes"]
    assert set(Said(ray(), edge, **config["spec"]).found) == {"error route-refused"}


def test_a_route_is_certain_to_fail_only_if_no_rule_of_ours_can_admit_it():
    route = ingress(ONLINE, 443, {f"{NGINX}backend-protocol": "HTTPS"})

    def found(**feast):
        return Said(demo_store(), route, feast=feast).found

    assert found(networkPolicy=True) == ["error blocked-by-policy"]
    assert found() == ["warning blocked-by-policy"]  # a router in the store's namespace gets in
    assert found(networkPolicy=True, peers=[{"namespaceSelector": {}}]) == []
