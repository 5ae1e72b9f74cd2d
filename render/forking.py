"""A second core for one large app."""

import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Result = TypeVar("Result")


def can_fork() -> bool:
    """A fork is unsafe on macOS, and beside other threads, as in a worker of `--recursive`."""
    return sys.platform == "linux" and threading.active_count() == 1


def find_while(find: Callable[[], Result], edit: Callable[[], None]) -> Result:
    """Run both at once, `find` in a fork. Its result must not depend on what `edit` changes.

    If the fork can't start, fails or is killed, `find` runs here. So it adds no way to fail.
    """
    import multiprocessing  # slow to import, and few apps are large

    forks = multiprocessing.get_context("fork")
    receiver, sender = forks.Pipe(duplex=False)
    # The fork never sees Ctrl-C, and so shows no traceback. Python ends a daemon as it exits.
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    with sender, suppress(OSError):
        forks.Process(target=_send, args=(find, receiver, sender), daemon=True).start()
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    with receiver:
        edit()
        with suppress(EOFError, OSError):
            found: Result = receiver.recv()
            return found
    return find()


def _send(find: Callable[[], object], receiver: "Connection", sender: "Connection") -> None:
    receiver.close()  # or, if the parent is killed, sending would wait for ever
    with suppress(Exception):
        sender.send(find())
