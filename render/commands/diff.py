"""`diff`: what changes between two renders, and which pods restart."""

import os
from functools import partial
from pathlib import Path

import click

from render.analysis import analyse_alone
from render.apps import Renderer
from render.commands import diff_sides
from render.commands import recursive as many
from render.commands.diff_all import compare_all
from render.commands.diff_sides import Read, Side, Sides, in_revisions, opened
from render.commands.repository import config_of
from render.outputs import terminal
from render.problems import Failure
from render.reports.diff.compare import compare
from render.reports.diff.formats import FORMATS
from render.reports.diff.result import Diff
from render.sources.renderer import today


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
    with opened(old, path, then) as before, opened(new, path, now) as after:
        sides = before, after
        result = compare_all(sides) if recursive else _compare_one(sides, name, config_file)
    terminal.report(p.within(e.app) if recursive else p for e in result.apps for p in e.problems)
    if text := FORMATS[output](result):
        terminal.show(text)
    if result.failed or result.changed:
        raise click.exceptions.Exit(2 if result.failed else 1)


def _default_path(old: str, new: str, config_file: Path | None) -> Path:
    """Choose the path for a bare revision: the one that the other side names."""
    named = [Path(name) for name in (old, new) if name != "-" and os.path.lexists(name)]
    return named[0] if named else config_file.parent if config_file else Path()


def _compare_one(sides: Sides, name: str, config_file: Path | None) -> Diff:
    try:
        old, new = (_read(side, other, config_file) for side, other in (sides, sides[::-1]))
        before, after = map(analyse_alone, diff_sides.rendered(name, old, new))
    except Failure as failed:
        raise Failure(in_revisions(sides, failed.problems)) from None
    return Diff([compare(before, after).with_problems(partial(in_revisions, sides))])


def _read(side: Side, other: Side, config_file: Path | None) -> Read | None:
    """Read the app of a side. Return None for a revision that lacks the path."""
    checkout, own_config = side.checkout, config_file
    if checkout:
        own_config = config_file and checkout.copy_of(config_file)
        checkout.fill(filter(None, (side.path, own_config)))
        if not side.path.exists():
            return None
        if own_config and own_config.exists():
            return diff_sides.read(side, side.path, own_config)
    # A config that belongs in the app's folder, and is only in the work tree, is new.
    is_new = bool(checkout and config_file and checkout.copy_of(config_file.parent) == side.path)
    theirs = config_of(other.path)
    if (is_new or not config_file) and diff_sides.needs_config(side.path, theirs):
        if checkout:
            checkout.fill(diff_sides.inputs_named(side.path, theirs))
        return diff_sides.read_as_named(side, side.path, theirs)
    return diff_sides.read(side, side.path, config_file, config_is_new=is_new)
