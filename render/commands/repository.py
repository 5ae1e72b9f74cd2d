"""What the commands share under --recursive."""

from collections.abc import Sequence
from pathlib import Path

import click

from render.apps import Renderer, find_apps


def apps_to_render(paths: Sequence[Path], config_file: Path | None) -> list[Path]:
    """The apps under `paths`, if the other options go with --recursive."""
    refuse_config(config_file)
    return find_apps(paths)


def refuse_config(config_file: Path | None) -> None:
    """Fail if one config is named for all apps."""
    if config_file:
        raise click.UsageError("--config does not go with --recursive: each app has its own.")


def for_workers(renderer: Renderer) -> Renderer:
    """It needs no seed, and leaves the terminal to the count of apps."""
    return renderer.seedless()._replace(progress=iter, remembers=True)
