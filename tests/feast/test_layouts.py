"""Which layout a spec is read as, and what is refused."""

import pytest

from render.manifests.resource import Resource, clone
from render.workloads.feast.spec.store import read_spec
from tests.feast.specs import (
    ALL_SERVERS,
    containers,
    feast_config,
    flat_store,
    in_database,
    online,
    pod_of,
    store,
)
from tests.support import errors, render, rendered

FLAT = ["feast-demo-offline", "feast-demo-online", "feast-demo-registry"]


def alpha(services):
    return store(services=services, version="v1alpha1")


@pytest.mark.parametrize(
    ("services", "version", "deployments", "warned"),
    [
        ({"offlineStore": {}, "onlineStore": {}}, None, FLAT, True),
        ({"offlineStore": {}, "onlineStore": {}}, "0.45.0", FLAT, False),
        ({"offlineStore": {}, "onlineStore": {}}, "0.46.0", ["feast-demo"], False),
        ({}, None, ["feast-demo"], True),
        ({}, "0.42.0", ["feast-demo-registry"], False),
        ({"offlineStore": {"image": "a"}, "onlineStore": {}}, "0.66.0", FLAT, False),
        ({"offlineStore": {}, "onlineStore": {"server": {}}}, "0.42.0", ["feast-demo"], False),
    ],
)
def test_the_layout_of_a_v1alpha1_spec(services, version, deployments, warned):
    objects = render(alpha(services), feast={"version": version})
    assert objects.names("Deployment") == deployments
    assert ("feast.version" in objects.warnings) == warned


def test_nested_servers_share_a_pod_and_only_online_is_on_by_default():
    services = render(store(services={"offlineStore": {}})).names("Service")
    assert services == ["feast-demo-online", "feast-demo-pods"]
    pod = pod_of(render(store(services=ALL_SERVERS)))
    assert [each["name"] for each in pod["containers"]] == ["registry", "online", "offline", "ui"]


@pytest.mark.parametrize(
    ("spec", "version", "auth"),
    [
        (store(), None, "kubernetes"),
        (store(), "0.65.0", "no_auth"),
        (flat_store(), None, "no_auth"),
    ],
)
def test_the_default_authorization(spec, version, auth):
    assert feast_config(render(spec, feast={"version": version}))["auth"] == {"type": auth}


def test_older_releases_get_no_flag_or_apply_that_they_lack():
    old, new = (
        containers(pod_of(render(store(services=ALL_SERVERS), feast={"version": version})))
        for version in ("0.49.0", "0.62.0")
    )
    assert "--grpc" in new["registry"]["command"] and "feast-apply" in new
    assert "--grpc" not in old["registry"]["command"] and "feast-apply" not in old
    assert old["online"]["image"].endswith(":0.49.0")


@pytest.mark.parametrize(
    "spec",
    [
        flat_store(offlineStore={"tls": {"verifyClient": False}}),
        store(services={"offlineStore": {"server": {"tls": {"verifyClient": True}}}}),
    ],
)
def test_verify_client_is_accepted_with_a_warning(spec):
    objects = render(spec)
    assert "verifyClient: has no effect: no current Feast server verifies" in objects.warnings
    assert feast_config(objects)["offline_store"]["scheme"] == "https"


@pytest.mark.parametrize(
    ("services", "warning"),
    [
        ({"ui": None}, "services.ui: is empty, which leaves it off"),
        ({"offlineStore": {"server": None}}, "offlineStore.server: is empty"),
        ({"ui": {"metrics": True}}, "ui.metrics: has no effect"),
        ({"podDisruptionBudgets": {"minAvailable": 1}}, "has no effect on one replica"),
    ],
)
def test_fields_without_effect_are_named(services, warning):
    assert warning in render(store(services=services)).warnings


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (store(services={"onlinestore": {}}), "Did you mean onlineStore?"),
        (store(services=online(resources={"limit": {}})), "Did you mean limits?"),
        (store(services=online(env=[{"name": "A", "value": 1}])), "Put it in quotes"),
        (store(services=online(tls={})), "leave tls out to use the issuer"),
        (store(services={"onlineStore": {"image": "a"}}), "onlineStore.image: unknown field"),
        (alpha({"onlineStore": {"imagee": "a"}, "offlineStore": {"image": "a"}}), "mean image?"),
        (
            store() | {"services": {}},
            "services: unknown field [invalid-field]\n  Indent it under spec.",
        ),
        (store() | {"spec": None}, "spec: is missing"),
        (store(services={"onlineStore": {"disabled": True}}), "runs no registry, online or"),
        (store("a.b"), "metadata.name: must be at most 63 lower-case"),
        (store("a" * 47, cronJob={}), "Shorten it by 1."),
        (store(feastProjectDir={"git": {"url": "u", "ref": "--force"}}), "must be a branch"),
        (store(services={"registry": {"remote": {"hostname": "https://r"}}}), "with no scheme"),
    ],
)
def test_a_bad_spec_is_refused_with_a_remedy(spec, message):
    assert message in errors(spec)


def test_all_faults_come_together_with_their_lines():
    text = (
        "apiVersion: feast.dev/v1\nkind: FeatureStore\nmetadata: {name: a}\nspec:\n"
        "  feastProject: _a\n  services:\n    ui: {logLevel: loud}\n"
    )
    found = errors(text, store("b", {"onlineStore": {"persistence": in_database("rediss")}}))
    assert "input.yaml:5: FeatureStore ml/a: spec.feastProject" in found
    assert "input.yaml:7: FeatureStore ml/a: spec.services.ui.logLevel" in found
    assert "Did you mean redis?" in found


def test_the_mode_must_be_chosen_where_the_operator_is_installed():
    assert "feast.mode: must be set" in errors(store(), apis=["feast.dev/v1"])
    assert render(store(), apis=["feast.dev/v1"], feast={"mode": "standalone"}).all("Deployment")


@pytest.mark.parametrize("version", ["v1", "v1alpha1"])
@pytest.mark.parametrize("junk", [None, "text", 7, ["a"], {}, {"server": "text"}, {"env": 7}])
def test_the_reader_takes_a_mistyped_spec_and_leaves_it_alone(junk, version):
    specs = [junk, {"services": junk}, {"openlineage": {"consumer": {"lineageServer": junk}}}]
    specs += [{"services": {key: junk}} for key in ("registry", "onlineStore", "offlineStore")]
    for written in [*specs, {"services": {"registry": {"local": junk}}}]:
        body = store(version=version) | {"spec": written}
        resource = Resource(clone(body))
        spec = read_spec(resource)
        assert spec.servers and spec.persistence("registry").path == "/feast-data/registry.db"
        assert resource.body == body


def test_a_flat_store_with_no_online_server_has_no_online_rows_to_lose():
    spec = store(services={"offlineStore": {}}, version="v1alpha1")
    problems = rendered(spec, feast={"mode": "operator", "version": "0.45.0"}).problems
    assert any("erases the data of its registry," in each.message for each in problems)
