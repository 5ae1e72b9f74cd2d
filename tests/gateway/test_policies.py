"""A BackendTLSPolicy for each user's route to one of our TLS Services."""

import pytest

from tests.feast.specs import ALL_SERVERS, OPERATOR, online, secret, store
from tests.gateway.specs import API, HTTPS, ON, route
from tests.ray.specs import CERT_MANAGER, OPENSHIFT, ray
from tests.reports import check
from tests.support import TODAY, render, rendered, secret_file
from tests.system.harness.certs import self_signed, signed_by
from tests.webhooks.support import server, service

ONLINE, POLICY = "feast-demo-online", "BackendTLSPolicy"
OIDC = {"authz": {"oidc": {"secretRef": {"name": "oidc"}}}}
OWN_TLS = store(services=online(tls={"secretRef": {"name": "own"}}))


def verdicts(*inputs, feast=None, **options):
    admitted = (feast or {}) | {"peers": [{"namespaceSelector": {}}]}  # the Gateway, wherever it is
    calls = rendered(*inputs, feast=admitted, **options).connections().calls
    return [call.verdict for call in calls if call.client.kind in ("HTTPRoute", "GRPCRoute")]


def ca_of(objects):
    [ref] = objects.one(POLICY)["spec"]["validation"]["caCertificateRefs"]
    return objects.one(ref["kind"], ref["name"])["data"]


@pytest.mark.parametrize("kind", ["HTTPRoute", "GRPCRoute"])
@pytest.mark.parametrize(
    "options", [{}, CERT_MANAGER, {"feast": OPERATOR}], ids=["local", "cert-manager", "operator"]
)
def test_it_mends_a_route_only_when_asked(kind, options):
    inputs = store(), route(ONLINE, kind=kind)
    assert verdicts(*inputs, **options) == ["wrong-scheme"]
    assert "as spec.gateway does" in render(*inputs, **options).warnings
    assert verdicts(*inputs, **options, **ON) == ["works"]


def test_it_is_for_the_tls_port_alone_and_holds_no_key():
    inputs = store(services=online(metrics=True)), route(ONLINE), route(ONLINE, 8000, name="m")
    objects = render(*inputs, **ON)
    [target] = objects.one(POLICY)["spec"]["targetRefs"]
    assert target["sectionName"] == "https" and verdicts(*inputs, **ON) == ["works", "works"]
    served = objects.one("Secret", f"{ONLINE}-tls")
    assert ca_of(objects) == {"ca.crt": secret_file(served, "ca.crt").decode()}


def test_routes_share_one_in_the_services_namespace_and_the_first_wave():
    near, far = route(ONLINE), route(ONLINE, namespace="ml")
    near["metadata"]["annotations"] = {"argocd.argoproj.io/sync-wave": "3"}
    far["metadata"] |= {"namespace": "web", "annotations": {"argocd.argoproj.io/sync-wave": "2"}}
    metadata = render(store(), near, far, **ON).one(POLICY)["metadata"]
    assert metadata["namespace"] == "ml"
    assert metadata["annotations"]["argocd.argoproj.io/sync-wave"] == "2"


@pytest.mark.parametrize(("section", "count"), [(None, 1), ("https", 1), ("metrics", 2)])
def test_a_users_own_is_enough_if_it_covers_the_port(section, count):
    target = {"group": "", "kind": "Service", "name": ONLINE, "sectionName": section}
    spec = {"targetRefs": [target], "validation": {"hostname": ONLINE}}
    own = {"apiVersion": API, "kind": POLICY, "metadata": {"name": "own"}, "spec": spec}
    assert len(render(store(), route(ONLINE), own, **ON).all(POLICY)) == count


def test_our_output_renders_to_itself_and_passes_check():
    inputs = store(services=ALL_SERVERS), route(ONLINE), route("feast-demo-ui")
    objects = render(*inputs, **ON)
    assert len(objects.all(POLICY)) == 2 and render(objects.text, **ON).text == objects.text
    problems = check(rendered(*inputs, **ON).resources, TODAY, 30, "ml")
    assert [each for each in problems if each.severity == "error"] == []


def test_any_service_with_a_serving_certificate_gets_one():
    inputs = service(), server(), route("hooks")
    assert verdicts(*inputs, **ON) == ["works"]
    assert "sectionName" not in render(*inputs, **ON).one(POLICY)["spec"]["targetRefs"][0]


@pytest.mark.parametrize("issuer", [{}, CERT_MANAGER, OPENSHIFT])
def test_serve_is_verified_with_its_clusters_ca_apart_from_the_key(issuer):
    inputs, options = (ray("RayService"), route("demo-serve-svc", 8444)), issuer | ON
    objects = render(*inputs, ray=HTTPS, **options)
    assert verdicts(*inputs, ray=HTTPS, **options) == ["works"]
    spec = objects.one(POLICY)["spec"]
    assert spec["targetRefs"][0]["sectionName"] == "serve-https" and objects.warnings == ""
    if issuer == CERT_MANAGER:
        asked = objects.one("Certificate", spec["validation"]["caCertificateRefs"][0]["name"])
        assert "isCA" not in asked["spec"] and "client auth" not in asked["spec"]["usages"]
    else:
        assert "PRIVATE" not in ca_of(objects)["ca.crt"]


def skipped(resource):
    resource["metadata"]["annotations"] = {"tls-render.dev/skip": "true"}
    return resource


def for_a_mesh(resource):
    resource["spec"]["parentRefs"] = [{"group": "", "kind": "Service", "name": ONLINE}]
    return resource


@pytest.mark.parametrize(
    "inputs",
    [
        [store(), skipped(route(ONLINE))],
        [store(), for_a_mesh(route(ONLINE))],
        [store(), route(ONLINE, 80)],
        [store(), route(ONLINE, group="multicluster.x-k8s.io")],
        [store(), route(ONLINE, kind="TLSRoute")],
        [store(services=online(tls={"disable": True})), route(ONLINE, 80)],
        [ray(), route("demo-head-svc", 8265), route("demo-head-svc", 10001, "GRPCRoute")],
        [service(annotations={}), server(), route("hooks")],
    ],
    ids=["skipped", "mesh", "port", "group", "passthrough", "plain", "ray", "not-ours"],
)
def test_other_routes_get_none(inputs):
    assert not render(*inputs, **ON).all(POLICY)


def test_a_users_certificate_gives_its_own_ca_and_name():
    authority = self_signed("CA")
    leaf, key = signed_by(authority, "features.example.com")

    def given(**files):
        return OWN_TLS, secret("own", **{"tls.crt": leaf, "tls.key": key} | files), route(ONLINE)

    for files in ({"ca.crt": "".join(authority)}, {"tls.crt": leaf + authority[0]}):
        objects = render(*given(**files), **ON)
        assert ca_of(objects) == {"ca.crt": authority[0]}
        assert objects.one(POLICY)["spec"]["validation"]["hostname"] == "features.example.com"
    assert "does not show the name and the CA" in render(*given(), **ON).warnings


@pytest.mark.parametrize(
    ("given", "options", "reason"),
    [(store(), {"platform": "openshift"}, "service-ca"), (OWN_TLS, {}, "the input does not show")],
)
def test_it_says_why_there_is_none(given, options, reason):
    objects = render(given, route(ONLINE), **options, **ON)
    assert not objects.all(POLICY)
    assert f"gets no BackendTLSPolicy for Service {ONLINE}: {reason}" in objects.warnings


@pytest.mark.parametrize("kind", ["HTTPRoute", "TLSRoute"])
def test_a_route_to_a_server_with_no_real_login_is_a_warning(kind):
    def warns(given, to=None):
        return "[no-login]" in render(given, to or route(ONLINE, kind=kind), **ON).warnings

    guarded = route(ONLINE)
    guarded["spec"]["rules"][0]["filters"] = [{"type": "ExternalAuth"}]
    assert warns(store()) and warns(store(authz={"noAuth": True}))
    assert not warns(store(**OIDC)) and not warns(store(), guarded)


def test_feasts_policy_admits_the_gateway_only_as_a_peer():
    feast, peer = {"networkPolicy": True}, {"namespaceSelector": {"matchLabels": {"a": "b"}}}
    assert "in feast.peers" in render(store(), route(ONLINE), feast=feast, **ON).warnings
    listed = render(store(), route(ONLINE), feast=feast | {"peers": [peer]}, **ON)
    assert "blocked-by-policy" not in listed.warnings


@pytest.mark.parametrize("options", [{}, CERT_MANAGER], ids=["local", "cert-manager"])
def test_the_copy_of_a_clusters_ca_is_not_taken_for_stale_output(options):
    options = options | ON | {"ray": HTTPS}
    [https] = [name for name in render(ray(), **options).names("Service") if "-https-" in name]
    first = render(ray(), route(https), **options)
    again = render(first.text, **options)
    assert first.all(POLICY) and (again.text, again.warnings) == (first.text, "")
