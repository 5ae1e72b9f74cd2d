"""From paths to a validated render, for every command that needs one."""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path

from render import config
from render.audit import weighing
from render.config.settings import Settings
from render.manifests.resource import Node, Resource
from render.pipeline import Rendered
from render.problems import Failure, Problem, merged
from render.shapes import require
from render.sources.inputs import Inputs, read_paths
from render.sources.renderer import Renderer


def render_paths(paths: Sequence[Path], config_file: Path | None, renderer: Renderer) -> Rendered:
    """Read one app, render it, and run the validators that it lists."""
    return render_inputs(read_paths(paths, config_file, renderer))


def render_inputs(inputs: Inputs) -> Rendered:
    """Render an app that was read, and run the validators that it lists."""
    renderer = inputs.renderer
    rendered = renderer.render(inputs.resources, inputs.config(), inputs.problems)
    spec = rendered.settings.at
    warnings = [
        w for each in inputs.validators for w in validate(each, rendered.resources, spec, renderer)
    ]
    return weighed(rendered._replace(problems=tuple(merged(rendered.problems, warnings))), renderer)


def weighed(rendered: Rendered, renderer: Renderer) -> Rendered:
    """Without the problems that the config accepts. Under `strict`, fails on any other warning."""
    settings = rendered.settings
    accept, namespace = settings.at["accept"], settings.namespace
    found = weighing.not_accepted(rendered.problems, accept, namespace)
    if idle := weighing.unused(accept, rendered.problems, namespace):  # they may be for `check`
        audited = _check(
            rendered.resources,
            renderer.today,
            config.EXPIRES_WITHIN,
            namespace,
            settings.at,
            rendered.used,
        )
        found += (
            Problem("warning", entry.place(), "matches nothing", "Remove it.", "unused-accept")
            for entry in weighing.unused(idle, audited, namespace)
        )
    if settings.strict if renderer.strict is None else renderer.strict:
        found = weighing.made_strict(found)
    if any(each.severity == "error" for each in found):
        raise Failure(found)
    return rendered._replace(problems=tuple(found))


def validate(
    validator: Resource, resources: list[Resource], spec: Node, renderer: Renderer
) -> list[Problem]:
    """Audit as a TLSCheck asks, less what `spec` accepts. Returns warnings and raises faults."""
    require(config.CHECK, validator.root)
    days, namespace = validator["spec"]["expiresWithin"], renderer.overrides.namespace
    audited = _check(
        resources, renderer.today, days.value if days else config.EXPIRES_WITHIN, namespace, spec
    )
    found = weighing.not_accepted(audited, spec["accept"], namespace or spec["namespace"].text)
    if faults := [problem for problem in found if problem.severity == "error"]:
        raise Failure(faults)
    return [problem for problem in found if problem.severity == "warning"]


def _check(
    resources: list[Resource],
    today: date,
    days: int,
    namespace: str | None,
    spec: Node,
    used: Mapping[Resource, Settings] = {},
) -> list[Problem]:
    from render.audit.check import check  # slow to import, and most renders need no audit

    return check(resources, today, days, namespace, spec["podTemplates"].value or (), used)
