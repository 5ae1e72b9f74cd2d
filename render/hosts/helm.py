"""Helm calls us as a post-renderer, through the script that `install-plugin --helm` writes.

Helm keeps our stderr from the user: Helm 3 unless we fail, and Helm 4 always.
"""

import json
import os
import sys
import tempfile
from contextlib import suppress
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
            code = exit_code(command, sys.argv[1:])
        finally:
            os.dup2(stderr, 2)
        messages.seek(0)
        said = messages.read().decode(errors="replace")
    if code and os.environ.get("HELM_PLUGIN_NAME") == post_render.NAME:
        terminal.write([_refusal(said)])
        sys.exit(0)  # or Helm 4 would not read it
    if code or not _tell_past_helm(said):
        terminal.tell(said, end="")
    sys.exit(code)


def _refusal(said: str) -> str:
    """YAML that Helm 4 refuses before it changes anything, with an error that quotes `said`."""
    metadata = json.dumps({"annotations": {post_render.TEMPLATE: "the post-renderer's output"}})
    text = json.dumps(f"\n\ntls-render failed:\n{said}\n", ensure_ascii=False)
    return f"metadata: {metadata}\nfailure: !!int {text}\n"


def _tell_past_helm(said: str) -> bool:
    """Write to Helm's own stderr, which only Linux offers, or else to the terminal."""
    for path in (f"/proc/{os.getppid()}/fd/2", "/dev/tty"):
        with suppress(OSError):
            # Opening a pipe that has lost its reader would wait for ever.
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY)
            os.set_blocking(descriptor, True)
            with os.fdopen(descriptor, "wb") as stream:
                stream.write(said.encode())
            return True
    return False


if __name__ == "__main__":
    main()
