"""Operator mode keeps the FeatureStore."""

from datetime import timedelta

import pytest

from tests.feast.specs import ALL_SERVERS, OPERATOR, everything, flat_store, online, secret, store
from tests.support import TODAY, render, rendered

HASH = "tls-render.dev/tls-hash"


def kept(*inputs, version=None, **options):
    return render(*inputs, feast=OPERATOR | {"version": version}, **options).one("FeatureStore")


def issued(role):
    return {"tls": {"secretRef": {"name": f"feast-demo-{role}-tls"}}}


def test_only_servers_that_exist_get_tls():
    services = kept(store(services={"offlineStore": {}, "registry": {"local": {}}}))["spec"][
        "services"
    ]
    assert services.pop("podAnnotations").keys() == {HASH}
    assert services == {
        "offlineStore": {},
        "registry": {"local": {}},
        "onlineStore": {"server": issued("online")},
    }


def test_nothing_else_in_the_spec_changes():
    spec = kept(everything())["spec"]
    services = spec["services"]
    del services["podAnnotations"][HASH], services["ui"]["tls"]
    for holder in (
        services["offlineStore"],
        services["onlineStore"],
        services["registry"]["local"],
    ):
        del holder["server"]["tls"]
    assert spec == everything()[1]["spec"]


@pytest.mark.parametrize("tls", [{"disable": True}, {"secretRef": {"name": "own"}}])
def test_a_users_tls_stays(tls):
    objects = render(store(services=online(tls=tls)), feast=OPERATOR)
    assert objects.all("Secret") == objects.all("ConfigMap") == []
    assert objects.one("FeatureStore")["spec"]["services"]["onlineStore"] == {
        "server": {"tls": tls}
    }


def test_nothing_is_emitted_that_the_operator_owns():
    objects = render(store(services=ALL_SERVERS), feast=OPERATOR)
    roles = ("offline", "online", "registry", "ui")
    assert objects.names("Secret") == [f"feast-demo-{role}-tls" for role in roles]
    assert objects.names("ConfigMap") == ["feast-demo-tls-ca"]
    assert {each["kind"] for each in objects} == {
        "Secret",
        "ConfigMap",
        "NetworkPolicy",
        "FeatureStore",
    }


def test_under_the_openshift_issuer_the_operator_asks_service_ca_itself():
    services = kept(store(services=ALL_SERVERS), platform="openshift")["spec"]["services"]
    assert "secretRef" not in str(services) and HASH in services["podAnnotations"]


def test_a_ui_route_that_could_not_verify_is_named():
    spec = store(services={"ui": {}})
    options = {"feast": OPERATOR | {"uiRoute": True}, "platform": "openshift"}
    objects = render(spec, issuer={"type": "local"}, **options)
    assert "Route trusts only service-ca" in objects.warnings
    assert "[untrusted-ca]" not in render(spec, **options).warnings


def test_a_renewal_changes_the_rollout_hash():
    now, later = (kept(store(), now=TODAY + timedelta(days)) for days in (0, 180))
    assert now["spec"]["services"]["podAnnotations"] != later["spec"]["services"]["podAnnotations"]


@pytest.mark.parametrize(
    ("spec", "version"),
    [(store(services=online(), version="v1alpha1"), None), (store(), "0.61.0")],
)
def test_without_pod_annotations_a_variable_rolls_the_pods(spec, version):
    services = kept(spec, version=version)["spec"]["services"]
    assert [each["name"] for each in services["onlineStore"]["server"]["env"]] == [
        "TLS_RENDER_TLS_HASH"
    ]
    assert "podAnnotations" not in services


def test_a_flat_spec_becomes_v1_with_the_same_servers_and_auth():
    persistence = {"file": {"type": "duckdb"}}
    offline = {"image": "mine", "persistence": persistence, "tls": {"verifyClient": True}}
    converted = kept(store(services={"offlineStore": offline}, version="v1alpha1"))
    del converted["spec"]["services"]["podAnnotations"]
    assert converted["apiVersion"] == "feast.dev/v1"
    assert converted["spec"] == {
        "feastProject": "demo",
        "authz": {"noAuth": True},
        "services": {
            "offlineStore": {
                "persistence": persistence,
                "server": {"image": "mine"} | issued("offline"),
            },
            "onlineStore": {"disabled": True},
            "registry": {"local": {"server": issued("registry")}},
            "runFeastApplyOnInit": False,
        },
    }


def test_an_operator_too_old_for_the_v1_fields_is_named():
    spec = flat_store(onlineStore={"image": "mine"})
    assert "from 0.66 on" in render(spec, feast=OPERATOR | {"version": "0.60.0"}).warnings
    assert render(spec, feast=OPERATOR).warnings == ""


def test_before_0_46_a_flat_spec_stays_flat():
    found = kept(flat_store(offlineStore={"tls": {"verifyClient": False}}), version="0.42.0")
    services = found["spec"]["services"]
    assert found["apiVersion"] == "feast.dev/v1alpha1" and "authz" not in found["spec"]
    assert services["registry"]["local"]["tls"] == issued("registry")["tls"]
    assert services["offlineStore"]["tls"] == issued("offline")["tls"] | {"verifyClient": False}


@pytest.mark.parametrize("issuer", ["openshift", "local"])
def test_a_rest_service_that_service_ca_would_not_name(issuer):
    spec = store(services={"registry": {"local": {"server": {"restAPI": True}}}})
    objects = render(spec, platform="openshift", issuer={"type": issuer}, feast=OPERATOR)
    assert ("REST clients can't verify" in objects.warnings) == (issuer == "openshift")


@pytest.mark.parametrize(("issuer", "kind"), [("local", "Secret"), ("cert-manager", "Certificate")])
def test_on_openshift_no_secret_has_a_name_that_service_ca_may_own(issuer, kind):
    options = {"platform": "openshift", "issuer": {"type": issuer}}
    objects = render(store(services=ALL_SERVERS), feast=OPERATOR, **options)
    names = [name for name in objects.names(kind) if name.startswith("feast-demo")]
    roles = ("offline", "online", "registry", "ui")
    assert names == [f"feast-demo-{role}-issued-tls" for role in roles]
    assert all(f"'name': '{name}'" in str(objects.one("FeatureStore")) for name in names)


def test_under_that_name_a_secret_keeps_its_key_and_certificate():
    renamed, usual = (
        render(store(), feast=OPERATOR, platform=platform, issuer={"type": "local"}).one("Secret")
        for platform in ("openshift", "kubernetes")
    )
    assert renamed["metadata"] != usual["metadata"] and renamed["data"] == usual["data"]


@pytest.mark.parametrize(
    ("name", "platform", "is_warned"),
    [
        ("feast-demo-online-tls", "openshift", True),
        ("feast-demo-online-tls", "kubernetes", False),
        ("mine", "openshift", False),
    ],
)
def test_a_users_secret_that_service_ca_may_own(name, platform, is_warned):
    spec = store(services=online(tls={"secretRef": {"name": name}}))
    given = secret(name, **{"tls.crt": "a", "tls.key": "b"})
    objects = render(spec, given, feast=OPERATOR, platform=platform)
    assert ("service-ca overwrites" in objects.warnings) == is_warned


def test_a_feast_ref_that_the_operator_would_dial_in_another_domain():
    spec = store(services={"registry": {"remote": {"feastRef": {"name": "hub"}}}})
    warnings = render(spec, feast=OPERATOR, clusterDomain="corp.example").warnings
    assert "remote.hostname: feast-hub-registry.ml.svc.corp.example" in warnings
    assert "dials it under" not in render(spec, feast=OPERATOR).warnings


def test_grpc_false_hides_no_server_but_the_registry():
    registry = {"local": {"server": {"grpc": False, "restAPI": True}}}
    spec = store(services=online(grpc=False) | {"registry": registry})
    endpoints = rendered(spec, feast=OPERATOR).connections().endpoints
    assert {each.title for each in endpoints} == {"online", "registry-rest"}
