"""`preview`: certificates, trust, and what stays plaintext."""

from collections.abc import Sequence
from pathlib import Path

from render.apps import Renderer
from render.commands.rendering import render_paths
from render.commands.repository import apps_to_render
from render.outputs import terminal
from render.reports.preview.describe import FORMATS, certificates
from render.reports.preview.table import table


def run(
    paths: Sequence[Path],
    output: str,
    recursive: bool,
    config_file: Path | None,
    renderer: Renderer,
) -> None:
    """Print the preview in the format `output`. Needs no seed."""
    if recursive:
        from render.commands import preview_all  # slow to import

        preview_all.run(apps_to_render(paths, config_file), output, renderer)
        return
    rendered = render_paths(paths, config_file, renderer.seedless())
    terminal.report(rendered.problems)
    if output == "table":
        app = paths[0] if paths else config_file.parent if config_file else Path()
        terminal.show(table({str(app): certificates(rendered, renderer.today)}))
    else:
        terminal.show(FORMATS[output](rendered, renderer.today))
