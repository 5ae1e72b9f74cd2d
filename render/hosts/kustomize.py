"""kustomize calls us: as an exec function with a ResourceList, or as a legacy plugin."""

import sys
from pathlib import Path

from render import codes, config
from render.apps import Renderer
from render.commands import fn
from render.config.reading import Overrides
from render.manifests import reader, writer
from render.manifests.parse import parse, resources_in
from render.manifests.resource import UNKNOWN
from render.manifests.text import decode
from render.outputs import terminal
from render.problems import Place, Problems, failure
from render.sources import files, keys
from render.sources.kustomize.safe_copy import LOCAL_CONFIG
from render.sources.renderer import cluster_apis, today


def run_function() -> None:
    """Answer the ResourceList on stdin with one on stdout."""
    problems = Problems()
    match reader.documents(decode(files.read_stdin(), "stdin"), "stdin", reader.KUSTOMIZE):
        case [reader.Document({"kind": "ResourceList"} as body)]:
            items = list(resources_in(body | {"items": body.get("items")}, UNKNOWN, problems))
            own = body.get("functionConfig")
            given = next(resources_in(own, UNKNOWN, problems), None) if own else None
        case _:
            remedy = "For manifests, run `tls-render build -`. For help, `tls-render --help`."
            raise failure(
                codes.WRONG_KUSTOMIZATION,
                Place("stdin"),
                "this is not a kustomize ResourceList",
                remedy,
            )
    # kustomize marks the config so; another caller would not drop our marker.
    marked = bool(given and given.annotations.get(LOCAL_CONFIG))
    if result := fn.run(given, items, problems, _renderer(), marked=marked):
        envelope = {"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList"}
        terminal.write([writer.dump(envelope | {"items": [each.body for each in result]})])


def run_legacy(config_file: Path) -> None:
    """Answer the manifests on stdin, if there are any, with manifests on stdout."""
    problems = Problems()
    found = parse(files.Disk().read(config_file), config.FILE_NAME, problems, lines=False)
    data = b"" if sys.stdin and sys.stdin.isatty() else files.read_stdin()
    items = parse(data, "", problems, lines=False)
    result = fn.run(next(iter(found), None), items, problems, _renderer(), marked=True)
    terminal.write(writer.dump_all(each.body for each in result))


def _renderer() -> Renderer:
    overrides = Overrides(apis=cluster_apis())
    return Renderer(overrides, keys.from_environment(), today(), progress=terminal.progress)
