"""The same work for many apps, on every core."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from render import codes
from render.outputs import terminal
from render.problems import NOWHERE, Problem, failure, problems_of

MAX_WORKERS = 8  # a container sees all the cores of its host, and each worker takes memory
Result = TypeVar("Result")


def for_each_app(
    work: Callable[[Path], Result],
    apps: list[Path],
    if_broken: Callable[[Path, tuple[Problem, ...]], Result],
) -> Iterator[Result]:
    """The results, in the order of `apps`. For one whose `work` raises, that of `if_broken`.

    The functions and their results are pickled.
    """
    workers = max(1, min(len(apps), os.cpu_count() or 1, MAX_WORKERS))
    pool = ProcessPoolExecutor(workers, initializer=_start_worker)
    try:
        results = pool.map(partial(_attempt, work, if_broken), apps)
        for _, result in zip(terminal.progress(apps), results, strict=True):
            yield result
    except BrokenExecutor:
        remedy = "It may have run out of memory. Name a folder with fewer apps."
        raise failure(codes.LIMIT, NOWHERE, "a worker process was killed", remedy) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _attempt(
    work: Callable[[Path], Result],
    if_broken: Callable[[Path, tuple[Problem, ...]], Result],
    app: Path,
) -> Result:
    try:
        return work(app)
    except Exception as error:
        return if_broken(app, problems_of(error))
    finally:
        gc.collect(0)  # the collector is off, so this looks only at what the app left


def _start_worker() -> None:
    gc.disable()
    gc.freeze()
    os.environ.setdefault("GOMAXPROCS", "1")  # for kustomize and Helm: each core has its worker
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops us, with no traceback
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool's workers would wait for ever on a parent that was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
        threading.main_thread().join(1)  # it ends its kustomize or Helm first
        os._exit(1)
