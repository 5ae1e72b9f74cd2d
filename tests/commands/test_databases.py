"""`preview` and `check` say how each connection to a database is protected."""

import json

import pytest
import yaml

from render.manifests.resource import Resource
from tests.feast.specs import OPERATOR, config_map, in_database, recipe, secret, store
from tests.ray.specs import ray
from tests.reports import check, previewed
from tests.support import TODAY, rendered
from tests.system.harness.manifests import pod

VERIFIED, UNVERIFIED = "verified", "encrypted but unverified"
PLAINTEXT, UNKNOWN = "plaintext", "unknown"
TRUST = {"sources": [{"ownRoot": True}, {"publicRoots": False}]}
CA = "/etc/tls-render/trust/ca-bundle.crt"
LOGIN = {"host": "hidden-host", "user": "hidden-user", "password": "hidden-password"}
URL = "postgresql+psycopg://hidden-user:hidden?password@hidden-host/db"
REDIS = "hidden-host:6379,password=hidden-password"
CHECKED = ",ssl=true,ssl_check_hostname=true"
IMAGE, GO = "quay.io/feastdev/feature-server", "feastdev/feature-server-go:dev"
MODES = pytest.mark.parametrize("feast", [{}, OPERATOR], ids=["standalone", "operator"])


def verdicts(*inputs, **options):
    """What both commands say, once they are found to agree and to show no setting."""
    result = rendered(*inputs, **{"trust": TRUST} | options)
    shown = {name: previewed(result, name) for name in ("json", "text", "mermaid")}
    workloads = json.loads(shown["json"])["workloads"]
    found = [each for workload in workloads for each in workload["databases"]]
    problems = [p for p in check(result.resources, TODAY, 30, "ml") if "database-" in p.code.name]
    assert sorted(each.message.partition(" is ")[2] for each in problems) == sorted(
        f"{each['security']}: {each['reason']}" for each in found
    )
    assert all(each.severity != "error" for each in problems)
    assert "hidden" not in str([shown, problems])
    return [each["security"] for each in found]


def using(kind, **server):
    if kind == "sql":
        registry = {"local": {"persistence": in_database(kind)}}
        return store(services={"registry": registry, "onlineStore": {"server": server}})
    return store(services={"onlineStore": {"persistence": in_database(kind), "server": server}})


def postgres(**settings):
    return "postgres", LOGIN | settings


def sql(path, **settings):
    return "sql", {"path": path} | settings


def redis(options, **settings):
    return "redis", {"connection_string": REDIS + options} | settings


def stored(given, **server):
    kind, settings = given
    return using(kind, **server), secret("stores", **{kind: yaml.dump(settings)})


def reader(given, image="mine"):
    """A pod with a config of its own."""
    kind, settings = given
    config = yaml.dump({"online_store": {"type": kind} | settings})
    volumes = [{"name": "config", "configMap": {"name": "config"}}]
    mounts = [{"name": "config", "mountPath": "/repo"}]
    made = pod("reader", namespace="ml", spec={"volumes": volumes}, volumeMounts=mounts)
    made["spec"]["containers"][0]["image"] = image
    return made, config_map("config", **{"feature_store.yaml": config})


@MODES
@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (postgres(), UNVERIFIED),
        (postgres(sslmode="disable"), PLAINTEXT),
        (postgres(sslmode="prefer"), PLAINTEXT),
        (postgres(sslmode=None), PLAINTEXT),
        (postgres(sslmode="verify-ca", sslrootcert_path=CA), UNVERIFIED),
        (postgres(sslmode="verify-full", sslrootcert_path=CA), VERIFIED),
        (postgres(sslmode="verify-full"), UNKNOWN),
        (postgres(sslmode="verify-full", sslrootcert_path="/tls/hidden.crt"), UNKNOWN),
        (postgres(sslmode="${UNSEEN}"), UNKNOWN),
        (postgres(sslmode=["hidden"]), UNKNOWN),
        (postgres(host="127.0.0.1", sslmode="disable"), UNKNOWN),
        (sql(URL), PLAINTEXT),
        (sql(f"{URL}?sslmode=require"), UNVERIFIED),
        (sql(f"{URL}?sslmode=verify-full&sslrootcert={CA}"), VERIFIED),
        (sql(f"{URL}?sslrootcert=system"), VERIFIED),
        (sql(URL, sqlalchemy_config_kwargs={"connect_args": {"sslmode": "require"}}), UNVERIFIED),
        (sql(f"{URL}?${{UNSEEN}}"), UNKNOWN),
        (sql("${UNSEEN}"), UNKNOWN),
        (sql("mysql+pymysql://hidden:hidden@hidden/db"), PLAINTEXT),
        (sql("mysql+pymysql://hidden:hidden@hidden/db?ssl_ca=/hidden"), UNKNOWN),
        (sql("sqlite:////hidden.db"), None),
        (redis(""), PLAINTEXT),
        (redis(",ssl=false"), PLAINTEXT),
        (redis(",ssl=true"), UNVERIFIED),
        (redis(",ssl=true,ssl_check_hostname=true,ssl_cert_reqs=none"), UNVERIFIED),
        (redis(f",ssl=true,ssl_check_hostname=true,ssl_ca_certs={CA}"), VERIFIED),
        (("redis", {"connection_string": "${UNSEEN}"}), UNKNOWN),
        (redis(CHECKED, redis_type="redis_cluster"), VERIFIED),
        (redis(CHECKED, redis_type="redis_sentinel"), PLAINTEXT),
        (redis(CHECKED, redis_type="${UNSEEN}"), UNKNOWN),
        (redis(CHECKED, client="redis"), VERIFIED),
        (redis(CHECKED, client="${UNSEEN}"), UNKNOWN),
        (redis("", client="glide"), PLAINTEXT),
    ],
)
def test_a_stores_settings(given, expected, feast):
    assert verdicts(*stored(given), feast=feast) == ([expected] if expected else [])


@MODES
@pytest.mark.parametrize(
    ("version", "server", "given", "expected"),
    [
        ("0.61.0", {}, postgres(), PLAINTEXT),
        ("0.62.0", {}, postgres(), UNVERIFIED),
        ("0.55.0", {}, postgres(sslmode="require"), UNVERIFIED),
        ("0.66.0", {"image": f"{IMAGE}:0.55.0"}, postgres(), PLAINTEXT),
        ("0.55.0", {"image": f"{IMAGE}:0.66.0"}, postgres(), UNVERIFIED),
        ("0.55.0", {"env": [{"name": "PGSSLMODE", "value": "require"}]}, postgres(), UNVERIFIED),
        ("0.66.0", {"env": [{"name": "PGSSLMODE", "value": "disable"}]}, postgres(), UNVERIFIED),
        ("0.68.0", {}, redis(CHECKED, client="glide"), VERIFIED),
        ("0.68.0", {}, redis(f"{CHECKED},ssl_ca_certs={CA}", client="glide"), UNKNOWN),
        ("0.68.0", {"image": f"{IMAGE}:0.66.0"}, redis(CHECKED, client="glide"), UNKNOWN),
    ],
)
def test_feasts_version_counts(version, server, given, expected, feast):
    assert verdicts(*stored(given, **server), feast=feast | {"version": version}) == [expected]


@MODES
@pytest.mark.parametrize(("version", "expected"), [("0.55.0", PLAINTEXT), ("0.66.0", UNVERIFIED)])
def test_an_image_of_the_users_runs_the_version_in_the_settings(version, expected, feast):
    result = rendered(*stored(postgres(), image="mine:0.1.0"), feast=feast | {"version": version})
    [shown] = json.loads(previewed(result, "json"))["workloads"]
    assert [each["security"] for each in shown["databases"]] == [expected]


@MODES
def test_each_database_of_a_hybrid_store_is_judged(feast):
    path = "feast.infra.online_stores.redis.RedisOnlineStore"
    parts = [(path, redis("")[1]), postgres(), ("bigtable", {})]
    settings = {"online_stores": [{"type": kind, "conf": conf} for kind, conf in parts]}
    assert set(verdicts(*stored(("hybrid", settings)), feast=feast)) == {PLAINTEXT, UNVERIFIED}
    assert verdicts(using("hybrid"), feast=feast) == [UNKNOWN]


@MODES
@pytest.mark.parametrize("kind", ["postgres", "sql", "redis"])
def test_the_recipe_is_verified_with_the_bundle_and_unknown_without_its_secret(kind, feast):
    assert verdicts(using(kind), recipe(), feast=feast) == [VERIFIED]
    assert verdicts(using(kind), recipe(), feast=feast, trust=None) == [UNKNOWN]
    assert verdicts(using(kind), feast=feast) == [UNKNOWN]


@MODES
def test_variables_are_followed_into_the_inputs_secrets(feast):
    settings = {"path": "postgresql://u:${PASSWORD}@db/d?sslmode=${MODE}", "read_path": "${READ}"}
    mode = {"name": "MODE", "valueFrom": {"secretKeyRef": {"name": "env", "key": "mode"}}}
    spec = using("sql", env=[mode], envFrom=[{"secretRef": {"name": "env"}}])
    given = secret("stores", sql=yaml.dump(settings))
    variables = secret("env", mode="require", PASSWORD="hidden@?&", READ="postgresql://hidden/d")

    assert verdicts(spec, given, variables, feast=feast) == [UNVERIFIED, PLAINTEXT]
    assert verdicts(spec, given, feast=feast) == [UNKNOWN, UNKNOWN]


@MODES
def test_libpqs_own_variables_count(feast):
    spec = using("sql", env=[{"name": "PGSSLMODE", "value": "require"}])
    assert verdicts(spec, secret("stores", sql=f"path: {URL}"), feast=feast) == [UNVERIFIED]


@MODES
def test_the_lineage_database(feast):
    consumer = {"enabled": True, "connectionStringSecretRef": {"name": "db"}}
    spec = store(openlineage={"enabled": True, "consumer": consumer})
    assert verdicts(spec, secret("db", connection_string=f"{URL}\n"), feast=feast) == [PLAINTEXT]


@pytest.mark.parametrize(
    ("given", "image", "expected"),
    [
        (redis(""), "mine", PLAINTEXT),
        (postgres(), "mine", UNKNOWN),
        (postgres(sslmode="require"), "mine", UNVERIFIED),
        (postgres(), f"{IMAGE}:0.55.0", PLAINTEXT),
        (postgres(), GO, UNVERIFIED),
        (redis(""), GO, PLAINTEXT),
        (redis(",ssl=true"), GO, VERIFIED),
    ],
)
def test_a_pod_with_a_config_of_its_own(given, image, expected):
    assert verdicts(*reader(given, image)) == [expected]


@pytest.mark.parametrize(
    ("given", "image", "words"),
    [
        (redis(CHECKED), GO, "refuses every option but ssl, password and db"),
        (redis("", redis_type="redis_sentinel"), GO, "Go server can't use sentinels"),
        (
            redis("", redis_type="redis_sentinel", client="glide"),
            "mine",
            "GLIDE can't use sentinels",
        ),
    ],
)
def test_settings_that_the_client_refuses_are_a_fault(given, image, words):
    resources = [Resource(each) for each in reader(given, image)]
    [fault] = [each for each in check(resources, TODAY, 30, "ml") if each.severity == "error"]
    assert words in fault.message and "hidden" not in str(fault)
    assert fault.code.name == "database-misconfigured"


@pytest.mark.parametrize(
    ("address", "expected"),
    [("hidden:6379", PLAINTEXT), ("rediss://hidden:6379", UNVERIFIED), (None, UNKNOWN)],
)
def test_rays_redis(address, expected):
    by_variable, by_field = ray(), ray()
    value = {"value": address} if address else {"valueFrom": {"secretKeyRef": {"name": "r"}}}
    head = by_variable["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]
    head["env"] = [{"name": "RAY_REDIS_ADDRESS"} | value]
    by_field["spec"]["gcsFaultToleranceOptions"] = {"redisAddress": address or "$(REDIS)"}

    assert verdicts(by_variable) == verdicts(by_field) == [expected]
    assert verdicts(ray()) == []
