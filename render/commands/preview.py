"""`preview`: certificates, trust, and what stays plaintext."""

from collections.abc import Sequence
from pathlib import Path

from render.audit.preview import FORMATS
from render.commands.rendering import render_paths
from render.outputs import terminal
from render.sources.renderer import Renderer


def run(paths: Sequence[Path], output: str, config_file: Path | None, renderer: Renderer) -> None:
    """Print the preview in the format `output`. Needs no seed."""
    rendered = render_paths(paths, config_file, renderer.seedless())
    terminal.report(rendered.problems)
    terminal.show(FORMATS[output](rendered, renderer.today))
