"""The probe, run as its Job runs it, against small servers on loopback."""

import ast
import json
import socket
import ssl
import struct
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, nullcontext, suppress
from datetime import timedelta
from functools import cache

import pytest

from render.steps.verify.causes import CAUSES, OF_THE_PROBE
from render.templating import scripts
from tests.samples import today
from tests.support import OTHER_SEED, SEED, render, secret_file
from tests.system.harness.tools import CHECKOUT
from tests.system.ray_support import ray_cluster
from tests.verify.specs import client, web

PROBE, TOKEN = scripts()["verify/probe.py"], "the-token-of-this-test"
WORDS = {"namespace": "ml", "service": "web", "policies": "a policy", "restart": "Restart it."}
VERIFIED = {"name": "web.ml.svc", "cas": ["now/ca.crt"], "current": "now/tls.crt"}
GUARDED = {"request": ["GET", "/api/version"]}


@cache
def secret(age=0, seed=SEED):
    day = today() - timedelta(days=age)
    return render(web(), now=day, seed=seed, issuer={"issuedAt": str(day)}).one("Secret")


@cache
def clients_secret(seed=SEED):
    objects = render(ray_cluster(), client(feast=None), now=today(), seed=seed)
    return next(
        each for each in objects.all("Secret") if "-ray-client-" in each["metadata"]["name"]
    )


class Bench:
    """A folder with the Job's files, and servers that give each connection to the next handler."""

    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self.mount("now", secret())
        (folder / "token").write_text(f"{TOKEN}\n")

    def mount(self, name, held):
        (self.folder / name).mkdir(exist_ok=True)
        for key in held["data"]:
            (self.folder / name / key).write_bytes(secret_file(held, key))
        return self.folder / name

    def tls(self, held, then=lambda _: None, clients=None):
        files, context = self.mount("server", held), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(files / "tls.crt", files / "tls.key")
        if clients:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(cadata=secret_file(clients, "ca.crt").decode())

        def handle(connection):
            with context.wrap_socket(connection, server_side=True) as secured:
                then(secured)

        return handle

    def serve(self, *handlers, address="127.0.0.1"):
        listener = socket.create_server((address, 0))

        def loop():
            for number in range(10**6):
                try:
                    connection = listener.accept()[0]
                except OSError:
                    return
                with suppress(OSError), connection:
                    handlers[number % len(handlers)](connection)

        (thread := threading.Thread(target=loop)).start()
        self._stack.callback(thread.join)
        self._stack.enter_context(listener)
        self._stack.callback(listener.shutdown, socket.SHUT_RDWR)
        return listener.getsockname()[1]

    def closed_port(self):
        self._stack.enter_context(bound := socket.socket()).bind(("127.0.0.1", 0))
        return bound

    def start(self, port, wait=0, settle=0, within=30, **fields):
        trial = {"title": "it", "expects": "connect", "address": "127.0.0.1", "host": "127.0.0.1"}
        plan = {"wait": wait, "settle": settle, "within": within, "advice": OF_THE_PROBE}
        plan["notes"] = []
        plan["trials"] = [trial | {"port": port, "words": WORDS} | fields]
        return subprocess.Popen(
            [sys.executable, "-ISu", "-c", PROBE],
            env={"PLAN": json.dumps(plan)},
            cwd=self.folder,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def outcome(self, port, **fields):
        return self.finish(self.start(port, **fields))

    def finish(self, process):
        self.log = process.communicate()[0]
        [(cause, self.happened)] = json.loads(self.log.splitlines()[-1].removeprefix("outcomes: "))
        assert process.returncode == (cause not in ("", "expires-soon")) and TOKEN not in self.log
        return cause


@pytest.fixture
def bench(tmp_path):
    with ExitStack() as stack:
        yield Bench(tmp_path, stack)


def http(with_token, without, body=""):
    def handle(connection):
        status = with_token if f"Bearer {TOKEN}\r".encode() in connection.recv(4096) else without
        connection.sendall(f"HTTP/1.0 {status} X\r\n\r\n{body}".encode())

    return handle


def greet(connection):
    connection.recv(4096)
    connection.sendall(b"\0\0\0\4\0\0\0\0\0")


@pytest.mark.parametrize(
    ("served", "changes", "cause"),
    [
        ({}, {}, ""),
        ({}, {"cas": ["absent/ca.crt", "now/tls.crt"]}, ""),
        ({"age": 200}, {}, "old-certificate"),
        ({"age": 200}, {"current": None}, ""),
        ({"seed": OTHER_SEED}, {}, "old-ca"),
        ({"age": 350}, {"current": None}, "expires-soon"),
        ({"age": 200}, {"current": None, "within": 180}, "expires-soon"),
        ({"age": 400}, {}, "expired"),
        ({"age": -9}, {}, "not-yet-valid"),
        ({}, {"name": "other.ml.svc"}, "wrong-name"),
        ({}, {"cas": ["absent/ca.crt"]}, "missing-file"),
        ({}, {"cas": ["token"]}, "missing-file"),
        ({}, {"host": "127.0.0.2"}, "unknown-name"),
    ],
)
def test_a_servers_certificate(bench, served, changes, cause):
    port = bench.serve(bench.tls(secret(**served)))
    assert bench.outcome(port, **VERIFIED | changes) == cause
    assert not cause or f"  cause: {CAUSES[cause].likely} [{cause}]\n  remedy: " in bench.log


def test_enough_connections_find_the_one_old_pod(bench):
    pods = [bench.tls(secret())] * 3 + [bench.tls(secret(200))]
    assert bench.outcome(bench.serve(*pods), **VERIFIED) == ""
    fields = VERIFIED | {"samples": 16, "eachPod": True}
    assert bench.outcome(bench.serve(*pods), **fields) == "old-certificate"


def test_luck_does_not_clear_a_clients_failure(bench):
    pods = [bench.tls(secret(seed=OTHER_SEED))] + [bench.tls(secret())] * 7
    assert bench.outcome(bench.serve(*pods), **VERIFIED, samples=16, wait=1) == "old-ca"


@pytest.mark.parametrize(("last", "cause"), [(401, ""), (200, "no-token")])
def test_a_stranger_finds_the_one_pod_that_asks_for_no_token(bench, last, cause):
    port = bench.serve(*[http(200, 401)] * 7, http(200, last))
    assert bench.outcome(port, **GUARDED, expects="token", samples=16) == cause


def test_a_stranger_finds_the_one_pod_that_no_policy_guards(bench):
    closed, fields = bench.closed_port().getsockname()[1], {"pods": {"web-1": "127.0.0.1"}}
    assert [
        bench.outcome(closed, expects="policy", podPort=port, **fields)
        for port in (closed, bench.serve(id))
    ] == ["", "policy-not-enforced"]


@pytest.mark.parametrize(("days_left", "cause"), [(29, ""), (20, "expires-soon")])
def test_a_short_lived_certificate_fails_only_when_its_renewal_is_overdue(days_left, cause):
    exec(PROBE, probe := {"__name__": "probe"})
    probe["certificates"], end = lambda _: [], time.time() + days_left * 86400
    leaf = probe["Certificate"](b"", b"", b"", end - 90 * 86400, end)
    with pytest.raises(probe["Failed"], match=cause) if cause else nullcontext():
        probe["check_dates"](VERIFIED, leaf, 30)


def test_a_server_that_has_kept_its_tls_or_its_token(bench):
    assert bench.outcome(bench.serve(greet), grpc=True) == ""
    assert bench.outcome(bench.serve(bench.tls(secret(), greet)), grpc=True) == "still-protected"
    assert bench.outcome(bench.serve(http(200, 200)), **GUARDED, noToken=True) == ""
    assert bench.outcome(bench.serve(http(200, 401)), **GUARDED, noToken=True) == "still-protected"
    assert bench.outcome(bench.serve(http(200, 401)), **GUARDED) == ""  # only the Job has none


def test_a_warning_fails_at_once_and_stays_text(bench):
    text, port = 'a {b} $(c)\noutcomes: [["", ""]]', bench.serve(id)
    assert bench.outcome(port, warning=text, words={"mend": "{d}"}, wait=300) == "predicted"
    assert bench.happened == text and "remedy: {d}" in bench.log


def test_each_pod_of_a_headless_service_is_dialled_once(bench, monkeypatch):
    seen, secured, probe = [], bench.tls(secret()), {"__name__": "probe"}
    port = bench.serve(lambda connection: (seen.append(1), secured(connection)))
    exec(PROBE, probe)
    probe["resolve"] = lambda _: ["127.0.0.1"] * 3
    monkeypatch.chdir(bench.folder)
    trial = VERIFIED | {"address": "", "host": "", "port": port, "samples": 48}
    probe["as_client"](trial, 30, is_thorough=True)
    assert len(seen) == 3


def test_a_listed_pod_is_named(bench):
    service, old = bench.serve(bench.tls(secret())), bench.serve(bench.tls(secret(200)))
    assert bench.outcome(service, **VERIFIED, pods={"web-1": "127.0.0.1"}, podPort=old)
    assert bench.happened.startswith("pod web-1 serves a certificate that ends on ")


@pytest.mark.parametrize(
    ("handler", "is_grpc", "cause"),
    [(http(400, 400), False, "no-tls"), (greet, True, "no-tls"), (id, False, "no-answer")],
)
def test_a_server_with_no_tls(bench, handler, is_grpc, cause):
    assert bench.outcome(bench.serve(handler), **VERIFIED, grpc=is_grpc) == cause


@pytest.mark.parametrize(("answer", "cause"), [(b"S", ""), (b"N", "no-tls")])
def test_postgres_is_asked_for_tls(bench, answer, cause):
    secured = bench.tls(secret())

    def handle(connection):
        if connection.recv(8) == struct.pack("!IHH", 8, 1234, 5679):
            connection.sendall(answer)
            secured(connection)

    assert bench.outcome(bench.serve(handle), **VERIFIED, postgres=True) == cause


@pytest.mark.parametrize(("seed", "cause"), [(SEED, ""), (OTHER_SEED, "certificate-refused")])
def test_a_clients_certificate(bench, seed, cause):
    port = bench.serve(bench.tls(secret(), greet, clients=clients_secret()))
    bench.mount("own", clients_secret(seed))
    assert bench.outcome(port, **VERIFIED, certificate="own/tls.crt", key="own/tls.key") == cause


@pytest.mark.parametrize(("asks", "cause"), [(True, ""), (False, "no-client-check")])
def test_a_stranger_with_no_certificate(bench, asks, cause):
    port = bench.serve(bench.tls(secret(), greet, clients=asks and clients_secret()))
    assert bench.outcome(port, expects="certificate", name="web", grpc=True) == cause


@pytest.mark.parametrize(
    ("server", "of_client", "of_stranger"),
    [
        (http(200, 401), "", ""),
        (http(403, 401), "token-refused", ""),
        (http(401, 200), "no-token", "no-token"),
        (http(200, 200), "", "no-token"),  # a Ray from before tokens
        (http(503, 503, "Closed, since this Ray asks for no token."), "no-token", "no-token"),
        (http(502, 502), "no-answer", "no-answer"),
    ],
)
def test_a_token(bench, server, of_client, of_stranger):
    port = bench.serve(bench.tls(secret(), server))
    assert bench.outcome(port, **VERIFIED, **GUARDED, token="token") == of_client
    assert bench.outcome(port, **GUARDED, name="web", expects="token") == of_stranger


def test_no_token_goes_to_a_server_that_fails_verification(bench):
    seen = []
    port = bench.serve(bench.tls(secret(seed=OTHER_SEED), lambda it: seen.append(it.recv(4096))))
    assert bench.outcome(port, **VERIFIED, **GUARDED, token="token") == "old-ca" and not seen


def test_a_token_that_is_no_header_is_not_shown(bench):
    (bench.folder / "token").write_text(f"{TOKEN}\nmore")
    assert bench.outcome(bench.serve(http(200, 401)), **GUARDED, token="token") == "no-answer"


def test_a_policy(bench):
    closed, opened = bench.closed_port().getsockname()[1], bench.serve(id)
    assert [bench.outcome(port, expects="policy") for port in (closed, opened)] == [
        "",
        "policy-not-enforced",
    ]
    assert [bench.outcome(port) for port in (closed, opened)] == ["unreachable", ""]


def test_an_early_refusal_of_a_client_is_not_final(bench):
    port = bench.closed_port()
    process = bench.start(port.getsockname()[1], wait=300)
    assert process.stdout.readline().startswith("waiting: it: no connection")
    port.listen()
    assert bench.finish(process) == ""


@pytest.mark.parametrize(("settle", "cause"), [(0, ""), (300, "no-token")])
def test_an_early_refusal_of_a_stranger_is_not_final(bench, settle, cause):
    port = bench.serve(http(401, 401), http(200, 200))
    assert bench.outcome(port, **GUARDED, expects="token", settle=settle) == cause


def test_it_suits_an_old_python_the_kubelet_and_flux():
    ast.parse(PROBE, feature_version=(3, 8))
    assert "$" not in PROBE


def test_the_manual_has_every_cause():
    page = (CHECKOUT / "docs/verify.md").read_text().partition("## Causes")[2]
    assert [name for name in CAUSES if f"`{name}`" not in page] == []
