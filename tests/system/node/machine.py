"""The namespaces in which the node runs, and the ways into them."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.system.harness.apiserver import GO_VARIABLES
from tests.system.harness.network import entered
from tests.system.harness.tools import TOOLS, need

from . import keeper

INSIDE_TOOLS = "/run/tools"
DEBIAN = f"{INSIDE_TOOLS}/node-programs/debian"
HOME = "/run/node"  # The working folder of the node's programs, with their settings.
_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_PATH = (
    f"{INSIDE_TOOLS}/programs/bin:{INSIDE_TOOLS}/node-programs/bin:"
    f"{DEBIAN}/usr/bin:{DEBIAN}/usr/sbin:{_SYSTEM_PATH}"
)


class Machine:
    """A context manager. Its processes, files and network end with it, or with this process."""

    def __init__(self, logs):
        if sys.platform != "linux" or os.geteuid() != 0:
            pytest.skip("the node needs root on Linux")
        for program in ("ip", "nft", "nsenter", "unshare"):
            need(program)
        self._logs, self._programs = logs, {}
        self._keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", keeper.__file__],
            cwd=TOOLS,
            env={"PATH": _SYSTEM_PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,  # A signal for the tests' whole group must leave it to clean up.
        )
        pid, _, cgroup = self._keeper.stdout.readline().strip().partition(" ")
        if not pid:
            reason = " ".join(self._keeper.communicate()[1].split())
            pytest.skip(f"this machine refuses the node its namespaces or cgroup: {reason}")
        self.pid, self.cgroup = int(pid), Path(cgroup)
        self.network = f"/proc/{pid}/ns/net"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        complaint = self._keeper.communicate()[1]
        for process in self._programs.values():
            process.wait()
        assert self._keeper.returncode == 0, f"the node lost its keeper: {complaint}"

    def run(self, *command, stdin=b""):
        """Run a command as the node's root, and return its output."""
        done = subprocess.run(
            self._inside(command),
            env={"PATH": _SYSTEM_PATH},
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True,
        )
        assert done.returncode == 0, f"{command} failed: {done.stderr.decode()}"
        return done.stdout.decode()

    def start(self, program, *flags):
        """Start a program that runs as long as the node. Its output goes to a file in `logs`."""
        with (self._logs / f"{program}.log").open("ab") as log:
            self._programs[program] = subprocess.Popen(
                self._inside([program, *flags]),
                env={"PATH": _SYSTEM_PATH},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )

    def write(self, name, text):
        """Replace a file in `HOME`, in one step."""
        script = 'mkdir -p "$(dirname "$0")" && cat >"$0.new" && mv "$0.new" "$0"'
        self.run("sh", "-c", script, name, stdin=text)

    def log(self, program):
        return (self._logs / f"{program}.log").read_text(errors="replace")[-4000:]

    def check_programs(self):
        for program, process in self._programs.items():
            assert process.poll() is None, f"{program} has ended:\n{self.log(program)}"

    @contextmanager
    def entered(self):
        """Sockets and processes that this thread makes meanwhile belong to the node's network."""
        with Path(self.network).open() as namespace, entered(namespace.fileno()):
            yield

    def _inside(self, command):
        enter = "nsenter", f"--target={self.pid}", "--user", *keeper.NAMESPACES
        variables = {"HOME": HOME, "PATH": _PATH, **GO_VARIABLES}
        environment = "env", "-i", "-C", HOME, *map("=".join, variables.items())
        return keeper.in_cgroup(self.cgroup, *enter, *environment, *map(str, command))
