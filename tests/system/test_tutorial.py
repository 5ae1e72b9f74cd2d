"""The tutorial's commands, as printed, on the real node. They include those of the README."""

import re
import ssl
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import pytest

from tests.docs import fits, steps
from tests.samples import today
from tests.system.feast_support import read_features
from tests.system.harness.manifests import pod
from tests.system.node import images
from tests.system.node.cluster import Node
from tests.system.ray_support import run_client

*FIRST_STEPS, VERIFY, CLEAN_UP = steps("docs/tutorial.md")
SYNC = "tls-render build app | kubectl apply -f -"
# Certificates of this day are still valid, and a render of today renews them.
HALF_A_YEAR_AGO = today() - timedelta(days=183)
FEATURES = {"registry": "ok", "online": "ok"}
JOBS = "http://training-head-svc.ml:8265/api/jobs/"
CURL_REFUSED = 7
COLOUR = r"\x1b\[[\d;]*m"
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

    def type(self, commands, shown="…", *, day):
        """Run commands, and compare what they print with what the page shows."""
        env = {"HOME": self.home, "XDG_CONFIG_HOME": "", "TLS_RENDER_NOW": str(day)}
        script = ["bash", "-eo", "pipefail", "-c", f"exec 2>&1\n{commands}"]
        done = self.node.run(script, env=env, cwd=self.home)
        assert done.returncode == int(shown.startswith("error:")), done.stdout
        printed = re.sub(COLOUR, "", done.stdout)
        assert fits(printed, shown), f"{commands}\n{printed}"
        assert not re.search("^warning:", printed, re.M | re.I), printed


@pytest.fixture(scope="module")
def node(shared_node):
    with shared_node.emptied_after():
        yield shared_node


@pytest.fixture(scope="module")
def terminal(node, tmp_path_factory):
    """The steps before `verify` have run, half a year ago."""
    terminal = Terminal(node, tmp_path_factory.mktemp("home"))
    for step in FIRST_STEPS:
        terminal.type(*step, day=HALF_A_YEAR_AGO)
    return terminal


@pytest.fixture(scope="module")
def store(node, terminal):
    """The store's first pod, which has rows in its online store that a new pod would lack."""
    return node.rolled_out("feast-example")


@pytest.fixture(scope="module")
def worker(node, terminal):
    return node.pod({"ray.io/node-type": "worker"}).wait_ready()


@pytest.fixture(scope="module")
def renewed(node, terminal, store):
    """The app has been synced today, and the store serves its new certificates."""

    def certificates():
        try:
            with node.machine.entered():
                return [ssl.get_server_certificate((store.ip, p), timeout=60) for p in (6567, 6571)]
        except OSError:
            return []

    old = certificates()
    assert old
    terminal.type(SYNC, day=today())
    node.until(lambda: len(set(certificates()) - set(old)) == 2, "an old certificate is served")


def curl(caller, url, *options):
    command = ["curl", "-sSk", "-m", "120", "-o", "/dev/null", "-w", "%{http_code}", *options, url]
    return caller.exec(caller.spec["containers"][0]["name"], command)


def test_a_client_runs_a_task(node, worker):
    done = run_client(node.rolled_out("trainer"), "ray://training-head-svc:10001")
    assert done.stdout.splitlines()[-1:] == [worker.name], done.stderr


def test_the_autoscaler_reads_its_cluster(node, worker):
    head = node.pod({"ray.io/node-type": "head"})
    node.until(
        lambda: "Active:\n 1 " in head.exec("ray-head", ["ray", "status"]).stdout, "no status"
    )
    assert head.restarts()["autoscaler"] == 0, head.logs("autoscaler")


def test_a_stranger_from_another_namespace_is_refused(node, store, worker):
    reader, client = node.rolled_out("reader"), node.rolled_out("trainer")
    manifest = pod("stranger", namespace="elsewhere", image=images.PYTHON)
    manifest["metadata"]["labels"] = reader.labels | client.labels  # Anyone can copy these.
    stranger = node.start(manifest).wait_ready()

    for service in ("feast-example-online", "feast-example-registry"):
        assert curl(reader, f"https://{service}.ml/health").returncode != CURL_REFUSED
        assert curl(stranger, f"https://{service}.ml/health").returncode == CURL_REFUSED

    assert curl(stranger, JOBS).returncode == CURL_REFUSED
    pair = "/etc/ray/tls/tls.crt", "/etc/ray/tls/tls.key"
    assert client.exec("trainer", ["python", "-c", HANDSHAKE, *pair]).stdout == "admitted\n"
    assert stranger.exec("main", ["python", "-c", HANDSHAKE]).stdout == "refused\n"

    with node.network_plugin(None):  # Where no policy holds, the token still does.
        token = client.exec("trainer", ["printenv", "RAY_AUTH_TOKEN"], check=True).stdout.strip()
        assert curl(client, JOBS, "--header", f"Authorization: Bearer {token}").stdout == "200"
        assert curl(stranger, JOBS).stdout == "401"


def test_the_stores_rows_survive_a_renewal(node, store, renewed):
    assert node.rolled_out("feast-example").name == store.name
    assert read_features(node.rolled_out("reader"), *FEATURES, container="reader") == FEATURES


# Last, since it deletes the app. After the renewal, since verify refuses an old certificate.
def test_verify_passes_and_the_app_is_deleted(node, terminal, renewed):
    terminal.type(*VERIFY, day=today())
    terminal.type(*CLEAN_UP, day=today())
    assert "feast-example" not in node.kubectl("get", "clusterroles,clusterrolebindings")
