#!/usr/bin/env python
"""Runs a Feast server, and has it load renewed certificates and CAs. Written by tls-render."""

import os
import signal
import socket
import ssl
import subprocess
import sys
import time
import zlib
from contextlib import suppress
from pathlib import Path

POLL = 5
TURN = 60  # seconds in which only some replicas may restart a server
env, command = os.environ, sys.argv[1:]
cas = [*env.get("RELOAD_CAS", "").split(), *filter(None, [env.get("SSL_CERT_FILE")])]
# The server reads copies, because gunicorn opens the files again for each new worker.
copies = {
    command[command.index(f"--{name}") + 1]: Path(env["RELOAD_COPIES"], name)
    for name in ("cert", "key")
    if f"--{name}" in command
}
command = [str(copies.get(word, word)) for word in command]


def log(message: str) -> None:
    print(f"tls-render: {message}", file=sys.stderr, flush=True)


def read() -> dict[str, bytes]:
    files = dict.fromkeys([*copies, *cas], b"")
    for path in files:
        with suppress(OSError):
            files[path] = Path(path).read_bytes()
    return files


def is_usable(suffix: str, new_cas: list[str]) -> bool:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        if copies:
            certificate, key = (copy.with_suffix(suffix) for copy in copies.values())
            context.load_cert_chain(certificate, key, password="")
        for path in new_cas:
            context.load_verify_locations(path)
    except OSError:
        return False
    return True


def take(files: dict[str, bytes], new_cas: list[str]) -> bool:
    """Replace the copies, unless a file is broken or the key is not the certificate's."""
    for path, copy in copies.items():
        copy.with_suffix(".new").write_bytes(files[path])
    if not is_usable(".new", new_cas):
        log(f"not loading {' '.join([*copies, *new_cas])}: incomplete, or the key does not match")
        return False
    for copy in copies.values():
        copy.with_suffix(".new").replace(copy)
    return True


def is_our_turn() -> bool:
    """Replicas take turns by the clock, in the order of their addresses."""
    ours, now = env["RELOAD_POD_IP"], time.time()
    if not (service := env.get("RELOAD_REPLICAS")):
        return True
    try:
        family = socket.AF_INET6 if ":" in ours else socket.AF_INET
        pods = sorted({ours, *(str(a[4][0]) for a in socket.getaddrinfo(service, None, family))})
        turns, rank = min(len(pods), 3), pods.index(ours)
    except OSError:
        turns, rank = 3, zlib.crc32(ours.encode())
    return turns == 1 or (now // TURN % turns == rank % turns and now % TURN < TURN / 4)


def is_gunicorn() -> bool:
    """Once it listens, it takes SIGHUP to replace its workers, and keeps the port open."""
    if "serve" in command:
        address = "127.0.0.1", int(command[command.index("-p") + 1])
        with suppress(OSError), socket.create_connection(address, POLL):
            return True
    return False


def stop(server: subprocess.Popen[bytes]) -> None:
    """Its whole group, since a registry with REST is three processes."""
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(server.pid, signal.SIGTERM)
        server.wait(25)
    with suppress(ProcessLookupError, ChildProcessError):
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
        while True:
            os.waitpid(-server.pid, 0)  # as process 1, we inherit its children


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
# A container that restarts while the Secret is broken still has its last good copies.
while not take(tried := read(), []) and not is_usable("", []):
    time.sleep(POLL)
loaded = seen = tried
server = subprocess.Popen(command, start_new_session=True)
try:
    while server.poll() is None:
        time.sleep(POLL)
        earlier, seen = seen, read()
        if seen != earlier or seen in (loaded, tried):  # the first lets a writer finish
            continue
        new_cas = [path for path in cas if seen[path] != loaded[path]]
        in_place = not new_cas and is_gunicorn()
        if not (in_place or is_our_turn()) or not take(tried := seen, new_cas):
            continue
        loaded = seen
        log("loading renewed certificates")
        if in_place:
            server.send_signal(signal.SIGHUP)
        else:
            stop(server)
            server = subprocess.Popen(command, start_new_session=True)
    sys.exit(128 - server.returncode if server.returncode < 0 else server.returncode)
finally:
    stop(server)
