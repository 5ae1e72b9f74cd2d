"""A Kubernetes object, where it came from, and a cursor that can say where a field is."""

import base64
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from render.identity import ResourceId
from render.manifests.events import Lines, lines_in
from render.problems import Place

Json = dict[str, Any]
Path = tuple[str | int, ...]
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_new = object.__new__


class SourceFile:
    """A file's text, kept so that a field's line is looked up only when a problem needs it."""

    def __init__(self, name: str, text: str = "") -> None:
        self.name, self.text = name, text
        self._last: tuple[tuple[int, int], Lines] | None = None

    @cached_property
    def lines(self) -> list[str]:
        return re.split("[\n\x85\u2028\u2029]", self.text)

    def lines_between(self, start: int, end: int) -> Lines:
        """Return the lines of one document's fields. The last is kept for its next problem."""
        if not self._last or self._last[0] != (start, end):
            self._last = (start, end), lines_in("\n".join(self.lines[start:end]))
        return self._last[1]


class Origin(NamedTuple):
    source: SourceFile
    start: int = 0
    end: int = 0
    prefix: Path = ()  # from the document to the object, for items of a List

    def line(self, path: Path) -> int:
        """Return the line of a field in its file, or 0 if that is not known."""
        if not self.source.text or not self.end:
            return 0  # what we made has no lines
        if self.prefix and self.end - self.start > 5000:
            return 0  # searching a long List for each item would take quadratic time
        if self.prefix and sum(map(len, self.source.lines[self.start : self.end])) > 250_000:
            return 0  # and so it would with long lines
        lines = self.source.lines_between(self.start, self.end)
        return self.start + lines.of(self.prefix + path) + 1


UNKNOWN = Origin(SourceFile(""))


class Resource:
    __slots__ = ("body", "origin")

    def __init__(self, body: Json, origin: Origin = UNKNOWN) -> None:
        self.body, self.origin = body, origin

    def __getitem__(self, key: str) -> "Node":
        return Node(self, (key,), self.body.get(key))

    def __str__(self) -> str:
        return str(self.id)

    @property
    def id(self) -> ResourceId:
        """The resource's identity as written. `Index.id_of` fills in a missing namespace."""
        return ResourceId(self.kind, self.namespace, self.name_or_prefix)

    def place(self) -> Place:
        """Return where the resource starts, for a message."""
        return self.root.place()

    @property
    def root(self) -> "Node":
        return Node(self, (), self.body)

    @property
    def kind(self) -> str:
        kind: str = self.body["kind"]
        return kind

    @property
    def group(self) -> str:
        return str(self.body["apiVersion"]).rpartition("/")[0]

    @property
    def version(self) -> str:
        return str(self.body["apiVersion"]).rpartition("/")[2]

    @property
    def name(self) -> str:
        return self.body["metadata"].get("name") or ""

    @property
    def generate_name(self) -> str:
        return self.body["metadata"].get("generateName") or ""

    @property
    def name_or_prefix(self) -> str:
        """The name, or the generateName and a star. Keys are derived from this stored format."""
        return self.name or f"{self.generate_name}*"

    @property
    def namespace(self) -> str:
        return self.body["metadata"].get("namespace") or ""

    @property
    def labels(self) -> Json:
        return self.body["metadata"].get("labels") or {}

    @property
    def annotations(self) -> Json:
        return self.body["metadata"].get("annotations") or {}

    def at(self, path: Path) -> "Node":
        """Return the field at the end of a path, which is empty if any step is missing."""
        return Node(self, path, value_at(self.body, path))

    def is_a(self, group: str, *kinds: str) -> bool:
        """Say whether the resource is any of these kinds of this API group."""
        return self.body["kind"] in kinds and self.group == group

    def annotation(self, key: str) -> "Node":
        """Return the field of one annotation, set or not."""
        return self.at(("metadata", "annotations", key))

    def annotate(self, annotations: Json) -> None:
        """Set annotations, replacing any with the same key."""
        if annotations:
            self.body["metadata"]["annotations"] = self.annotations | annotations

    def drop_annotation(self, key: str) -> None:
        """Remove an annotation, and the mapping too if that leaves it empty."""
        self.annotations.pop(key, None)
        if not self.annotations:
            self.body["metadata"].pop("annotations", None)

    def files(self) -> dict[str, bytes]:
        """Return the files of this Secret or ConfigMap. Broken base64 reads as empty."""
        return {key: self.file(key) for key in self.file_names()}

    def file(self, key: str) -> bytes:
        """Return one of the `files`, or nothing if there is no such key."""
        encoded, plain = self._file_fields()
        return plain[key].text.encode() if key in plain.mapping else unbase64(encoded[key].text)

    def has_file(self, key: str) -> bool:
        """Say whether this Secret or ConfigMap has a key."""
        return any(key in field.mapping for field in self._file_fields())

    def file_names(self) -> list[str]:
        """Return the keys of the `files`."""
        encoded, plain = self._file_fields()
        return list(encoded.mapping | plain.mapping)

    def _file_fields(self) -> tuple["Node", "Node"]:
        if self.kind == "Secret":
            return self["data"], self["stringData"]
        return self["binaryData"], self["data"]


class Node:
    """A field of a resource. Reading through a missing or mistyped field gives an empty node."""

    __slots__ = ("_key", "_parent", "resource", "value")

    def __init__(self, resource: Resource, path: Path, value: Any) -> None:
        self.resource, self.value = resource, value
        # Few nodes are asked for their path, so each keeps only the steps from its parent.
        self._parent: Node | None = None
        self._key: Any = path

    def __getitem__(self, key: str | int) -> "Node":
        # The hottest lines of a render, so they spare the call to __init__.
        value, child = self.value, _new(Node)
        child.resource, child._parent, child._key = self.resource, self, key
        if type(value) is dict:
            child.value = value.get(key)
        elif type(value) is list and type(key) is int and 0 <= key < len(value):
            child.value = value[key]
        else:
            child.value = None
        return child

    def at(self, *steps: str | int) -> "Node":
        """Return `self[first][second]`, and so on, without making the nodes in between."""
        child = Node(self.resource, steps, value_at(self.value, steps))
        child._parent = self
        return child

    def __iter__(self) -> Iterator["Node"]:
        if type(self.value) is list:
            for index, item in enumerate(self.value):
                child = _new(Node)
                child.resource, child._parent, child._key = self.resource, self, index
                child.value = item
                yield child

    def __bool__(self) -> bool:
        """Say whether the field is set. Kubernetes reads null as not set."""
        return self.value is not None

    @property
    def path(self) -> Path:
        steps: Path = self._key if type(self._key) is tuple else (self._key,)
        return steps if self._parent is None else self._parent.path + steps

    @property
    def key(self) -> str | int:
        """The last step of the field's path."""
        step: str | int = self._key[-1] if type(self._key) is tuple else self._key
        return step

    @property
    def text(self) -> str:
        return self.value if type(self.value) is str else ""

    @property
    def mapping(self) -> Json:
        return self.value if type(self.value) is dict else {}

    @property
    def name(self) -> str:
        """The text of its field `name`, by which Kubernetes tells the items of most lists apart."""
        name = self.value.get("name") if type(self.value) is dict else None
        return name if type(name) is str else ""

    def entries(self) -> Iterator[tuple[str, "Node"]]:
        """Yield a mapping's keys and fields. Any other value has none."""
        return ((key, self[key]) for key in self.mapping)

    def ensure(self, key: str, default: Any) -> "Node":
        """Return this mapping's field `key`, first setting it to `default` if it is not set."""
        if self.value.get(key) is None:
            self.value[key] = default
        return self[key]

    def place(self) -> Place:
        """Return where the field stands, for a message. This may parse the document again."""
        origin = self.resource.origin
        return Place(
            origin.source.name, origin.line(self.path), self.resource.id, field_path(self.path)
        )


def value_at(value: Any, path: Path) -> Any:
    """Return the value at the end of a path, or None if a step is missing or mistyped."""
    for step in path:
        if type(value) is dict:
            value = value.get(step)
        elif type(value) is list and type(step) is int and 0 <= step < len(value):
            value = value[step]
        else:
            return None
    return value


def field_path(path: Path) -> str:
    """Write a path as messages do, as in spec.containers[0].name."""
    steps = (f".{step}" if str(step).isidentifier() else f"[{step}]" for step in path)
    return "".join(steps).removeprefix(".")


def is_same(first: Any, second: Any) -> bool:
    """Compare two JSON values. Python's `==` alone takes 0 for false, and 1 for true."""
    return bool(first == second) and _has_same_booleans(first, second)


def _has_same_booleans(first: Any, second: Any) -> bool:
    if type(first) is dict:
        return all(_has_same_booleans(item, second[key]) for key, item in first.items())
    if type(first) is list:
        return all(map(_has_same_booleans, first, second))
    return (type(first) is bool) == (type(second) is bool)


def clone(value: Any) -> Any:
    """Return a deep copy of a JSON value."""
    if type(value) is dict:
        return {key: item if type(item) is str else clone(item) for key, item in value.items()}
    return [clone(item) for item in value] if type(value) is list else value


def without_nulls(value: Any) -> Any:
    """Return a deep copy without null fields, which Kubernetes reads as not set."""
    if type(value) is dict:
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if type(value) is list else value


def to_base64(text: str) -> str:
    """Encode text as a Secret holds it."""
    return base64.b64encode(text.encode()).decode()


def unbase64(text: str) -> bytes:
    """Decode base64. Broken base64 reads as empty."""
    try:
        return base64.b64decode(text)
    except ValueError:
        return b""
