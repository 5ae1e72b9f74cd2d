"""A large app is judged on a second core, and nothing but the time shows it."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from render import forking, pipeline
from render.problems import NOWHERE, Failure, Problem
from tests.connections.support import caller
from tests.ray.specs import ray
from tests.support import render

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="tls-render forks only on Linux")

# Its fork has more to say than a pipe holds.
STOPPED = """
import os, sys
from render import forking, problems

found = [problems.Problem("note", problems.NOWHERE, str(each)) for each in range(50_000)]
try:
    forking.find_while(lambda: found, lambda: os.kill(*map(int, sys.argv[1:])))
except KeyboardInterrupt:
    pass
"""


def note(message):
    return Problem("note", NOWHERE, str(message))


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


def test_it_finds_things_as_they_stood_before_the_edit():
    state = ["before"]
    found = forking.find_while(lambda: map(note, state), lambda: state.append("after"))
    assert found == [note("before")] and state == ["before", "after"]


def test_a_bug_in_the_fork_is_an_error():
    [problem] = forking.find_while(lambda: {}["a key"], lambda: None)
    assert (problem.severity, problem.code) == ("error", "bug") and "a key" not in str(problem)


def test_a_fork_that_is_killed_is_an_error():
    with pytest.raises(Failure, match="a worker process was killed"):
        forking.find_while(lambda: os.kill(os.getpid(), signal.SIGKILL), lambda: None)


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
