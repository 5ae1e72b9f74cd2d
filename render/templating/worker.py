"""The process in which overrides run. It is given no seed, and the kernel enforces its limits.

One Jinja expression can take hours or gigabytes inside C code, where Python can't stop it.
Requests are marshalled. Replies are lines of JSON, which are safe to read from untrusted code.
"""

import importlib
import json
import marshal
import os
import resource
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import jinja2

from render import codes
from render.manifests import writer
from render.problems import Failure, Place, Quote, problem
from render.programs import DEFAULT_TIMEOUT
from render.templating.engine import Engine, template_failure

# All runs share the time and the output, and each run gives some back. So a fleet is within the
# limits, and a template that stays just under them can't multiply them by the size of a fleet.
MAX_SECONDS, SECONDS_PER_RUN = 3, 0.05
MAX_OUTPUT, OUTPUT_PER_RUN = 8 * 2**20, 32 * 2**10
MAX_MEMORY = 256 * 2**20

_TO_START_PYTHON = ("HOME", "PYTHON", "LD_", "DYLD_")  # the variables that it inherits
# What Jinja imports on first use, by when no file can be opened.
_LATE_IMPORTS = "jinja2.debug encodings.unicode_escape html pprint textwrap unicodedata"


class Worker:
    """Starts the process, with every template and script by name."""

    def __init__(self, templates: dict[str, str], scripts: dict[str, str]) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(DEFAULT_TIMEOUT)
        self._replies = self._socket.makefile("rb")
        self._unsent = marshal.dumps((templates, scripts))
        self._ended: Failure | None = None
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.DEVNULL,
                env={k: v for k, v in os.environ.items() if k.startswith(_TO_START_PYTHON)},
            )

    def documents(self, name: str, context: Mapping[str, Any]) -> list[Any]:
        """As `Engine.documents`. Once a template has passed a limit, every call fails at once."""
        if self._ended:
            raise Failure(self._ended.problems)
        match self._ask(marshal.dumps((name, dict(context)))):
            case {"documents": list(documents)}:
                return documents
            case {"error": [str(file), int(line), str(message), str(remedy)], "quote": str(said)}:
                found = problem(codes.INVALID_TEMPLATE, Place(file, line), message, remedy)
                raise Failure([found._replace(quote=Quote(said) if said else None)])
            case {"limit": str(reason)}:
                self.close()
            case _:
                self.close()
                reason = f"its process ended with status {self.process.returncode}"
                if self.process.returncode == -signal.SIGPROF:
                    reason = f"it does not end within {MAX_SECONDS} seconds"
        self._ended = template_failure(name, reason, code=codes.LIMIT)
        raise self._ended

    def close(self) -> None:
        """End the process, whatever it is doing."""
        self.process.kill()
        self.process.wait()
        self._replies.close()
        self._socket.close()

    def _ask(self, request: bytes) -> Any:
        with suppress(OSError, ValueError, RecursionError):
            self._socket.sendall(self._unsent + request)
            self._unsent = b""
            return json.loads(self._replies.readline(MAX_MEMORY))
        return None


def _serve() -> None:
    """Answer requests until the other end closes."""
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    templates, scripts = marshal.load(requests)

    def script(name: str) -> str:
        if name not in scripts:
            raise LookupError(f"there is no script {name}")
        return str(scripts[name])

    engine, room = Engine(jinja2.DictLoader(templates), script), MAX_OUTPUT
    _confine()
    while True:
        name, context = marshal.load(requests)
        seconds = signal.getitimer(signal.ITIMER_PROF)[0] + SECONDS_PER_RUN
        signal.setitimer(signal.ITIMER_PROF, min(seconds, MAX_SECONDS))
        room = min(room + OUTPUT_PER_RUN, MAX_OUTPUT) + len(marshal.dumps(context))
        try:
            documents = engine.documents(name, context)
            room -= len(writer.dump(documents))  # as YAML, which indentation can make far longer
            reply = json.dumps(
                {"documents": documents}
                if room >= 0
                else {"limit": f"it gives more than {MAX_OUTPUT >> 20} MiB"}
            )
        except Failure as failed:
            first = failed.problems[0]
            error = [first.at.file, first.at.line, first.message[:1000], first.remedy]
            reply = json.dumps({"error": error, "quote": first.quote.text if first.quote else ""})
        except RecursionError:
            reply = json.dumps({"limit": "its values are nested too deeply"})
        except MemoryError:
            reply = json.dumps({"limit": f"it needs more than {MAX_MEMORY >> 20} MiB of memory"})
        replies.write(f"{reply}\n".encode())
        replies.flush()


def _confine() -> None:
    for module in _LATE_IMPORTS.split():
        importlib.import_module(module)
    # With no descriptor to spare, code that escaped Jinja's sandbox could not open a seed's file.
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC, resource.RLIMIT_CORE):
        resource.setrlimit(limit, (0, 0))
    with suppress(ValueError):  # a lower limit is set already, or this is macOS
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)  # which ends the process
    signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)


if __name__ == "__main__":
    with suppress(EOFError):
        _serve()
