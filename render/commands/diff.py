"""`diff`: what changes between two renders, and which pods restart."""

import os
from pathlib import Path

import click

from render.audit.diff import describe
from render.commands.rendering import render_paths
from render.outputs import terminal
from render.pipeline import Rendered
from render.problems import Place, failure
from render.sources.git import render_revision
from render.sources.renderer import Renderer, today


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
    before = _render_at(old, path, config_file, then)
    after = _render_at(new or old, path, config_file, renderer)
    if not (either := after or before):
        raise failure(Place(), "neither revision holds that path")
    terminal.report(either.problems)
    nothing = either._replace(resources=[])
    if lines := describe(before or nothing, after or nothing):
        terminal.show("\n".join(lines))
        raise click.exceptions.Exit(1)


def _default_path(old: str, new: str, config_file: Path | None) -> Path:
    """A bare revision is compared at the path that the other side names."""
    named = [Path(name) for name in (old, new) if name != "-" and os.path.lexists(name)]
    return named[0] if named else config_file.parent if config_file else Path()


def _render_at(
    name: str, path: Path, config_file: Path | None, renderer: Renderer
) -> Rendered | None:
    def render(app: Path, its_config: Path | None) -> Rendered:
        return render_paths([app], its_config, renderer)

    if name == "-" or Path(name).exists():
        return render(Path(name), config_file)
    return render_revision(name, path, config_file, render)
