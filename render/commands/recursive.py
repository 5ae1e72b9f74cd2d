"""What the commands share under --recursive: the same work for many apps, on every core."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from datetime import date
from functools import partial
from pathlib import Path
from typing import TypeVar

import click

from render import codes
from render.analysis.app import App
from render.apps import Renderer, find_apps
from render.commands.rendering import load_app
from render.commands.repository import beside, load_folder, unread_folder
from render.outputs import terminal
from render.problems import NOWHERE, Problem, failure, problems_of
from render.sources.environments import Placed

MAX_WORKERS = 8  # a container sees all the cores of its host, and each worker takes memory
Item = TypeVar("Item")
Result = TypeVar("Result")


def refuse_config(config_file: Path | None) -> None:
    """Fail if one config is named for all apps."""
    if config_file:
        raise click.UsageError("--config does not go with --recursive: each app has its own.")


def for_workers(renderer: Renderer) -> Renderer:
    """Return a renderer that needs no seed, and leaves the terminal to the count of apps."""
    return renderer.seedless()._replace(progress=iter, remembers=True)


def render_apps(
    paths: Sequence[Path],
    config_file: Path | None,
    renderer: Renderer,
    then: Callable[[App], Result],
) -> list[Result]:
    """Render each app under `paths`, and hand it to `then` in the same worker.

    An app that can't be rendered holds only its problems.
    """
    refuse_config(config_file)
    work = partial(_render, for_workers(renderer), then)
    return list(for_each_app(work, find_apps(paths), partial(_broken, renderer.today, then)))


def read_folders(paths: Sequence[Path], apps: list[App], renderer: Renderer) -> list[App]:
    """Read what else is under `paths`: the folders with no config that none of `apps` reads."""
    folders = list(beside(paths, (Path(each.name) for each in apps)).items())
    work = partial(_read_folder, for_workers(renderer))
    return list(for_each_app(work, folders, partial(_unread, renderer.today)))


def _read_folder(renderer: Renderer, named: tuple[str, Placed]) -> App:
    return load_folder(*named, renderer)


def _unread(today: date, named: tuple[str, Placed], problems: tuple[Problem, ...]) -> App:
    return unread_folder(named[0], today, problems)


def _render(renderer: Renderer, then: Callable[[App], Result], folder: Path) -> Result:
    return then(load_app(str(folder), [folder], None, renderer))


def _broken(
    today: date, then: Callable[[App], Result], folder: Path, problems: tuple[Problem, ...]
) -> Result:
    return then(App(str(folder), today, problems=problems))


def for_each_app(
    work: Callable[[Item], Result],
    apps: list[Item],
    if_broken: Callable[[Item, tuple[Problem, ...]], Result],
) -> Iterator[Result]:
    """Yield the result of `work` for each app in order, or of `if_broken` where that raises.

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
    work: Callable[[Item], Result],
    if_broken: Callable[[Item, tuple[Problem, ...]], Result],
    app: Item,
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
    """End this worker with its parent. It would wait for ever on one that was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
        threading.main_thread().join(1)  # it ends its kustomize or Helm first
        os._exit(1)
