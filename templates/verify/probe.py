"""Makes the trials in the variable PLAN, and prints what came of each. Written by tls-render.

It runs in other projects' images, so it needs only Python 3.8 and the standard library.
"""

from __future__ import annotations

import base64
import calendar
import http.client
import json
import os
import re
import socket
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

TIMEOUT = 3  # seconds, for a connection. A busy server gets five times that to answer.
PARTIAL_CHAIN = 0x80000  # Lets a client trust a certificate that is no root, as gRPC does.
HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
POSTGRES_ASKS_FOR_TLS = bytes.fromhex("0000000804d2162f")
DAY = 86400
SHORT_LIFE = 120 * DAY  # A healthy certificate that lasts less comes within 30 days of its end.
AT_ONCE = 16  # connections of a stranger, since a policy may let each one time out


class Failed(Exception):
    """A trial went otherwise than expected. The plan has the advice for each cause."""

    def __init__(self, cause: str, happened: str) -> None:
        self.cause, self.happened = cause, happened


class Certificate(NamedTuple):
    der: bytes
    issuer: bytes
    subject: bytes
    start: int
    end: int

    @property
    def last_day(self) -> str:
        return time.strftime("%Y-%m-%d", time.gmtime(self.end))


def items(der: bytes) -> list[bytes]:
    """Return the content of each DER value in a series."""
    found = []
    while der:
        size, start = der[1], 2
        if size > 127:
            start += size - 128
            size = int.from_bytes(der[2:start], "big")
        found.append(der[start : start + size])
        der = der[start + size :]
    return found


def parse(der: bytes) -> Certificate:
    signed = items(items(der)[0])[0]
    issuer, validity, subject = items(signed)[3 if signed[0] == 0xA0 else 2 :][:3]
    start, end = (
        calendar.timegm(time.strptime(text, ("%y" if len(text) == 13 else "%Y") + "%m%d%H%M%SZ"))
        for text in map(bytes.decode, items(validity))
    )
    return Certificate(der, issuer, subject, start, end)


def read(*paths: str) -> str:
    """Return the text of those files that exist. Each path names its Secret or ConfigMap."""
    text = "\n".join(Path(path).read_text("latin-1") for path in paths if Path(path).exists())
    if not text.strip():
        raise Failed("missing-file", f"{paths[0]} is missing or empty")
    return text


def certificates(*paths: str) -> list[Certificate]:
    blocks = re.findall("-BEGIN CERTIFICATE-+([^-]+)", read(*paths))
    if not blocks:
        raise Failed("missing-file", f"{paths[0]} holds no certificate")
    return [parse(base64.b64decode(each)) for each in blocks]


def resolve(host: str) -> list[str]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        raise Failed("unknown-name", f"{host} does not resolve") from None
    return sorted({str(each[4][0]) for each in found if each[0] == found[0][0]})


class Dialler:
    """A dialler makes one trial's connections to one address."""

    def __init__(self, trial: dict[str, Any], address: str, port: int, who: str = "it") -> None:
        self.trial, self.address, self.port, self.who = trial, address, port, who

    def connect(self) -> socket.socket:
        try:
            connection = socket.create_connection((self.address, self.port), TIMEOUT)
        except OSError as error:
            reason = error.strerror or "timed out"
            raise Failed("unreachable", f"no connection to {self.who}: {reason}") from None
        connection.settimeout(5 * TIMEOUT)
        return connection

    def handshake(self, context: ssl.SSLContext) -> ssl.SSLSocket:
        if self.trial.get("grpc"):
            context.set_alpn_protocols(["h2"])
        try:
            with self.connect() as plain:
                if self.trial.get("postgres"):
                    plain.sendall(POSTGRES_ASKS_FOR_TLS)
                    if plain.recv(1) == b"N":
                        raise Failed("no-tls", f"{self.who} declines TLS")
                return context.wrap_socket(plain, server_hostname=self.trial["name"])
        except ssl.SSLCertVerificationError as error:
            causes = {9: "not-yet-valid", 10: "expired", 62: "wrong-name"}
            happened = f"{self.who} failed verification: {error.verify_message.rstrip('.')}"
            raise Failed(causes.get(error.verify_code, "old-ca"), happened) from None
        except OSError as error:
            if self.speaks_plaintext():
                raise Failed("no-tls", f"{self.who} answers in plaintext") from None
            reason = getattr(error, "reason", None) or type(error).__name__
            raise Failed("no-answer", f"{self.who} ended the handshake: {reason}") from None

    def open(self) -> socket.socket:
        """Connect with the trial's CAs and certificate. A stranger has neither."""
        if "name" not in self.trial:
            return self.connect()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if "cas" in self.trial:
            context.verify_flags |= PARTIAL_CHAIN
            for each in certificates(*self.trial["cas"]):
                context.load_verify_locations(cadata=each.der)
        else:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if "key" in self.trial:
            read(self.trial["certificate"]), read(self.trial["key"])
            context.load_cert_chain(self.trial["certificate"], self.trial["key"])
        return self.handshake(context)

    def speaks_plaintext(self) -> bool:
        with suppress(OSError), self.connect() as plain:
            plain.sendall(HTTP2_GREETING if self.trial.get("grpc") else b"HEAD / HTTP/1.0\r\n\r\n")
            answer = plain.recv(16)
            return answer.startswith(b"HTTP/") or answer[3:4] == b"\4"
        return False

    def is_greeted(self) -> bool:
        """Say whether a gRPC server talks to us. TLS 1.3 refuses a client after the handshake."""
        with self.open() as connection:
            try:
                connection.sendall(HTTP2_GREETING)
                return bool(connection.recv(1))
            except (ssl.SSLError, ConnectionError):
                return False

    def status(self, token: str = "") -> int:
        """Send the trial's request, which reads nothing and changes nothing."""
        method, path = self.trial["request"]
        client = http.client.HTTPConnection(self.trial["host"], self.trial["port"])
        with self.open() as client.sock:
            client.request(
                method, path, None, {"Authorization": f"Bearer {token}"} if token else {}
            )
            with client.getresponse() as response:
                # Our HTTPS proxy says so, and stays closed, in front of a Ray with no token.
                if response.status == 503 and b"asks for no token" in response.read(200):
                    raise Failed("no-token", f"{self.who} asks for no token")
                return response.status

    def served(self) -> Certificate:
        """Verify the server, and hold its certificate against the one in its Secret."""
        with self.open() as connection:
            assert isinstance(connection, ssl.SSLSocket)
            leaf = parse(connection.getpeercert(binary_form=True) or b"")
        if path := self.trial.get("current"):
            current = certificates(path)[0]
            if leaf != current and leaf.issuer != current.subject:  # Ray's Secret holds a CA
                happened = f"{self.who} serves a certificate that ends on {leaf.last_day}"
                raise Failed("old-certificate", f"{happened}, and not the one in {path}")
        return leaf


def diallers(trial: dict[str, Any], is_thorough: bool) -> list[Dialler]:
    """Return a dialler for the Service, or if `is_thorough` enough to reach each of its pods."""
    addresses, port = resolve(trial["address"]), trial["port"]
    if pods := trial.get("pods"):
        each_pod = [
            Dialler(trial, ip, trial["podPort"], f"pod {name}") for name, ip in pods.items()
        ]
        return [*each_pod, Dialler(trial, addresses[0], port, "the server")]
    # A headless Service lists its pods. Any other spreads the connections among them.
    rounds = trial.get("samples", 1) if is_thorough and len(addresses) == 1 else 1
    return [Dialler(trial, each, port, "the server") for each in addresses] * rounds


def as_client(trial: dict[str, Any], within: int, is_thorough: bool) -> str:
    if not set(resolve(trial["address"])) & set(resolve(trial["host"])):
        raise Failed("unknown-name", f"{trial['host']} is not that Service")
    leaves = []
    for server in diallers(trial, is_thorough):
        if "name" in trial:
            leaves.append(server.served())
        else:
            server.connect().close()
            if trial.get("grpc") and not server.speaks_plaintext():
                raise Failed("still-protected", f"{server.who} does not answer in plaintext")
        if "key" in trial and not server.is_greeted():
            raise Failed("certificate-refused", f"{server.who} refused the client's certificate")
        if "request" in trial:
            with_token(server, read(trial["token"]).strip() if "token" in trial else "")
    if leaves:
        check_dates(trial, min(leaves, key=lambda each: each.end), within)
    pods = len(trial.get("pods", ()))
    done = {
        "name": f"verified {trial.get('name')}",
        "pods": f"checked {pods} pod{'s' * (pods > 1)}",
        "key": "its certificate was accepted",
        "token": "its token was accepted",
    }
    return ", ".join(["connected", *(text for key, text in done.items() if key in trial)])


def with_token(server: Dialler, token: str) -> None:
    status, who = server.status(token), server.who
    if status in (401, 403):
        if not token and server.trial.get("noToken"):
            raise Failed("still-protected", f"{who} asks for a token")
        if token and server.status() < 400:
            raise Failed("no-token", f"{who} asks for no token, and refuses a client with one")
        if token:
            raise Failed("token-refused", f"{who} refused the token with HTTP {status}")
    if status >= (300 if token else 500):
        raise Failed("no-answer", f"{who} answered HTTP {status}")


def check_dates(trial: dict[str, Any], leaf: Certificate, within: int) -> None:
    ending = {"the server's certificate": leaf}
    if signers := [each for each in certificates(*trial["cas"]) if each.subject == leaf.issuer]:
        ending["the CA"] = max(signers, key=lambda each: each.end)
    if "key" in trial:
        ending["the client's certificate"] = certificates(trial["certificate"])[0]
    for title, each in ending.items():
        life, left = each.end - each.start, each.end - time.time()
        # A short-lived certificate is close to its end only once its renewal is overdue.
        if left < within * DAY and (life >= SHORT_LIFE or left < life / 4):
            raise Failed("expires-soon", f"{title} ends on {each.last_day}")


def as_stranger(trial: dict[str, Any]) -> str:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        refusals = list(pool.map(refusal, diallers(trial, is_thorough=True)))
    return refusals[0]


def refusal(server: Dialler) -> str:
    """Say how a server refuses a stranger, or raise if it does not."""
    if server.trial["expects"] == "policy":
        try:
            server.connect().close()
        except Failed:
            return "got no connection"
        raise Failed("policy-not-enforced", "it connected")
    if server.trial["expects"] == "certificate":
        if server.is_greeted():
            raise Failed("no-client-check", f"{server.who} served it with no certificate")
        return "was cut off in the handshake"
    if (status := server.status()) not in (401, 403):
        cause = "no-answer" if status > 500 else "no-token"
        raise Failed(cause, f"with no token, it got HTTP {status} from {server.who}")
    return "was asked for a token"


def attempt(trial: dict[str, Any], within: int, is_thorough: bool) -> tuple[str, str]:
    """Return the cause of a failure, or nothing, and what happened."""
    try:
        is_client = trial["expects"] == "connect"
        return "", as_client(trial, within, is_thorough) if is_client else as_stranger(trial)
    except Failed as failed:
        return failed.cause, failed.happened
    except (OSError, ValueError, IndexError, http.client.HTTPException) as error:
        return "no-answer", f"it failed with {type(error).__name__}"  # Its text may hold a token.


def settled(trial: dict[str, Any], plan: dict[str, Any]) -> tuple[str, str]:
    """Try until a good outcome has held for a while, or the time is up.

    A network plugin takes a moment to learn of a new pod, and meanwhile admits or refuses it all.
    """
    if "warning" in trial:
        return "predicted", trial["warning"]
    deadline, since, told = time.monotonic() + plan["wait"], None, ""
    while True:
        began = time.monotonic()
        # After a failure, a few lucky connections to the sound pods must not clear it.
        cause, happened = attempt(trial, plan["within"], bool(told or trial.get("eachPod")))
        if cause in ("", "expires-soon"):
            since = since or began
            if began - since >= plan["settle"]:
                return cause, happened
        elif began >= deadline:
            return cause, happened
        else:
            since = None
            if cause != told:
                sys.stdout.write(f"waiting: {trial['title']}: {happened}\n")
                told = cause
        time.sleep(1)


def main() -> int:
    plan = json.loads(os.environ["PLAN"])
    with ThreadPoolExecutor(len(plan["trials"])) as pool:
        outcomes = list(pool.map(lambda trial: settled(trial, plan), plan["trials"]))
    # A date alone must not turn a sync red, since the next sync is what renews.
    labels = {"": "passed", "expires-soon": "warning"}
    for index, (cause, happened) in enumerate(outcomes):
        trial = plan["trials"][index]
        print(f"{labels.get(cause, 'FAILED')}: {trial['title']}\n  happened: {happened}")
        if cause:
            likely, remedy = plan["advice"][cause]
            print(f"  cause: {likely} [{cause}]\n  remedy: {remedy.format(**trial['words'])}")
    print(*plan["notes"], f"outcomes: {json.dumps(outcomes)}", sep="\n")
    return any(cause not in labels for cause, _ in outcomes)


if __name__ == "__main__":
    sys.exit(int(main()))
