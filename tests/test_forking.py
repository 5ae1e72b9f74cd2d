"""A large app is judged on a second core, and nothing but the time shows it."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from render import forking, pipeline
from tests.connections.support import caller
from tests.ray.specs import ray
from tests.support import render

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="tls-render forks only on Linux")

# Its fork has more to say than a pipe holds.
STOPPED = """
import os, sys
from render import forking

try:
    forking.find_while(lambda: bytes(2**20), lambda: os.kill(*map(int, sys.argv[1:])))
except KeyboardInterrupt:
    pass
"""


def test_a_large_app_gives_the_same_bytes_and_warnings(monkeypatch):
    names = [f"c{number}" for number in range(pipeline.WORTH_A_FORK)]
    inputs = [ray(name=name) for name in names]
    inputs += [caller(f"http://{name}-head-svc:8265", name) for name in names]
    forks, fork = [], os.fork
    monkeypatch.setattr(os, "fork", lambda: forks.append(1) or fork())

    monkeypatch.setattr(forking, "can_fork", lambda: False)
    alone = render(inputs)
    monkeypatch.setattr(forking, "can_fork", lambda: True)
    render(inputs[1:])
    assert not forks
    forked = render(inputs)

    assert forks == [1] and (forked.text, forked.warnings) == (alone.text, alone.warnings)
    assert forked.warnings.count("[blocked-by-policy]") == len(names)


def test_it_finds_in_another_process_and_edits_in_this_one():
    edited = []
    assert forking.find_while(os.getpid, lambda: edited.append(os.getpid())) != os.getpid()
    assert edited == [os.getpid()]


def test_a_bug_is_raised_here_and_reported_once(capfd):
    with pytest.raises(KeyError):
        forking.find_while(lambda: {}["a key"], lambda: None)
    assert capfd.readouterr().err == ""


def test_it_does_the_work_of_a_fork_that_is_killed():
    here = os.getpid()

    def find():
        return "found" if os.getpid() == here else os.kill(os.getpid(), signal.SIGKILL)

    assert forking.find_while(find, lambda: None) == "found"


def test_and_of_one_that_a_limit_on_processes_refuses(monkeypatch):
    monkeypatch.setattr(os, "fork", Mock(side_effect=BlockingIOError))
    assert forking.find_while(os.getpid, lambda: None) == os.getpid()
    assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])


@pytest.mark.parametrize(
    ("whom", "how"), [("$$", signal.SIGKILL), ("-$$", signal.SIGINT)], ids=["killed", "Ctrl-C"]
)
def test_a_stopped_command_leaves_no_process_and_no_traceback(whom, how):
    command = ["sh", "-c", f'exec "$0" -c "$1" {whom} {how.value}', sys.executable, STOPPED]
    # It returns once the fork, too, has let go of the pipes.
    done = subprocess.run(command, capture_output=True, timeout=60, start_new_session=True)
    assert (done.returncode, done.stderr) == (-how if how == signal.SIGKILL else 0, b"")


def test_there_is_no_fork_beside_another_thread():
    with ThreadPoolExecutor(1) as pool:
        assert not pool.submit(forking.can_fork).result()
    alone = "from render.forking import can_fork; assert can_fork()"
    subprocess.run([sys.executable, "-c", alone], check=True)
