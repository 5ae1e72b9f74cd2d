"""The README's commands, as printed, on the real node: from no app to a working client."""

import shutil
import ssl
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

from tests.docs import examples
from tests.samples import today
from tests.system.feast_support import materialize, read_features
from tests.system.harness.manifests import pod
from tests.system.harness.tools import CHECKOUT
from tests.system.node import images
from tests.system.node.cluster import Node
from tests.system.ray_support import run_client

# Its first line installs tls-render, which test_install.py is about. Its last line is the sync.
_, *COMMANDS = examples("README.md", "sh", "## Use")[0].splitlines()
# Certificates of this day are still valid, and a render of today renews them.
HALF_A_YEAR_AGO = today() - timedelta(days=183)
FEATURES = {"registry": "ok", "online": "ok"}
JOBS = "http://training-head-svc.ml:8265/api/jobs/"
CURL_REFUSED = 7
# Ray's own client reports a refusal as a timeout. This tells the two apart.
HANDSHAKE = """
import socket, ssl, sys
context = ssl._create_unverified_context()
context.set_alpn_protocols(["h2"])
if sys.argv[1:]:
    context.load_cert_chain(*sys.argv[1:])
with socket.create_connection(("training-head-svc.ml", 10001)) as plain:
    try:
        print("admitted" if context.wrap_socket(plain).recv(1) else "refused")
    except OSError:
        print("refused")
"""


@dataclass
class Terminal:
    node: Node
    home: Path
    warnings: str = ""

    def type(self, *lines, day):
        env = {"HOME": self.home, "XDG_CONFIG_HOME": "", "TLS_RENDER_NOW": str(day)}
        script = ["bash", "-eo", "pipefail", "-c", "\n".join(lines)]
        done = self.node.run(script, env=env, cwd=self.home)
        assert done.returncode == 0, done.stderr
        self.warnings += done.stderr


@pytest.fixture(scope="module")
def node(shared_node):
    with shared_node.emptied_after():
        yield shared_node


@pytest.fixture(scope="module")
def terminal(node, tmp_path_factory):
    """The README's commands have run, and again its sync, with its RayCluster and a client."""
    terminal = Terminal(node, tmp_path_factory.mktemp("home"))
    terminal.type(*COMMANDS, day=HALF_A_YEAR_AGO)

    shutil.copy(CHECKOUT / "overlays/base/raycluster.yaml", terminal.home / "app")
    trainer = yaml.safe_load(examples("docs/clients.md", "yaml")[0])
    [container] = trainer["spec"]["template"]["spec"]["containers"]
    container.update(image=images.RAY, command=["sleep", "infinity"])
    (terminal.home / "app/trainer.yaml").write_text(yaml.safe_dump(trainer))
    terminal.type(COMMANDS[-1], day=HALF_A_YEAR_AGO)
    return terminal


@pytest.fixture(scope="module")
def store(node, terminal):
    """The store's pod, with rows in its online store that a new pod would lack."""
    server = node.rolled_out("feast-example")
    materialize(server)
    return server


@pytest.fixture(scope="module")
def worker(node, terminal):
    node.pod({"ray.io/node-type": "head"}).wait_ready()
    return node.pod({"ray.io/node-type": "worker"}).wait_ready()


def curl(caller, url, *options):
    command = ["curl", "-sSk", "-m", "120", "-o", "/dev/null", "-w", "%{http_code}", *options, url]
    return caller.exec(caller.spec["containers"][0]["name"], command)


def test_nothing_warns(terminal):
    assert "warning" not in terminal.warnings.lower(), terminal.warnings


def test_a_client_reads_features_and_runs_a_task(node, store, worker):
    client = node.rolled_out("trainer")
    assert read_features(client, *FEATURES, container="trainer") == FEATURES
    done = run_client(client, "ray://training-head-svc:10001")
    assert done.stdout.splitlines()[-1:] == [worker.name], done.stderr


def test_the_autoscaler_reads_its_cluster(node, worker):
    head = node.pod({"ray.io/node-type": "head"})
    node.until(
        lambda: "Active:\n 1 " in head.exec("ray-head", ["ray", "status"]).stdout, "no status"
    )
    assert head.restarts()["autoscaler"] == 0, head.logs("autoscaler")


def test_a_stranger_from_another_namespace_is_refused(node, store, worker):
    client, manifest = (
        node.rolled_out("trainer"),
        pod("stranger", namespace="elsewhere", image=images.PYTHON),
    )
    manifest["metadata"]["labels"] = client.labels  # Anyone can copy these.
    stranger = node.start(manifest).wait_ready()

    for service in ("feast-example-online", "feast-example-registry"):
        assert curl(client, f"https://{service}.ml/health").returncode != CURL_REFUSED
        assert curl(stranger, f"https://{service}.ml/health").returncode == CURL_REFUSED

    assert curl(stranger, JOBS).returncode == CURL_REFUSED
    pair = "/etc/ray/tls/tls.crt", "/etc/ray/tls/tls.key"
    assert client.exec("trainer", ["python", "-c", HANDSHAKE, *pair]).stdout == "admitted\n"
    assert stranger.exec("main", ["python", "-c", HANDSHAKE]).stdout == "refused\n"

    with node.network_plugin(None):  # Where no policy holds, the token still does.
        token = client.exec("trainer", ["printenv", "RAY_AUTH_TOKEN"], check=True).stdout.strip()
        assert curl(client, JOBS, "--header", f"Authorization: Bearer {token}").stdout == "200"
        assert curl(stranger, JOBS).stdout == "401"


def test_the_stores_rows_survive_a_renewal(node, terminal, store):
    def certificates():
        try:
            with node.machine.entered():
                return [ssl.get_server_certificate((store.ip, p), timeout=60) for p in (6567, 6571)]
        except OSError:
            return []

    old = certificates()
    assert old

    terminal.type(COMMANDS[-1], day=today())

    node.until(lambda: len(set(certificates()) - set(old)) == 2, "an old certificate is served")
    assert node.rolled_out("feast-example").name == store.name
    assert read_features(node.rolled_out("trainer"), *FEATURES, container="trainer") == FEATURES
