"""The manual's recipes for Feast's databases and for leaving Feast's chart, on the real node."""

import base64
import json
import shutil

import pytest
import yaml

from tests.docs import examples
from tests.hosts.support import write
from tests.support import load
from tests.system.feast_support import DEFINE_AND_WRITE, QUERY
from tests.system.harness.manifests import pod
from tests.system.harness.tools import CHECKOUT
from tests.system.node import images

DATABASES, CHART = "docs/databases.md", "docs/feast-chart.md"
BUNDLE = "/etc/tls-render/trust/ca-bundle.crt"
# Dials both databases with the store's own settings, after one edit of them.
CONNECT = """
import json, sys, sqlalchemy, yaml
from feast.infra.online_stores.redis import RedisOnlineStore, RedisOnlineStoreConfig

def connect(old, new):
    config = yaml.safe_load(open("feature_store.yaml").read().replace(old, new))
    redis = RedisOnlineStoreConfig(connection_string=config["online_store"]["connection_string"])
    for attempt in (
        sqlalchemy.create_engine(config["registry"]["path"]).connect,
        RedisOnlineStore()._get_client(redis).ping,
    ):
        try:
            yield attempt() and "ok"
        except Exception as error:
            yield str(error)

print(json.dumps([list(connect(*edit)) for edit in json.loads(sys.argv[1])]))
"""


@pytest.fixture(scope="module")
def node(shared_node):
    with shared_node.emptied_after():
        yield shared_node


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    shutil.copytree(CHECKOUT / "examples/databases", home / "examples/databases")
    return home


@pytest.fixture(scope="module")
def shell(node, home):
    def run(script):
        env = {"HOME": home, "XDG_CONFIG_HOME": ""}
        command = ["timeout", "380", "bash", "-eo", "pipefail", "-c", script]
        done = node.run(command, env=env, cwd=home)
        assert done.returncode == 0, done.stderr + node.describe()
        return done

    return run


@pytest.fixture(scope="module")
def said(shell):
    """What the commands of the databases' recipe printed."""
    shell("tls-render init first-app --namespace ml")
    return shell(examples(DATABASES, "sh")[0])


def test_feast_stores_a_row_and_the_preview_calls_both_verified(node, said):
    server = node.rolled_out("feast-shop")

    written = server.exec("online", ["python", "-c", DEFINE_AND_WRITE], check=True)

    assert written.stdout.splitlines()[-1] == "[42.5]"
    assert examples(DATABASES, "text")[0] in said.stdout and "warning" not in said.stderr


def test_a_wrong_ca_a_wrong_name_and_plaintext_are_refused(node, said):
    server = node.rolled_out("feast-shop")
    public_roots = server.exec("online", ["python", "-m", "certifi"], check=True).stdout.strip()
    for name in ("postgres", "redis"):
        node.add_host(f"{name}.example.com", node.service_ip(name))
    edits = [
        ("", ""),
        (BUNDLE, public_roots),
        (".ml.svc", ".example.com"),
        ("sslmode=verify-full", "sslmode=disable"),
        ("ssl=true,ssl_check_hostname=true,ssl_ca_certs=" + BUNDLE, "db=0"),
    ]

    # Redis's client would also trust the CAs of this variable.
    command, env = ["python", "-c", CONNECT, json.dumps(edits)], {"SSL_CERT_FILE": None}
    done = server.exec("online", command, env=env, check=True)

    right, wrong_ca, wrong_name, [plain_postgres, _], [_, plain_redis] = json.loads(done.stdout)
    assert right == ["ok", "ok"]
    assert all("certificate verify failed" in each for each in wrong_ca), wrong_ca
    assert "does not match host name" in wrong_name[0] and "Hostname mismatch" in wrong_name[1]
    assert "no encryption" in plain_postgres and "onnection" in plain_redis


@pytest.mark.parametrize(
    ("name", "dial"), [("postgres", "5432 -starttls postgres"), ("redis", "6379")]
)
def test_the_probe_loads_a_certificate_that_changed_with_no_restart(node, said, shell, name, dial):
    def served():
        command = f"openssl s_client -connect localhost:{dial} </dev/null | openssl x509"
        return database.exec(name, ["sh", "-c", command], check=True).stdout

    def mounted():
        return database.exec(name, ["openssl", "x509", "-in", "/tls/tls.crt"], check=True).stdout

    database = node.pod({"app": name}).wait_ready()
    [container], old = database.spec["containers"], served()
    shell(f"tls-render rotate examples/databases --rekey {name}")
    renewed = load(shell("tls-render build examples/databases").stdout)

    node.apply([renewed.one("Secret", f"{name}-tls")])  # As cert-manager would.
    node.until(lambda: mounted() != old, "the pod has the old Secret")
    assert served() == old
    database.exec(name, container["livenessProbe"]["exec"]["command"], check=True)

    node.until(lambda: served() == mounted(), "the old certificate is served")
    assert database.restarts() == {name: 0}


def release_of_the_chart(config):
    """A server that runs as the chart's does: in plaintext, with its config in a variable."""
    encoded = base64.b64encode(config.encode()).decode()
    return pod(
        "old",
        ["feast", "serve", "-h", "0.0.0.0"],
        image=images.FEAST,
        env=[{"name": "FEATURE_STORE_YAML_BASE64", "value": encoded}],
        envFrom=[{"secretRef": {"name": "database-passwords"}}],
        readinessProbe={"tcpSocket": {"port": 6566}, "periodSeconds": 1},
    )


def test_a_store_takes_over_from_the_chart_with_the_same_rows(node, said, shell, home):
    def read(url, *options):
        command = ["curl", "-sS", "--retry", "20", "--retry-connrefused", "--json", QUERY]
        return caller.exec("main", [*command, *options, f"{url}/get-online-features"])

    config, store = examples(CHART, "yaml")
    new = "https://feast-shop-online.ml.svc"
    shell("kubectl -n ml delete deployment feast-shop --cascade=foreground")
    old = node.start(release_of_the_chart(config)).wait_ready()
    script = 'cat >feature_store.yaml; python -c "$0"'
    old.exec("main", ["sh", "-ec", script, DEFINE_AND_WRITE], stdin=config, check=True)
    annotated = pod("caller")
    annotated["metadata"]["annotations"] = {"tls-render.dev/calls": "feast-shop-online"}
    write(home, {"app/store.yaml": store, "app/caller.yaml": yaml.safe_dump(annotated)})

    warnings = shell(examples(CHART, "sh")[0]).stderr

    caller = node.pod({"app": "caller"}).wait_ready()
    assert "[database-" in warnings
    assert "42.5" in read(new).stdout
    old.delete()
    assert "42.5" in read(new).stdout
    public_roots = caller.exec("main", ["python", "-m", "certifi"], check=True).stdout.strip()
    assert "certificate problem" in read(new, "--cacert", public_roots).stderr
