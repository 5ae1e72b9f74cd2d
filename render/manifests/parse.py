"""Documents to resources: Lists are opened, and each object must have an identity."""

from collections.abc import Iterator
from typing import Any

from render import codes
from render.manifests import reader
from render.manifests.resource import Origin, Resource, SourceFile, field_path
from render.manifests.text import decode
from render.problems import Place, Problems, nearest

_PATIENCE = 100  # values that are no objects, after which a file is plainly other data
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
        values = (
            each
            for value, start, end in reader.documents(text, name, dialect)
            for each in _unlisted(value, Origin(source, start, end))
        )
        found += _objects(values, problems)
    return found


def resources_in(value: Any, origin: Origin, problems: Problems) -> Iterator[Resource]:
    """The objects of one document. What is not an object is reported and left out."""
    return _objects(_unlisted(value, origin), problems)


def _unlisted(value: Any, origin: Origin) -> Iterator[tuple[Any, Origin]]:
    is_list = isinstance(value, dict) and str(value.get("kind")).endswith("List")
    if is_list and isinstance(items := value.get("items", False), list | None):
        for index, item in enumerate(items or ()):
            yield from _unlisted(item, origin._replace(prefix=(*origin.prefix, "items", index)))
    else:
        yield value, origin


def _objects(values: Iterator[tuple[Any, Origin]], problems: Problems) -> Iterator[Resource]:
    others = 0
    for value, origin in values:
        faults = list(_identity_faults(value))
        for path, message, remedy in faults:
            place = Place(origin.source.name, origin.line(path), field=field_path(path))
            problems.add(codes.INVALID_YAML, place, message, remedy)
        if not faults:
            yield Resource(value, origin)
        elif (others := others + 1) > _PATIENCE:
            return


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
