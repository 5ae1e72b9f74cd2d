"""Helm calls us as a post-renderer, through the script that `install-plugin --helm` writes.

Helm keeps our stderr from the user: Helm 3 unless we fail, and Helm 4 always.
"""

import json
import os
import re
import stat
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import click

from render.commands import post_render
from render.hosts import options
from render.hosts.main import exit_code
from render.outputs import terminal


def main() -> NoReturn:
    """Answer the manifests on stdin, and pass on what we have to say in a way that Helm shows."""
    command = click.command(add_help_option=False)(options.common(post_render.run))
    with tempfile.TemporaryFile() as messages:
        stderr = os.dup(2)
        os.dup2(messages.fileno(), 2)
        try:
            code = exit_code(command, sys.argv[1:], quotes=True)
        finally:
            os.dup2(stderr, 2)
        messages.seek(0)
        said = messages.read().decode(errors="replace")
    if code and os.environ.get("HELM_PLUGIN_NAME") == post_render.NAME:
        terminal.write([_refusal(said)])
        sys.exit(0)  # or Helm 4 would not read it
    if code or (said and not _tell_past_helm(said)):
        terminal.tell(said, end="")
    sys.exit(code)


def _refusal(said: str) -> str:
    """Return YAML that Helm 4 refuses before it changes anything, quoting `said` in its error."""
    metadata = json.dumps({"annotations": {post_render.TEMPLATE: "the post-renderer's output"}})
    text = json.dumps(f"\n\ntls-render failed:\n{said}\n", ensure_ascii=False)
    return f"metadata: {metadata}\nfailure: !!int {text}\n"


def _tell_past_helm(said: str) -> bool:
    """Write to Helm's own stderr, which only Linux offers, or else to the terminal."""
    with suppress(OSError):
        if _would_be_overwritten(os.getppid()):
            _append_afterwards(said.encode(), os.getppid())
            return True
    for path in (f"/proc/{os.getppid()}/fd/2", "/dev/tty"):
        with suppress(OSError):
            # Opening a pipe that has lost its reader would wait for ever.
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY)
            os.set_blocking(descriptor, True)
            with os.fdopen(descriptor, "wb") as stream:
                stream.write(said.encode())
            return True
    return False


def _would_be_overwritten(helm: int) -> bool:
    """Return whether Helm would write over what we append, as after `> log` but not `>> log`."""
    flags = re.findall(r"flags:\s*(\d+)", Path(f"/proc/{helm}/fdinfo/2").read_text())
    return stat.S_ISREG(_stream(helm, 2).stat().st_mode) and not int(flags[0], 8) & os.O_APPEND


def _append_afterwards(said: bytes, helm: int) -> None:
    """Leave a process that adds `said` to Helm's log once all who share that log have ended."""
    writer = helm
    with suppress(OSError):  # a script that runs Helm may go on writing
        while _stream(_parent(writer), 2).samefile(_stream(helm, 2)):
            writer = _parent(writer)
    with _stream(helm, 2).open("a+b", buffering=0) as log:
        start = log.tell()
        if not _stream(helm, 1).samefile(_stream(helm, 2)):
            log.write(said)  # Helm seldom writes to its stderr, so this is likely to stay
        if os.fork():
            return
        try:
            # Helm waits until its pipes are closed, so only the log may stay open.
            os.close(0)
            os.dup2(log.fileno(), 1)
            os.closerange(2, os.sysconf("SC_OPEN_MAX"))
            with suppress(OSError):  # once the writer has ended
                while _stream(writer, 2).samefile(_stream(os.getpid(), 1)):
                    time.sleep(0.05)
            if os.pread(1, len(said), start) != said:
                os.write(1, said)
        finally:
            os._exit(0)


def _stream(process: int, number: int) -> Path:
    return Path(f"/proc/{process}/fd/{number}")


def _parent(process: int) -> int:
    return int(Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[1])


if __name__ == "__main__":
    main()
