"""The arguments and options that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from render.apps import Renderer
from render.config import settings
from render.config.reading import Overrides
from render.outputs import terminal
from render.sources import keys
from render.sources.renderer import cluster_apis, today

Command = Callable[..., None]

PATH = click.Path(path_type=Path, allow_dash=True)
paths = click.argument("paths", metavar="[PATH]...", nargs=-1, type=PATH)
namespace = click.option("--namespace", "-n", help="For resources that name none.")
issuer = click.option("--issuer", type=click.Choice(settings.ISSUER_TYPE.choices))
seed_file = click.option("--seed-file", type=PATH, help="Default: TLS_RENDER_SEED_FILE.")
strict = click.option("--strict", is_flag=True, default=None, help="Fail on warnings too.")
recursive = click.option("--recursive", is_flag=True, help="Every app at or below that folder.")


def formats(*names: str) -> Callable[[Command], Command]:
    """Return the option --output, with the first of `names` as its default."""
    return click.option("--output", "-o", type=click.Choice(names), default=names[0])


def out(text: str, *, required: bool = False) -> Callable[[Command], Command]:
    """Return the option --out, with `text` as its help."""
    return click.option(
        "--out", metavar="DIR", type=PATH, callback=_no_dash, required=required, help=text
    )


def _no_dash(context: click.Context, option: click.Parameter, folder: Path | None) -> Path | None:
    if folder == Path("-"):
        raise click.BadParameter("name a folder: - does not mean stdout here.")
    return folder


def common(command: Command) -> Command:
    """Add the options of every command that renders, as `renderer` and `config_file`."""

    @click.option(
        "--config", "config_file", type=PATH, help="The TLSRender file. Default: the input's."
    )
    @namespace
    @click.option("--platform", type=click.Choice(settings.PLATFORM.choices))
    @issuer
    @seed_file
    @click.option("--now", metavar="DATE", help="Act as on this date. Default: TLS_RENDER_NOW.")
    @functools.wraps(command)
    def with_renderer(**given: Any) -> None:
        chosen = {name: given.pop(name) for name in ("namespace", "platform", "issuer")}
        overrides = Overrides(**chosen, apis=cluster_apis())
        own, day = keys.from_environment(given.pop("seed_file")), today(given.pop("now"))
        is_strict = given.pop("strict", None)
        renderer = Renderer(overrides, own, day, progress=terminal.progress, strict=is_strict)
        command(renderer=renderer, **given)

    return with_renderer
