"""Real Feast on PostgreSQL keeps definitions and rows, unless the spec asks for the sample."""

import pytest

from tests.feast.specs import in_database, recipe, secret
from tests.support import render
from tests.system.feast_support import (
    DEFINE_AND_WRITE,
    QUERY,
    VIEW,
    client_pod,
    demo_store,
    deploy_servers,
    today,
)
from tests.system.harness.certs import self_signed
from tests.system.node import images
from tests.system.test_feast import PASSWORD, start_postgres
from tests.system.test_feast_reload import wait_until_served


@pytest.fixture
def authority():
    return self_signed("database CA")


def rendered(authority, version, *, rekey=1, **spec):
    login = {"envFrom": [{"secretRef": {"name": "login"}}]}
    services = {
        "offlineStore": None,
        "onlineStore": {"server": login, "persistence": in_database("postgres")},
        "registry": {"local": {"server": {}, "persistence": in_database("sql")}},
    }
    return render(
        demo_store(services=services, **spec),
        client_pod(),
        secret("login", PASSWORD=PASSWORD),
        recipe(),
        feast={"version": version},
        issuer={"rekey": {"FeatureStore/ml/demo": rekey}},
        trust={"sources": [{"pem": authority[0]}]},
        now=today(),
    )


def in_postgres(database):
    """The registry's feature views, and the online store's tables."""

    def column(query):
        psql = ["psql", "-h", "localhost", "-U", "feast", "-Atc", query, "postgres"]
        return database.exec("main", psql, env={"PGPASSWORD": PASSWORD}, check=True).stdout.split()

    views = column("select feature_view_name from feature_views")
    return views, column("select tablename from pg_tables where tablename like 'demo%'")


def total(client):
    url = "https://feast-demo-online.ml.svc/get-online-features"
    command = ["curl", "-sS", "--cacert", "/tls/online/tls.crt", "--json", QUERY, url]
    return client.exec("main", command, check=True).stdout


def test_definitions_and_rows_survive_until_the_spec_asks_for_the_sample(node, authority):
    def assert_kept():
        assert in_postgres(database) == (["spending"], ["demo_spending"])
        assert "42.5" in total(client)

    node.alias_image("quay.io/feastdev/feature-server:0.60.0", images.FEAST)
    # Both servers start on a registry that nothing was ever applied to.
    database, first = start_postgres(node, authority), rendered(authority, "0.60.0")
    server = deploy_servers(node, first)["feast-demo"]
    client = node.pod({"app": "client"}).wait_ready()
    assert in_postgres(database) == ([], [])
    server.exec("online", ["python", "-c", DEFINE_AND_WRITE], timeout=300, check=True)

    upgraded = rendered(authority, "0.66.0")
    successor = deploy_servers(node, upgraded)["feast-demo"]
    assert successor.name != server.name
    assert_kept()

    successor.delete()
    server = node.rolled_out("feast-demo")
    assert_kept()

    renewed = rendered(authority, "0.66.0", rekey=2)
    assert renewed.all("Deployment") == upgraded.all("Deployment")
    node.apply(renewed)
    wait_until_served(node, server, renewed, "demo", "online")
    server.wait_ready()  # A slow restart of the registry takes it out of its Services for a while.
    assert_kept()

    deploy_servers(node, rendered(authority, "0.66.0", feastProjectDir={"init": {}}))
    views, tables = in_postgres(database)
    assert VIEW in views and "spending" not in views and "demo_spending" not in tables
    assert "42.5" not in total(client)


def test_every_server_starts_on_a_claim_that_holds_no_registry_yet(node):
    persistence = {"file": {"pvc": {"create": {}, "mountPath": "/registry"}}}
    registry = {"local": {"server": {"restAPI": True}, "persistence": persistence}}
    objects = render(demo_store(services={"registry": registry, "ui": {}}), now=today())
    server = deploy_servers(node, objects)["feast-demo"]
    listed = server.exec("online", ["feast", "feature-views", "list"], timeout=300, check=True)
    assert "NAME" in listed.stdout and VIEW not in listed.stdout
