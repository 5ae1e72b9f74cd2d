"""kustomize calls us: as an exec function with a ResourceList, or as a legacy plugin."""

import os
import shlex
import sys
from itertools import filterfalse
from pathlib import Path

from render import config, marks, secrets
from render.hosts import files, keys, terminal
from render.hosts.host import Config, Host, cluster_apis, today
from render.hosts.inputs import is_config, kustomization_in
from render.hosts.kustomization import generate, warn_of_unused_resources
from render.hosts.references import follow_renames
from render.hosts.stage import LOCAL_CONFIG, is_inline, read_kustomization, texts
from render.manifests import reader, writer
from render.manifests.parse import parse, resources_in
from render.manifests.resource import UNKNOWN, Json, Resource
from render.manifests.text import decode
from render.problems import Failure, Place, Problem, Problems, failure
from render.settings import Overrides
from render.shapes import require


def run_function() -> None:
    problems = Problems()
    match reader.documents(decode(terminal.read_stdin(), "stdin"), "stdin", reader.KUSTOMIZE):
        case [reader.Document({"kind": "ResourceList"} as body)]:
            items = list(resources_in(body | {"items": body.get("items")}, UNKNOWN, problems))
            own = body.get("functionConfig")
            given = next(resources_in(own, UNKNOWN, problems), None) if own else None
        case _:
            remedy = "For manifests, run `tls-render build -`. For help, `tls-render --help`."
            raise failure(Place("stdin"), "this is not a kustomize ResourceList", remedy)
    # kustomize marks the config so; another caller would not drop our marker.
    marked = bool(given and given.annotations.get(LOCAL_CONFIG))
    if result := _run(given, items, problems, marked=marked):
        envelope = {"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList"}
        terminal.write([writer.dump(envelope | {"items": [each.body for each in result]})])


def run_legacy(config_file: Path) -> None:
    problems = Problems()
    found = parse(files.Disk().read(config_file), config.FILE_NAME, problems, lines=False)
    data = b"" if sys.stdin and sys.stdin.isatty() else terminal.read_stdin()
    items = parse(data, "", problems, lines=False)
    result = _run(next(iter(found), None), items, problems, marked=True)
    terminal.write(writer.dump_all(each.body for each in result))


def install_plugin() -> list[Path]:
    shared = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    home = Path(os.environ.get("KUSTOMIZE_PLUGIN_HOME") or Path(shared, "kustomize", "plugin"))
    # -P keeps the kustomization's folder, which is the working one, off the import path.
    script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m render fn "$@"\n'
    installed = []
    for kind in (config.KIND, config.CHECK_KIND):
        installed.append(file := home / config.API_VERSION / kind.lower() / kind)
        file.parent.mkdir(parents=True, exist_ok=True)
        files.replace(file, os.fsencode(script), 0o755)
    return installed


def validate(validator: Resource, resources: list[Resource], host: Host) -> list[Problem]:
    """The warnings. Raises `Failure` on a fault."""
    from render.inspect.check import check

    require(config.CHECK, validator.root)
    days = validator["spec"]["expiresWithin"]
    within = days.value if days else config.EXPIRES_WITHIN
    found = check(resources, host.today, within, host.overrides.namespace)
    if faults := [problem for problem in found if problem.severity == "error"]:
        raise Failure(faults)
    return [problem for problem in found if problem.severity == "warning"]


def _run(
    given: Resource | None, items: list[Resource], problems: Problems, *, marked: bool
) -> list[Resource]:
    """The new items. A validator has none: kustomize takes any as a change."""
    host = Host(Overrides(apis=cluster_apis()), keys.from_environment(), today())
    earlier = [item for item in items if item.is_a(marks.GROUP, config.MARKER_KIND)]
    given = given or next(filter(is_config, items), None)
    settings = config.digest(given) if given else ""
    ours = (config.KIND, config.CHECK_KIND, config.MARKER_KIND)
    items = [item for item in items if not item.is_a(marks.GROUP, *ours)]
    # kustomize drops these at the end, so the other hosts never see them.
    local, items = list(filter(_is_local, items)), list(filterfalse(_is_local, items))
    follow_renames(items, given)

    if given and given.kind == config.CHECK_KIND:
        problems.stop_on_error()
        _refuse_as_transformer(given, host)
        terminal.report(validate(given, items, host))
        return []
    if given and any(marker["settings"].value != settings for marker in earlier):
        problems.error(given, "differs from the configuration of a base", config.ONE_CONFIG)
    # Nothing says whether we are a generator, except that a generator gets no items.
    layer = {} if items or problems.failed else _layer(host)
    if given and not items and (given["spec"]["resources"] or layer.get("generators")):
        problems.stop_on_error()
        rendered = generate(Config(given, Path()), layer, host)
    else:
        if given:
            warn_of_unused_resources(given, problems)
        rendered = host.render(items, Config(given, Path()) if given else None, problems)
    result = [*secrets.for_stream(rendered), *local]
    terminal.report(rendered.problems)
    return [*result, _marker(result, settings)] if marked else result


def _is_local(resource: Resource) -> bool:
    return resource.annotation(LOCAL_CONFIG).value not in (None, "false")


def _layer(host: Host) -> Json:
    """The kustomization that lists us: kustomize starts us in its folder."""
    file = kustomization_in(Path())
    return read_kustomization(file, host.disk) if file else {}


def _refuse_as_transformer(validator: Resource, host: Host) -> None:
    """There, printing nothing would delete every object, and the build would succeed."""
    layer = _layer(host)
    listed = [
        each
        for entry in texts(layer.get("transformers"))
        if is_inline(entry) or Path(entry).is_file()
        for each in parse(
            entry.encode() if is_inline(entry) else host.disk.read(Path(entry)), entry, Problems()
        )
    ]
    if any(each.is_a(marks.GROUP, config.CHECK_KIND) for each in listed):
        raise failure(validator, "can't be listed under transformers", "Move it to validators.")


def _marker(resources: list[Resource], settings: str) -> Resource:
    """What the guard looks for. kustomize drops it at the end, and two bases may each have one."""
    name = f"ran-{marks.digest(*map(str, resources))}"
    metadata = {"name": name, "annotations": {LOCAL_CONFIG: "true"}}
    identity = {"apiVersion": config.API_VERSION, "kind": config.MARKER_KIND, "metadata": metadata}
    return Resource(identity | {"settings": settings})
