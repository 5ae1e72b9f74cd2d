"""A second core for one large app."""

import signal
import sys
import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from render.problems import NOWHERE, Problem, failure, problems_of

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Find = Callable[[], Iterable[Problem]]


def can_fork() -> bool:
    """A fork is unsafe on macOS, and beside other threads, as in a worker of `--recursive`."""
    return sys.platform == "linux" and threading.active_count() == 1


def find_while(find: Find, edit: Callable[[], None]) -> list[Problem]:
    """What `find` gives before `edit` runs. It looks at a fork, so the two run at once."""
    import multiprocessing  # slow to import, and few apps are large

    forks = multiprocessing.get_context("fork")
    receiver, sender = forks.Pipe(duplex=False)
    # The fork never sees Ctrl-C, and so shows no traceback. As a daemon, it ends when we do.
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    with sender:
        forks.Process(target=_send, args=(find, receiver, sender), daemon=True).start()
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    with receiver:
        edit()
        try:
            found: list[Problem] = receiver.recv()
        except (EOFError, OSError):
            remedy = "It may have run out of memory. Render fewer resources at a time."
            raise failure(NOWHERE, "a worker process was killed", remedy, code="limit") from None
    return found


def _send(find: Find, receiver: "Connection", sender: "Connection") -> None:
    # If the parent is killed, sending must end this process, and not wait for ever.
    receiver.close()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        found = list(find())
    except Exception as error:
        found = list(problems_of(error))
    sender.send(found)
