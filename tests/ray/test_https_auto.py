"""`ray.https: auto`: where it is on, what it closes, and what an upgrade to it cuts off."""

import pytest

from tests.commands.test_check import audit
from tests.ray.specs import (
    CERT_MANAGER,
    KINDS,
    OPENSHIFT,
    by_name,
    client,
    containers,
    core,
    env,
    ray,
    selecting_job,
)
from tests.ray.test_https import DASHBOARD_TLS, MORE, SERVE_TLS, ours
from tests.ray.test_policies import DASHBOARD, OPERATOR, SERVE, STRANGER, played, pod, reachable
from tests.reports import compare, outline
from tests.support import errors, render, rendered
from tests.system.harness import kuberay
from tests.system.ray_https_support import COMPANY

OFF = {"https": False}
CI = {"podSelector": {"matchLabels": {"app": "ci"}}}
KUBERAY = {
    "namespaceSelector": {},
    "podSelector": {"matchLabels": {"app.kubernetes.io/component": "kuberay-operator"}},
}
API_SERVER = {"ipBlock": {"cidr": "10.0.0.1/32"}}


def has_proxy(objects, kind="RayCluster"):
    return "https-proxy" in by_name(kuberay.head_pod(objects.one(kind)))


@pytest.mark.parametrize("settings", [{}, CERT_MANAGER, OPENSHIFT])
@pytest.mark.parametrize("kind", KINDS)
def test_it_is_on_with_no_settings_and_the_output_is_quiet_and_final(kind, settings):
    objects = render(ray(kind), **settings)
    assert has_proxy(objects, kind) and not objects.warnings and not audit(objects)
    assert render(objects.text, **settings).text == objects.text
    assert render(ray(kind), ray={"https": "auto"}, **settings).text == objects.text
    assert not has_proxy(render(ray(kind), ray=OFF, **settings), kind)


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_dashboard_changes_ports_and_no_stranger_gains_it(kind):
    def ports(**settings):
        objects, head, worker = played(ray(kind), client(), ray={"peers": [CI]} | settings)
        notebook = pod(objects.one("Deployment")["spec"]["template"]["metadata"]["labels"])
        callers = STRANGER, notebook, pod({"app": "ci"}), OPERATOR
        found = [reachable(objects, each, head, *MORE) for each in callers]
        return [*found, reachable(objects, STRANGER, worker, *MORE)]

    before, after = ports(**OFF), ports()
    gained = [new - old - {SERVE_TLS} for old, new in zip(before, after, strict=True)]
    lost = [old - new for old, new in zip(before, after, strict=True)]
    assert gained == [set(), {DASHBOARD_TLS}, {DASHBOARD_TLS}, set(), set()]
    assert lost == [set(), {DASHBOARD}, {DASHBOARD}, set(), set()]
    assert {SERVE, SERVE_TLS, 8080} < after[0]


def test_declaring_the_proxys_port_on_a_service_does_not_open_it():
    given = ray()
    given["spec"]["headGroupSpec"]["headService"] = {"spec": {"ports": [{"port": DASHBOARD_TLS}]}}
    objects, head, _ = played(given)
    assert has_proxy(objects) and DASHBOARD_TLS not in reachable(objects, STRANGER, head, *MORE)


@pytest.mark.parametrize(
    ("kind", "https", "kept"),
    [
        ("RayCluster", "auto", [KUBERAY]),
        ("RayService", "auto", [KUBERAY, API_SERVER]),
        ("RayCluster", True, []),
    ],
)
def test_peers_that_speak_no_tls_keep_the_plain_dashboard(kind, https, kept):
    peers = [CI, KUBERAY, API_SERVER]
    objects = render(ray(kind), ray={"https": https, "peers": peers, "operatorNamespace": "ops"})
    [policy] = [each for each in objects.all("NetworkPolicy") if "head" in each["metadata"]["name"]]
    plain = {"port": DASHBOARD, "protocol": "TCP"}
    rules = [rule for rule in policy["spec"]["ingress"] if plain in rule.get("ports", ())]
    assert [peer for rule in rules for peer in rule["from"] if peer in peers] == kept


def test_a_job_of_another_app_is_still_told_to_use_peers():
    assert "list those in that cluster's ray.peers" in render(selecting_job()).warnings


def test_preview_says_who_keeps_the_plain_dashboard_and_claims_nothing_of_serve():
    def notes(**settings):
        [cluster] = outline(rendered(ray("RayService"), **settings))["workloads"]
        return {each["port"]: each["note"] or "" for each in cluster["serves"]}

    assert "KubeRay calls it only in plain HTTP" in notes()[DASHBOARD]
    assert notes()[443] == "behind a NetworkPolicy and a token"
    assert notes()[SERVE] == notes()[8080] == ""
    [cluster] = outline(rendered(ray(), ray={"peers": [KUBERAY]}))["workloads"]
    assert any("KubeRay calls it only" in (each["note"] or "") for each in cluster["serves"])


def test_no_gateway_publishes_the_dashboard_unasked():
    settings = {"gateway": {"parentRefs": [{"name": "public"}]}, "ingressDomain": "example.com"}
    assert render(ray(), **settings).names("TLSRoute") == ["rayclient-demo"]
    assert len(render(ray(), ray={"https": True}, **settings).names("TLSRoute")) == 2


def kuberay_policy(*ports):
    return {"networkPolicy": {"head": {"ingressRules": [{"ports": [{"port": p} for p in ports]}]}}}


@pytest.mark.parametrize(
    ("spec", "settings", "reason"),
    [
        ({}, {"mtls": False}, "spec.ray.mtls: leaves the HTTPS proxy no certificate"),
        (
            {"tlsOptions": {"enabled": True}},
            {},
            "tlsOptions.enabled: leaves the HTTPS proxy no cert",
        ),
        ({"head": containers({"name": "https-proxy"})}, {}, "is the name of the HTTPS proxy"),
        ({"head": {"volumes": [{"name": "https-proxy"}]}}, {}, "is the name of the HTTPS proxy"),
        ({"head": containers(ports=[{"containerPort": 8266}])}, {}, "takes port 8266"),
        ({"worker": containers(ports=[{"containerPort": 8444}])}, {}, "takes port 8444"),
        ({"job": {"serveConfigV2": "http_options: {port: 8444}"}}, {}, "takes port 8444"),
        ({"job": {"serveConfigV2": "http_options: {port: 8265}"}}, {}, "the dashboard's port"),
        ({"job": {"serveConfigV2": "http_options: {ssl_certfile: /a}"}}, {}, "speak TLS itself"),
        ({"head": containers(ports=[{"name": "serve-https", "containerPort": 1}])}, {}, "'s port"),
        (kuberay_policy(8265), {}, "admits nobody to port 8266"),
    ],
)
def test_where_it_cannot_work_it_is_off_and_says_why(spec, settings, reason):
    inputs = ray("RayService", **spec), client()
    objects, off = render(*inputs, ray=settings), render(*inputs, ray=settings | OFF)
    [finding] = [each for each in objects.warnings.splitlines() if "[https-off]" in each]
    assert reason in finding and "https-off" not in off.warnings
    assert objects.all("NetworkPolicy") == off.all("NetworkPolicy")
    assert objects.one("Deployment")["spec"] == off.one("Deployment")["spec"]
    assert objects.one("RayService")["spec"] == off.one("RayService")["spec"]


def test_a_policy_of_kuberays_that_admits_the_proxy_will_do():
    assert has_proxy(render(ray(**kuberay_policy(8265, 8266))))


def test_with_no_token_or_a_private_dashboard_there_is_nothing_to_protect():
    old, private = containers(image="rayproject/ray:2.46.0"), ray()
    private["spec"]["headGroupSpec"]["rayStartParams"] = {"dashboard-host": "127.0.0.1"}
    for given, settings in (
        (ray(), {"tokenAuth": False}),
        (ray(authOptions={"mode": "disabled"}), {}),
        (ray(head=old, worker=old, rayVersion="2.46.0"), {}),
        (private, {}),
    ):
        objects = render(given, client(), ray=settings)
        assert not has_proxy(objects) and "https-off" not in objects.warnings
        assert "RAY_API_SERVER_ADDRESS" not in objects.text


def test_a_ray_of_unknown_version_keeps_its_plain_port():
    given = ray(head=containers(image="corp/ml:1"))
    del given["spec"]["rayVersion"]
    objects = render(given)
    assert not has_proxy(objects) and "so ray.https is off" in objects.warnings
    assert has_proxy(render(given, ray={"https": True}))


@pytest.mark.parametrize("settings", [{}, COMPANY])
def test_the_longest_name_that_kuberay_takes_gets_a_service(settings):
    objects = render([ray(name="a" * 52 + end) for end in "bc"], **settings)
    names = set(objects.names("Service"))
    assert len(names) == (4 if settings else 2) and max(map(len, names)) <= 63


def test_a_wrong_value_is_refused():
    assert "spec.ray.https" in errors(ray(), ray={"https": "on-demand"})


def ingress(service, port, **annotations):
    backend = {"service": {"name": service, "port": {"number": port}}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]
    spec = {"ingressClassName": "nginx", "rules": [{"host": "a.example", "http": {"paths": paths}}]}
    made = core("Ingress", "dashboard", spec=spec) | {"apiVersion": "networking.k8s.io/v1"}
    made["metadata"]["annotations"] = annotations
    return made


def test_a_users_ingress_is_told_where_to_go_and_that_remedy_works():
    peers = {"peers": [{"namespaceSelector": {}}]}
    service, plain = ours(render(ray()))["metadata"]["name"], ingress("demo-head-svc", 8265)
    assert not render(ray(), plain, ray=peers | OFF).warnings
    said = render(ray(), plain, ray=peers).warnings
    assert "[blocked-by-policy]" in said and f"Use port 443 of Service {service}, over TLS" in said
    moved = ingress(service, 443, **{"nginx.ingress.kubernetes.io/backend-protocol": "HTTPS"})
    assert not render(ray(), moved, ray=peers).warnings
    assert "List the router in ray.peers" in render(ray(), moved).warnings


def test_a_plain_caller_is_told_the_new_address():
    caller = client(env=env(RAY_ADDRESS="http://demo-head-svc:8265"))
    del caller["metadata"]["annotations"]
    said = render(ray(), caller).warnings
    assert f"Call https://{ours(render(ray()))['metadata']['name']}.ml.svc instead" in said
    assert "Annotate it tls-render.dev/ray-client: demo" in said


def upgrade(*inputs, **settings):
    found = compare(rendered(*inputs, ray=settings | OFF), rendered(*inputs, ray=settings))
    return found, [(each.client.name, each.message) for each in found.calls if each.fails]


@pytest.mark.parametrize(
    ("kind", "when"),
    [
        ("RayCluster", "once the cluster's pods are replaced"),
        ("RayService", "once the new cluster takes over"),
    ],
)
def test_diff_names_the_clients_that_wait_for_a_running_clusters_proxy(kind, when):
    two = client()
    two["spec"]["template"]["spec"]["containers"].append({"name": "second", "image": "x"})
    found, [(name, message)] = upgrade(ray(kind), two)
    assert name == "notebook" and message.endswith(f"(port 443), which answers only {when}")
    commands = [each.command for each in found.restarts if each.command]
    deletion = "kubectl -n ml delete pod -l ray.io/cluster=demo"
    assert commands == ([deletion] if kind == "RayCluster" else [])


def test_diff_foresees_no_outage_where_there_is_none():
    assert upgrade(ray("RayService"))[1] == []
    assert upgrade(ray(upgradeStrategy={"type": "Recreate"}), client())[1] == []
    assert upgrade(ray(), peers=[KUBERAY])[1] == []
    assert not compare(rendered(ray()), rendered(ray(), client())).calls


def test_diff_says_that_peers_lose_the_plain_dashboard():
    _, [(name, message)] = upgrade(ray(), peers=[CI])
    assert name == "demo" and message.startswith("port 8265 closes at once to ray.peers")


def test_diff_does_not_take_kuberay_for_one_of_the_peers():
    found = compare(rendered(ray(), selecting_job(), ray=OFF), rendered(ray()))
    assert not [each for each in found.calls if "ray.peers" in each.message]


def test_from_auto_to_true_diff_names_only_serves_port():
    old, new = rendered(ray("RayService")), rendered(ray("RayService"), ray={"https": True})
    [closed] = compare(old, new).calls
    assert closed.message == "port 8000 closes at once to the callers of Ray Serve"
