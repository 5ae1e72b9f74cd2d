"""A kustomize that hangs or fails."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.hosts.support import build, overlay, program, ray
from tests.system.harness.waiting import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def hanging(tmp_path):
    """A PATH whose kustomize hangs in a child, as on a git that waits. And that child's id."""
    file = tmp_path / "pid"
    code = f"""
import os, time
if os.fork() == 0:
    with open({str(file)!r}, "w") as stream:
        print(os.getpid(), file=stream)
time.sleep(120)
"""
    return program(tmp_path / "bin", "kustomize", code), file


def started(file):
    wait_for(lambda: file.exists() and file.read_text(), 60, lambda: "kustomize did not start")
    return int(file.read_text())


def wait_until_gone(pid):
    def is_gone():
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
        except OSError:
            return True

    wait_for(is_gone, 30, lambda: "kustomize's child is still running")


def test_a_hung_kustomize_ends_in_a_clear_error(sidecar, repo, hanging):
    path, pid_file = hanging
    overlay(repo, ray())

    said = sidecar.generate(repo, env={"PATH": path, "TLS_RENDER_TIMEOUT": "4"}, code=1)

    assert "kustomize did not finish within 4 seconds" in said
    wait_until_gone(started(pid_file))


def test_sigterm_leaves_no_process_and_no_file(repo, tmp_path, hanging):
    path, pid_file = hanging
    (temporary := tmp_path / "tmp").mkdir()
    command = [sys.executable, "-m", "render", "build", overlay(repo, ray())]

    with subprocess.Popen(command, env=os.environ | {"PATH": path, "TMPDIR": temporary}) as process:
        pid = started(pid_file)
        assert list(temporary.iterdir())
        process.send_signal(signal.SIGTERM)

    assert process.returncode == 128 + signal.SIGTERM
    assert list(temporary.iterdir()) == []
    wait_until_gone(pid)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("raise SystemExit('Error: no luck')", "kustomize failed: no luck"),
        ("import os; os.kill(os.getpid(), 9)", "kustomize failed: it was ended by signal 9"),
        ("pass", "holds no Kubernetes objects"),
        ("print('a: [')", "not valid YAML"),
    ],
)
def test_a_failing_kustomize(repo, tmp_path, code, message):
    path = program(tmp_path / "bin", "kustomize", code)

    assert message in build(overlay(repo, ray()), env={"PATH": path}, code=1)


@pytest.mark.parametrize("value", ["0", "1.5", "soon"])
def test_the_limit_must_be_seconds(repo, tmp_path, value):
    env = {"PATH": program(tmp_path / "bin", "kustomize", "pass"), "TLS_RENDER_TIMEOUT": value}

    assert "TLS_RENDER_TIMEOUT: must be" in build(overlay(repo, ray()), env=env, code=1)
