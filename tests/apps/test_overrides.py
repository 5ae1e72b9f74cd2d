"""`spec.overrides`: one resource's own settings."""

import pytest

from render.config import settings
from tests.apps.support import feast_client, from_namespace
from tests.feast.specs import ALL_SERVERS, store
from tests.ray.specs import OPENSHIFT, client, ray, selecting_job, variables
from tests.support import errors, render

PEERS = {"peers": [from_namespace("team")]}
# Each changes the output. The first test fails for a setting that is missing here.
CHANGES = {
    "ray": [
        {"mtls": False},
        {"oauth": False},
        {"networkPolicy": False},
        {"tokenAuth": True},
        {"https": True, "oauth": False, "tokenAuth": True},
        {"https": True, "httpsCertificate": "pod"},
        {"clusterRbac": False},
        {"operatorNamespace": "kuberay"},
        PEERS,
    ],
    "feast": [
        {"version": "0.56.0"},
        {"mode": "operator"},
        {"renewal": "restart"},
        {"uiRoute": True},
        {"clusterRbac": False},
        {"callers": {"online": ["shop"]}},
        {"networkPolicy": True} | PEERS,
    ],
}


def with_client(section, name):
    if section == "ray":
        return [ray(name=name), client(name, f"{name}-client"), selecting_job(f"{name}-job", name)]
    return [store(name, ALL_SERVERS), feast_client(name, f"{name}-client")]


@pytest.mark.parametrize("own", [{}, {"offline": ["batch"]}])
def test_a_stores_own_callers_replace_those_of_the_app(own):
    given, app = store("one", ALL_SERVERS), {"callers": {"online": ["shop"]}}
    changed = render(given, feast=app, overrides=[{"target": "one", "feast": {"callers": own}}])
    assert changed.all("NetworkPolicy") == render(given, feast={"callers": own}).all(
        "NetworkPolicy"
    )
    assert changed.all("NetworkPolicy") != render(given, feast=app).all("NetworkPolicy")


def test_every_setting_is_tried():
    declared = settings.CONFIG.fields["spec"].fields
    for section, changes in CHANGES.items():
        assert {key for change in changes for key in change} == declared[section].fields.keys()


@pytest.mark.parametrize(
    ("section", "change"), [(key, each) for key, changes in CHANGES.items() for each in changes]
)
def test_it_gives_a_resource_and_its_clients_what_an_app_of_their_own_would(section, change):
    one, two = with_client(section, "one"), with_client(section, "two")
    spec = OPENSHIFT | {"overrides": [{"target": "one", section: change}]}
    both = render(one, two, **spec)
    changed = render(one, **{section: change}, **OPENSHIFT)
    assert changed != render(one, **OPENSHIFT)
    apart = [*changed, *render(two, **OPENSHIFT)]
    assert all(each in apart for each in both) and all(each in both for each in apart)
    again = render(both.text, **spec)
    assert again == both and "stale-output" not in again.warnings
    assert "no-effect" not in both.warnings + again.warnings


def test_a_client_passes_the_policy_of_a_registry_that_alone_has_one():
    edge = store("edge", {"registry": {"remote": {"feastRef": {"name": "demo"}}}})
    overrides = [{"target": "demo", "feast": {"networkPolicy": True}}]
    objects = render(
        store(services=ALL_SERVERS),
        edge,
        feast_client("edge"),
        overrides=overrides,
        feast={"networkPolicy": False},
    )
    assert objects.names("NetworkPolicy") == ["feast-demo"] and not objects.warnings


def test_a_later_entry_wins_and_other_keys_stay_the_apps():
    overrides = [
        {"target": "demo", "ray": {"tokenAuth": True, "networkPolicy": False}},
        {"target": "RayCluster/ml/demo", "ray": {"networkPolicy": True, "tokenAuth": None}},
    ]
    expected = render(ray(), ray=PEERS | {"tokenAuth": True})
    assert render(ray(), ray=PEERS, overrides=overrides) == expected


def test_entries_that_only_clash_together_are_an_error():
    overrides = [
        {"target": "ml/demo", "ray": {"mtls": False}},
        {"target": "RayCluster/demo", "ray": {"https": True}},
    ]
    assert "overrides[1].ray.https: needs ray.mtls" in errors(ray(), overrides=overrides)


def test_a_client_rendered_apart_with_the_same_config_follows_it():
    objects = render(client(), overrides=[{"target": "demo", "ray": {"tokenAuth": True}}])
    [container] = objects.one("Deployment")["spec"]["template"]["spec"]["containers"]
    assert variables(container)["RAY_AUTH_MODE"] == "token"


@pytest.mark.parametrize("target", ["dem", "other/demo", "RayJob/demo"])
def test_a_target_that_fits_nothing_gets_a_warning(target):
    objects = render(ray(), overrides=[{"target": target, "ray": {"tokenAuth": True}}])
    assert f"overrides[0].ray: does nothing: no Ray cluster of the input is {target}" in (
        objects.warnings
    )
    assert "RayCluster/ml/demo" in objects.warnings and objects == render(ray())


def test_the_other_workloads_section_gets_a_warning():
    objects = render(ray(), overrides=[{"target": "demo", "feast": {"mode": "operator"}}])
    assert "overrides[0].feast: does nothing" in objects.warnings


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"target": "demo"}, "overrides[0]: needs ray or feast"),
        ({"ray": {}}, "overrides[0].target: is missing"),
        ({"target": "a/b/c/d", "ray": {}}, "must be [Kind/][namespace/]name"),
        ({"target": "demo", "ray": {"tokenauth": True}}, "Did you mean tokenAuth?"),
        ({"target": "demo", "ray": {"oauth": True}}, "overrides[0].ray.oauth: oauth-proxy needs"),
        (
            {"target": "demo", "feast": {"mode": "operator", "renewal": "reload"}},
            "overrides[0].feast.renewal: can't be reload",
        ),
    ],
)
def test_a_fault_is_reported_at_its_entry(entry, said):
    assert said in errors(ray(), store(), overrides=[entry])
