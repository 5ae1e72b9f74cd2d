"""`preview`: certificates, trust, and what stays plaintext."""

from collections.abc import Sequence
from pathlib import Path

import click

from render.analysis import analyse, analyse_alone
from render.apps import Renderer
from render.commands.rendering import render_app
from render.outputs import terminal
from render.reports import build
from render.reports.preview.describe import describe
from render.reports.preview.formats import FORMATS
from render.reports.preview.result import Preview
from render.sources.inputs import read_paths


def run(
    paths: Sequence[Path],
    output: str,
    recursive: bool,
    config_file: Path | None,
    renderer: Renderer,
) -> None:
    """Print the preview in the format `output`, and exit with 1 if an app can't be built."""
    if recursive:
        from render.commands.recursive import render_apps  # slow to import

        apps = render_apps(paths, config_file, renderer)
    else:
        name = str(paths[0] if paths else config_file.parent if config_file else Path())
        renderer = renderer.seedless()
        apps = [render_app(read_paths(paths, config_file, renderer), renderer, name)]
    # Only the graph shows calls between apps. Other formats show each app as `preview` of it does.
    analysed = analyse(apps).apps if output == "mermaid" else list(map(analyse_alone, apps))
    builds = {each.app.name: build.report(each) for each in analysed}
    if recursive:
        terminal.report(each.within(app) for app in builds for each in builds[app].problems)
    else:
        terminal.report(builds[name].stop_on_error())
    previews = [describe(each, each.app.settings) for each in analysed if each.app.settings]
    terminal.show(FORMATS[output](Preview(previews, recursive)))
    if any(each.failed for each in builds.values()):
        raise click.exceptions.Exit(1)
