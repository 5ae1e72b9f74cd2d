"""From paths to a validated render, for every command that needs one."""

from collections.abc import Sequence
from pathlib import Path

from render import config
from render.manifests.resource import Resource
from render.pipeline import Rendered
from render.problems import Failure, Problem
from render.shapes import require
from render.sources.inputs import read_paths
from render.sources.renderer import Renderer


def render_paths(paths: Sequence[Path], config_file: Path | None, renderer: Renderer) -> Rendered:
    """Read one app, render it, and run the validators that it lists."""
    inputs = read_paths(paths, config_file, renderer)
    rendered = renderer.render(inputs.resources, inputs.config(), inputs.problems)
    warnings = [
        w for each in inputs.validators for w in validate(each, rendered.resources, renderer)
    ]
    return rendered._replace(problems=(*rendered.problems, *warnings))


def validate(validator: Resource, resources: list[Resource], renderer: Renderer) -> list[Problem]:
    """Audit `resources` as a TLSCheck asks. Returns the warnings, and fails on a fault."""
    from render.audit.check import check  # slow to import, and most apps list no validator

    require(config.CHECK, validator.root)
    days = validator["spec"]["expiresWithin"]
    within = days.value if days else config.EXPIRES_WITHIN
    found = check(resources, renderer.today, within, renderer.overrides.namespace)
    if faults := [problem for problem in found if problem.severity == "error"]:
        raise Failure(faults)
    return [problem for problem in found if problem.severity == "warning"]
