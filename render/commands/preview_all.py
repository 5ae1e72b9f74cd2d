"""`preview --recursive`: the previews of many apps, as one document."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click

from render.analysis.app import App
from render.apps import Renderer
from render.commands.parallel import for_each_app
from render.commands.rendering import render_paths
from render.commands.repository import for_workers
from render.outputs import terminal
from render.problems import Problem, mask
from render.reports.preview import describe as preview
from render.reports.preview import graph as app_graph
from render.reports.preview.table import table

_AS_DATA = {"json": preview.outline, "table": preview.certificates}  # joined before they are text


class _Previewed(NamedTuple):
    folder: Path
    problems: tuple[Problem, ...]
    part: Any = None  # what its format needs of it, unless it can't be rendered


def run(folders: list[Path], output: str, renderer: Renderer) -> None:
    """Print what can be rendered. Exit with 1 if an app can't."""
    work = partial(_preview, output, for_workers(renderer))
    found = list(for_each_app(work, folders, _Previewed))
    terminal.report(each.within(str(app.folder)) for app in found for each in app.problems)
    parts = {str(app.folder): app.part for app in found if app.part is not None}
    terminal.show(_JOINS[output](parts))
    if len(parts) < len(found):
        raise click.exceptions.Exit(1)


def _preview(output: str, renderer: Renderer, folder: Path) -> _Previewed:
    rendered = render_paths([folder], None, renderer)
    if output == "mermaid":
        return _Previewed(folder, rendered.problems, App.of(str(folder), rendered))
    describe = _AS_DATA.get(output) or preview.FORMATS[output]
    return _Previewed(folder, rendered.problems, describe(rendered, renderer.today))


def _text(parts: dict[str, str]) -> str:
    headings = (click.style(f"==> {mask(app)}", bold=True) for app in parts)
    return "\n\n".join(f"{a}\n\n{b}" for a, b in zip(headings, parts.values(), strict=True))


def _json(parts: dict[str, Any]) -> str:
    return json.dumps({"apps": [{"app": app} | each for app, each in parts.items()]}, indent=2)


def _yaml(parts: dict[str, str]) -> str:
    return "\n---\n".join(f"# {json.dumps(app)}\n{text}" for app, text in parts.items())


_JOINS: dict[str, Callable[[dict[str, Any]], str]] = {
    "text": _text,
    "json": _json,
    "yaml": _yaml,
    "table": table,
    "mermaid": lambda parts: app_graph.mermaid(list(parts.values())),
}
