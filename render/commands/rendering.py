"""From paths to a validated render, for every command that needs one."""

from collections.abc import Sequence
from pathlib import Path

from render import codes, config
from render.apps import Renderer
from render.manifests.resource import Node, Resource
from render.pipeline import Rendered
from render.problems import Failure, Problem, merged, problem
from render.reports import accept as weighing
from render.shapes import require
from render.sources.inputs import Inputs, read_paths


def render_paths(paths: Sequence[Path], config_file: Path | None, renderer: Renderer) -> Rendered:
    """Read one app, render it, and run the validators that it lists."""
    return render_inputs(read_paths(paths, config_file, renderer), renderer)


def render_inputs(inputs: Inputs, renderer: Renderer) -> Rendered:
    """Render an app that was read, and run the validators that it lists."""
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
        from render.analysis.objects import check  # slow to import, and most renders need no audit

        days, listed = config.EXPIRES_WITHIN, settings.pod_templates
        audited = check(rendered.resources, renderer.today, days, namespace, listed, rendered.used)
        found += (
            problem(codes.UNUSED_ACCEPT, entry, "matches nothing", "Remove it.")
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
    from render.analysis.objects import check  # slow to import, and most renders need no audit

    require(config.CHECK, validator.root)
    within, namespace = validator["spec"]["expiresWithin"], renderer.overrides.namespace
    days = within.value if within else config.EXPIRES_WITHIN
    audited = check(resources, renderer.today, days, namespace, spec["podTemplates"].value or ())
    found = weighing.not_accepted(audited, spec["accept"], namespace or spec["namespace"].text)
    if faults := [each for each in found if each.severity == "error"]:
        raise Failure(faults)
    return [each for each in found if each.severity == "warning"]
