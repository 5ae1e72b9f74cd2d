"""The rendered NetworkPolicies, evaluated against the labels that KubeRay gives its pods."""

from ipaddress import ip_address, ip_network

import pytest

from tests.ray.specs import KINDS, OPENSHIFT, client, containers, ray, selecting_job
from tests.support import render
from tests.system.harness import kuberay

DASHBOARD, AGENT, GCS, CLIENT, METRICS, SERVE, RAYLET = 8265, 52365, 6379, 10001, 8080, 8000, 41234


def pod(labels=None, namespace="ml", ip="10.0.0.1"):
    return {"metadata": {"labels": labels or {}, "namespace": namespace}, "ip": ip}


STRANGER, OPERATOR = pod(), pod(kuberay.operator_labels(), "ray-system")
HTTPS = 8266  # the dashboard's port on the proxy
PEER = {"podSelector": {"matchLabels": {"role": "peer"}}}


def matches(selector, labels):
    expressions = selector.get("matchExpressions", [])
    assert all(each["operator"] == "In" for each in expressions)
    meets = all(labels.get(each["key"]) in each["values"] for each in expressions)
    return meets and selector.get("matchLabels", {}).items() <= labels.items()


def is_peer(peer, source, namespace):
    if "ipBlock" in peer:
        return ip_address(source.get("ip", "10.0.0.1")) in ip_network(peer["ipBlock"]["cidr"])
    metadata = source["metadata"]
    own = {"kubernetes.io/metadata.name": namespace}
    in_namespace = matches(
        peer.get("namespaceSelector", {"matchLabels": own}),
        {"kubernetes.io/metadata.name": metadata["namespace"]},
    )
    return in_namespace and matches(peer.get("podSelector", {}), metadata["labels"])


def admits(objects, source, target, port, protocol="TCP"):
    """Kubernetes' rule: a pod that no policy selects is open, and any one rule is enough."""
    namespace, labels = target["metadata"]["namespace"], target["metadata"]["labels"]
    policies = [
        policy["spec"]
        for policy in objects.all("NetworkPolicy")
        if policy["metadata"]["namespace"] == namespace
        and matches(policy["spec"]["podSelector"], labels)
    ]
    assert all(policy["policyTypes"] == ["Ingress"] for policy in policies)
    return not policies or any(
        (not rule.get("from") or any(is_peer(peer, source, namespace) for peer in rule["from"]))
        and (not rule.get("ports") or {"port": port, "protocol": protocol} in rule["ports"])
        for policy in policies
        for rule in policy["ingress"]
    )


def reachable(objects, source, target, *more):
    ports = (DASHBOARD, AGENT, GCS, CLIENT, METRICS, SERVE, RAYLET, *more)
    return {port for port in ports if admits(objects, source, target, port)}


def played(*inputs, **settings):
    """The objects, and a head and a worker of the first input."""
    objects = render(*inputs, **settings)
    resource = objects.one(inputs[0]["kind"], inputs[0]["metadata"].get("name"))
    return objects, kuberay.head_pod(resource), kuberay.worker_pod(resource)


OPEN = {CLIENT, METRICS, SERVE}  # ray:// checks certificates itself
ALL = {DASHBOARD, AGENT, GCS, RAYLET} | OPEN


@pytest.mark.parametrize("name", ["demo", "demo-"])
@pytest.mark.parametrize("kind", KINDS)
def test_who_reaches_which_port(kind, name):
    objects, head, worker = played(ray(kind, name))
    assert reachable(objects, worker, head) == reachable(objects, head, worker) == ALL
    assert reachable(objects, worker, worker) == ALL
    is_called = kind != "RayCluster"
    assert reachable(objects, OPERATOR, head) == OPEN | ({DASHBOARD} if is_called else set())
    if kind.endswith("Job"):
        submitter = kuberay.submitter_pod(objects.one(kind))
        assert reachable(objects, submitter, head) == OPEN | {DASHBOARD}

    others = [render(ray(each)).one(each) for each in KINDS if (each, "demo") != (kind, name)]
    others.append(render(ray(kind, name), namespace="other").one(kind))
    strangers = [STRANGER, pod(namespace="other"), *map(kuberay.worker_pod, others)]
    strangers += [kuberay.submitter_pod(each) for each in others if each["kind"].endswith("Job")]
    for stranger in strangers:
        assert reachable(objects, stranger, head) == OPEN
        assert reachable(objects, stranger, worker) == {METRICS, SERVE}


def test_the_submitter_of_an_older_kuberay_is_admitted():
    objects, head, _ = played(ray("RayJob"))
    assert admits(objects, pod({"job-name": "demo"}), head, DASHBOARD)
    assert not admits(objects, pod({"job-name": "other"}), head, DASHBOARD)


@pytest.mark.parametrize("mode", ["HTTPMode", "InteractiveMode", "SidecarMode"])
def test_a_job_with_no_submitter_pod_admits_none(mode):
    objects, head, _ = played(ray("RayJob", job={"submissionMode": mode}))
    assert not admits(objects, pod({"job-name": "demo"}), head, DASHBOARD)
    assert "submitterPodTemplate" not in objects.one("RayJob")["spec"]


def test_a_job_that_selects_the_cluster_is_admitted():
    jobs = [selecting_job(), selecting_job("elsewhere", "other")]
    objects, head, _ = played(ray(), jobs)
    submitters = [kuberay.submitter_pod(job, objects.one("RayCluster")) for job in jobs]
    assert [admits(objects, each, head, DASHBOARD) for each in submitters] == [True, False]
    [warning] = [line for line in objects.warnings.splitlines() if "clusterSelector" in line]
    assert "RayJob ml/elsewhere" in warning and "is not in the input" in warning


def test_a_selecting_job_with_a_random_name_is_told_the_label_that_admits_it():
    job = selecting_job()
    job["metadata"]["generateName"] = job["metadata"].pop("name")
    objects, head, _ = played(ray(), job)
    cluster = objects.one("RayCluster")
    assert not admits(objects, kuberay.submitter_pod(job, cluster), head, DASHBOARD)

    advice = objects.warnings.partition("Label its submitterPodTemplate ")[2].splitlines()[0]
    labels = dict([advice.split(": ")])
    job["spec"]["submitterPodTemplate"] = {"metadata": {"labels": labels}, "spec": containers()}
    objects, head, _ = played(ray(), job)
    assert admits(objects, kuberay.submitter_pod(job, cluster), head, DASHBOARD)
    assert "is random" not in objects.warnings


def test_only_the_clusters_own_clients_are_admitted():
    objects, head, worker = played(ray(), ray(name="other"), client(), client("other", "second"))
    ours, theirs = (
        pod(objects.one("Deployment", name)["spec"]["template"]["metadata"]["labels"])
        for name in ("notebook", "second")
    )
    assert reachable(objects, ours, head, HTTPS) == ALL - {RAYLET, AGENT, DASHBOARD} | {HTTPS}
    assert reachable(objects, ours, worker) == {METRICS, SERVE}
    assert reachable(objects, theirs, head, HTTPS) == OPEN


def test_configured_peers_are_admitted():
    in_ci = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "ci"}}}
    peers = [in_ci, {"ipBlock": {"cidr": "192.0.2.0/24"}}]
    objects, head, _ = played(ray(), ray={"peers": peers})
    sources = (pod(namespace="ci"), pod(ip="192.0.2.7"), STRANGER)
    assert [admits(objects, each, head, HTTPS) for each in sources] == [True, True, False]


def test_the_operator_can_be_held_to_its_namespace():
    objects, head, _ = played(ray("RayJob"), ray={"operatorNamespace": "ray-system"})
    assert operators_admitted(objects, head) == {"ray-system"}
    assert "operatorNamespace" not in objects.warnings


def operators_admitted(objects, head):
    namespaces = ("ml", "ray-system", "ops", "default", "other")
    posing = {each: pod(kuberay.operator_labels(), each) for each in namespaces}
    return {each for each in namespaces if admits(objects, posing[each], head, DASHBOARD)}


def too_old_for_a_token(kind):
    old = containers(image="rayproject/ray:2.46.0")
    return ray(kind, head=old, worker=old, rayVersion="2.46.0")


def test_a_token_that_an_unknown_ray_may_ignore_does_not_widen_the_operators_rule():
    unknown = containers(image="example/trainer")
    objects, head, _ = played(ray("RayJob", head=unknown, worker=unknown, rayVersion=None))
    assert "default" not in operators_admitted(objects, head)


@pytest.mark.parametrize("settings", [{}, {"tokenAuth": True}, {"operatorNamespace": "ray-system"}])
def test_a_plain_cluster_admits_no_operator(settings):
    objects, head, _ = played(ray(), ray=settings)
    assert operators_admitted(objects, head) == set()
    assert "operatorNamespace" not in objects.warnings


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("settings", "usual"), [({}, {"ray-system"}), (OPENSHIFT, set())])
def test_with_no_token_a_label_from_just_any_namespace_is_refused(kind, settings, usual):
    jobs = [selecting_job(submissionMode="HTTPMode")] if kind == "RayCluster" else []
    objects, head, _ = played(too_old_for_a_token(kind), jobs, **settings)
    assert operators_admitted(objects, head) == {"ml"} | usual
    assert "[operator-not-found]\n  Set ray.operatorNamespace" in objects.warnings


def test_a_declined_token_is_no_token():
    objects, head, _ = played(ray("RayService", authOptions={"mode": "disabled"}))
    assert operators_admitted(objects, head) == {"ml", "ray-system"}


def test_with_a_token_kuberay_may_run_anywhere():
    objects, head, _ = played(ray("RayJob"), ray={"tokenAuth": True})
    assert "default" in operators_admitted(objects, head)
    assert "operatorNamespace" not in objects.warnings


@pytest.mark.parametrize(
    ("image", "admitted"),
    [("quay.io/kuberay/operator:v1.7.0", {"ops"}), ("example/any", {"ml", "ray-system"})],
)
def test_an_operator_in_the_input_is_known_by_its_image(image, admitted):
    deployed = client(name="kuberay", image=image)
    deployed["metadata"] = {"name": "kuberay", "namespace": "ops"}
    deployed["spec"]["template"]["metadata"]["labels"] |= kuberay.operator_labels()
    objects, head, _ = played(too_old_for_a_token("RayService"), deployed)
    assert operators_admitted(objects, head) == admitted
    assert ("operator-not-found" in objects.warnings) == ("ops" not in admitted)


@pytest.mark.parametrize("kind", ["RayJob", "RayCronJob"])
def test_a_submitters_labels_count_only_in_its_namespace(kind):
    objects, head, worker = played(too_old_for_a_token(kind))
    for genuine in (kuberay.submitter_pod(objects.one(kind)), worker):
        labels = genuine["metadata"]["labels"]
        assert admits(objects, pod(labels), head, DASHBOARD)
        for namespace in ("other", "ray-system"):
            assert reachable(objects, pod(labels, namespace), head) == OPEN


def test_declared_ports_stay_open_but_never_rays_own():
    declared = [{"containerPort": port} for port in (DASHBOARD, AGENT, GCS, 3000)]
    sidecar = {"name": "statsd", "ports": [{"containerPort": 8125, "protocol": "UDP"}]}
    fields = containers(sidecar, ports=declared)
    objects, head, worker = played(ray(head=fields, worker=fields))
    assert reachable(objects, STRANGER, head, 3000, 8125) == OPEN | {3000}
    assert reachable(objects, STRANGER, worker, 3000, 8125) == {METRICS, SERVE, 3000}
    assert admits(objects, STRANGER, worker, 8125, "UDP")


@pytest.mark.parametrize(
    "parameters", [{"dashboard-port": "9265"}, {"dashboard-port": "$PORT"}, {}]
)
def test_a_moved_dashboard_is_guarded_where_it_is(parameters):
    given = ray(head=containers(ports=[{"name": "dashboard", "containerPort": 9265}]))
    given["spec"]["headGroupSpec"]["rayStartParams"] = parameters | {"metrics-export-port": "9090"}
    objects, head, _ = played(given, ray={"peers": [PEER], "https": False}, **OPENSHIFT)
    assert reachable(objects, STRANGER, head, 9265, 9090, 8443) == {CLIENT, SERVE, 9090, 8443}
    assert admits(objects, pod({"role": "peer"}), head, 9265)
    assert "--upstream=http://localhost:9265" in head["spec"]["containers"][1]["args"]


def test_serve_ports_follow_the_serve_config():
    fields = {
        "serveConfigV2": "http_options: {port: 8001}\ngrpc_options: {}\n",
        "serveService": {"spec": {"ports": [{"port": 80, "targetPort": 8002}]}},
    }
    objects, head, worker = played(ray("RayService", job=fields))
    for target in (head, worker):
        assert reachable(objects, STRANGER, target, 80, 8001, 8002, 9000) - OPEN == {
            8001,
            8002,
            9000,
        }


def test_without_mtls_the_client_port_is_guarded_too():
    declared = containers(ports=[{"name": "client", "containerPort": CLIENT}])
    objects, head, _ = played(ray(head=declared), ray={"mtls": False})
    assert reachable(objects, STRANGER, head) == {METRICS, SERVE}


def test_a_published_head_is_told_that_outsiders_are_refused():
    given = ray()
    given["spec"]["headGroupSpec"]["serviceType"] = "LoadBalancer"
    assert "serviceType: publishes dashboard and jobs" in render(given).warnings
    assert "publishes" not in render(ray()).warnings


@pytest.mark.parametrize(
    ("fields", "settings", "said"),
    [
        ({"networkPolicy": {"mode": "DenyAll"}}, {}, "spec.networkPolicy: KubeRay manages"),
        ({"networkPolicy": {}}, {}, "spec.networkPolicy: KubeRay manages"),
        ({"worker": {"hostNetwork": True}}, {}, "hostNetwork: NetworkPolicies can't select"),
        ({}, {"ray": {"networkPolicy": False}}, ""),
    ],
)
def test_it_stands_aside(fields, settings, said):
    objects = render(ray(**fields), **settings)
    assert objects.all("NetworkPolicy") == [] and said in objects.warnings
    assert "create-cert" in objects.text


@pytest.mark.parametrize("kind", KINDS)
def test_they_stay_where_kuberay_limits_only_egress(kind):
    objects, head, _ = played(ray(kind, networkPolicy={"mode": "DenyAllEgress"}))
    assert reachable(objects, STRANGER, head) == OPEN and "KubeRay manages" not in objects.warnings


def test_a_moved_agent_is_for_the_clusters_own_pods_alone():
    given = ray(head=containers(ports=[{"containerPort": 9000}]))
    given["spec"]["headGroupSpec"]["rayStartParams"] = {"dashboard-agent-listen-port": "9000"}
    objects, head, worker = played(given, ray={"peers": [{"podSelector": {}}]})
    assert [admits(objects, each, head, 9000) for each in (worker, OPERATOR, STRANGER)] == [1, 0, 0]
