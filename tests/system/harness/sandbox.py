"""A container's namespaces, and the processes that run in them."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from .errors import PodError
from .tools import TOOLS, need

INIT = Path(__file__).with_name("container_init.py")


class Sandbox:
    def __init__(self, host, plan, variables):
        self._plan = plan
        self.variables = variables
        join = [need("nsenter"), f"--target={host.pid}", "--net", "--uts", "--ipc"]
        split = [need("unshare"), "--mount", "--propagation=private", "--pid", "--kill-child"]
        self._keeper = subprocess.Popen(
            [*join, *split, sys.executable, "-I", "-S", INIT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        print(json.dumps({**plan, "tools": str(TOOLS)}), file=self._keeper.stdin, flush=True)
        if (line := self._keeper.stdout.readline()) != "ready\n":
            self._keeper.stdin.close()
            output = line + self._keeper.stdout.read()
            self.close()
            raise PodError(f"could not set up the container:\n{output}")
        pid = self._keeper.pid
        self._init = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())

    def spawn(self, argv, *, stdin=b"", env=None, merge_output=False):
        if self._keeper.poll() is not None:
            raise PodError("the container is gone")
        plan = self._plan
        enter = ["--mount", "--pid", "--net", "--uts", "--ipc", "--root", "--wd"]
        command = [
            *(need("nsenter"), f"--target={self._init}", *enter),
            *("/usr/bin/setpriv", f"--reuid={plan['uid']}", f"--regid={plan['gid']}"),
            *(f"--groups={','.join(map(str, plan['groups']))}", "--no-new-privs", "--"),
            *map(str, argv),
        ]
        variables = {**self.variables, **(env or {})}
        variables = {name: value for name, value in variables.items() if value is not None}
        return Process(command, variables, stdin, merge_output)

    def close(self):
        self._keeper.stdin.close()
        self._keeper.wait(60)
        self._keeper.stdout.close()


class Process:
    def __init__(self, command, variables, stdin, merge_output):
        self.stdout = Capture()
        self.stderr = self.stdout if merge_output else Capture()
        with os.fdopen(os.memfd_create("stdin"), "w+b") as source:
            source.write(stdin)
            source.seek(0)
            self._process = subprocess.Popen(
                command,
                env=variables,
                stdin=source,
                stdout=self.stdout.inlet,
                stderr=self.stderr.inlet,
                start_new_session=True,
                umask=0o022,
            )
        for capture in {self.stdout, self.stderr}:
            os.close(capture.inlet)

    def poll(self):
        return self._process.poll()

    def wait(self, timeout=None):
        code = self._process.wait(timeout)
        self.stdout.settle()
        self.stderr.settle()
        return code

    def kill(self):
        # Only nsenter's child: were nsenter to die first, nobody might reap it.
        pid = self._process.pid
        with suppress(OSError):
            for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                os.kill(int(child), signal.SIGKILL)
        self.wait(60)


class Capture:
    """A pipe that is drained as it fills and can be read at any time."""

    def __init__(self):
        outlet, self.inlet = os.pipe()
        os.fchmod(self.inlet, 0o666)  # Lets another user reopen it as /dev/stderr.
        self._chunks = []
        self._reader = threading.Thread(target=self._drain, args=[outlet], daemon=True)
        self._reader.start()

    def text(self):
        return b"".join(self._chunks).decode(errors="replace")

    def settle(self):
        self._reader.join(1)  # A daemon left behind may hold the pipe open for ever.

    def _drain(self, outlet):
        while chunk := os.read(outlet, 65536):
            self._chunks.append(chunk)
        os.close(outlet)
