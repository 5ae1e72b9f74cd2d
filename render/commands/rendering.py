"""Turn paths into a rendered app, for every command that needs one."""

from collections.abc import Callable, Sequence
from pathlib import Path

from render import config
from render.analysis import analyse_alone
from render.analysis.app import App
from render.apps import Renderer
from render.manifests.resource import Resource
from render.manifests.shapes import require
from render.pipeline import Rendered
from render.problems import Failure
from render.reports import build
from render.sources.inputs import Inputs, read_paths


def render_app(inputs: Inputs, renderer: Renderer, name: str) -> App:
    """Render an app that was read, for a command that goes on to analyse it."""
    return App.of(_render(inputs, renderer), renderer.today, name, inputs.validators)


def load_app(
    name: str,
    paths: Sequence[Path],
    config_file: Path | None,
    renderer: Renderer,
    make: Callable[[Inputs, Renderer, str], App] = render_app,
    *,
    renders: bool = True,
) -> App:
    """Read an app and `make` it. If that fails, the app holds only the problems."""
    files: list[Path] = []
    renderer = renderer._replace(disk=renderer.disk._replace(log=files))
    try:
        app = make(read_paths(paths, config_file, renderer, renders=renders), renderer, name)
    except Failure as failed:
        app = App(name, renderer.today, problems=failed.problems)
    app.files = files
    return app


def render_paths(paths: Sequence[Path], config_file: Path | None, renderer: Renderer) -> Rendered:
    """Read one app, and render it for writing."""
    return render_inputs(read_paths(paths, config_file, renderer), renderer)


def render_despite_faults(
    paths: Sequence[Path], config_file: Path | None, renderer: Renderer
) -> Rendered:
    """Read and render one app for a command that no finding may stop, such as a rotation."""
    return _render(read_paths(paths, config_file, renderer), renderer)


def render_inputs(inputs: Inputs, renderer: Renderer) -> Rendered:
    """Render an app that was read, for writing."""
    return reviewed(_render(inputs, renderer), renderer, inputs.validators)


def reviewed(
    rendered: Rendered, renderer: Renderer, validators: Sequence[Resource] = ()
) -> Rendered:
    """Give a render the problems that `build` reports. Raise them if it must not be written."""
    analysed = analyse_alone(App.of(rendered, renderer.today, validators=validators))
    problems = build.report(analysed, strict=renderer.strict).stop_on_error()
    return rendered._replace(problems=problems)


def _render(inputs: Inputs, renderer: Renderer) -> Rendered:
    for validator in inputs.validators:
        with inputs.problems.collect():
            require(config.CHECK, validator.root)
    return renderer.render(inputs.resources, inputs.config(), inputs.problems)
