"""One call from Helm to its post-renderer."""

from pathlib import Path

from render import config
from render.apps import Renderer
from render.commands.rendering import render_inputs
from render.manifests import reader, writer
from render.manifests.parse import parse
from render.manifests.resource import Origin, SourceFile
from render.outputs import secrets, terminal
from render.problems import Problems
from render.sources.files import one_of, read_stdin
from render.sources.inputs import read_objects
from render.sources.renderer import is_config

NAME = "tls-render"
TEMPLATE = "postrenderer.helm.sh/postrender-filename"  # Helm 4 says where each object came from


def run(config_file: Path | None, renderer: Renderer) -> None:
    """Render stdin with `config_file`, or else the chart's own config, or else this folder's."""
    problems, templates = Problems(), {}
    renderer = renderer._replace(overrides=renderer.overrides._replace(is_helm_release=True))
    objects = parse(read_stdin(), "the chart", problems, lines=False, dialect=reader.HELM)
    for each in objects:
        # It must not pass to what we make, and Helm's --show-only needs it back.
        if name := each.annotation(TEMPLATE).text:
            each.drop_annotation(TEMPLATE)
            each.origin, templates[each] = Origin(SourceFile(name)), name
    if not config_file and not any(map(is_config, objects)):
        config_file = one_of(config.FILE_NAMES, Path())
    rendered = render_inputs(read_objects(objects, problems, config_file, renderer), renderer)
    resources = secrets.written(rendered)
    for each in resources:
        if each in templates:
            each.annotate({TEMPLATE: templates[each]})
    terminal.report(rendered.problems)
    terminal.write(writer.dump_all(each.body for each in resources))
