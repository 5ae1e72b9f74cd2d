"""Starts etcd and kube-apiserver on loopback."""

import json
import secrets
import socket
import subprocess
from contextlib import ExitStack, contextmanager

from .apiclient import ApiClient
from .certs import self_signed
from .tools import need
from .waiting import wait_for

# These name the files of `write_credentials`. The real node's API server has them too.
API_SERVER_FLAGS = (
    "--tls-cert-file=tls.crt",
    "--tls-private-key-file=tls.key",
    "--token-auth-file=tokens.csv",
    "--authorization-mode=RBAC",
    "--service-account-issuer=https://kubernetes.default.svc",
    "--service-account-key-file=tls.key",
    "--service-account-signing-key-file=tls.key",
    "--allow-privileged=true",
    # Both serve large clusters, and cost CPU time even in an idle one.
    "--enable-priority-and-fairness=false",
    "--watch-cache=false",
)
ETCD_FLAGS = "--heartbeat-interval=500", "--election-timeout=2500", "--backend-batch-interval=5s"
# Go programs collect garbage less often with these. Tests are short of CPU time, not of memory.
GO_VARIABLES = {"GOGC": "400", "GOMEMLIMIT": "1500MiB"}


@contextmanager
def running_api_server(folder, names=()):
    """Yields a client. The server's certificate, `folder/tls.crt`, also has these `names`."""
    with (
        reserved_port() as store_port,
        reserved_port() as peer_port,
        reserved_port() as port,
        _running_on(store_port, peer_port, port, folder, names) as client,
    ):
        yield client


@contextmanager
def _running_on(store_port, peer_port, port, folder, names):
    etcd, apiserver = need("etcd"), need("kube-apiserver")
    store, peer = f"http://127.0.0.1:{store_port}", f"http://127.0.0.1:{peer_port}"
    token = write_credentials(folder, port, names)
    etcd_command = [
        etcd,
        *ETCD_FLAGS,
        "--data-dir=etcd",
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    ]
    apiserver_command = [
        apiserver,
        f"--etcd-servers={store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        *API_SERVER_FLAGS,
        # The server dials a webhook's ClusterIP, and that must not leave this machine.
        "--service-cluster-ip-range=127.77.0.0/16",
        "--endpoint-reconciler-type=none",
        # No controller makes the default ServiceAccount that this plugin would demand.
        "--disable-admission-plugins=ServiceAccount",
    ]
    log = folder / "servers.log"
    with ExitStack() as stack:
        output = stack.enter_context(log.open("ab"))
        servers = [
            stack.enter_context(running(command, folder, output))
            for command in (etcd_command, apiserver_command)
        ]
        client = ApiClient(folder, port, token)
        stack.callback(client.close)

        def ready():
            if any(server.poll() is not None for server in servers):
                raise RuntimeError(f"the API server did not start:\n{log.read_text()[-4000:]}")
            return client.is_ready()

        wait_for(ready, 300, lambda: log.read_text()[-4000:])
        yield client


def write_credentials(folder, port, names):
    """Write tls.crt, tls.key, tokens.csv and kubeconfig, and return the administrator's token."""
    token = secrets.token_hex(16)
    certificate, key = self_signed("127.0.0.1", *names)
    (folder / "tls.crt").write_text(certificate)
    (folder / "tls.key").write_text(key)
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    (folder / "kubeconfig").write_text(json.dumps(_kubeconfig(port, token)))
    return token


@contextmanager
def running(command, folder, output, env=None):
    # This machine's variables stay out, or webhook calls would go to its proxy.
    env = GO_VARIABLES | (env or {})
    process = subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def reserved_port():
    """A port that a server with SO_REUSEADDR can listen on, and that no other test is given."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("", 0))  # It never listens. BSD would not share the server's own address.
        yield holder.getsockname()[1]


def _kubeconfig(port, token):
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "tls.crt"}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
