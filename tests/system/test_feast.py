"""Real Feast servers and clients, started as the output says."""

import re

import pytest

from tests.feast.specs import in_database, recipe, secret
from tests.support import OTHER_SEED, render
from tests.system.feast_support import (
    EVERYTHING,
    VIEW,
    client_pod,
    demo_store,
    materialize,
    read_features,
    start_servers,
    today,
)
from tests.system.harness.certs import self_signed, signed_by
from tests.system.harness.cluster import Cluster
from tests.system.harness.manifests import pod, service
from tests.system.harness.waiting import wait_for

UNTRUSTED = re.compile("CERTIFICATE_VERIFY_FAILED|certificate verify failed")
CURL_UNTRUSTED = 60
PASSWORD = "p #a: $HOME $x\"'\\@é"


def all_servers():
    return demo_store(services={"registry": {"local": {"server": {"restAPI": True}}}, "ui": {}})


def start_client(cluster, objects, name="client"):
    return cluster.start(objects.one("Pod", name))


def start_stranger(cluster, *inputs, store):
    """The same client in another namespace, but with another seed's CA."""
    client = client_pod(store, "stranger", namespace="elsewhere")
    objects = render(*inputs, client, seed=OTHER_SEED, now=today())
    cluster.add(each for each in objects if each["metadata"].get("namespace") == "elsewhere")
    return start_client(cluster, objects, "stranger")


def assert_untrusted(outcomes):
    assert all(map(UNTRUSTED.search, outcomes.values())), outcomes


def curl(client, url, *options):
    command = ["curl", "-sSf", "-m", "60", "--cacert", "/tls/online/tls.crt", *options, url]
    return client.exec("main", command)


def wait_until_refused(played, reason):
    """The pod's wait for its registry gives this reason, and lets nothing else start."""
    wait_for(lambda: reason in played.logs(), 120, played.logs)
    assert "--- feast-init" not in played.logs()


class TestEveryServerOfAV1Store:
    @pytest.fixture(scope="class")
    @staticmethod
    def cluster():
        with Cluster(namespace="ml") as played:
            yield played

    @pytest.fixture(scope="class")
    @staticmethod
    def client(cluster):
        objects = render(all_servers(), client_pod(), now=today())
        materialize(start_servers(cluster, objects)["feast-demo"])
        return start_client(cluster, objects)

    @pytest.fixture(scope="class")
    @staticmethod
    def stranger(cluster, client):
        return start_stranger(cluster, all_servers(), store="ml/demo")

    def test_a_client_reads_features(self, client):
        assert read_features(client) == EVERYTHING

    def test_another_seeds_ca_is_refused(self, stranger):
        assert_untrusted(read_features(stranger))

    @pytest.mark.parametrize(
        ("role", "path", "expected"),
        [("ui", "", "<html"), ("registry-rest", "api/v1/feature_views?project=demo", VIEW)],
    )
    def test_web_servers_verify(self, cluster, client, stranger, role, path, expected):
        host = f"feast-demo-{role}.ml.svc"
        url = f"https://{host}/{path}"
        # The registry's probe watches its gRPC port alone.
        wait_for(lambda: expected in curl(client, url).stdout, 120, lambda: curl(client, url))
        assert curl(stranger, url).returncode == CURL_UNTRUSTED
        by_address = url.replace(host, cluster.service_ip(f"feast-demo-{role}"))
        assert curl(client, by_address).returncode == CURL_UNTRUSTED

    def test_a_store_rendered_apart_joins_by_feast_ref(self, cluster, client):
        objects = render(_edge("edge"), namespace="edge", now=today())
        start_servers(cluster, objects)
        url = "https://feast-demo-registry-rest/api/v1/feature_views?project=edge"
        wait_for(lambda: VIEW in curl(client, url).stdout, 120, lambda: curl(client, url))

    def test_one_rendered_with_another_seed_never_starts(self, cluster, client):
        objects = render(_edge("rogue"), namespace="rogue", seed=OTHER_SEED, now=today())
        cluster.add(objects)
        wait_until_refused(cluster.start(objects.one("Deployment")), "unknown authority")

    def test_the_wait_verifies_the_registrys_name(self, cluster, client):
        cluster.add_host("impostor.example", cluster.service_ip("feast-demo-registry"))
        store = _edge("misled")
        store["spec"]["services"]["registry"]["remote"] = {"hostname": "impostor.example"}
        store["metadata"]["annotations"] = {"tls-render.dev/registry-tls": "true"}
        objects = render(store, now=today())
        cluster.add(objects)
        wait_until_refused(cluster.start(objects.one("Deployment")), "not impostor.example")


def _edge(name):
    registry = {"remote": {"feastRef": {"name": "demo", "namespace": "ml"}}}
    services = {"registry": registry, "offlineStore": None}
    return demo_store(name, services, feastProject=name, feastProjectDir={"init": {}})


WRITE_DATA = """
import datetime, pyarrow, pyarrow.parquet
then = datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=1)
table = pyarrow.table({"driver_id": [1001], "conv_rate": [0.5], "event_timestamp": [then]})
pyarrow.parquet.write_table(table, "/feast-data/drivers.parquet")
"""
APPLY_AND_MATERIALIZE = f"""
from datetime import UTC, datetime, timedelta
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, ValueType
from feast.types import Float64, Int64

driver = Entity(name="driver", join_keys=["driver_id"], value_type=ValueType.INT64)
view = FeatureView(
    name="{VIEW}",
    entities=[driver],
    ttl=timedelta(days=1),
    schema=[Field(name="driver_id", dtype=Int64), Field(name="conv_rate", dtype=Float64)],
    source=FileSource(path="/feast-data/drivers.parquet", timestamp_field="event_timestamp"),
)
store = FeatureStore()
store.apply([driver, view])
store.materialize(datetime.now(UTC) - timedelta(days=1), datetime.now(UTC))
"""


def test_a_flat_store_runs_a_pod_for_each_server_with_rsa_keys(cluster, shared):
    spec = shared / "corpus/feast-tls-proposal/local-registry.yaml"
    client = client_pod("example", namespace="default")
    objects = render(spec, client, now=today(), issuer={"keyType": "rsa"})
    pods = start_servers(cluster, objects)
    pods["feast-example-offline"].exec("offline", ["python", "-c", WRITE_DATA], check=True)
    # The online pod is itself a client here, of the registry and of the offline server.
    command = ["python", "-c", APPLY_AND_MATERIALIZE]
    pods["feast-example-online"].exec("online", command, timeout=300, check=True)
    assert read_features(start_client(cluster, objects)) == EVERYTHING
    assert_untrusted(read_features(start_stranger(cluster, spec, store="default/example")))


RUN_POSTGRES = """
printf %s "$PASSWORD" >/tmp/password
initdb -D /tmp/data -U feast -E UTF8 --pwfile /tmp/password --auth scram-sha-256 --no-sync
echo 'hostssl all all all scram-sha-256' >>/tmp/data/pg_hba.conf
umask 077; printf %s "$CERT" >/tmp/data/server.crt; printf %s "$KEY" >/tmp/data/server.key
exec postgres -D /tmp/data -k /tmp -h 0.0.0.0 -c fsync=off -c ssl=on
"""
CONNECT_AS_FEAST_DOES = """
from feast.infra.registry.sql import SqlRegistry
from feast.infra.utils.postgres.connection_utils import _get_conn
from feast.repo_config import load_repo_config
from pathlib import Path

config = load_repo_config(Path(), Path("feature_store.yaml"))
for connect in (
    lambda: _get_conn(config.online_store),
    lambda: SqlRegistry(config.registry, config.project, Path()),
):
    try:
        connect()
    except Exception as error:
        print("refused:", " ".join(str(error).split()))
"""


def start_postgres(cluster, authority):
    certificate, key = signed_by(authority, "db.example.com")
    variables = {"PASSWORD": PASSWORD, "CERT": certificate, "KEY": key}
    database = pod(
        "postgres",
        ["sh", "-ec", RUN_POSTGRES],
        namespace="ml",
        env=[{"name": name, "value": value} for name, value in variables.items()],
        readinessProbe={"exec": {"command": ["pg_isready", "-h", "localhost"]}},
    )
    cluster.add([service("postgres", 5432, namespace="ml")])
    cluster.add_host("db.example.com", cluster.service_ip("postgres", "ml"))
    return cluster.start(database).wait_ready()


def test_verified_postgres_behind_plaintext_own_and_issued_certificates(cluster):
    authority = self_signed("database CA")
    database = start_postgres(cluster, authority)
    certificate, key = self_signed("feast-demo-online.ml.svc.cluster.local")
    secrets = [
        secret("own", **{"my.crt": certificate, "my.key": key}),
        secret("login", PASSWORD=PASSWORD),
        recipe(),
    ]
    tls = {"secretRef": {"name": "own"}, "secretKeyNames": {"tlsCrt": "my.crt", "tlsKey": "my.key"}}
    registry = {"tls": {"disable": True}, "envFrom": [{"secretRef": {"name": "login"}}]}
    services = {
        "onlineStore": {"server": {"tls": tls}, "persistence": in_database("postgres")},
        "registry": {"local": {"server": registry, "persistence": in_database("sql")}},
    }
    inputs = demo_store(services=services, feastProjectDir={"init": {}}), client_pod(), secrets
    objects = render(*inputs, trust={"sources": [{"pem": authority[0]}]}, now=today())
    server = start_servers(cluster, objects)["feast-demo"]
    materialize(server)
    client = start_client(cluster, objects)
    assert read_features(client) == EVERYTHING
    assert client.exec("main", ["grep", "-Rl", "PRIVATE KEY", "/tls", "/etc/feast"]).returncode == 1

    count = f"select count(*) > 0 from demo_{VIEW}, feature_views"
    psql = ["psql", "-h", "localhost", "-U", "feast", "-Atc", count, "postgres"]
    assert database.exec("main", psql, env={"PGPASSWORD": PASSWORD}).stdout == "t\n"
    cut_short = database.exec("main", psql, env={"PGPASSWORD": PASSWORD.partition(" #")[0]})
    assert "password authentication failed" in cut_short.stderr

    cluster.add(
        render(*inputs, trust={"sources": [{"pem": self_signed("another CA")[0]}]}, now=today())
    )
    server.sync_volumes()
    said = server.exec("online", ["python", "-c", CONNECT_AS_FEAST_DOES], timeout=300, check=True)
    assert len(re.findall("refused: .*certificate verify failed", said.stdout)) == 2, said.stdout


def test_the_wait_passes_a_registry_that_wants_a_token(cluster):
    store = demo_store(authz={"kubernetes": {}}) | {"apiVersion": "feast.dev/v1alpha1"}
    store["spec"]["services"] = {"offlineStore": {}}
    objects = render(store, now=today())
    cluster.add(objects)
    registry = cluster.start(objects.one("Deployment", "feast-demo-registry"))
    waiting = objects.one("Deployment", "feast-demo-offline")
    cluster.start(waiting, skip=["offline"]).wait_initialized(timeout=300)
    wait_for(lambda: "AuthenticationError" in registry.logs(), 30, registry.logs)
