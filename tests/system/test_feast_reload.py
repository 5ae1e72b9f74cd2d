"""By default new certificates reach running servers, and their pod stays."""

import re
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from cryptography import x509

from tests.feast.specs import config_map, secret, store
from tests.support import OTHER_SEED, render, secret_file
from tests.system.feast_support import (
    EVERYTHING,
    client_pod,
    demo_store,
    materialize,
    read_features,
    start_servers,
    today,
)
from tests.system.harness.certs import self_signed
from tests.system.harness.tools import WORKLOADS
from tests.system.harness.waiting import wait_for

PORTS = {"registry": (6571, 6573), "online": (6567,), "offline": (8816,), "ui": (8443,)}


def served(cluster, pod, port):
    """The serial number of the certificate on a port, or None if nothing answers."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2", "http/1.1"])
    with suppress(OSError), context.wrap_socket(cluster.connect(pod.ip, port, 120)) as secure:
        return x509.load_der_x509_certificate(secure.getpeercert(True)).serial_number
    return None


def serial(certificate):
    return x509.load_pem_x509_certificate(certificate).serial_number


def wait_until_served(cluster, pod, objects, name, *roles):
    """Returns whether each port answered every time that it was asked."""
    wanted = {
        port: serial(secret_file(objects.one("Secret", f"feast-{name}-{role}-tls"), "tls.crt"))
        for role in roles
        for port in PORTS[role]
    }
    always = dict.fromkeys(wanted, True)

    def is_done():
        found = {port: served(cluster, pod, port) for port in wanted}
        always.update({port: False for port in found if not found[port]})
        return found == wanted

    wait_for(is_done, 400, pod.logs)
    return always


def test_every_server_takes_a_new_certificate_and_ca_and_keeps_its_data(cluster):
    servers = {"registry": {"local": {"server": {"restAPI": True}}}, "ui": {}}
    remote = {"registry": {"remote": {"feastRef": {"name": "demo"}}}, "offlineStore": None}
    edge = demo_store("edge", remote)
    inputs = demo_store(services=servers), edge, client_pod()
    old = render(*inputs, now=today())
    new = render(*inputs, now=today(), seed=OTHER_SEED)
    assert old.all("Deployment") == new.all("Deployment")
    pods = start_servers(cluster, old)
    hub, edge = pods["feast-demo"], pods["feast-edge"]
    materialize(hub)
    wait_until_served(cluster, hub, old, "demo", *PORTS)

    cluster.add(new)
    hub.sync_volumes()
    always = wait_until_served(cluster, hub, new, "demo", *PORTS)
    assert always[6567] and not always[6571]  # the online server never stopped answering

    # This server exits at start unless it has verified the registry, with the new CA.
    edge.sync_volumes()
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read_features, cluster.start(new.one("Pod")))
        assert wait_until_served(cluster, edge, new, "edge", "online") == {6567: False}
        assert reading.result() == EVERYTHING


# Takes the place of `feast`, to spare its start. It reads its files for each connection.
STAND_IN = """
import signal, socket, ssl, sys, time

signal.signal(signal.SIGTERM, lambda *_: sys.exit(f"stopped at {time.time()}"))
files = [sys.argv[sys.argv.index(flag) + 1] for flag in ("--cert", "--key")]
listener = socket.create_server(("", 8816))
while True:
    plain, context = listener.accept()[0], ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*files)
    try:
        context.wrap_socket(plain, server_side=True).close()
    except OSError:
        pass
"""
TURN = 6
# Takes the place of `python -I -c SCRIPT`, with a clock on which a minute lasts one TURN.
QUICK_PYTHON = f"""
import sys, time

clock, sleep = time.time, time.sleep
time.time, time.sleep = lambda: clock() * 60 / {TURN}, lambda seconds: sleep(seconds / 50)
script, sys.argv[1:] = sys.argv[3], sys.argv[4:]
exec(script, {{}})
"""


def own(certificate, key):
    return secret("own", **{"tls.crt": certificate, "tls.key": key})


def start_stand_ins(cluster, pair, count=1, program=STAND_IN):
    """Pods of a store with the user's own Secret, whose spec puts two stand-ins on its PATH."""
    python = WORKLOADS / "bin/python"
    programs = {"python": f"#!{python} -I{QUICK_PYTHON}", "feast": f"#!{python} -I\n{program}"}
    server = {
        "tls": {"secretRef": {"name": "own"}},
        "env": [{"name": "PATH", "value": "/stand-ins:/usr/bin:/bin"}],
        "volumeMounts": [{"name": "stand-ins", "mountPath": "/stand-ins"}],
    }
    services = {
        "offlineStore": {"server": server},
        "onlineStore": {"disabled": True},
        "volumes": [{"name": "stand-ins", "configMap": {"name": "programs", "defaultMode": 0o755}}],
        "disableInitContainers": True,
    }
    objects = render(store(services=services), config_map("programs", **programs))
    cluster.add([*objects, own(*pair)])
    return [cluster.start(objects.one("Deployment")).wait_initialized() for _ in range(count)]


def swap(cluster, pods, pair):
    cluster.add([own(*pair)])
    for pod in pods:
        pod.sync_volumes()


def wait_for_pair(cluster, pod, pair):
    wait_for(lambda: served(cluster, pod, 8816) == serial(pair[0].encode()), 120, pod.logs)


def test_a_broken_pair_is_never_loaded(cluster):
    first, second = self_signed("first"), self_signed("second")
    [pod] = start_stand_ins(cluster, first)
    wait_for_pair(cluster, pod, first)
    broken = [
        (second[0], first[1]),
        (second[0][:-80], second[1]),
        (second[0] + first[0][:-80], second[1]),
        (second[0], ""),
    ]
    for count, pair in enumerate(broken, 1):
        swap(cluster, [pod], pair)
        wait_for(lambda n=count: pod.logs().count("not loading") >= n, 120, pod.logs)
        assert served(cluster, pod, 8816) == serial(first[0].encode())
    assert "stopped" not in pod.logs()

    swap(cluster, [pod], second)
    wait_for_pair(cluster, pod, second)


def test_a_server_does_not_start_until_its_pair_is_whole(cluster):
    pair = self_signed("first")
    [pod] = start_stand_ins(cluster, (pair[0], self_signed("other")[1]))
    wait_for(lambda: "not loading" in pod.logs(), 120, pod.logs)
    assert 8816 not in pod.host.listening_ports()

    swap(cluster, [pod], pair)
    wait_for_pair(cluster, pod, pair)


def test_replicas_take_turns(cluster):
    first, second = self_signed("first"), self_signed("second")
    pods = start_stand_ins(cluster, first, count=2)
    for pod in pods:
        wait_for_pair(cluster, pod, first)

    swap(cluster, pods, second)
    for pod in pods:
        wait_for_pair(cluster, pod, second)

    stops = [float(re.search("stopped at (.*)", pod.logs())[1]) for pod in pods]
    assert stops[0] // TURN != stops[1] // TURN


@pytest.mark.parametrize(
    ("program", "code", "said"),
    [
        ("raise SystemExit(3)", 3, ""),
        ("import os; os.kill(os.getpid(), 9)", 137, ""),
        (
            STAND_IN.replace("files =", "import os; os.kill(os.getppid(), 15)\nfiles ="),
            0,
            "stopped",
        ),
    ],
    ids=["exits", "is killed", "the pod is deleted"],
)
def test_the_container_and_its_server_end_together(cluster, program, code, said):
    [pod] = start_stand_ins(cluster, self_signed("first"), program=program)

    assert pod.wait_exit() == code and said in pod.logs()
