"""`check`: an audit of manifests, as they stand or once rendered."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from render import annotations, codes
from render.analysis import AppAnalysis, analyse
from render.analysis.app import NO_CONFIG, App
from render.apps import Renderer
from render.commands.rendering import load_app, render_app
from render.config.settings import CONFIG
from render.manifests.shapes import require
from render.outputs import terminal
from render.problems import Place
from render.reports import check
from render.sources.files import config_file_in
from render.sources.inputs import Inputs
from render.sources.locate import located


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
    if not (number := expires_within.removesuffix("d")).isdecimal() or len(number) > 5:
        raise click.BadParameter("give a number of days.", param_hint="--expires-within")
    if not (render or recursive) and (renderer.overrides.platform or renderer.overrides.issuer):
        raise click.UsageError("--platform and --issuer need --render.")
    days = int(number)
    # In these, each problem needs a source file, and input that can't be read is a finding too.
    is_scan = recursive or output == "sarif"
    if recursive:
        from render.commands.recursive import read_folders, render_apps  # slow to import

        apps = render_apps(paths, config_file, renderer, partial(_audited, days))
        apps += read_folders(paths, apps, renderer)
    else:
        name = str(paths[0] if paths else Path())
        make = render_app if render else partial(_as_written, config_file)
        apps = [load_app(name, paths, config_file, renderer.seedless(), make, renders=render)]
    checked = []
    for analysed in analyse(apps).apps:
        if not is_scan:
            analysed.app.stop_if_broken()
        found = check.report(analysed, days, strict=renderer.strict)
        checked.append(_in_source_files(found, analysed, recursive) if is_scan else found)
    result = check.Check(checked, recursive)
    terminal.show(check.FORMATS[output](result))
    if output == "text":
        terminal.point_to_explain(problem for each in checked for problem in each.problems)
    if result.counts["error"]:
        raise click.exceptions.Exit(1)


def _audited(days: int, app: App) -> App:
    """Do in a worker the part of the audit that needs no other app."""
    app.write_namespace()  # first, so that all findings give an object the same name
    app.audit_objects(days)
    return app


def _as_written(config_file: Path | None, inputs: Inputs, renderer: Renderer, name: str) -> App:
    given, problems = inputs.config(), inputs.problems
    spec = given.resource["spec"] if given else NO_CONFIG
    if spec["accept"] or spec["strict"] or spec["podTemplates"]:
        require(CONFIG, spec.resource.root)
    if given and not config_file and not any(map(annotations.is_rendered, inputs.resources)):
        message = "this input has a config, but is not rendered yet"
        problems.add(codes.NOT_RENDERED, Place(), message, "Add --render.")
    if not inputs.resources and not problems.failed:
        message = "the input holds no Kubernetes objects"
        problems.add(codes.EMPTY_INPUT, Place(), message, "Check the path.")
    problems.stop_on_error()
    # A render leaves the namespace out of what it does not edit, but all go to the same one.
    ours = {each.namespace for each in inputs.resources if annotations.is_rendered(each)} - {""}
    named = renderer.overrides.namespace or spec["namespace"].text
    namespace = named or (ours.pop() if len(ours) == 1 else None)
    return App(name, renderer.today, inputs.resources, namespace, spec, list(problems))


def _in_source_files(
    found: check.AppCheck, analysed: AppAnalysis, recursive: bool
) -> check.AppCheck:
    """Move each problem to the file that wrote its field, and choose a file for the others."""
    app = analysed.app
    if recursive and app.has_config:
        file = str(config_file_in(Path(app.name)))
    else:
        given = check.STDIN if app.name == "-" else app.name
        file = next(map(str, filter(Path.is_file, app.files)), given)
    return found._replace(problems=located(found.problems, app.resources, app.files), file=file)
