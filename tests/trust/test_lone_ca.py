"""A store's connections are held against the CAs that it gets, of which an operator's get one."""

import pytest

from tests.connections.support import audited
from tests.feast.specs import OPERATOR, in_database, secret, store
from tests.support import rendered
from tests.trust.support import CALLS, CORP, only
from tests.trust.test_calls import ISSUERS, PATH, orders

IN_CLUSTER = pytest.mark.parametrize("issuer", ["cert-manager", "own ClusterIssuer", "openshift"])
POSTGRES = "{{host: {}, sslmode: verify-full, sslrootcert_path: {}}}"
REDIS = "connection_string: {}:8443,ssl=true,ssl_check_hostname=true"


def said(*inputs, issuer="local", mode=OPERATOR, **spec):
    """What `build` says of CAs, which `check` must say too."""
    result = rendered(*inputs, orders(), feast=mode, **ISSUERS[issuer], **spec)
    built, checked = (
        [str(each) for each in found if each.code.name == "untrusted-ca"]
        for found in (result.problems, audited(result.resources))
    )
    assert built == checked
    return "\n".join(built)


def with_database(kind, settings, calls="orders"):
    services = {"onlineStore": {"persistence": in_database(kind)}}
    given = store(services=services, annotations={CALLS: calls} if calls else {})
    return given, secret("stores", **{kind: settings})


def with_env(**values):
    env = [{"name": name, "value": value} for name, value in values.items()]
    return store(services={"onlineStore": {"server": {"env": env}}}, annotations={CALLS: "orders"})


@IN_CLUSTER
@pytest.mark.parametrize("address", [{}, {"URL": "https://orders.ml.svc:8443"}])
def test_a_call_that_nothing_tells_of_the_lone_ca_is_reported(issuer, address):
    found = said(with_env(**address), issuer=issuer)
    assert f"nothing names its CA, {PATH}" in found and "standalone mode" in found
    assert not said(with_env(**address, ORDERS_CA=PATH), issuer=issuer)
    assert not said(with_env(**address), issuer=issuer, mode={})


def test_a_ca_that_the_input_holds_is_joined_and_named():
    assert not said(with_env(URL="https://orders.ml.svc:8443"))


@IN_CLUSTER
def test_a_database_that_names_the_lone_ca_must_be_the_called_one(issuer):
    assert not said(
        *with_database("postgres", POSTGRES.format("orders.ml.svc", PATH)), issuer=issuer
    )
    outside = with_database("postgres", POSTGRES.format("db.example.com", PATH))
    assert "holds only the CA from" in said(*outside, issuer=issuer)
    assert not said(*outside, issuer=issuer, mode={})


@IN_CLUSTER
def test_redis_finds_the_lone_ca_only_if_its_settings_name_it(issuer):
    unnamed = REDIS.format("orders.ml.svc")
    assert "names no CA file" in said(*with_database("redis", unnamed), issuer=issuer)
    assert not said(*with_database("redis", f"{unnamed},ssl_ca_certs={PATH}"), issuer=issuer)
    assert not said(*with_database("redis", unnamed), issuer=issuer, mode={})


def test_a_database_whose_secret_is_not_in_the_input_may_name_the_ca():
    assert not said(with_database("postgres", "")[0], issuer="cert-manager")


@pytest.mark.parametrize("mode", [{}, OPERATOR], ids=["standalone", "operator"])
def test_a_bundle_that_lacks_the_ca_of_a_database_in_the_input_is_reported(mode):
    settings = POSTGRES.format("orders.ml.svc", PATH)
    found = said(*with_database("postgres", settings, calls=""), mode=mode, trust=only(CORP))
    assert "none of its CAs verifies its server" in found
    assert not said(*with_database("postgres", settings), mode=mode, trust=only(CORP))
