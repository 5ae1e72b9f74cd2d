"""Network namespaces, for servers that must not reach this machine or anything beyond it."""

import ctypes
import subprocess
from contextlib import contextmanager
from pathlib import Path

from .tools import need

CLONE_NEWNET = 0x40000000


def _join(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace, CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns failed")


@contextmanager
def entered(namespace):
    """Sockets and processes that this thread makes meanwhile belong to this network namespace."""
    with Path("/proc/thread-self/ns/net").open() as home:
        _join(namespace)
        try:
            yield
        finally:
            _join(home.fileno())


class Isolated:
    """A network namespace that has only loopback, and lives while our pipe to it is open."""

    def __init__(self):
        hold = '"$0" link set lo up && echo ready && read -r _'
        self._holder = subprocess.Popen(
            [need("unshare"), "--net", "sh", "-c", hold, need("ip")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if self._holder.stdout.readline() != b"ready\n":
            raise RuntimeError("could not make a network namespace")
        self._proc = Path(f"/proc/{self._holder.pid}")

    @contextmanager
    def entered(self):
        with (self._proc / "ns/net").open() as namespace, entered(namespace.fileno()):
            yield

    def listening_ports(self):
        tables = (file.read_text() for file in (self._proc / "net").glob("tcp*"))
        rows = (row.split() for table in tables for row in table.splitlines())
        return {int(row[1].split(":")[1], 16) for row in rows if row[3] == "0A"}

    def close(self):
        self._holder.communicate()
