"""`check`: an audit of manifests as they stand."""

from collections.abc import Sequence
from pathlib import Path

import click

from render import annotations
from render.audit import check as audit
from render.config.reading import Overrides
from render.outputs import terminal
from render.problems import Place
from render.sources.inputs import read_paths
from render.sources.keys import Keys
from render.sources.renderer import Renderer, today


def run(
    paths: Sequence[Path], output: str, expires_within: str, namespace: str | None, now: str | None
) -> None:
    """Print the findings in the format `output`, and exit with 1 on a fault."""
    if not (days := expires_within.removesuffix("d")).isdecimal() or len(days) > 5:
        raise click.BadParameter("give a number of days.", param_hint="--expires-within")
    renderer = Renderer(Overrides(), Keys(None), today(now))
    inputs = read_paths(paths, None, renderer, renders=False)
    if inputs.config() and not any(map(annotations.is_rendered, inputs.resources)):
        remedy = "Run: tls-render build PATH | tls-render check -"
        inputs.problems.warn(Place(), "this input has a config, but is not rendered yet", remedy)
    if not inputs.resources and not inputs.problems.failed:
        inputs.problems.error(Place(), "the input holds no Kubernetes objects")
    inputs.problems.stop_on_error()
    found = [*inputs.problems, *audit.check(inputs.resources, renderer.today, int(days), namespace)]
    terminal.show(audit.FORMATS[output](found, len(inputs.resources)))
    if any(problem.severity == "error" for problem in found):
        raise click.exceptions.Exit(1)
