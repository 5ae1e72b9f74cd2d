"""`diff`: what changes between two renders, and which pods restart."""

import os
from pathlib import Path
from typing import NamedTuple

import click

from render.audit import diff_text
from render.audit.diff import compare
from render.commands.rendering import render_inputs
from render.manifests.kinds import apply_order
from render.manifests.resource import Resource
from render.outputs import terminal
from render.pipeline import Rendered
from render.problems import Failure, Place, failure
from render.sources.git import render_revision
from render.sources.inputs import read_paths
from render.sources.renderer import Renderer, copies, today


def run(
    old: str,
    new: str | None,
    path: Path | None,
    old_now: str | None,
    config_file: Path | None,
    renderer: Renderer,
) -> None:
    """Print the differences, and exit with 1 if there are any. Needs no seed."""
    if not new and not old_now:
        raise click.UsageError("Give NEW, or --old-now to compare one input at two dates.")
    renderer, path = renderer.seedless(), path or _default_path(old, new or old, config_file)
    then = renderer._replace(today=today(old_now)) if old_now else renderer
    sides = _read(old, path, config_file, then), _read(new or old, path, config_file, renderer)
    before, after = _rendered(*sides), _rendered(*reversed(sides))
    if not (either := after or before):
        raise failure(Place(), "neither revision holds that path")
    terminal.report(either.problems)
    nothing = either._replace(resources=[])
    if found := compare(before or nothing, after or nothing):
        terminal.show("\n".join(diff_text.lines(found)))
        raise click.exceptions.Exit(1)


def _default_path(old: str, new: str, config_file: Path | None) -> Path:
    """A bare revision is compared at the path that the other side names."""
    named = [Path(name) for name in (old, new) if name != "-" and os.path.lexists(name)]
    return named[0] if named else config_file.parent if config_file else Path()


class _Side(NamedTuple):
    """One of the two. Whether it is meant to be rendered can depend on the other."""

    as_written: list[Resource]  # only if it has no config
    result: Rendered | Failure


def _read(name: str, path: Path, config_file: Path | None, renderer: Renderer) -> _Side | None:
    """None if it is a revision that lacks the path."""
    is_path = name == "-" or Path(name).exists()
    unconfigured: list[Resource] = []

    def render(app: Path, its_config: Path | None) -> Rendered:
        inputs = read_paths([app], its_config, renderer)
        # A revision borrows the work tree's config when it lacks that file of its own.
        is_borrowed = not is_path and its_config is config_file and _is_beside(config_file, path)
        if (is_borrowed or not inputs.config()) and not inputs.problems.failed:
            unconfigured.extend(copies(inputs.resources))
        return render_inputs(inputs)

    result: Rendered | Failure | None
    try:
        result = (
            render(Path(name), config_file)
            if is_path
            else render_revision(name, path, config_file, render)
        )
    except Failure as failed:
        result = failed
    return _Side(unconfigured, result) if result else None


def _is_beside(config_file: Path | None, app: Path) -> bool:
    return config_file is not None and config_file.parent.resolve() == app.resolve()


def _rendered(side: _Side | None, other: _Side | None) -> Rendered | None:
    """Beside a side that has a config, one without is what a cluster runs without us."""
    if side and side.as_written and other and not other.as_written:
        resources = sorted(side.as_written, key=apply_order)
        return _result(other)._replace(resources=resources, problems=())
    return _result(side) if side else None


def _result(side: _Side) -> Rendered:
    if isinstance(side.result, Failure):
        raise side.result
    return side.result
