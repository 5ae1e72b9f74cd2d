"""`renewal: reload`, as it is rendered."""

from datetime import date

import pytest

from tests.feast.specs import (
    ALL_SERVERS,
    OPERATOR,
    RESTART,
    containers,
    everything,
    flat_store,
    mounted,
    online,
    pod_of,
    store,
    variables,
)
from tests.support import OTHER_SEED, errors, render
from tests.system.harness.certs import self_signed

RELOAD = {"renewal": "reload"}


def templates(*inputs, **options):
    return [each["spec"]["template"] for each in render(*inputs, **options).all("Deployment")]


@pytest.mark.parametrize("issuer", ["local", "openshift", "cert-manager"])
@pytest.mark.parametrize("inputs", [everything(), flat_store()], ids=["nested", "flat"])
def test_no_date_seed_or_rekey_changes_a_pod_template(inputs, issuer):
    rekeyed = {"type": issuer, "rekey": {"FeatureStore/ml/demo": 1}}
    later = {"now": date(2031, 1, 1), "seed": OTHER_SEED, "issuer": rekeyed}
    for feast, stays in (({}, True), (RELOAD, True), (RESTART, False)):
        now = templates(inputs, feast=feast, issuer={"type": issuer})
        assert (now == templates(inputs, feast=feast, **later)) == stays


def test_a_new_bundle_needs_no_new_pod_unless_an_init_container_joins_it():
    def differs(*more, **options):
        first, second = (
            templates(store(), feast=RELOAD, trust={"sources": [{"pem": pem}, *more]}, **options)
            for pem, _ in (self_signed("a"), self_signed("b"))
        )
        return first != second

    assert not differs() and differs({"openshift": True}, platform="openshift")


def test_a_new_config_still_restarts_the_pod():
    specs = store(), store(authz={"noAuth": True})
    first, second = (templates(each, feast=RELOAD)[0]["metadata"] for each in specs)
    assert first != second


def test_each_server_keeps_its_command_and_has_its_copies_to_itself():
    before, after = (pod_of(render(store(services=ALL_SERVERS), feast=f)) for f in (RESTART, {}))
    for old, new in zip(before["containers"], after["containers"], strict=True):
        assert new["command"][4:] == old["command"]
        volume = mounted(after, new["name"])[variables(new)["RELOAD_COPIES"]]
        assert volume["emptyDir"]["medium"] == "Memory"
        assert str(containers(after)).count(repr(volume["name"])) == 1


def test_every_mounted_ca_is_watched():
    oidc = {"issuerUrl": "https://id.test", "caCertConfigMap": {"name": "id-ca"}}
    remote = {"registry": {"remote": {"feastRef": {"name": "hub"}}}}
    spec = store(services=remote | online(tls={"disable": True}), authz={"oidc": oidc})
    watched = variables(containers(pod_of(render(spec, feast=RELOAD)))["online"])["RELOAD_CAS"]
    assert watched.split() == ["/tls/registry/ca.crt", "/etc/pki/tls/oidc-ca/ca.crt"]


def test_the_operator_cannot_reload():
    assert "spec.feast.renewal" in errors(store(), feast=OPERATOR | RELOAD)


def test_by_default_the_operators_pods_restart():
    assert render(store(), feast=OPERATOR).text == render(store(), feast=OPERATOR | RESTART).text
