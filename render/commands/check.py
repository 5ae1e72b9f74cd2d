"""`check`: an audit of manifests, as they stand or once rendered."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from render import annotations, codes
from render.analysis import objects as audit
from render.apps import Renderer
from render.commands.rendering import render_paths
from render.commands.repository import apps_to_render
from render.config.settings import CONFIG, Settings
from render.manifests.resource import Node, Resource
from render.outputs import terminal
from render.problems import Failure, Place, Problem, merged
from render.reports import accept as weighing
from render.reports.check import FORMATS, Report
from render.shapes import require
from render.sources.inputs import read_paths
from render.sources.locate import located


class _Subject(NamedTuple):
    resources: list[Resource]
    problems: list[Problem]  # of reading or rendering them
    spec: Node  # of the config, if there is one
    namespace: str | None
    used: Mapping[Resource, Settings] = {}


def run(
    paths: Sequence[Path],
    output: str,
    expires_within: str,
    render: bool,
    recursive: bool,
    config_file: Path | None,
    renderer: Renderer,
) -> None:
    """Print the findings in the format `output`, and exit with 1 on a fault."""
    if not (days := expires_within.removesuffix("d")).isdecimal() or len(days) > 5:
        raise click.BadParameter("give a number of days.", param_hint="--expires-within")
    if not (render or recursive) and (renderer.overrides.platform or renderer.overrides.issuer):
        raise click.UsageError("--platform and --issuer need --render.")
    if recursive:
        from render.commands import check_all  # slow to import

        reports = check_all.reports(apps_to_render(paths, config_file), int(days), renderer)
    else:
        read = partial(_rendered if render else _read, paths, config_file)
        reports = [(_for_scanning if output == "sarif" else _report)(read, int(days), renderer)]
    terminal.show(FORMATS[output](reports))
    if any(each.severity == "error" for report in reports for each in report.problems):
        raise click.exceptions.Exit(1)


def _report(read: Callable[[Renderer], _Subject], days: int, renderer: Renderer) -> Report:
    resources, earlier, spec, namespace, used = read(renderer)
    listed = spec["podTemplates"].value or ()
    found = merged(earlier, audit.check(resources, renderer.today, days, namespace, listed, used))
    return Report(weighing.for_check(found, spec, namespace, strict=renderer.strict), resources)


def _for_scanning(read: Callable[[Renderer], _Subject], days: int, renderer: Renderer) -> Report:
    """Each problem has a source file, and input that can't be read is a finding too."""
    files: list[Path] = []
    try:
        report = _report(read, days, renderer._replace(disk=renderer.disk._replace(log=files)))
    except Failure as failed:
        report = Report(list(failed.problems), [])
    first = next(map(str, filter(Path.is_file, files)), "")
    return report._replace(problems=located(report.problems, report.resources, files), file=first)


def _rendered(paths: Sequence[Path], config_file: Path | None, renderer: Renderer) -> _Subject:
    resources, settings, problems, catalog = render_paths(paths, config_file, renderer.seedless())
    return _Subject(resources, list(problems), settings.at, settings.namespace, catalog.used)


def _read(paths: Sequence[Path], config_file: Path | None, renderer: Renderer) -> _Subject:
    inputs = read_paths(paths, config_file, renderer, renders=False)
    given, problems = inputs.config(), inputs.problems
    spec = (given.resource if given else Resource({}))["spec"]
    if spec["accept"] or spec["strict"] or spec["podTemplates"]:
        require(CONFIG, spec.resource.root)
    if given and not config_file and not any(map(annotations.is_rendered, inputs.resources)):
        message = "this input has a config, but is not rendered yet"
        problems.add(codes.NOT_RENDERED, Place(), message, "Add --render.")
    if not inputs.resources and not problems.failed:
        problems.add(codes.EMPTY_INPUT, Place(), "the input holds no Kubernetes objects")
    problems.stop_on_error()
    # A render leaves the namespace out of what it does not edit, but all go to the same one.
    ours = {each.namespace for each in inputs.resources if annotations.is_rendered(each)} - {""}
    named = renderer.overrides.namespace or spec["namespace"].text
    namespace = named or (ours.pop() if len(ours) == 1 else None)
    return _Subject(inputs.resources, list(problems), spec, namespace)
