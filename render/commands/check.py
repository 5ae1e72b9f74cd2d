"""`check`: an audit of manifests, as they stand or once rendered."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from render import annotations
from render.audit import check as audit
from render.audit import weighing
from render.commands.rendering import render_paths
from render.config.settings import CONFIG
from render.manifests.resource import Node, Resource
from render.outputs import terminal
from render.problems import Place, Problem, merged
from render.shapes import require
from render.sources.inputs import read_paths
from render.sources.renderer import Renderer


class _Subject(NamedTuple):
    resources: list[Resource]
    problems: list[Problem]  # of reading or rendering them
    spec: Node  # of the config, if there is one
    namespace: str | None


def run(
    paths: Sequence[Path],
    output: str,
    expires_within: str,
    render: bool,
    config_file: Path | None,
    renderer: Renderer,
) -> None:
    """Print the findings in the format `output`, and exit with 1 on a fault."""
    if not (days := expires_within.removesuffix("d")).isdecimal() or len(days) > 5:
        raise click.BadParameter("give a number of days.", param_hint="--expires-within")
    if not render and (renderer.overrides.platform or renderer.overrides.issuer):
        raise click.UsageError("--platform and --issuer need --render.")
    resources, earlier, spec, namespace = (_rendered if render else _read)(
        paths, config_file, renderer
    )
    listed = spec["podTemplates"].value or ()
    found = merged(earlier, audit.check(resources, renderer.today, int(days), namespace, listed))
    found = weighing.not_accepted(found, spec["accept"], namespace or spec["namespace"].text)
    if renderer.strict or spec["strict"].value:
        found = weighing.made_strict(found)
    terminal.show(audit.FORMATS[output](found, len(resources)))
    if any(problem.severity == "error" for problem in found):
        raise click.exceptions.Exit(1)


def _rendered(paths: Sequence[Path], config_file: Path | None, renderer: Renderer) -> _Subject:
    resources, settings, problems = render_paths(paths, config_file, renderer.seedless())
    return _Subject(resources, list(problems), settings.at, settings.namespace)


def _read(paths: Sequence[Path], config_file: Path | None, renderer: Renderer) -> _Subject:
    inputs = read_paths(paths, config_file, renderer, renders=False)
    given, problems = inputs.config(), inputs.problems
    spec = (given.resource if given else Resource({}))["spec"]
    if spec["accept"] or spec["strict"] or spec["podTemplates"]:
        require(CONFIG, spec.resource.root)
    if given and not config_file and not any(map(annotations.is_rendered, inputs.resources)):
        message = "this input has a config, but is not rendered yet"
        problems.warn(Place(), message, "Add --render.", code="not-rendered")
    if not inputs.resources and not problems.failed:
        problems.error(Place(), "the input holds no Kubernetes objects")
    problems.stop_on_error()
    return _Subject(inputs.resources, list(problems), spec, renderer.overrides.namespace)
