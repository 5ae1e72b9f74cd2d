"""The real node itself: it runs pods, stays inside its namespaces, and leaves nothing behind."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.system.harness.manifests import administrator, pod, service
from tests.system.harness.tools import CHECKOUT, need
from tests.system.harness.waiting import wait_for
from tests.system.node import images
from tests.system.node.keeper import CGROUP_PREFIX, ROOT
from tests.system.node.machine import Machine
from tests.system.node.pod import InitContainerFailed

CURL_REFUSED, CURL_TIMED_OUT = 7, 28
FROM_FRIENDS = {
    "apiVersion": "networking.k8s.io/v1",
    "kind": "NetworkPolicy",
    "metadata": {"name": "web"},
    "spec": {
        "podSelector": {"matchLabels": {"app": "web"}},
        "ingress": [
            {
                "from": [{"podSelector": {"matchLabels": {"app": "friend"}}}],
                "ports": [{"port": 8080}],
            }
        ],
    },
}


def secret(text):
    metadata = {"name": "page"}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"a": text}}


def start_web(node):
    node.apply([secret("first"), service("web", 80, 8080)])
    web = pod(
        "web",
        ["busybox", "httpd", "-f", "-p", "8080", "-h", "/pages"],
        image=images.PYTHON,
        spec={"volumes": [{"name": "page", "secret": {"secretName": "page"}}]},
        volumeMounts=[{"name": "page", "mountPath": "/pages"}],
    )
    return node.start(web)


def start_idle(node, name, namespace=None):
    return node.start(pod(name, image=images.PYTHON, namespace=namespace))


def get(client, host="web.ml", seconds=60):
    return client.exec("main", ["curl", "-sS", "-m", str(seconds), f"http://{host}/a"])


def wait_for_page(node, client, text):
    node.until(lambda: get(client.wait_ready()).stdout == text, f"the page is not {text!r}")


def test_a_pod_calls_a_service_by_name_and_a_changed_secret_arrives(node):
    web, client = start_web(node), start_idle(node, "client")
    wait_for_page(node, client, "first")
    assert "Could not resolve" in get(client, "web.example.com").stderr
    node.add_host("web.example.com", node.service_ip("web"))
    assert get(client, "web.example.com").stdout == "first"

    node.apply([secret("second")])
    wait_for_page(node, client, "second")
    assert web.restarts() == {"main": 0}


def test_policies_reject_or_drop_a_stranger_unless_nothing_enforces_them(node):
    start_web(node)
    friend, stranger = start_idle(node, "friend"), start_idle(node, "friend", "elsewhere")
    wait_for_page(node, stranger, "first")

    node.apply([FROM_FRIENDS])
    assert get(friend.wait_ready()).stdout == "first"
    assert get(stranger).returncode == CURL_REFUSED
    with node.network_plugin("drop"):
        assert get(stranger, node.service_ip("web"), seconds=1).returncode == CURL_TIMED_OUT
    with node.network_plugin(None):
        assert get(stranger).stdout == "first"
    assert get(stranger).returncode == CURL_REFUSED


def test_a_failing_init_container_is_reported_with_its_log(node):
    init = pod("-", ["sh", "-c", "echo no luck >&2; exit 3"])["spec"]["containers"][0]
    spec = {"initContainers": [init | {"name": "prepare"}], "restartPolicy": "Never"}
    with pytest.raises(InitContainerFailed, match="exited with 3:\nno luck"):
        node.start(pod("stuck", spec=spec)).wait_initialized()


def test_a_program_of_this_machine_runs_a_job_with_kubectl(node):
    script = f"""
    kubectl create namespace jobs
    kubectl -n jobs create job who --image={images.FEAST} -- sh -c 'echo "$(id -u) $0"' "$WORD"
    kubectl -n jobs wait --for=condition=Complete --timeout=300s job/who
    kubectl -n jobs logs job/who
    """
    done = node.run(["bash", "-ec", script], env={"WORD": "hello"})
    assert done.stdout.endswith("\n1001 hello\n"), done.stderr


def test_a_claim_outlasts_its_pod_but_not_its_namespace(node):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "log"}}

    def append(word):
        volume = {"name": "log", "persistentVolumeClaim": {"claimName": "log"}}
        writer = pod(
            word,
            ["sh", "-c", f"echo {word} >>/log/file; cat /log/file"],
            image=images.PYTHON,
            spec={"volumes": [volume], "securityContext": {"fsGroup": 5}, "restartPolicy": "Never"},
            volumeMounts=[{"name": "log", "mountPath": "/log"}],
        )
        node.apply([claim | {"spec": spec}, service("log", 80)])
        started = node.start(writer)
        assert started.wait_exit() == 0, started.logs()
        return started.logs("main").split()

    with node.emptied_after():
        assert append("first") == ["first"]
        assert append("second") == ["first", "second"]
    assert node.api.list("v1", "Service", "ml") == []
    assert append("third") == ["third"]


def test_a_service_leads_to_a_pod_as_soon_as_it_is_ready_and_not_to_the_one_before(node):
    node.apply([service("web", 80, 8080)])
    for name in ("first", "second"):
        serve = f"echo {name} >/tmp/a && exec busybox httpd -f -p 8080 -h /tmp"
        probe = {"tcpSocket": {"port": 8080}, "periodSeconds": 1}
        manifest = pod(name, ["sh", "-c", serve], readinessProbe=probe)
        manifest["metadata"]["labels"] = {"app": "web"}
        node.start(manifest).wait_ready()
        with node.connect(node.service_ip("web"), 80) as connection:
            connection.sendall(b"GET /a HTTP/1.0\r\n\r\n")
            with connection.makefile() as reply:
                assert reply.read().endswith(f"{name}\n")
        node.api.delete([manifest | {"metadata": {"name": name, "namespace": "ml"}}])


def test_a_tests_rights_and_hosts_end_with_it(node):
    client = start_idle(node, "client").wait_ready()
    account, binding = administrator("admin", "ml")
    with node.emptied_after():
        node.apply([account, binding])
        node.add_host("gone.example.com", client.ip)
    assert node.api.get(binding) is None
    node.until(lambda: "Could not resolve" in get(client, "gone.example.com").stderr, "it resolves")


def test_the_node_has_no_way_out(node):
    assert_no_way_out(node)


def assert_no_way_out(node):
    run = node.machine.run
    for family in ("-4", "-6"):
        routes = json.loads(run("ip", "-json", family, "route", "show", "table", "all"))
        assert routes and "default" not in [each["dst"] for each in routes]
    links = json.loads(run("ip", "-json", "link"))
    assert {each.get("master", each["ifname"]) for each in links} == {"lo", "pods"}
    with socket.create_server(("127.0.0.1", 0)) as outside, pytest.raises(ConnectionRefusedError):
        node.connect(*outside.getsockname())


def test_the_nodes_root_has_no_rights_on_this_machine(node):
    init = Path(f"/proc/{node.machine.pid}")
    for kind in ("cgroup", "ipc", "mnt", "net", "pid", "user", "uts"):
        assert (init / "ns" / kind).readlink() != Path("/proc/self/ns", kind).readlink()
    assert f"Uid:\t{ROOT}\t" in (init / "status").read_text()
    paths = "/etc", "/run/tools", "/proc/sys/vm/overcommit_memory", "/proc/sys/net/ipv4/ip_forward"
    writable = node.machine.run(
        "sh", "-c", 'for p; do [ ! -w "$p" ] || echo "$p"; done', "-", *paths
    )
    assert writable.split() == ["/proc/sys/net/ipv4/ip_forward"]


RUN_A_POD = """
import sys
from pathlib import Path
from tests.system.harness.manifests import pod
from tests.system.node import cluster, images

with cluster.running_node(Path(sys.argv[1])) as node:
    node.popen(["tail", "-f", "/dev/null"], process_group=0)  # The signal misses it.
    node.start(pod("idle", image=images.PYTHON)).wait_ready()
    print(node.machine.cgroup, flush=True)
    sys.stdin.read()
"""


def processes_in(cgroup):
    return [pid for file in cgroup.rglob("cgroup.procs") for pid in file.read_text().split()]


def is_empty(cgroup):
    with suppress(OSError):  # The start of another test's node may have removed it.
        return "populated 0" in (cgroup / "cgroup.events").read_text()
    return True


def command_of(pid):
    """Return a process's name, or None once it has ended."""
    try:
        name, _, rest = Path(f"/proc/{pid}/stat").read_text().partition("(")[2].rpartition(") ")
    except OSError:
        return None
    return None if rest.startswith("Z") else name


@pytest.mark.usefixtures("shared_node")  # It skips where no node can run.
def test_killed_tests_leave_nothing_behind(tmp_path):
    mounts = Path("/proc/self/mounts").read_text()
    command = [sys.executable, "-c", RUN_A_POD, tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=CHECKOUT, process_group=0, **pipes) as tests:
        try:
            cgroup = Path(tests.stdout.readline().decode().strip())
            assert cgroup.name.startswith(CGROUP_PREFIX)
            processes = processes_in(cgroup)
            assert {"kubelet", "containerd", "sleep", "tail"} <= set(map(command_of, processes))
        finally:
            os.killpg(tests.pid, signal.SIGKILL)

    wait_for(lambda: not cgroup.exists(), 120, lambda: processes_in(cgroup))
    assert not any(map(command_of, processes))
    assert Path("/proc/self/mounts").read_text() == mounts


def test_a_killed_keepers_cgroup_is_empty_and_goes_with_the_next_start(tmp_path):
    with pytest.raises(AssertionError, match="its keeper"), Machine(tmp_path) as killed:
        killed.start("sleep", "infinity")
        os.kill(int(killed.cgroup.name.removeprefix(CGROUP_PREFIX)), signal.SIGKILL)

    wait_for(lambda: is_empty(killed.cgroup), 120, lambda: processes_in(killed.cgroup))
    with Machine(tmp_path) as machine:
        assert machine.cgroup.exists() and not killed.cgroup.exists()
    assert not machine.cgroup.exists()


def test_a_machine_that_refuses_gives_a_skip_with_the_reason(tmp_path):
    with Machine(tmp_path):
        pass
    script = "from tests.system.node.machine import Machine; Machine(None)"
    command = [need("setpriv"), "--bounding-set=-setuid", sys.executable, "-c", script]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert "Skipped: this machine refuses" in done.stderr, done.stderr
    assert "Operation not permitted" in done.stderr
