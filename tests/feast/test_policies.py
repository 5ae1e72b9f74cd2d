"""`feast.networkPolicy`, evaluated as Kubernetes would."""

import pytest

from tests.feast.specs import ALL_SERVERS, OPERATOR, flat_store, online, store
from tests.ray.test_policies import admits, pod
from tests.support import render
from tests.system.feast_support import client_pod

ON = {"networkPolicy": True}
REGISTRY, ONLINE, OFFLINE, UI, METRICS, LINEAGE = 6571, 6567, 8816, 8443, 8000, 6580
SERVERS = {REGISTRY, ONLINE, OFFLINE, UI}
HUB = store(services=ALL_SERVERS | online(metrics=True))
GATEWAY = {"podSelector": {"matchLabels": {"app": "gateway"}}, "namespaceSelector": {}}


def pods_of(name, namespace="ml"):
    return pod({"feast.dev/name": name}, namespace)


def reach(objects, source, target="demo"):
    ports = (*SERVERS, METRICS, LINEAGE, 6566)
    return {port for port in ports if admits(objects, source, pods_of(target), port)}


def linked(name, namespace, **remote):
    return store(name, {"registry": {"remote": remote}}, namespace=namespace)


@pytest.mark.parametrize("mode", [{}, OPERATOR], ids=["standalone", "operator"])
def test_it_admits_those_it_should_and_no_one_else(mode):
    objects = render(
        HUB,
        store("other", ALL_SERVERS),
        linked("edge", "edge", feastRef={"name": "demo", "namespace": "ml"}),
        linked("named", "ml", hostname="feast-demo-registry:443"),
        linked("foreign", "ml", hostname="feast-demo-registry.ml.example.com:443"),
        client_pod("demo", "near", namespace="ml"),
        client_pod("ml/demo", "far", namespace="apps"),
        client_pod("ml/other", "unrelated", namespace="apps"),
        client_pod("edge/edge", "indirect", namespace="shop"),
        feast=ON | mode | {"peers": [GATEWAY]},
    )
    clients = {each["metadata"]["name"]: each for each in objects.all("Pod")}
    callers = [
        (clients["near"], SERVERS),
        (clients["far"], SERVERS),
        (pods_of("demo"), SERVERS),
        (pods_of("edge", "edge"), {REGISTRY}),
        (pods_of("named"), {REGISTRY}),
        (clients["indirect"], {REGISTRY}),
        (pod({"app": "gateway"}, "infra"), SERVERS | {METRICS}),
        (pod({"app.kubernetes.io/name": "prometheus"}, "monitoring"), {METRICS}),
        (pod(), set()),
        (clients["unrelated"], set()),
        (pods_of("other"), set()),
        (pods_of("foreign"), set()),
        (pods_of("demo", "elsewhere"), set()),
        (pod(clients["far"]["metadata"]["labels"], "elsewhere"), set()),
    ]
    assert [reach(objects, caller) for caller, _ in callers] == [ports for _, ports in callers]
    assert "blocked-by-policy" not in objects.warnings


def test_it_is_off_until_asked_for_and_then_leaves_clients_alone():
    objects = render(HUB, client_pod(), feast={"peers": [GATEWAY]})
    assert not objects.all("NetworkPolicy") and "feast-client-of" not in objects.text
    assert "does nothing without feast.networkPolicy" in objects.warnings


def test_a_client_rendered_apart_is_admitted():
    client = render(client_pod(), feast=ON).one("Pod")
    assert reach(render(HUB, feast=ON), client) == SERVERS


def test_the_ports_follow_each_servers_tls():
    objects = render(store(services=online(tls={"disable": True})), feast=ON)
    assert reach(objects, pods_of("demo")) == {6566}


def test_the_pods_of_a_flat_store_reach_each_other():
    objects = render(flat_store(), feast=ON)
    templates = [each["spec"]["template"] for each in objects.all("Deployment")]
    pods = [pod(each["metadata"]["labels"]) for each in templates]
    assert all(admits(objects, a, b, REGISTRY) for a in pods for b in pods)
    assert not any(admits(objects, pod(), each, REGISTRY) for each in pods)


def test_the_lineage_server_has_its_own():
    consumer = {"enabled": True, "connectionStringSecretRef": {"name": "db"}, "lineageServer": {}}
    objects = render(store(openlineage={"enabled": True, "consumer": consumer}), feast=ON)
    assert reach(objects, pods_of("demo"), "demo-lineage") == {LINEAGE}
    assert reach(objects, pod(), "demo-lineage") == set()


def test_long_names_give_labels_that_are_valid_and_distinct():
    namespace = "n" * 63
    clients = [client_pod(name, name, namespace=namespace) for name in ("a", "b")]
    made = render(clients, feast=ON).all("Pod")
    values = {each["metadata"]["labels"]["tls-render.dev/feast-client-of"] for each in made}
    assert [len(value) for value in values] == [63, 63]


def test_callers_that_it_cuts_off_are_named():
    url = "https://feast-demo-online.ml.svc:443"
    caller = client_pod(name="caller", env=[{"name": "URL", "value": url}])
    del caller["metadata"]["annotations"]
    warnings = render(HUB, caller, feast=ON, platform="openshift").warnings
    assert warnings.count("[blocked-by-policy]") == 2
    assert "Annotate it tls-render.dev/feast-client" in warnings and "Route" in warnings

    router = {
        "namespaceSelector": {"matchLabels": {"policy-group.network.openshift.io/ingress": ""}}
    }
    warnings = render(HUB, feast=ON | {"peers": [router]}, platform="openshift").warnings
    assert warnings.count("warning: ") == warnings.count("[no-login]") == 1  # The UI's Route.
