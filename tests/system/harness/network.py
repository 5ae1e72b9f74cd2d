"""Network namespaces joined by a bridge. None has a default route or a link to the host."""

import ctypes
import itertools
import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from .tools import need

CLONE_NEWNET = 0x40000000
FAMILIES = {"ipv4": (4,), "ipv6": (6,), "dual": (4, 6)}


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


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


class Host:
    """A namespace with its own network and host name, which lives while our pipe to it is open."""

    def __init__(self, name, addresses):
        self.name = name
        self.addresses = addresses
        hold = 'echo "$0" >/proc/sys/kernel/hostname && echo ready && read -r _'
        self._holder = subprocess.Popen(
            [need("unshare"), "--net", "--uts", "--ipc", "sh", "-c", hold, name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.pid = self._holder.pid
        # Without this proof, the commands below could change the real network.
        if self._holder.stdout.readline() != b"ready\n":
            raise RuntimeError("could not make a network namespace")
        self._namespace = os.open(f"/proc/{self.pid}/ns/net", os.O_RDONLY)
        self.ip("link set lo up")

    def ip(self, *commands):
        subprocess.run(
            [need("nsenter"), f"--net=/proc/{self.pid}/ns/net", need("ip"), "-batch", "-"],
            input="\n".join(commands) + "\n",
            text=True,
            check=True,
        )

    def nft(self, ruleset):
        command = [need("nsenter"), f"--net=/proc/{self.pid}/ns/net", need("nft"), "-f", "-"]
        subprocess.run(command, input=ruleset, text=True, check=True)

    def assign(self, device, addresses):
        self.ip(
            *(
                f"address add {address}{'/64 nodad' if ':' in address else '/16'} dev {device}"
                for address in addresses
            )
        )

    def entered(self):
        return entered(self._namespace)

    def socket(self, address):
        """A TCP socket of the address's family that belongs to this namespace."""
        with self.entered():
            return socket.socket(family_of(address))

    def connect(self, address, port, timeout=10):
        connection = self.socket(address)
        try:
            connection.settimeout(timeout)
            connection.connect((address, port))
        except OSError:
            connection.close()
            raise
        return connection

    def listening_ports(self):
        ports = set()
        for table in ("tcp", "tcp6"):
            try:
                with Path(f"/proc/{self.pid}/net/{table}").open() as rows:
                    fields = [row.split() for row in rows]
            except OSError:  # Just stopped, or a kernel without IPv6.
                continue
            ports |= {int(row[1].split(":")[1], 16) for row in fields if row[3] == "0A"}
        return ports

    def close(self):
        if self._holder.returncode is None:
            os.close(self._namespace)
            self._holder.communicate()


class Network:
    """The bridge's own namespace also holds the Service addresses and sends the probes."""

    def __init__(self, family):
        self._versions = FAMILIES[family]
        self._numbers = itertools.count(1)
        self.fabric = Host("fabric", self._addresses(next(self._numbers)))
        # A bridge would otherwise change its MAC address as ports come and go.
        self.fabric.ip(
            "link add br0 address 02:00:00:00:00:01 type bridge mcast_snooping 0",
            "link set br0 up",
        )
        self.fabric.assign("br0", self.fabric.addresses)

    def add_host(self, name):
        number = next(self._numbers)
        host = Host(name, self._addresses(number))
        self.fabric.ip(
            f"link add veth{number} type veth peer name eth0 netns {host.pid}",
            f"link set veth{number} master br0 up",
        )
        host.ip("link set eth0 up")
        host.assign("eth0", host.addresses)
        return host

    def add_virtual_addresses(self):
        addresses = self._addresses(next(self._numbers))
        self.fabric.assign("br0", addresses)
        return addresses

    def _addresses(self, number):
        # Ranges reserved for tests and documentation.
        by_version = {4: f"198.18.{number // 256}.{number % 256}", 6: f"2001:db8::{number:x}"}
        return [by_version[version] for version in self._versions]
