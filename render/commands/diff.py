"""`diff`: what changes between two renders, and which pods restart."""

import os
from pathlib import Path

import click

from render.apps import Renderer
from render.commands.comparing import compare_sides, read_side
from render.commands.repository import refuse_config
from render.outputs import terminal
from render.reports.diff import formats as diff_report
from render.reports.diff import text as diff_text
from render.reports.diff.markdown import markdown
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
    """Print the differences, and exit with 1 if there are any. Needs no seed."""
    if not new and not old_now:
        raise click.UsageError("Give NEW, or --old-now to compare one input at two dates.")
    new, renderer = new or old, renderer.seedless()
    path = path or _default_path(old, new, config_file)
    then = renderer._replace(today=today(old_now)) if old_now else renderer
    if recursive:
        from render.commands import diff_all  # slow to import

        refuse_config(config_file)
        apps = diff_all.diffs(old, new, path, then, renderer)
        terminal.report(problem.within(each.app) for each in apps for problem in each.problems)
    else:
        sides = read_side(old, path, config_file, then), read_side(new, path, config_file, renderer)
        name = new if os.path.lexists(new) else new.partition(":")[2] or str(path)
        apps = [compare_sides(name, *sides)]
        terminal.report(apps[0].problems)
    if output != "text":
        terminal.show((markdown if output == "markdown" else diff_report.as_json)(apps))
    elif any(each.diff for each in apps):
        text = diff_report.text(apps) if recursive else "\n".join(diff_text.lines(apps[0].diff))
        terminal.show(text)
    if any(each.status == "failed" for each in apps):
        raise click.exceptions.Exit(2)
    if any(each.diff for each in apps):
        raise click.exceptions.Exit(1)


def _default_path(old: str, new: str, config_file: Path | None) -> Path:
    """A bare revision is compared at the path that the other side names."""
    named = [Path(name) for name in (old, new) if name != "-" and os.path.lexists(name)]
    return named[0] if named else config_file.parent if config_file else Path()
