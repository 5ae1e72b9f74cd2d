"""`ray.https`: the proxy, the ports that it lets us close, and its clients."""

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
    variables,
)
from tests.ray.test_policies import (
    CLIENT,
    DASHBOARD,
    GCS,
    OPERATOR,
    SERVE,
    STRANGER,
    played,
    pod,
    reachable,
)
from tests.reports import compare, outline
from tests.support import TODAY, errors, render, rendered
from tests.system.harness import kuberay
from tests.system.ray_https_support import HTTPS

DASHBOARD_TLS, SERVE_TLS, SERVE_GRPC, OWN = 8266, 8444, 9000, 3000
MORE = (DASHBOARD_TLS, SERVE_TLS, SERVE_GRPC, OWN, 44217, 44227)
OPEN = {CLIENT, DASHBOARD_TLS, SERVE_TLS}


def ours(objects):
    [service] = [each for each in objects.all("Service") if "-https-" in each["metadata"]["name"]]
    return service


def notes(*inputs, **settings):
    """What `preview` says of each plain port."""
    found = outline(rendered(*inputs, ray=HTTPS | settings), TODAY)["workloads"]
    served = [each for workload in found for each in workload["serves"]]
    return {each["port"]: each["note"] for each in served if each["security"] == "plaintext"}


@pytest.mark.parametrize("settings", [{}, CERT_MANAGER, OPENSHIFT])
@pytest.mark.parametrize("kind", KINDS)
def test_the_output_is_quiet_sound_and_final(kind, settings):
    objects = render(ray(kind), ray=HTTPS, **settings)
    again = render(objects.text, ray=HTTPS, **settings)
    assert (objects.warnings, again.warnings, again.text) == ("", "", objects.text)
    assert not audit(objects)
    head = by_name(kuberay.head_pod(objects.one(kind)))
    assert ("oauth-proxy" in head) == (settings == OPENSHIFT)
    mounts = {each["name"] for each in head["https-proxy"]["volumeMounts"]}
    assert mounts - {"https-proxy-issued"} == {"server-cert", "https-proxy"}


@pytest.mark.parametrize("kind", KINDS)
def test_no_date_changes_the_resource(kind):
    years = (TODAY.replace(year=year) for year in (2026, 2027, 2033))
    first, *later = (render(ray(kind), ray=HTTPS, now=day).one(kind) for day in years)
    assert later == [first, first]


@pytest.mark.parametrize(
    ("spec", "settings", "message"),
    [
        ({}, {"tokenAuth": False}, "Ray asks for no token"),
        ({"authOptions": {"mode": "disabled"}}, {}, "Ray asks for no token"),
        (
            {"authOptions": {"mode": "token"}, "head": containers(env=env(RAY_AUTH_MODE="no"))},
            {},
            "Ray asks for no token",
        ),
        (
            {"authOptions": {"mode": "token"}, "head": containers(image="rayproject/ray:2.46.0")},
            {},
            "Ray asks for no token",
        ),
        ({}, {"mtls": False}, "ray.https: needs ray.mtls"),
        ({"tlsOptions": {"enabled": True}}, {}, "manages its own TLS"),
        ({"head": containers({"name": "https-proxy"})}, {}, "own container https-proxy"),
        ({"head": containers(ports=[{"containerPort": 8266}])}, {}, "https-proxy's port"),
        ({"worker": containers(ports=[{"containerPort": 8444}])}, {}, "https-proxy's port"),
        ({"job": {"serveConfigV2": "http_options: {port: 8444}"}}, {}, "https-proxy's port"),
        ({"job": {"serveConfigV2": "http_options: {ssl_certfile: /a}"}}, {}, "speak TLS itself"),
        (
            {"head": containers(ports=[{"name": "serve-https", "containerPort": 443}])},
            {},
            "own port",
        ),
    ],
)
def test_what_would_make_it_unsafe_or_useless_is_an_error(spec, settings, message):
    assert message in errors(ray("RayService", **spec), ray=HTTPS | settings)
    assert render(ray("RayService", **spec), ray=HTTPS | settings | {"https": False})


def test_a_token_of_the_users_own_will_do():
    given = ray(authOptions={"mode": "token", "secretName": "mine"})
    assert render(given, ray={"https": True}).warnings == ""


def test_a_users_container_of_that_name_opens_nothing():
    objects, head, _ = played(ray(head=containers({"name": "https-proxy"})), client())
    assert DASHBOARD_TLS not in reachable(objects, STRANGER, head, *MORE)
    assert "RAY_API_SERVER_ADDRESS" not in objects.text


@pytest.mark.parametrize(
    ("kind", "for_kuberay"),
    [
        ("RayCluster", set()),
        ("RayJob", {DASHBOARD}),
        ("RayCronJob", {DASHBOARD}),
        ("RayService", {DASHBOARD, SERVE}),
    ],
)
def test_the_plain_ports_admit_only_those_that_need_them(kind, for_kuberay):
    ports = [{"name": "serve-grpc", "containerPort": SERVE_GRPC}, {"containerPort": OWN}]
    peers = [{"podSelector": {"matchLabels": {"app": "ci"}}}]
    given = ray(kind, head=containers(ports=ports))
    objects, head, worker = played(given, client(), ray=HTTPS | {"peers": peers})
    notebook = pod(objects.one("Deployment")["spec"]["template"]["metadata"]["labels"])

    def beyond_open(source):
        return reachable(objects, source, head, *MORE) ^ (OPEN | {OWN})

    assert beyond_open(STRANGER) == set()
    assert beyond_open(notebook) == beyond_open(pod({"app": "ci"})) == {GCS}
    assert beyond_open(OPERATOR) == for_kuberay
    assert {DASHBOARD, SERVE} < beyond_open(worker)
    if kind.endswith("Job"):
        assert beyond_open(kuberay.submitter_pod(objects.one(kind))) == {DASHBOARD}
    on_workers = {SERVE_TLS} if kind == "RayService" else set()
    assert reachable(objects, STRANGER, worker, *MORE) == on_workers


def test_a_job_that_selects_the_cluster_opens_the_dashboard_to_kuberay():
    job = selecting_job(submissionMode="HTTPMode")
    objects, head, _ = played(ray(), job, ray=HTTPS)
    assert DASHBOARD in reachable(objects, OPERATOR, head) and not objects.warnings
    assert "KubeRay and its submitters" in notes(ray(), job)[DASHBOARD]
    assert "ray.https closes the port" in render(job, ray=HTTPS).warnings


def test_preview_gives_each_plain_port_its_reason_and_its_callers():
    rule = {"from": [{"podSelector": {"matchLabels": {"app": "prometheus"}}}]}
    spec = {"podSelector": {}, "ingress": [rule | {"ports": [{"port": 8080}]}]}
    scraping = core("NetworkPolicy", "scraping", spec=spec) | {"apiVersion": "networking.k8s.io/v1"}
    found = notes(ray(), scraping)
    assert found[DASHBOARD] == "https-proxy leads to it; open only to the cluster's pods"
    assert found[8080] == (
        "Ray has no TLS for it; open to the cluster's pods; "
        "NetworkPolicy scraping admits pods with app=prometheus of the namespace"
    )
    unguarded = notes(ray("RayService"), networkPolicy=False)
    assert all(note.endswith("no NetworkPolicy closes it") for note in unguarded.values())
    assert set(unguarded) == {DASHBOARD, SERVE, 8080, 52365}


@pytest.mark.parametrize(
    ("address", "remedy"),
    [
        ("http://demo-head-svc:8265", "Call https://demo-https-"),
        ("http://demo-serve-svc:8000", "Use port 8444 of Service demo-serve-svc"),
        ("http://demo-head-svc:8080/metrics", "Admit it to port 8080"),
        ("http://demo-serve-svc:8444", "but it serves TLS"),
        ("https://demo-serve-svc:8444", ""),
    ],
)
def test_a_caller_that_it_cuts_off_is_told_where_to_go(address, remedy):
    warnings = render(ray("RayService"), client(env=env(URL=address)), ray=HTTPS).warnings
    assert remedy in warnings and bool(warnings) == bool(remedy)


def test_diff_says_when_it_goes_on_or_off():
    off, on = (rendered(ray(), ray=HTTPS | {"https": each}) for each in (False, True))
    servers = ("dashboard and jobs over HTTPS",)
    assert compare(off, on).switches == [(("RayCluster", "ml", "demo"), True, servers)]
    assert compare(on, off).switches == [(("RayCluster", "ml", "demo"), False, servers)]
    assert compare(on, on).switches == []


def test_kuberays_own_gateway_route_is_cut_off_too():
    strategy = {"upgradeStrategy": {"type": "NewClusterWithIncrementalUpgrade"}}
    assert "Serve's plain port" in render(ray("RayService", job=strategy), ray=HTTPS).warnings


@pytest.mark.parametrize("others", [[ray()], []], ids=["same app", "another app"])
def test_a_client_gets_the_address(others):
    name = ours(render(ray(), ray=HTTPS))["metadata"]["name"]
    own = client(name="own", env=env(RAY_API_SERVER_ADDRESS="https://elsewhere"))
    objects = render(*others, client(), own, ray=HTTPS)
    found = [variables(by_name(e["spec"]["template"])["main"]) for e in objects.all("Deployment")]
    assert [each["RAY_API_SERVER_ADDRESS"] for each in found] == [
        f"https://{name}.ml.svc",
        "https://elsewhere",
    ]


def test_the_model_knows_that_its_call_works():
    calls = rendered(ray(), client(), ray=HTTPS).connections().calls
    assert [call.verdict for call in calls if call.port == 443] == ["works"]


def test_a_client_may_call_another_clusters_serve():
    caller = client(env=env(URL="https://chat-serve-svc:8444"))
    warnings = render(ray(), ray("RayService", "chat"), caller, ray=HTTPS).warnings
    # No policy and no login keeps it out, but it has only its own cluster's CA.
    assert warnings.count("warning:") == 1 and "[untrusted-ca]" in warnings


def test_an_override_turns_it_on_for_one_cluster_and_its_distant_client():
    peers = [{"namespaceSelector": {}}]
    overrides = [{"target": "RayCluster/ml/demo", "ray": HTTPS | {"peers": peers}}]
    distant = client("ml/demo")
    distant["metadata"]["namespace"] = "lab"
    inputs = ray(), ray(name="other"), distant, client("other", "near")
    settings = {"ray": {"https": False}, "overrides": overrides}
    found = rendered(*inputs, **settings).connections()
    [call] = [each for each in found.calls if each.port == 443]
    assert (call.client.namespace, call.verdict) == ("lab", "works")
    assert call.host == f"{ours(render(*inputs, **settings))['metadata']['name']}.ml.svc"
    wrong = [{"target": "demo", "ray": {"mtls": False}}]
    assert "needs ray.mtls" in errors(ray(), ray=HTTPS, overrides=wrong)


def test_every_pod_behind_the_serve_service_can_answer_for_it():
    own = core("Service", "front", spec={"selector": {"ray.io/serve": "true"}})
    given = ray("RayService", job={"serveService": {"metadata": {"name": "chat"}}})
    resource = render(given, own, ray=HTTPS).one("RayService")
    for each in (kuberay.head_pod(resource), kuberay.worker_pod(resource)):
        names = variables(by_name(each)["create-cert"])["DNS_NAMES"].split()
        assert {"chat.ml.svc", "front.ml.svc"} < set(names) and "https-proxy" in by_name(each)
    before, after = (kuberay.services(each)[0]["spec"]["ports"] for each in (given, resource))
    assert [port for port in after if port not in before] == [{"name": "serve-https", "port": 8444}]
    assert all(port in after for port in before)


@pytest.mark.parametrize("text", ["1; } include /etc/passwd; #", "$(HOME)", "${PORT}", "1\n2"])
def test_no_text_of_the_users_reaches_the_proxy(text):
    def proxy(given):
        return by_name(kuberay.head_pod(render(given, ray=HTTPS).one("RayService")))["https-proxy"]

    config = f"http_options: {{port: {text!r}, host: {text!r}, root_path: {text!r}}}"
    given = ray("RayService", job={"serveConfigV2": config})
    head = given["spec"]["rayClusterConfig"]["headGroupSpec"]
    head["rayStartParams"] = {"dashboard-host": text.replace("\n", " ")}
    assert proxy(given) == proxy(ray("RayService"))
    head["rayStartParams"] = {"dashboard-port": f"x{text}"}
    assert "[unknown-port]" in errors(given, ray=HTTPS)


def test_it_follows_moved_ports_and_takes_another_image():
    given = ray("RayService", job={"serveConfigV2": "http_options: {port: 8001}"})
    given["spec"]["rayClusterConfig"]["headGroupSpec"]["rayStartParams"] = {"dashboard-port": "81"}
    objects = render(given, ray=HTTPS, images={"httpsProxy": "corp/nginx"})
    proxy = by_name(kuberay.head_pod(objects.one("RayService")))["https-proxy"]
    assert {"DASHBOARD": "81", "SERVE": "8001"}.items() < variables(proxy).items()
    assert proxy["image"] == "corp/nginx"


@pytest.mark.parametrize(("before", "after"), [(True, False), (False, True)])
def test_earlier_output_that_contradicts_the_key_gets_a_warning(before, after):
    earlier = render(ray(), ray=HTTPS | {"https": before})
    assert "ray.https" in render(earlier.text, ray=HTTPS | {"https": after}).warnings
