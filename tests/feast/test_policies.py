"""`feast.networkPolicy`, evaluated as Kubernetes would."""

import json
import re

import pytest

from render.connections.model import Login
from tests.connections.support import policy
from tests.feast.specs import ALL_SERVERS, MODES, OPERATOR, flat_store, online, store
from tests.ray.test_policies import admits, pod
from tests.reports import previewed
from tests.support import render, rendered
from tests.system.feast_support import client_pod

ON = {"networkPolicy": True}
REGISTRY, ONLINE, OFFLINE, UI, METRICS, LINEAGE = 6571, 6567, 8816, 8443, 8000, 6580
REST = 6573
SERVERS = {REGISTRY, ONLINE, OFFLINE, UI}
HUB = store(services=ALL_SERVERS | online(metrics=True))
GATEWAY = {"podSelector": {"matchLabels": {"app": "gateway"}}, "namespaceSelector": {}}
ROUTER = {"namespaceSelector": {"matchLabels": {"policy-group.network.openshift.io/ingress": ""}}}
OIDC = {"issuerUrl": "https://id.test"}


def pods_of(name, namespace="ml"):
    return pod({"feast.dev/name": name}, namespace)


def reach(objects, source, target="demo"):
    ports = (*SERVERS, METRICS, LINEAGE, REST, 6566)
    return {port for port in ports if admits(objects, source, pods_of(target), port)}


def linked(name, namespace, **remote):
    return store(name, {"registry": {"remote": remote}}, namespace=namespace)


@MODES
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


def test_false_turns_it_off_and_leaves_clients_alone():
    objects = render(HUB, client_pod(), feast={"networkPolicy": False, "peers": [GATEWAY]})
    assert not objects.all("NetworkPolicy") and "feast-client-of" not in objects.text
    assert "does nothing, since no store gets a NetworkPolicy" in objects.warnings


@MODES
@pytest.mark.parametrize("authz", [None, {"noAuth": True}, {"kubernetes": {}}])
def test_by_default_it_admits_the_namespace_and_clients_and_no_stranger(authz, mode):
    spec = store(services=HUB["spec"]["services"], authz=authz)
    objects = render(spec, client_pod("ml/demo", namespace="apps"), feast=mode)
    assert reach(objects, pod({}, "ml")) == SERVERS | {METRICS}
    assert reach(objects, objects.one("Pod")) == SERVERS
    assert reach(objects, pod({}, "apps")) == set()


@pytest.mark.parametrize(
    ("peer", "is_wider"), [("namespaceSelector", True), ("podSelector", False)]
)
def test_another_policy_is_named_if_it_admits_more_than_the_namespace(peer, is_wider):
    other = policy(ingress=[{"from": [{peer: {}}]}])
    assert ("[opened-by-policy]" in render(store(), other).warnings) == is_wider


def test_a_client_in_another_app_gets_the_label_by_default():
    assert reach(render(HUB, feast=ON), render(client_pod()).one("Pod")) == SERVERS


@MODES
def test_oidc_takes_its_place_and_a_note_says_so(mode):
    spec = store(authz={"oidc": OIDC})
    objects = render(spec, feast=mode)
    assert objects.all("NetworkPolicy") == []
    assert re.fullmatch(r"note: .*authz.oidc: .*\[no-network-policy\]\n.*", objects.warnings)
    assert reach(render(spec, feast=ON | mode), pod()) == set()


@pytest.mark.parametrize(
    "spec",
    [
        store(authz={"oidc": OIDC | {"verifySSL": False}}),
        store(services=online(tls={"disable": True}), authz={"oidc": OIDC}),
    ],
    ids=["an unverified provider", "plaintext"],
)
def test_oidc_that_can_be_got_around_is_a_warning(spec):
    assert re.search(r"warning: .*\[no-network-policy\]", render(spec).warnings)


@MODES
def test_the_servers_that_oidc_does_not_cover_are_closed(mode):
    consumer = {"enabled": True, "connectionStringSecretRef": {"name": "db"}, "lineageServer": {}}
    lineage = {"enabled": True, "consumer": consumer}
    objects = render(
        store(services=ALL_SERVERS, authz={"oidc": OIDC}, openlineage=lineage), feast=mode
    )
    stranger = pod({}, "elsewhere")
    assert reach(objects, stranger) == SERVERS - {UI}
    assert reach(objects, stranger, "demo-lineage") == set()
    assert reach(objects, pod({}, "ml")) == SERVERS


@MODES
@pytest.mark.parametrize(
    "name", ["FEAST_FS_YAML_FILE_PATH", "FEATURE_STORE_YAML_BASE64", "FEATURE_REPO_DIR_ENV_VAR"]
)
def test_oidc_does_not_count_for_a_server_with_a_config_of_its_own(name, mode):
    services = {"registry": {"local": {"server": {}}}} | online(env=[{"name": name, "value": "/a"}])
    spec = store(services=services, authz={"oidc": OIDC})
    assert reach(render(spec, feast=mode), pod({}, "elsewhere")) == {REGISTRY}
    [shown] = json.loads(previewed(rendered(spec, feast=mode), "json"))["workloads"]
    logins = {each["title"]: each["login"] for each in shown["serves"]}
    assert logins["registry"] == Login.OIDC and logins["online"] != Login.OIDC


def test_oidc_does_not_count_where_no_init_container_writes_the_operators_config():
    spec = store(services={"disableInitContainers": True}, authz={"oidc": OIDC})
    assert reach(render(spec, feast=OPERATOR), pod({}, "elsewhere")) == set()
    assert render(spec).all("NetworkPolicy") == []  # a variable names our config there


def test_oidc_that_a_packaged_config_replaces_does_not_count():
    source = {"packaged": {"featureRepoPath": "/opt/features"}}
    spec = store(
        services={"disableInitContainers": True}, authz={"oidc": OIDC}, feastProjectDir=source
    )
    assert reach(render(spec), pod({}, "elsewhere")) == set()


@MODES
@pytest.mark.parametrize("setting", [{}, ON], ids=["auto", "true"])
@pytest.mark.parametrize(("label", "ports"), [("enabled", {REST}), ("disabled", set())])
def test_the_platforms_dashboard_reads_a_store_that_asks_for_it(label, ports, setting, mode):
    spec = store(services={"registry": {"local": {"server": {"restAPI": True}}}})
    spec["metadata"]["labels"] = {"feature-store-ui": label}
    objects = render(spec, feast=setting | mode)
    for name, namespace in (("rhods", "redhat-ods-applications"), ("odh", "opendatahub")):
        labels = {"deployment": f"{name}-dashboard"}
        assert reach(objects, pod(labels, namespace)) == ports
        assert (
            reach(objects, pod(labels, "elsewhere")) == reach(objects, pod({}, namespace)) == set()
        )
    assert objects.warnings == ""


@MODES
@pytest.mark.parametrize("authz", [None, {"oidc": OIDC}], ids=["Kubernetes", "OIDC"])
def test_the_router_reaches_the_ui_only_if_the_config_asks(authz, mode):
    spec = store(services={"ui": {}}, authz=authz)
    closed, opened = (
        render(spec, feast=mode | more, platform="openshift") for more in ({}, {"uiRoute": True})
    )
    assert closed.all("Route") == [] and "warning: " not in closed.warnings
    assert ("closes the operator's Route" in closed.warnings) == bool(mode)
    assert len(opened.all("Route")) == (0 if mode else 1)
    assert opened.warnings.count("warning: ") == opened.warnings.count("[no-login]") == 1

    def admitted(objects):
        [policy] = objects.all("NetworkPolicy")
        rules = (each for each in policy["spec"]["ingress"] if ROUTER in each.get("from", [ROUTER]))
        return {port["port"] for rule in rules for port in rule["ports"]}

    assert UI not in admitted(closed) and admitted(opened) - admitted(closed) == {UI}


@pytest.mark.parametrize(
    ("feast", "is_published"),
    [
        ({"networkPolicy": False}, True),
        ({"peers": [ROUTER]}, True),
        ({"peers": [{"namespaceSelector": {}}]}, True),
        ({"peers": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]}, True),
        ({"peers": [GATEWAY, {"namespaceSelector": {"matchLabels": {"team": "a"}}}]}, False),
    ],
)
def test_a_setting_that_opens_the_operators_route_is_named(feast, is_published):
    spec = store(services={"ui": {}})
    assert (
        "[no-login]" in render(spec, feast=OPERATOR | feast, platform="openshift").warnings
    ) == is_published
    assert render(spec, feast=feast, platform="openshift").all("Route") == []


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
    warnings = render(HUB, caller, feast=ON).warnings
    assert warnings.count("[blocked-by-policy]") == 1
    assert "Annotate it tls-render.dev/calls: feast-demo-online" in warnings

    assert "[blocked-by-policy]" not in render(HUB, caller).warnings
    caller["metadata"]["namespace"] = "apps"
    assert "[blocked-by-policy]" in render(HUB, caller).warnings
