"""Help, completion, colour and progress."""

import itertools
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from render.hosts.cli import cli
from render.outputs import terminal
from tests.samples import app
from tests.support import run
from tests.system.harness.tools import CHECKOUT


def drained(master):
    shown = b""
    with suppress(OSError), os.fdopen(master, "rb", buffering=0) as stream:
        while chunk := stream.read(4096):
            shown += chunk
    return shown.decode()


def at_a_terminal(*arguments, **env):
    master, slave = pty.openpty()
    command = [sys.executable, "-m", "render", *arguments]
    env = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | env
    with subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, env=env):
        os.close(slave)
        return drained(master)


def test_colour_is_for_terminals_that_want_it(tmp_path):
    assert "\x1b[33mPLAINTEXT" in at_a_terminal("preview", app(tmp_path))
    plain = at_a_terminal("preview", tmp_path, NO_COLOR="1")
    assert "PLAINTEXT" in plain and "\x1b" not in plain


def test_no_arguments_at_a_terminal_give_help():
    assert "Usage: tls-render" in at_a_terminal()


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_for_long_renders_at_a_terminal(monkeypatch, capfd, is_terminal):
    monkeypatch.setattr(os, "isatty", lambda _: is_terminal)
    monkeypatch.setattr(terminal.time, "monotonic", itertools.count(step=0.25).__next__)
    assert list(terminal.progress([1, 2])) == [1, 2] and capfd.readouterr().err == ""
    assert len(list(terminal.progress([0] * 10))) == 10
    shown = capfd.readouterr().err
    assert shown.endswith("\rRendering 9 of 10\r\x1b[K") if is_terminal else shown == ""


@pytest.mark.parametrize("name", ["init", "build", "preview", "diff", "check", "rotate", "client"])
def test_help_has_examples_with_real_options(name):
    examples = re.findall(rf"^    .*tls-render {name} ([^|\n]*)", run(name, "--help").stdout, re.M)
    options = {option for each in cli.commands[name].params for option in each.opts}
    assert examples and set(re.findall(r"(?<!\S)--?\w\S*", " ".join(examples))) <= options


def test_the_docs_name_every_command_and_option():
    page = (CHECKOUT / "docs/commands.md").read_text(encoding="utf-8")
    words = {*cli.commands}
    words |= {o for c in cli.commands.values() for p in c.params for o in p.opts if o[:2] == "--"}
    assert [word for word in words if f"`{word}" not in page] == []


def test_bash_completes():
    script = """
        eval "$(tls-render completion bash)"
        COMP_WORDS=(tls-render build --issuer c) COMP_CWORD=3
        _tls_render_completion tls-render && echo "${COMPREPLY[@]}"
    """
    assert subprocess.check_output(["bash", "-c", script], text=True) == "cert-manager\n"
