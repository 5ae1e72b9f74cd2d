"""Documents to resources: Lists are opened, and each object must have an identity."""

from collections.abc import Iterator
from typing import Any

from render.manifests import reader
from render.manifests.resource import Origin, Resource, SourceFile, field_path
from render.manifests.text import decode
from render.problems import Place, Problems, nearest

_PATIENCE = 100  # documents, after which a file with no object is plainly other data
_TYPES: dict[type, str] = {str: "text", dict: "a mapping"}
_OBJECT: dict[str, type] = {"apiVersion": str, "kind": str, "metadata": dict}
_METADATA: dict[str, type] = {"name": str, "generateName": str, "namespace": str}
_METADATA |= {"labels": dict, "annotations": dict}


def parse(
    data: bytes,
    name: str,
    problems: Problems,
    *,
    lines: bool = True,
    dialect: reader.Dialect = reader.KUBECTL,
) -> list[Resource]:
    """Read a file as kubectl would. Without `lines`, problems name no line of it."""
    found: list[Resource] = []
    with problems.collect():
        text = decode(data, name)
        source = SourceFile(name, text if lines else "")
        for count, (value, start, end) in enumerate(reader.documents(text, name, dialect)):
            found += resources_in(value, Origin(source, start, end), problems)
            if count >= _PATIENCE and not found and problems.failed:
                break
    return found


def resources_in(value: Any, origin: Origin, problems: Problems) -> Iterator[Resource]:
    """The objects of one document. What is not an object is reported and left out."""
    if isinstance(value, dict) and str(value.get("kind")).endswith("List") and "items" in value:
        items = value["items"]
        if isinstance(items, list | None):
            for index, item in enumerate(items or ()):
                inner = origin._replace(prefix=(*origin.prefix, "items", index))
                yield from resources_in(item, inner, problems)
            return
    faults = list(_identity_faults(value))
    for path, message, remedy in faults:
        place = Place(origin.source.name, origin.line(path), field=field_path(path))
        problems.error(place, message, remedy)
    if not faults:
        yield Resource(value, origin)


def _identity_faults(value: Any) -> Iterator[tuple[tuple[str, ...], str, str]]:
    if not isinstance(value, dict) or not value.keys() & _OBJECT.keys():
        remedy = "Move it out of the input, or list the inputs in spec.resources."
        yield (), "this is not a Kubernetes object: it has no apiVersion and kind", remedy
        return
    for key, expected in _OBJECT.items():
        if not value.get(key):
            typo = nearest(key, value.keys() - {key, "data"})
            yield (key,), "is missing", f"Is {typo} a misspelling of it?" if typo else "Add it."
        elif not isinstance(value[key], expected):
            yield (key,), f"must be {_TYPES[expected]}", ""
    if not isinstance(metadata := value.get("metadata"), dict) or not metadata:
        return
    for key, expected in _METADATA.items():
        if metadata.get(key) is not None and not isinstance(metadata[key], expected):
            remedy = "Put it in quotes." if expected is str else ""
            yield ("metadata", key), f"must be {_TYPES[expected]}", remedy
    if metadata.get("name") in (None, "") and not metadata.get("generateName"):
        yield ("metadata", "name"), "is missing", "Add it."
