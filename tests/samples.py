"""Small inputs, and real TLS between the Secrets and CAs that they render to."""

import socket
import ssl
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509

from tests.support import config, dump, load, secret_file
from tests.system.harness.tools import CHECKOUT, need

STORE = (CHECKOUT / "overlays/base/featurestore.yaml").read_text(encoding="utf-8")
RAY = (CHECKOUT / "overlays/base/raycluster.yaml").read_text(encoding="utf-8")
ONLINE = "feast-example-online.ml.svc.cluster.local"


def today():
    return datetime.now(UTC).date()


def parsed(text):
    [only] = load(text)
    return only


def app(folder, *inputs, **spec):
    """A folder with a config and these inputs; by default, a FeatureStore and a RayCluster."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "input.yaml").write_text(dump(*(inputs or (STORE, RAY))), encoding="utf-8")
    (folder / "tls-render.yaml").write_text(dump(config(**{"namespace": "ml"} | spec)))
    return folder


def online_secret(objects):
    return objects.one("Secret", "feast-example-online-tls")


def client_ca(objects):
    return objects.one("ConfigMap", "feast-example-client-ca")["data"]["ca.crt"].encode()


def ray_ca(objects):
    [found] = [each for each in objects.all("Secret") if "ca.key" in each["data"]]
    return found


def certificate(secret, key="tls.crt"):
    return x509.load_pem_x509_certificates(secret_file(secret, key))[0]


def openssl(*arguments, cwd=None, check=True):
    command = [need("openssl"), *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=check)


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    command = [need("git"), *identity, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def handshake(secret, ca, name=ONLINE):
    """Why a strict client that trusts `ca` refuses a server with this Secret, or "ok"."""
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as folder:
        pair = Path(folder, "pair.pem")
        pair.write_bytes(secret_file(secret, "tls.crt") + secret_file(secret, "tls.key"))
        server.load_cert_chain(pair)
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    client.verify_flags |= ssl.VERIFY_X509_STRICT
    client.load_verify_locations(cadata=ca.decode())
    near, far = socket.socketpair()
    with ThreadPoolExecutor(1) as pool, near, far:
        accepted = pool.submit(server.wrap_socket, far, server_side=True)
        try:
            with client.wrap_socket(near, server_hostname=name), accepted.result():
                return "ok"
        except ssl.SSLCertVerificationError as error:
            return error.verify_message
