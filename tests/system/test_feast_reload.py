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
    deploy_servers,
    materialize,
    read_features,
    today,
)
from tests.system.harness.certs import self_signed
from tests.system.harness.tools import WORKLOADS

DEMO = {"feast.dev/name": "demo"}
PORTS = {"registry": (6571, 6573), "online": (6567,), "offline": (8816,), "ui": (8443,)}


def served(node, pod, port):
    """The serial number of the certificate on a port, or None if nothing answers."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2", "http/1.1"])
    with suppress(OSError), context.wrap_socket(node.connect(pod.ip, port, 120)) as secure:
        return x509.load_der_x509_certificate(secure.getpeercert(True)).serial_number
    return None


def serial(certificate):
    return x509.load_pem_x509_certificate(certificate).serial_number


def wait_until_served(node, pod, objects, name, *roles):
    """Returns whether each port answered every time that it was asked."""
    wanted = {
        port: serial(secret_file(objects.one("Secret", f"feast-{name}-{role}-tls"), "tls.crt"))
        for role in roles
        for port in PORTS[role]
    }
    always = dict.fromkeys(wanted, True)

    def is_done():
        found = {port: served(node, pod, port) for port in wanted}
        always.update({port: False for port in found if not found[port]})
        return found == wanted

    node.until(is_done, f"{pod.name} serves an old certificate")
    return always


def of_store(objects, name):
    return [e for e in objects if e["metadata"].get("labels", {}).get("feast.dev/name") == name]


def test_every_server_takes_a_new_certificate_and_ca_and_keeps_its_data(node):
    servers = {"registry": {"local": {"server": {"restAPI": True}}}, "ui": {}}
    remote = {"registry": {"remote": {"feastRef": {"name": "demo"}}}, "offlineStore": None}
    edge = demo_store("edge", remote)
    inputs = demo_store(services=servers), edge, client_pod()
    old = render(*inputs, now=today())
    new = render(*inputs, now=today(), seed=OTHER_SEED)
    assert old.all("Deployment") == new.all("Deployment")
    pods = deploy_servers(node, old)
    hub, edge = pods["feast-demo"], pods["feast-edge"]
    materialize(hub)
    wait_until_served(node, hub, old, "demo", *PORTS)

    node.apply(of_store(new, "demo"))
    always = wait_until_served(node, hub, new, "demo", *PORTS)
    assert always[6567] and not always[6571]  # the online server never stopped answering

    # This server exits at start unless it has verified the registry, with the new CA.
    node.pod({"app": "client"}).delete()
    client = node.start(new.one("Pod")).wait_ready()
    hub.wait_ready()  # A slow restart takes it out of its Services for a while.
    node.apply(of_store(new, "edge"))
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read_features, client)
        assert wait_until_served(node, edge, new, "edge", "online") == {6567: False}
        assert reading.result() == EVERYTHING
    assert not any([*hub.restarts().values(), *edge.restarts().values()])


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


def start_stand_in(node, pair, program=STAND_IN):
    """Return the pod of a store with the user's own Secret, and two stand-ins on its PATH."""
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
    node.apply([own(*pair), *objects])
    return node.pod(DEMO).wait_initialized()


def wait_for_pair(node, pod, pair):
    wanted = serial(pair[0].encode())
    node.until(lambda: served(node, pod, 8816) == wanted, f"{pod.name} does not serve the pair")


def wait_for_log(node, pod, text, times=1):
    node.until(lambda: pod.logs().count(text) >= times, f"{pod.name} does not say {text!r}")


def test_a_broken_pair_is_never_loaded(node):
    first, second = self_signed("first"), self_signed("second")
    pod = start_stand_in(node, first)
    wait_for_pair(node, pod, first)
    broken = [
        (second[0], first[1]),
        (second[0][:-80], second[1]),
        (second[0] + first[0][:-80], second[1]),
        (second[0], ""),
    ]
    for count, pair in enumerate(broken, 1):
        node.apply([own(*pair)])
        wait_for_log(node, pod, "not loading", count)
        assert served(node, pod, 8816) == serial(first[0].encode())
    assert "stopped" not in pod.logs()

    node.apply([own(*second)])
    wait_for_pair(node, pod, second)


def test_a_server_does_not_start_until_its_pair_is_whole(node):
    pair = self_signed("first")
    pod = start_stand_in(node, (pair[0], self_signed("other")[1]))
    wait_for_log(node, pod, "not loading")
    assert 8816 not in pod.listening_ports()

    node.apply([own(*pair)])
    wait_for_pair(node, pod, pair)


def test_replicas_take_turns(node):
    first, second = self_signed("first"), self_signed("second")
    start_stand_in(node, first)
    node.kubectl("-n", "ml", "scale", "deployment/feast-demo", "--replicas=2")
    node.rolled_out("feast-demo")
    pods = node.pods(DEMO)
    for pod in pods:
        wait_for_pair(node, pod, first)

    node.apply([own(*second)])
    for pod in pods:
        wait_for_log(node, pod, "stopped at")
        wait_for_pair(node, pod, second)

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
def test_the_container_and_its_server_end_together(node, program, code, said):
    pod = start_stand_in(node, self_signed("first"), program=program)

    assert pod.wait_exit() == code
    wait_for_log(node, pod, said)
