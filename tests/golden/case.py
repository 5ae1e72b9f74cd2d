"""Runs the commands of a case, and writes down what they do. See tests/cases/README.md."""

import os
import re
import shlex
import shutil
import stat
import subprocess
import sys

from tests.golden.digests import abridge
from tests.golden.own_ca import own_ca
from tests.golden.process import tls_render
from tests.system.harness.tools import need

COMMANDS, EXPECTED = "commands", "expected.txt"
ENVIRONMENT = {
    "TLS_RENDER_SEED": "a public seed for tests, and for nothing else",
    "TLS_RENDER_NOW": "2026-12-01",
    "COLUMNS": "80",
    "LC_ALL": "C",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "test",
    "GIT_AUTHOR_EMAIL": "test@example.com",
    "GIT_COMMITTER_NAME": "test",
    "GIT_COMMITTER_EMAIL": "test@example.com",
}
_TLS_RENDER = re.compile(
    r"(?P<env>(?:[A-Z_]+=(?:'[^']*'|\S*) +)*)tls-render(?P<arguments>.*?)"
    r"(?: < (?P<stdin>\S+))?(?: > (?P<stdout>\S+))?"
)


class Run:
    """One run of a case, in a copy of its folder under the empty folder `root`."""

    def __init__(self, case, root):
        self.templates = set()
        self._root, self._cwd = root.resolve(), root.resolve() / "case"
        self._env = ENVIRONMENT | {"HOME": str(self._root / "home"), "PATH": os.environ["PATH"]}
        self._random = []
        shutil.copytree(case, self._cwd, ignore=shutil.ignore_patterns(COMMANDS, EXPECTED))
        for path in self._cwd.rglob("*"):
            path.chmod(0o755 if path.is_dir() else 0o644)  # a checkout's modes follow its umask
        (self._root / "home").mkdir()
        (self._root / "own-ca.pem").write_bytes(own_ca())
        script = (case / COMMANDS).read_text(encoding="utf-8")
        self.transcript = "".join(map(self._step, script.splitlines()))

    def _step(self, line):
        if not line or line.startswith("#"):
            return f"{line}\n"
        match line.split(" ", 1):
            case ["export", assignments]:
                self._env, outcome = self._env | _variables(assignments), ""
            case ["needs", program]:
                need(program)
                return ""
            case ["random", pattern]:
                self._random, outcome = [*self._random, pattern], ""
            case _ if command := _TLS_RENDER.fullmatch(line):
                outcome = self._tls_render(**command.groupdict())
            case _:
                outcome = self._shell(line)
        return f"$ {line}\n{outcome}"

    def _shell(self, line):
        done = subprocess.run(
            line, shell=True, cwd=self._cwd, env=self._env, capture_output=True, text=True
        )
        status = f"--- exit {done.returncode}\n" if done.returncode else ""
        return self._portable(done.stdout + done.stderr) + status

    def _tls_render(self, env, arguments, stdin, stdout):
        before = self._files()
        done = tls_render(
            shlex.split(arguments),
            cwd=self._cwd,
            env=self._env | _variables(env),
            stdin=(self._cwd / stdin).read_bytes() if stdin else b"",
        )
        after = self._files()
        self.templates |= done.templates
        sections = [(f"exit {done.code}", "")]
        if done.stderr:
            sections.append(("stderr", done.stderr))
        if stdout:
            (self._cwd / stdout).write_bytes(done.stdout.encode())
        elif done.stdout:
            sections.append(("stdout", done.stdout))
        sections += [(f"removed {name}", "") for name in before if name not in after]
        for name, (mode, data) in after.items():
            if before.get(name) != (mode, data):
                sections.append((f"wrote {name} ({mode})", data.decode()))
        return "".join(self._section(*section) for section in sections)

    def _section(self, title, text):
        ending = "\n\\ no newline at the end\n" if text and not text.endswith("\n") else ""
        return self._portable(f"--- {title}\n{text}{ending}")

    def _portable(self, text):
        text = text.replace(str(self._root), "<tmp>")
        text = text.replace(shlex.quote(sys.executable), "<python>")
        for pattern in self._random:
            text = re.sub(pattern, "<random>", text)
        return abridge(text)

    def _files(self):
        return {
            os.path.relpath(path, self._cwd): (
                stat.filemode(path.lstat().st_mode),
                path.read_bytes(),
            )
            for path in sorted(self._root.rglob("*"))
            if path.is_file() and ".git" not in path.parts
        }


def _variables(assignments):
    return dict(word.split("=", 1) for word in shlex.split(assignments))
