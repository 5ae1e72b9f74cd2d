"""Our own TLSRoutes, and the hosts of users' passthrough routes in our certificates."""

import pytest
from cryptography import x509

from tests.feast.specs import ALL_SERVERS, OPERATOR, store
from tests.gateway.specs import API, ATTACHED, EDGE, HTTPS, ON, route
from tests.ray.specs import CERT_MANAGER, KINDS, by_name, containers, core, env, ray, variables
from tests.samples import app
from tests.support import errors, render, rendered, run, secret_file, unrecorded
from tests.webhooks.support import server, service

HOST, ONLINE = "a.example.com", "feast-demo-online"


def tls_route(name, port):
    return route(name, port, "TLSRoute")


def openshift_route(name, port, termination="passthrough"):
    spec = {"host": HOST, "to": {"name": name}, "tls": {"termination": termination}}
    return core("Route", "a", spec=spec) | {"apiVersion": "route.openshift.io/v1"}


def ingress(name, port, passthrough="true"):
    path = {"backend": {"service": {"name": name, "port": {"number": port}}}}
    made = core("Ingress", "a", spec={"rules": [{"host": HOST, "http": {"paths": [path]}}]})
    made["metadata"]["annotations"] = {"nginx.ingress.kubernetes.io/ssl-passthrough": passthrough}
    return made | {"apiVersion": "networking.k8s.io/v1"}


def names_in(objects, secret):
    leaf = x509.load_pem_x509_certificate(secret_file(objects.one("Secret", secret), "tls.crt"))
    names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    return names.get_values_for_type(x509.DNSName)


def head_names(objects):
    head = objects.one("RayCluster")["spec"]["headGroupSpec"]["template"]
    return variables(by_name(head)["create-cert"])["DNS_NAMES"].split()


@pytest.mark.parametrize("passing", [tls_route, openshift_route, ingress])
@pytest.mark.parametrize(
    ("given", "backend", "names"),
    [
        ([store()], (ONLINE, 443), lambda objects: names_in(objects, f"{ONLINE}-tls")),
        ([service(), server()], ("hooks", 443), lambda objects: names_in(objects, "hooks-tls")),
        ([ray()], ("demo-head-svc", 10001), head_names),
    ],
    ids=["feast", "service", "ray"],
)
def test_a_host_gets_into_the_certificate_only_when_asked(passing, given, backend, names):
    off, on = (render(given, passing(*backend), **options) for options in ({}, ON))
    assert names(off) == names(render(given)) and names(on) == [*names(off), HOST]
    assert "name-not-in-certificate" not in on.warnings


def test_the_warning_names_the_key():
    assert "With spec.gateway" in render(store(), tls_route(ONLINE, 443)).warnings


@pytest.mark.parametrize("feast", [{}, OPERATOR], ids=["standalone", "operator"])
def test_only_that_servers_certificate_changes(feast):
    given = store(services=ALL_SERVERS), ray()
    before = render(*given, feast=feast)
    assert unrecorded(render(*given, feast=feast, **ON)) == unrecorded(before)
    after = render(*given, tls_route(ONLINE, 443), feast=feast, **ON)
    changed = [each for each in after.all("Secret") if each not in before]
    assert [each["metadata"]["name"] for each in changed] == [f"{ONLINE}-tls"]


@pytest.mark.parametrize(
    "other",
    [
        route(ONLINE),
        route(ONLINE, kind="TLSRoute", namespace="elsewhere"),
        route(ONLINE, kind="TLSRoute", host="a b,DNS:c"),
        openshift_route(ONLINE, 443, "reencrypt"),
        ingress(ONLINE, 443, "false"),
    ],
)
def test_other_hosts_stay_out(other):
    assert render(store(), other, **ON).all("Secret") == render(store()).all("Secret")


def test_cert_manager_is_asked_for_it_and_service_ca_cannot_be():
    given = store(), route(ONLINE, kind="TLSRoute", host="*.example.com")
    asked = render(*given, **CERT_MANAGER, **ON).one("Certificate", f"{ONLINE}-tls")
    assert "*.example.com" in asked["spec"]["dnsNames"]
    on, off = (render(*given, platform="openshift", **options) for options in (ON, {}))
    assert unrecorded(on) == unrecorded(off) and "name-not-in-certificate" in on.warnings


@pytest.mark.parametrize("platform", ["kubernetes", "openshift"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_tls_route_takes_the_place_of_the_ingress_or_route(kind, platform):
    options = {"platform": platform, "ray": {"oauth": False, "tokenAuth": True}}
    before = render(ray(kind), ingressDomain="apps.example.com", **options)
    after = render(ray(kind), **ATTACHED, **options)
    was, now = unrecorded(before), unrecorded(after)
    [old], [new] = [e for e in was if e not in now], [e for e in now if e not in was]
    assert old["kind"] in ("Ingress", "Route") and new["kind"] == "TLSRoute"
    assert f"'host': '{new['spec']['hostnames'][0]}'" in str(old)
    assert after.warnings == ""
    again = render(after.text, **ATTACHED, **options)
    assert (again.text, again.warnings) == (after.text, "")
    assert "this render's gateway.parentRefs" in render(before.text, **ATTACHED, **options).warnings


def published(*inputs, **options):
    """The login of each endpoint that a TLSRoute of ours leads to, with no finding."""
    found = rendered(*inputs, **ATTACHED | options).connections().calls
    calls = [call for call in found if call.client.kind == "TLSRoute"]
    assert [call.findings for call in calls] == [()] * len(calls)
    return {call.server.target_port: call.server.login for call in calls}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"ray": {"mtls": False}}, {}),
        ({"ray": {"mtls": False, "tokenAuth": True}}, {}),
        ({"ray": {"tokenAuth": True}}, {10001: "client certificate"}),
        ({"ray": HTTPS}, {10001: "client certificate", 8266: "token"}),
        ({"ray": HTTPS, "platform": "openshift"}, {10001: "client certificate"}),
        ({"ray": HTTPS, **ON}, {}),
    ],
)
def test_only_what_has_tls_and_a_login_is_published(kind, options, expected):
    assert published(ray(kind), store(), **options) == expected


def test_a_dashboard_whose_token_is_off_is_never_published():
    off = ray(head=containers(env=env(RAY_AUTH_MODE="disabled")))
    assert "no-login" in errors(off, ray=HTTPS, **ATTACHED)
    assert "no-login" in errors(ray(), ray={"https": True, "tokenAuth": False}, **ATTACHED)


def test_each_pod_that_answers_for_serve_names_its_host():
    objects = render(ray("RayService"), tls_route("demo-serve-svc", 8444), ray=HTTPS, **ON)
    spec = objects.one("RayService")["spec"]["rayClusterConfig"]
    for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
        assert HOST in variables(by_name(group["template"])["create-cert"])["DNS_NAMES"].split()


@pytest.mark.parametrize(("parent", "port"), [(EDGE, 443), (EDGE | {"port": 8443}, 8443)])
def test_the_client_dials_the_gateway(tmp_path, parent, port):
    options = ATTACHED | {"gateway": {"parentRefs": [parent]}, "ray": HTTPS}
    folder = app(tmp_path / "app", ray(), **options)
    run("client", "demo", folder, "--out", tmp_path / "kit")
    script = (tmp_path / "kit/env.sh").read_text()
    assert f"RAY_ADDRESS=ray://rayclient-demo-ml.apps.example.com:{port}\n" in script
    assert f"SERVER_ADDRESS=https://ray-dashboard-demo-ml.apps.example.com:{port}\n" in script
    assert not (tmp_path / "kit/connect.sh").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ingressDomain": None}, "ingressDomain: is not set, and a TLSRoute needs a host"),
        ({"apis": ["apps/v1"]}, "the cluster does not serve gateway.networking.k8s.io"),
        ({"apis": [API, f"{API}/Gateway"]}, "needs Gateway API 1.5"),
        ({"gateway": {"parentRefs": [{"namespace": "infra"}]}}, "name: is missing"),
        ({"gateway": {"parentRefs": [EDGE | {"port": 65536}]}}, "must be a port number"),
        ({"gateway": {"parentRef": [EDGE]}}, "Did you mean parentRefs?"),
    ],
)
def test_what_cannot_work_is_an_error(options, message):
    assert message in errors(ray(), **ATTACHED | options)


@pytest.mark.parametrize("apis", [[API], [API, f"{API}/Gateway", f"{API}/TLSRoute"]])
def test_a_cluster_that_may_serve_tls_routes_gets_them(apis):
    assert render(ray(), apis=apis, **ATTACHED).all("TLSRoute")
