"""Real Feast servers and clients, on the real node."""

import re

import pytest
import yaml

from tests.feast.specs import in_database, recipe, secret
from tests.support import OTHER_SEED, render
from tests.system.feast_support import (
    EVERYTHING,
    VIEW,
    client_pod,
    demo_store,
    deploy_servers,
    materialize,
    read_features,
    today,
)
from tests.system.harness.certs import self_signed, signed_by
from tests.system.harness.manifests import pod, service
from tests.system.node.pod import idle

UNTRUSTED = re.compile("CERTIFICATE_VERIFY_FAILED|certificate verify failed")
CURL_UNTRUSTED = 60
PATIENTLY = {"periodSeconds": 1, "timeoutSeconds": 30, "failureThreshold": 30}
PASSWORD = "p #a: $HOME $x\"'\\@é"


def all_servers(**spec):
    services = {"registry": {"local": {"server": {"restAPI": True}}}, "ui": {}}
    return demo_store(services=services, **spec)


def client_of(node):
    return node.pod({"app": "client"}).wait_ready()


def start_stranger(node, *inputs, store):
    """Start the same client in another namespace, but with another seed's CA."""
    client = client_pod(store, "stranger", namespace="elsewhere")
    objects = render(*inputs, client, seed=OTHER_SEED, now=today())
    node.apply(each for each in objects if each["metadata"].get("namespace") == "elsewhere")
    return node.pod({"app": "stranger"}, "elsewhere").wait_ready()


def assert_untrusted(outcomes):
    assert all(map(UNTRUSTED.search, outcomes.values())), outcomes


def curl(client, url, *options):
    command = ["curl", "-sSf", "-m", "60", "--cacert", "/tls/online/tls.crt", *options, url]
    return client.exec("main", command)


def assert_never_starts(node, objects, reason):
    """The pod's wait for its registry gives this reason, and lets nothing else start."""
    node.apply(objects)
    deployment = objects.one("Deployment")
    labels = deployment["spec"]["selector"]["matchLabels"]
    server = node.pod(labels, deployment["metadata"]["namespace"])
    node.until(lambda: reason in server.logs("init-registry"), f"nothing says {reason!r}")
    _, *later = server.status["initContainerStatuses"]
    assert later and all("waiting" in each["state"] for each in later)
    node.api.delete([deployment])


class TestEveryServerOfAV1Store:
    @pytest.fixture(scope="class")
    @staticmethod
    def node(class_node):
        return class_node

    @pytest.fixture(scope="class")
    @staticmethod
    def client(node):
        """The rendered CronJob has filled the online store that this client reads."""
        store = all_servers(cronJob={"schedule": "@yearly", "suspend": True})
        deploy_servers(node, render(store, client_pod(), now=today()))
        node.kubectl("-n", "ml", "create", "job", "fill", "--from=cronjob/feast-demo")
        job = node.pod({"job-name": "fill"}).wait_initialized()
        assert job.wait_exit() == 0, job.logs()
        return client_of(node)

    @pytest.fixture(scope="class")
    @staticmethod
    def stranger(node, client):
        return start_stranger(node, all_servers(), store="ml/demo")

    @pytest.fixture
    def only_tls(self, node):
        """No policy is enforced, so that only TLS can refuse a caller."""
        with node.network_plugin(None):
            yield

    def test_a_client_reads_features(self, client):
        assert read_features(client) == EVERYTHING

    def test_another_seeds_ca_is_refused(self, stranger, only_tls):
        assert_untrusted(read_features(stranger))

    @pytest.mark.parametrize(
        ("role", "path", "expected"),
        [("ui", "", "<html"), ("registry-rest", "api/v1/feature_views?project=demo", VIEW)],
    )
    def test_web_servers_verify(self, node, client, stranger, only_tls, role, path, expected):
        host = f"feast-demo-{role}.ml.svc"
        url = f"https://{host}/{path}"
        # The registry's probe watches its gRPC port alone.
        node.until(lambda: expected in curl(client, url).stdout, f"{url} does not answer")
        assert curl(stranger, url).returncode == CURL_UNTRUSTED
        by_address = url.replace(host, node.service_ip(f"feast-demo-{role}"))
        assert curl(client, by_address).returncode == CURL_UNTRUSTED

    def test_a_store_rendered_apart_joins_by_feast_ref(self, node, client, only_tls):
        objects = render(_edge("edge"), namespace="edge", now=today())
        deploy_servers(node, objects)
        url = "https://feast-demo-registry-rest/api/v1/feature_views?project=edge"
        node.until(lambda: VIEW in curl(client, url).stdout, "the hub lacks the view")

    def test_one_rendered_with_another_seed_never_starts(self, node, client, only_tls):
        objects = render(_edge("rogue"), namespace="rogue", seed=OTHER_SEED, now=today())
        assert_never_starts(node, objects, "unknown authority")

    def test_the_wait_verifies_the_registrys_name(self, node, client, only_tls):
        node.add_host("impostor.example", node.service_ip("feast-demo-registry"))
        store = _edge("misled")
        store["spec"]["services"]["registry"]["remote"] = {"hostname": "impostor.example"}
        store["metadata"]["annotations"] = {"tls-render.dev/registry-tls": "true"}
        objects = render(store, now=today())
        assert_never_starts(node, objects, "not impostor.example")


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


def test_a_flat_store_runs_a_pod_for_each_server_with_rsa_keys(node, shared):
    spec = yaml.safe_load((shared / "corpus/feast-tls-proposal/local-registry.yaml").read_text())
    spec["metadata"]["namespace"] = "ml"
    client = client_pod("example")
    objects = render(spec, client, now=today(), issuer={"keyType": "rsa"})
    pods = deploy_servers(node, objects)
    pods["feast-example-offline"].exec("offline", ["python", "-c", WRITE_DATA], check=True)
    # The online pod is itself a client here, of the registry and of the offline server.
    command = ["python", "-c", APPLY_AND_MATERIALIZE]
    pods["feast-example-online"].exec("online", command, timeout=300, check=True)
    assert read_features(client_of(node)) == EVERYTHING
    with node.network_plugin(None):
        assert_untrusted(read_features(start_stranger(node, spec, store="ml/example")))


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


def start_postgres(node, authority):
    certificate, key = signed_by(authority, "db.example.com")
    variables = {"PASSWORD": PASSWORD, "CERT": certificate, "KEY": key}
    database = pod(
        "postgres",
        ["sh", "-ec", RUN_POSTGRES],
        namespace="ml",
        env=[{"name": name, "value": value} for name, value in variables.items()],
        readinessProbe={"exec": {"command": ["pg_isready", "-h", "localhost"]}, **PATIENTLY},
    )
    node.apply([service("postgres", 5432, namespace="ml")])
    node.add_host("db.example.com", node.service_ip("postgres", "ml"))
    return node.start(database).wait_ready()


def test_verified_postgres_behind_plaintext_own_and_issued_certificates(node):
    authority = self_signed("database CA")
    database = start_postgres(node, authority)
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
    server = deploy_servers(node, objects)["feast-demo"]
    materialize(server)
    client = client_of(node)
    assert read_features(client) == EVERYTHING
    assert client.exec("main", ["grep", "-Rl", "PRIVATE KEY", "/tls", "/etc/feast"]).returncode == 1

    count = f"select count(*) > 0 from demo_{VIEW}, feature_views"
    psql = ["psql", "-h", "localhost", "-U", "feast", "-Atc", count, "postgres"]
    assert database.exec("main", psql, env={"PGPASSWORD": PASSWORD}).stdout == "t\n"
    cut_short = database.exec("main", psql, env={"PGPASSWORD": PASSWORD.partition(" #")[0]})
    assert "password authentication failed" in cut_short.stderr

    node.api.delete(objects.all("Deployment"))
    objects = render(
        *inputs, trust={"sources": [{"pem": self_signed("another CA")[0]}]}, now=today()
    )
    node.apply(objects.all("ConfigMap"))
    spec = objects.one("Deployment")["spec"]["template"]["spec"]
    before_feast = [
        each["name"] for each in spec["initContainers"] if each["name"] != "feast-apply"
    ]
    server = node.start(idle(objects.one("Deployment"), run=before_feast)).wait_initialized()
    said = server.exec("online", ["python", "-c", CONNECT_AS_FEAST_DOES], check=True)
    assert len(re.findall("refused: .*certificate verify failed", said.stdout)) == 2, said.stdout


def test_the_wait_passes_a_registry_that_wants_a_token(node):
    store = demo_store(authz={"kubernetes": {}}) | {"apiVersion": "feast.dev/v1alpha1"}
    store["spec"]["services"] = {"offlineStore": {}}
    objects = render(store, now=today())
    waiting = objects.one("Deployment", "feast-demo-offline")
    node.apply(each for each in objects if each is not waiting)
    registry = node.rolled_out("feast-demo-registry")
    node.start(idle(waiting, run=["init-registry"])).wait_initialized()
    node.until(lambda: "AuthenticationError" in registry.logs(), "the registry refused nobody")
