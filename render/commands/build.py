"""`build`: the rendered manifests, on stdout or in a folder."""

from collections.abc import Sequence
from pathlib import Path

import click

from render import codes
from render.apps import Renderer
from render.commands.rendering import render_paths
from render.manifests import writer
from render.outputs import secrets, terminal
from render.problems import Place, failure


def run(
    paths: Sequence[Path],
    out: Path | None,
    check: bool,
    only_secrets: bool,
    config_file: Path | None,
    renderer: Renderer,
) -> None:
    """Print the render, write it to `out`, or with `check` fail if `out` is stale."""
    if check and not out:
        raise click.UsageError("--check needs --out.")
    if only_secrets and out:
        raise click.UsageError("--only-secrets prints, and does not go with --out.")
    renderer = renderer._replace(disk=renderer.disk._replace(output=out))
    rendered = render_paths(paths, config_file, renderer)
    if not out:
        resources = secrets.only_ours(rendered) if only_secrets else secrets.written(rendered)
        terminal.report(rendered.problems)
        terminal.write(writer.dump_all(resource.body for resource in resources))
        return
    from render.outputs import folder  # slow to import, and stdout needs none of it

    changes = folder.compare(out, rendered) if check else folder.write(out, rendered)
    terminal.report(rendered.problems)
    if not check:
        terminal.tell(f"{out}: {len(changes.changed)} files written, {len(changes.stale)} removed")
    elif differences := changes.differences():
        lines = [*differences[: terminal.MAX_SHOWN], "Run this again without --check."]
        raise failure(codes.STALE_OUTPUT, Place(str(out)), "is stale", "\n  ".join(lines))
