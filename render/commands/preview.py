"""`preview`: certificates, trust, and what stays plaintext."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from render.analysis import AppAnalysis, analyse, analyse_alone
from render.analysis.app import App
from render.apps import Renderer
from render.commands.rendering import load_app
from render.outputs import terminal
from render.reports import build
from render.reports.preview.describe import describe
from render.reports.preview.formats import FORMATS
from render.reports.preview.result import AppPreview, Preview


class _Previewed(NamedTuple):
    app: str
    built: build.Build
    preview: AppPreview | None  # unless the app can't be rendered


def run(
    paths: Sequence[Path],
    output: str,
    recursive: bool,
    config_file: Path | None,
    renderer: Renderer,
) -> None:
    """Print the preview in the format `output`, and exit with 1 if an app can't be rendered."""
    if recursive:
        found = _preview_all(paths, config_file, renderer, together=output == "mermaid")
        terminal.report(p.within(each.app) for each in found for p in each.built.problems)
    else:
        name = str(paths[0] if paths else config_file.parent if config_file else Path())
        app = load_app(name, paths, config_file, renderer.seedless())
        app.stop_if_broken()
        found = [_preview_alone(app)]
        terminal.report(found[0].built.problems)
    previews = [each.preview for each in found if each.preview]
    terminal.show(FORMATS[output](Preview(previews, recursive)))
    if len(previews) < len(found):
        raise click.exceptions.Exit(1)


def _preview_all(
    paths: Sequence[Path], config_file: Path | None, renderer: Renderer, *, together: bool
) -> list[_Previewed]:
    """Preview each app on its own, or `together` with the calls between apps."""
    from render.commands.recursive import render_apps  # slow to import

    if not together:
        return render_apps(paths, config_file, renderer, _preview_alone)
    apps = render_apps(paths, config_file, renderer, _unchanged)
    return list(map(_preview, analyse(apps).apps))


def _unchanged(app: App) -> App:
    return app


def _preview_alone(app: App) -> _Previewed:
    return _preview(analyse_alone(app))


def _preview(analysed: AppAnalysis) -> _Previewed:
    app = analysed.app
    preview = describe(analysed, app.settings) if app.settings else None
    return _Previewed(app.name, build.report(analysed), preview)
