"""Find the manifests, kustomizations and charts that no app reads, and read them as written.

Their owners have not asked for tls-render, so they are read as under Argo CD: nothing is fetched,
and no plugin runs.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from render import annotations, codes, config
from render.manifests import reader
from render.manifests.parse import parse
from render.manifests.resource import Json, Resource
from render.manifests.text import decode
from render.problems import Failure, Place, Problems, failure
from render.sources.deployers import MAY_DEPLOY, Deployer, Deployers, only_syncs
from render.sources.files import CHART_FILE, KUSTOMIZATION_FILES, SUFFIXES, Disk, named_path
from render.sources.inputs import read_with
from render.sources.renderer import Config, SupportsRender, is_config

_OBJECT_KEYS = [re.compile(rf"""\b{key}["']?\s*:""") for key in ("apiVersion", "kind", "metadata")]
# Helm values and playbooks may hold objects too, but only further in.
_TOP_LEVEL_KIND = re.compile(r"""^(["']?kind["']?\s*:|(--- *)?\{)""", re.MULTILINE)
_VALUES = re.compile(r"values[-_.](?!schema\.).+\.ya?ml|.+[-_.]values\.ya?ml")
_LIBRARY = re.compile(r"""^type:\s*["']?library""", re.MULTILINE)
_CONFIG: Json = {
    "apiVersion": config.API_VERSION,
    "kind": config.KIND,
    "metadata": {"name": "none"},
}
_NEVER_DEPLOYED = ("node_modules", "site-packages")
_ONLY_LISTS = {"apiversion", "kind", "metadata", "resources", "bases"}
# A folder may well have the name of a namespace, a label or a resource.
_NO_PATHS = {"namespace", "name", "metadata", "labels", "commonlabels", "commonannotations"}
_NO_PATHS |= {"images", "replicas", "target", "issuer", "accept", "overrides", "releaseName"}
_NO_PATHS |= {"feast", "ray", "uses", "literals", "valuesInline", "select", "source"}


class Folder(NamedTuple):
    """Something outside every app that a sync could apply."""

    path: Path
    kind: Literal["manifests", "kustomization", "chart"]
    files: tuple[Path, ...] = ()  # the manifests, or a chart's values for one environment
    builds_on: Path | None = None  # an app that this kustomization edits
    namespace: str = ""  # for objects that name none, if Argo CD's or Flux's objects tell it
    may_differ: bool = False  # whether values or patches that were not read may apply to it


def folders_below(tops: Iterable[Path], apps: Mapping[Path, Resource]) -> list[Folder]:
    """Return what is at or below `tops`, and is no part of an app or of another such folder.

    `apps` holds the config of each app, by its folder.
    """
    listings = {_real(f): (f, files) for top in tops for f, files in _walk(top)}
    own = {_real(folder) for folder in apps}
    layers = {
        real: _kustomization(file)
        for real, (_, files) in listings.items()
        for file in files
        if file.name in KUSTOMIZATION_FILES
    }
    names = {real: set(_named(Path(real), body)) for real, body in layers.items()}
    builds_on = _apps_included(names, own)
    # A kustomization that only lists apps and other things leaves each of them as it is.
    lists = {real for real in builds_on if real not in own and layers[real].keys() <= _ONLY_LISTS}
    taken = {path for real in names.keys() - lists for path in names[real]}
    for folder, given in apps.items():
        taken.update(_named(Path(_real(folder)), given["spec"].mapping))
    for real, (folder, files) in listings.items():
        if folder / CHART_FILE in files:
            taken.update(_dependencies(Path(real)))
    found = []
    for real, (folder, files) in listings.items():
        if real in own or real in taken:
            continue
        if real in layers and real not in lists:
            if layers[real].get("kind") != "Component":
                app = listings.get(builds_on.get(real, ""), (None,))[0]
                found.append(Folder(folder, "kustomization", builds_on=app))
        elif folder / CHART_FILE in files:
            found += _releases(folder, files)
        else:
            free = (each for each in files if _real(each) not in taken)
            if real in lists:
                free = (each for each in free if _real(each) in names[real])
            elif "patch" in folder.name and os.path.dirname(real) in layers:  # noqa: PTH120
                continue
            if manifests := tuple(filter(_holds_objects, free)):
                found.append(Folder(folder, "manifests", manifests))
    every = [file for _, files in listings.values() for file in files]
    texts = (_text(each) for each in every if each.name.lower().endswith(SUFFIXES))
    deployers = Deployers(d for text in texts if MAY_DEPLOY.search(text) for d in _documents(text))
    with_values = {
        name
        for folder, files in listings.values()
        if folder / CHART_FILE not in files
        for file in files
        if _real(file) not in taken
        for name in _charts_meant(file)
    }
    return [
        _as_deployed(e, deployers.of(_real(e.path)), has_loose_values=e.path.name in with_values)
        for e in found
    ]


def _charts_meant(file: Path) -> set[str]:
    """Return the names in the path of a values file, as web in values/web/prod.yaml."""
    parts = (*file.parent.parts[-2:], file.stem)
    if not file.name.lower().endswith(SUFFIXES) or not any("values" in each for each in parts):
        return set()
    return {*parts, *(each.strip("-_.") for each in file.stem.split("values"))}


def _as_deployed(folder: Folder, deployers: list[Deployer], *, has_loose_values: bool) -> Folder:
    """Add what its deployers say. With none, a chart may get values from anywhere."""
    if folder.kind == "chart":
        read = {each.name for each in folder.files}
        own = [each for each in deployers if each.values_files == read]
        elsewhere = has_loose_values or os.path.isdir(folder.path / "values")  # noqa: PTH112
        if not own and (deployers or elsewhere):
            folder = folder._replace(may_differ=True)
        deployers = own or deployers
    namespaces = {each.namespace for each in deployers}
    return folder._replace(
        namespace=namespaces.pop() if len(namespaces) == 1 else "",
        may_differ=folder.may_differ or any(each.edits for each in deployers),
    )


def read_folder(
    folder: Folder, namespace: str, renderer: SupportsRender
) -> tuple[list[Resource], Problems]:
    """Return a folder's objects, and the errors of files that were passed over.

    Raises if nothing can be read. `namespace` is that of a chart's release.
    """
    at = Place(str(folder.path))
    if folder.builds_on:
        raise failure(codes.FOLDER_NOT_READ, at, f"it edits the app in {folder.builds_on}")
    problems, resources = Problems(), list[Resource]()
    if folder.kind == "manifests":
        for file in folder.files:
            with problems.collect():
                resources += parse(renderer.disk.read(file, at), str(file), problems)
        has_config = any(map(is_config, resources))
    else:
        spec: Json = {"namespace": namespace}
        if folder.kind == "chart":
            spec["helm"] = {"chart": ".", "valuesFiles": [each.name for each in folder.files]}
        inputs = read_with(Config(Resource(_CONFIG | {"spec": spec}), folder.path), renderer)
        inputs.problems.stop_on_error()
        resources, has_config = inputs.resources, inputs.has_own_config
    if has_config:
        message = f"it has a config that is not named {config.FILE_NAME}"
        raise failure(codes.FOLDER_NOT_READ, at, message)
    return [each for each in resources if each.group != annotations.GROUP], problems


def _real(path: Path) -> str:
    return os.path.realpath(path)


def _walk(folder: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each folder with its files. Hidden folders, links and charts are not searched."""
    entries = Disk().entries(folder) if os.access(folder, os.R_OK | os.X_OK) else []
    below = [each for each in entries if each.is_dir()]
    yield folder, sorted(set(entries).difference(below))
    for each in below if folder / CHART_FILE not in entries else ():
        if not each.is_symlink() and each.name not in _NEVER_DEPLOYED:
            yield from _walk(each)


def _text(file: Path) -> str:
    with suppress(Failure):
        return decode(Disk().read(file, Place()), str(file))
    return ""


def _documents(text: str) -> list[Json]:
    with suppress(Failure):
        found = reader.documents(text, "", reader.HELM)
        return [each.value for each in found if type(each.value) is dict]
    return []


def _kustomization(file: Path) -> Json:
    body = next(iter(_documents(_text(file))), {})
    return {key.casefold(): value for key, value in body.items()}


def _named(folder: Path, body: Json) -> Iterator[str]:
    """Yield the real path of all that a kustomization, or the spec of a config, may name."""
    spec = Resource(body).root
    home = spec["helmglobals"]["chartHome"].text or "charts"
    charts = [(each.name, each["version"].text) for each in spec["helmcharts"]]
    words = [f"{home}/{at}{name}" for name, v in charts for at in ("", f"{name}-{v}/")]
    words += _texts(body)
    for plugin in (each.text for key in ("generators", "transformers") for each in spec[key]):
        words += _texts(_plugins(folder, plugin))
    for word in words:
        path = named_path(folder, os.path.normpath(word.rpartition("=")[2]))
        if os.path.exists(path) and (real := _real(path)) != str(folder):  # noqa: PTH110
            yield real


def _texts(value: Any) -> Iterator[str]:
    if type(value) is dict:
        yield from _texts([item for key, item in value.items() if key not in _NO_PATHS])
    elif type(value) is list:
        for item in value:
            yield from _texts(item)
    elif type(value) is str and "\n" not in value and "\0" not in value:
        yield value


def _plugins(folder: Path, entry: str) -> list[Json]:
    """Return the plugins that an entry lists. Their paths start at the kustomization's folder."""
    if "\n" in entry or entry.startswith("{") or "\0" in entry:
        return _documents(entry)
    path = named_path(folder, entry)
    files = path.glob("*.y*ml") if os.path.isdir(path) else [path]  # noqa: PTH112
    return [each for file in files for each in _documents(_text(file))]


def _apps_included(names: Mapping[str, set[str]], apps: set[str]) -> dict[str, str]:
    """Return, for each kustomization that leads to an app's folder, one such app."""
    named_by = defaultdict(list)
    for layer, paths in names.items():
        for path in paths:
            named_by[path].append(layer)
    found: dict[str, str] = {}
    pending = [(app, app) for app in sorted(apps)]
    while pending:
        path, app = pending.pop()
        for layer in named_by[path]:
            if layer not in found:
                found[layer] = app
                pending.append((layer, app))
    return found


def _dependencies(chart: Path) -> Iterator[str]:
    """Yield the real path of each chart that this one takes from a folder."""
    for body in _documents(_text(chart / CHART_FILE)):
        for source in (each["repository"].text for each in Resource(body)["dependencies"]):
            if source.startswith("file://") and "\0" not in source:
                yield _real(named_path(chart, source.removeprefix("file://")))


def _releases(chart: Path, files: list[Path]) -> list[Folder]:
    """Return a chart once for each file such as values-prod.yaml, or else with its defaults."""
    if _LIBRARY.search(_text(chart / CHART_FILE)):
        return []
    values = [each for each in files if _VALUES.fullmatch(each.name)]
    return [Folder(chart, "chart", (each,)) for each in values] or [Folder(chart, "chart")]


def _holds_objects(file: Path) -> bool:
    """Tell by its text whether a file is a manifest, so that a broken one is not passed over."""
    text = _text(file) if file.name.lower().endswith(SUFFIXES) else ""
    if not all(key.search(text) for key in _OBJECT_KEYS) or not _TOP_LEVEL_KIND.search(text):
        return False
    return not MAY_DEPLOY.search(text) or not only_syncs(_documents(text))
