"""`diff`: what changes between two renders, and which pods restart."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from render import codes, programs
from render.analysis import analyse_alone
from render.analysis.app import App
from render.apps import Renderer, apps_below, no_apps
from render.commands import recursive as many
from render.commands.rendering import render_app
from render.manifests.kinds import apply_order
from render.outputs import terminal
from render.problems import Failure, Place, Problem, failure
from render.reports.diff.compare import compare
from render.reports.diff.formats import FORMATS
from render.reports.diff.result import AppDiff, Diff
from render.sources.digests import Digests
from render.sources.files import KUSTOMIZATION_FILES, SUFFIXES
from render.sources.git import Checkout, checked_out
from render.sources.inputs import Inputs, read_paths
from render.sources.renderer import today


class _Side(NamedTuple):
    """OLD or NEW: an app, or under --recursive a folder of apps."""

    path: Path
    shown: Path  # as the user knows it
    renderer: Renderer
    checkout: Checkout | None = None  # if it is a revision


class _Read(NamedTuple):
    """One side's app, before it is known whether it is meant to be rendered."""

    inputs: Inputs
    renderer: Renderer
    lacks_config: bool


def run(
    old: str,
    new: str | None,
    path: Path | None,
    old_now: str | None,
    output: str,
    recursive: bool,
    config_file: Path | None,
    renderer: Renderer,
) -> None:
    """Print the differences, and exit with 1 if there are any. This needs no seed."""
    if not new and not old_now:
        raise click.UsageError("Give NEW, or --old-now to compare one input at two dates.")
    if recursive:
        many.refuse_config(config_file)
        if "-" in (old, new):
            raise click.UsageError("--recursive compares folders or revisions, and not stdin.")
    new, now = new or old, many.for_workers(renderer) if recursive else renderer.seedless()
    then = now._replace(today=today(old_now)) if old_now else now
    path = path or _default_path(old, new, config_file)
    name = new if os.path.lexists(new) else new.partition(":")[2] or str(path)
    with _opened(old, path, then) as before, _opened(new, path, now) as after:
        sides = before, after
        apps = _compare_all(sides) if recursive else [_compare_one(sides, name, config_file)]
    terminal.report(p.within(each.app) if recursive else p for each in apps for p in each.problems)
    result = Diff(apps, recursive)
    if text := FORMATS[output](result):
        terminal.show(text)
    if result.failed or result.changed:
        raise click.exceptions.Exit(2 if result.failed else 1)


def _default_path(old: str, new: str, config_file: Path | None) -> Path:
    """Choose the path for a bare revision: the one that the other side names."""
    named = [Path(name) for name in (old, new) if name != "-" and os.path.lexists(name)]
    return named[0] if named else config_file.parent if config_file else Path()


@contextmanager
def _opened(name: str, path: Path, renderer: Renderer) -> Iterator[_Side]:
    if name == "-" or Path(name).exists():
        yield _Side(Path(name), Path(name), renderer)
        return
    with checked_out(name, path) as checkout:
        shown = Path(name.partition(":")[2]) if ":" in name else path
        yield _Side(checkout.top / checkout.relative, shown, renderer, checkout)


def _compare_one(sides: tuple[_Side, _Side], name: str, config_file: Path | None) -> AppDiff:
    try:
        old, new = (_read_one(side, config_file) for side in sides)
        return _compare(sides, name, old, new)
    except Failure as failed:
        raise Failure(_in_revisions(sides, failed.problems)) from None


def _read_one(side: _Side, config_file: Path | None) -> _Read | None:
    """Read the app of a side. Return None for a revision that lacks the path."""
    if not (checkout := side.checkout):
        return _read(side, side.path, config_file)
    own_config = config_file and checkout.copy_of(config_file)
    checkout.fill(filter(None, (side.path, own_config)))
    if not side.path.exists():
        return None
    if own_config and own_config.exists():
        return _read(side, side.path, own_config)
    # A config that belongs in the app's folder, and is only in the work tree, is new.
    is_new = config_file is not None and checkout.copy_of(config_file.parent) == side.path
    return _read(side, side.path, config_file, config_is_new=is_new)


def _compare_all(sides: tuple[_Side, _Side]) -> list[AppDiff]:
    """Compare each app of either side. Only those that can read a changed file are rendered."""
    before, after = sides
    present = [side.path for side in sides if side.path.exists()]
    apps = sorted({app.relative_to(top) for top in present for app in apps_below(top)})
    if not apps:
        raise no_apps(str(after.shown))
    for side in sides:
        if side.checkout:
            side.checkout.fill(side.path / app for app in apps)
    reached = _reached(apps, sides) if before.renderer.today == after.renderer.today else apps
    results = many.for_each_app(partial(_compare_below, sides), reached, partial(_failed, sides))
    found = dict(zip(reached, results, strict=True))
    return [found.get(app) or AppDiff(str(after.shown / app), "unchanged") for app in apps]


def _reached(apps: list[Path], sides: tuple[_Side, _Side]) -> list[Path]:
    old, new = (
        Digests(side.checkout.top if side.checkout else programs.repository_of(side.path))
        for side in sides
    )
    return [app for app in apps if old.of(sides[0].path / app) != new.of(sides[1].path / app)]


def _compare_below(sides: tuple[_Side, _Side], app: Path) -> AppDiff:
    old, new = (_read(s, s.path / app) if _holds_input(s.path / app) else None for s in sides)
    return _compare(sides, str(sides[1].shown / app), old, new)


def _failed(sides: tuple[_Side, _Side], app: Path, problems: tuple[Problem, ...]) -> AppDiff:
    return AppDiff(str(sides[1].shown / app), "failed", problems=_in_revisions(sides, problems))


def _holds_input(folder: Path) -> bool:
    """Tell whether a folder holds manifests. Git may leave a removed app's folder behind."""
    names = [entry.name for entry in folder.iterdir()] if folder.is_dir() else []
    return any(name.lower().endswith(SUFFIXES) or name in KUSTOMIZATION_FILES for name in names)


def _read(
    side: _Side, path: Path, config_file: Path | None = None, *, config_is_new: bool = False
) -> _Read:
    inputs = read_paths([path], config_file, side.renderer)
    lacks_config = config_is_new or not inputs.config()
    is_readable = bool(inputs.resources) and not inputs.problems.failed
    return _Read(inputs, side.renderer, lacks_config and is_readable)


def _compare(
    sides: tuple[_Side, _Side], name: str, old: _Read | None, new: _Read | None
) -> AppDiff:
    """Render, analyse and compare an app. Raise what is wrong with the new side, or the old."""
    if old and new and old.lacks_config != new.lacks_config:
        # Beside a side that has a config, one without is what a cluster runs without us.
        configured = new if old.lacks_config else old
        rendered = render_app(configured.inputs, configured.renderer, name)
        apps: list[App | None] = [
            _in_place_of(rendered, each.inputs) if each.lacks_config else rendered
            for each in (new, old)
        ]
    else:
        apps = [each and render_app(each.inputs, each.renderer, name) for each in (new, old)]
    if not (either := apps[0] or apps[1]):
        raise failure(codes.EMPTY_INPUT, Place(), "neither revision holds that path")
    after, before = (analyse_alone(each or _in_place_of(either)) for each in apps)
    return compare(before, after).with_problems(partial(_in_revisions, sides))


def _in_place_of(app: App, inputs: Inputs | None = None) -> App:
    """Make an app of objects as they were written, or of none, in the same cluster as `app`."""
    resources = sorted(inputs.resources, key=apply_order) if inputs else []
    return replace(app, resources=resources, problems=(), is_rendered=False)


def _in_revisions(sides: tuple[_Side, _Side], problems: Iterable[Problem]) -> tuple[Problem, ...]:
    """Name each file by its revision, and not by its temporary copy."""
    for side in sides:
        problems = side.checkout.renamed(problems) if side.checkout else problems
    return tuple(problems)
