"""Documents to resources: Lists are opened, and each object must have an identity."""

from collections.abc import Iterable, Iterator
from typing import Any

from render import codes
from render.manifests import reader
from render.manifests.resource import Origin, Resource, SourceFile, field_path
from render.manifests.text import decode
from render.problems import Failure, Place, Problem, Problems, nearest, problem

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
    """Read a file as kubectl would. Without `lines`, problems name no line of it.

    A repeated key takes its last value. That is a warning, unless the dialect expects repeats.
    """
    found: list[Resource] = []
    with problems.collect():
        text = decode(data, name)
        source = SourceFile(name, text if lines else "")
        documents = reader.documents(text, name, dialect._replace(repeats_keys=True))
        values = (
            each
            for value, start, end, _ in documents
            for each in _unlisted(value, Origin(source, start, end))
        )
        found += _objects(values, problems)
        if not dialect.repeats_keys and any(each.repeats for each in documents):
            problems.extend(_repeated_keys(documents, found, source))
    return found


def refuse_repeated_keys(problems: Iterable[Problem], resources: Iterable[Resource]) -> None:
    """Fail if one of these objects had a repeated key. Editing it would hide that mistake."""
    if repeated := [each for each in problems if each.code == codes.REPEATED_KEY]:
        names = {(each.origin.source.name, each.kind, each.name_or_prefix) for each in resources}
        errors = [
            each._replace(
                severity="error", message="is repeated, in an object that tls-render uses"
            )
            for each in repeated
            if each.at.resource
            and (each.at.file, each.at.resource.kind, each.at.resource.name) in names
        ]
        if errors:
            raise Failure(errors)


def _repeated_keys(
    documents: list[reader.Document], resources: list[Resource], source: SourceFile
) -> Iterator[Problem]:
    by_place = {(each.origin.start, each.origin.prefix): each for each in resources}
    for document in documents:
        for path, line in document.repeats:
            holders = (by_place.get((document.start, path[:end])) for end in range(len(path)))
            holder = next(filter(None, holders), None)
            field = path[len(holder.origin.prefix) :] if holder else path
            name = holder.id if holder else None
            at = Place(source.name, line + 1 if source.text else 0, name, field_path(field))
            # Taking the last value of these would drop whole objects.
            if field in (("apiVersion",), ("kind",)) or (not holder and path[-1] == "items"):
                remedy = "Put a line with --- between two objects."
                yield problem(codes.INVALID_YAML, at._replace(resource=None), "is repeated", remedy)
            else:
                message = "is repeated, so only its last value counts"
                yield problem(codes.REPEATED_KEY, at, message, "Remove one, or merge the two.")


def resources_in(value: Any, origin: Origin, problems: Problems) -> Iterator[Resource]:
    """Yield the objects of one document. What is not an object is reported and left out."""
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
