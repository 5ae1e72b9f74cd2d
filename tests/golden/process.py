"""Runs `python -m render` in a fork of this process: as isolated as a new one, and quicker."""

import functools
import importlib
import os
import pkgutil
import runpy
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple

import jinja2

from render import templating
from render.templating.worker import Worker

PACKAGE = "render"
TEMPLATES = Path(__file__).resolve().parents[2] / "templates"
TIMEOUT = 120  # seconds


class Result(NamedTuple):
    code: int
    stdout: str
    stderr: str
    templates: set[str]  # the built-in templates and scripts that it used
    overrides: set[str]  # the templates that it took from spec.templates


def tls_render(arguments, *, cwd, env, stdin=b""):
    """Run the command with `env` as its whole environment."""
    import_everything()
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr", "used")]
        streams[0].write_bytes(stdin)
        if not (child := os.fork()):
            try:
                os._exit(_as_child(arguments, cwd, env, *streams))
            finally:
                traceback.print_exc()
                os._exit(70)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        stdout, stderr, used = (stream.read_bytes().decode() for stream in streams[1:])
    uses = [line.split(" ", 1) for line in used.splitlines()]
    built_in = {name for origin, name in uses if origin == "built-in"}
    overrides = {name for origin, name in uses if origin == "override"}
    return Result(code, stdout, stderr, built_in, overrides)


def in_a_new_process(arguments, *, cwd, env, stdin=b""):
    """The same, without the record of templates."""
    command = [sys.executable, "-P", "-m", PACKAGE, *arguments]
    done = subprocess.run(
        command, input=stdin, cwd=cwd, env=env, capture_output=True, timeout=TIMEOUT
    )
    stdout, stderr = done.stdout.decode(), done.stderr.decode(errors="replace")
    return Result(done.returncode, stdout, stderr, set(), set())


@functools.cache
def import_everything():
    """Or each fork would import it again."""
    package = importlib.import_module(PACKAGE)
    for module in pkgutil.walk_packages(package.__path__, f"{PACKAGE}."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)


def _as_child(arguments, cwd, env, stdin, stdout, stderr, used):
    signal.alarm(TIMEOUT)
    sys.stdin = _redirect(0, stdin, "r")
    sys.stdout = _redirect(1, stdout, "w")
    sys.stderr = _redirect(2, stderr, "w")
    _record_templates(used.open("w", buffering=1))
    os.chdir(cwd)
    os.umask(0o022)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None  # Or it would ignore TMPDIR.
    sys.argv = ["tls-render", *arguments]
    try:
        runpy.run_module(PACKAGE, run_name="__main__")
    except SystemExit as ended:
        return ended.code or 0
    return 0


def _redirect(descriptor, path, mode):
    with path.open(mode) as file:
        os.dup2(file.fileno(), descriptor)
    return open(descriptor, mode, buffering=1, encoding="utf-8", closefd=False)


def _record_templates(log):
    new_context, documents = jinja2.Template.new_context, Worker.documents

    def on_render(template, *arguments, **keywords):
        print("built-in", template.name, file=log)
        return new_context(template, *arguments, **keywords)

    def on_override(worker, name, context):
        print("override", name, file=log)
        return documents(worker, name, context)

    def on_script(name):
        print("built-in", name, file=log)
        return script(name)

    jinja2.Template.new_context, Worker.documents = on_render, on_override
    templating._built_in.cache_clear()
    script, templating._script = templating._script, on_script
