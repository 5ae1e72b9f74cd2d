"""A kustomization's helmCharts, with the objects that `kustomize build --enable-helm` gives."""

import os
import shlex
from pathlib import Path
from typing import Any

from render import codes
from render.config.settings import PATH, RELEASE_NAME
from render.manifests import reader, writer
from render.manifests.resource import Json, Node, Resource, field_path
from render.manifests.shapes import FLAG, LABEL, MAPPING, choice, faults, list_of, matching, record
from render.manifests.text import decode
from render.problems import Place, Problems, failure
from render.sources.files import Disk, named_path
from render.sources.helm import Release, Values, read_values, template
from render.sources.helm.chart import Chart, read_chart

# kustomize gives no namespace to what has this, and removes it at the end.
FROM_HELM = "internal.config.kubernetes.io/helm-generated"

_WORD = matching(r"[^\s\x00]+", "one word")
_CHART = {
    "name": PATH,
    "version": _WORD,
    "repo": _WORD,
    "releaseName": RELEASE_NAME,
    # Helm runs this template with the functions that it denies to charts: env and getHostByName.
    "nameTemplate": RELEASE_NAME._replace(
        expects="a plain name, since tls-render runs no {{ }} here"
    ),
    "namespace": LABEL,
    "valuesFile": PATH,
    "additionalValuesFiles": list_of(PATH),
    "valuesInline": MAPPING,
    "valuesMerge": choice("override merge replace"),
    "apiVersions": list_of(_WORD),
    "kubeVersion": _WORD,
    **dict.fromkeys(("includeCRDs", "skipHooks", "skipTests", "debug", "devel"), FLAG),
}
_GLOBALS = {"chartHome": PATH, "configHome": PATH}
_FIELDS = record({"helmCharts": list_of(record(_CHART, "name")), "helmGlobals": record(_GLOBALS)})


def inflate(
    file: Path, body: Json, namespace: str, apis: frozenset[str], disk: Disk, problems: Problems
) -> list[Json]:
    """Return the objects of the charts in `body`, the kustomization with lower-case keys.

    `namespace` is that of the nearest kustomization that sets one.
    """
    fields, found, failed = _fields(file, body), [], Problems()
    home = named_path(file.parent, fields["helmGlobals"]["chartHome"].text or "charts")
    for entry in fields["helmCharts"]:
        with failed.collect():
            at = _place(file, entry)
            chart = _vendored(entry, home, disk, at)
            chosen = entry["namespace"].text or namespace
            release = Release(
                name=entry["releaseName"].text or entry["nameTemplate"].text or "release-name",
                namespace=chosen or "default",
                values=_values(entry, chart, file.parent, disk, at),
                apis=frozenset(entry["apiVersions"].value or apis),
                kube_version=entry["kubeVersion"].text,
                crds=bool(entry["includeCRDs"].value),
                hooks=not entry["skipHooks"].value,
                tests=not entry["skipTests"].value,
            )
            objects = template(chart, release, problems, confined=bool(disk.root))
            if not chosen and any(each.namespace == "default" for each in objects):
                message = "has no namespace, so Helm puts its objects in default"
                remedy = "Set namespace here, or in the kustomization."
                problems.add(codes.DEFAULT_NAMESPACE, at, message, remedy)
            found += objects
    failed.stop_on_error()
    for resource in found:
        resource.annotate({FROM_HELM: "true"})
    return [resource.body for resource in found]


def _fields(file: Path, body: Json) -> Node:
    """Return `helmCharts` and `helmGlobals`, validated."""
    charts = body.get("helmcharts")
    fields = {
        "helmCharts": [_spelt(each, _CHART) for each in charts] if type(charts) is list else charts,
        "helmGlobals": _spelt(body.get("helmglobals"), _GLOBALS),
    }
    root = Resource(fields).root
    problems = Problems()
    for at, message, remedy in faults(_FIELDS, root):
        problems.add(codes.INVALID_FIELD, _place(file, at), message, remedy)
    problems.stop_on_error()
    return root


def _spelt(value: Any, keys: Json) -> Any:
    """kustomize reads keys in any case, and an empty value as none."""
    if type(value) is not dict:
        return value
    known = {key.casefold(): key for key in keys}
    return {known.get(key.casefold(), key): item for key, item in value.items() if item != ""}


def _place(file: Path, node: Node) -> Place:
    return Place(str(file), field=field_path(node.path))


def _vendored(entry: Node, home: Path, disk: Disk, at: Place) -> Chart:
    """Read a chart from where kustomize looks, or else from where `helm pull` leaves it."""
    name, version, repo = (entry[key].text for key in ("name", "version", "repo"))
    folder = home / f"{name}-{version}" if version and repo else home
    expected = named_path(folder, name)
    pulled = [named_path(home, f"{name}-{version}.tgz"), named_path(home, name)]
    for path in (expected, *pulled):
        if os.path.exists(disk.check(path, at)):  # noqa: PTH110
            chart = read_chart(path, disk, at)
            if path == expected or chart.version == version:
                return chart
    command = ["helm", "pull", "--untar", "--untardir", os.path.normpath(folder)]
    is_registry = repo.startswith("oci://")
    command += [f"{repo.rstrip('/')}/{name}"] if is_registry else [name, "--repo", repo or "URL"]
    command += ["--version", version] if version else []
    raise failure(
        codes.NOT_VENDORED,
        at,
        f"{folder / name} is not in the repository, and tls-render downloads no chart",
        f"Vendor it: run `{shlex.join(command)}`, and commit the result.",
    )


def _values(entry: Node, chart: Chart, folder: Path, disk: Disk, at: Place) -> list[Values]:
    name, inline = entry["valuesFile"].text, entry["valuesInline"].mapping
    defaults = Values(f"{chart.origin}/values.yaml", chart.files.get("values.yaml", b""))
    first = read_values(folder, name, disk, at) if name else defaults
    if inline:
        stored = _mapping(first.yaml, first.origin)
        match entry["valuesMerge"].text:
            case "replace":
                merged = inline
            case "merge":
                merged = _merged(inline, stored)
            case _:
                merged = _merged(stored, inline)
        first = first._replace(yaml=writer.dump(merged).encode())
    more = entry["additionalValuesFiles"]
    return [first, *(read_values(folder, each.text, disk, at) for each in more)]


def _mapping(data: bytes, name: str) -> Json:
    match reader.documents(decode(data, name), name, reader.KUSTOMIZE):
        case []:
            return {}
        case [reader.Document(dict() as values), *_]:
            return values
    raise failure(codes.INVALID_YAML, Place(name), "must be a mapping of values")


def _merged(under: Json, over: Json) -> Json:
    """Merge values as kustomize does: a null removes its key, so the chart's default returns."""
    merged = dict(under)
    for key, value in over.items():
        if value is None:
            merged.pop(key, None)
        elif type(value) is dict:
            merged[key] = _merged(under[key] if type(under.get(key)) is dict else {}, value)
        else:
            merged[key] = value
    return merged
