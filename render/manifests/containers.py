"""A container's variables and mounts, read as the kubelet would read them."""

import posixpath
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property, lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple
from weakref import WeakKeyDictionary

from render import codes
from render.manifests.index import Index
from render.manifests.pods import volume_sources
from render.manifests.resource import Node, Path, Resource
from render.problems import failure

MAX_EXPANSION = 16 * 2**20  # characters that references to variables may add to one input
_REFERENCE = re.compile(r"\$\$|\$\(([^$()]+)\)")
_KEY_SOURCES = {"configMapKeyRef": "ConfigMap", "secretKeyRef": "Secret"}


class Ref(NamedTuple):
    """An object that holds files, such as a Secret or a ConfigMap, and perhaps one of its keys."""

    kind: str
    namespace: str
    name: str
    key: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}".replace(" /", " ")


class Variable(NamedTuple):
    """A variable as the container's program gets it."""

    at: Node  # the entry of `env` or `envFrom` that sets it
    # None if a Secret or the cluster gives it. A reference to such a variable stays `$(NAME)`.
    value: str | None
    revealed: str | None  # `value` with what the input's Secrets hold, so never to be shown
    source: Ref | None = None  # the key of a Secret or ConfigMap that it comes from

    def __repr__(self) -> str:
        return f"Variable({self.value!r})"


class Environment:
    """The variables and the command line of a container, or of any field with `env` and `envFrom`.

    Each is read once, so make a new Environment after editing the container.
    """

    def __init__(self, node: Node, index: Index) -> None:
        self.node, self.index = node, index

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """All that the input shows. `env` beats `envFrom`, and a later entry an earlier one."""
        found = {name: each for at in self.node["envFrom"] for name, each in self._from_source(at)}
        for entry in self.node["env"]:
            if variable := self._from_entry(entry, found):
                found[entry.name] = variable
        return found

    @cached_property
    def expansions(self) -> "Expansions":
        """The count that all containers of the index share."""
        return _EXPANSIONS.setdefault(self.index, Expansions())

    @cached_property
    def command_line(self) -> list[tuple[Node, str]]:
        """Each field of `command` and `args`, with its text after `$(NAME)` is filled in."""
        words = (*self.node["command"], *self.node["args"])
        return [(word, self.expand(word)) for word in words]

    @cached_property
    def unread_sources(self) -> list[Node]:
        """The entries of `envFrom` that name an object which the input lacks."""
        return [each for each in self.node["envFrom"] if self.index.variables_from(each) is None]

    @property
    def shows_all_variables(self) -> bool:
        """Whether a variable that is not among `variables` is surely not set."""
        return not self.unread_sources

    def value_of(self, name: str) -> str:
        """Return a variable's value, or nothing if it is not set or is hidden."""
        found = self.variables.get(name)
        return (found and found.value) or ""

    def hides(self, name: str) -> bool:
        """Say whether a Secret or the cluster gives this variable its value."""
        return name in self.variables and self.variables[name].value is None

    def secret_of(self, name: str) -> Ref | None:
        """Return the key of the Secret that this variable comes from, if it comes from one."""
        source = self.variables[name].source if name in self.variables else None
        return source if source and source.kind == "Secret" else None

    def expand(self, field: Node) -> str:
        """Return a field's text with `$(NAME)` filled in, except from Secrets."""
        return self._expanded(field, self.variables) if "$" in _text(field) else _text(field)

    def _from_source(self, source: Node) -> Iterator[tuple[str, Variable]]:
        secret, prefix = source["secretRef"], source["prefix"].text
        kind, reference = ("Secret", secret) if secret else ("ConfigMap", source["configMapRef"])
        holder = kind, self.index.namespace_of(source.resource), reference.name
        for name, data in (self.index.variables_from(source) or {}).items():
            yield name, _stored(source, Ref(*holder, name.removeprefix(prefix)), data)

    def _from_entry(self, entry: Node, earlier: Mapping[str, Variable]) -> Variable | None:
        if not (source := entry["valueFrom"]):
            if "$" not in (text := _text(entry["value"])):
                return Variable(entry, text, text)
            value = self._expanded(entry["value"], earlier)
            return Variable(entry, value, self._expanded(entry["value"], earlier, reveal=True))
        namespace = self.index.namespace_of(entry.resource)
        for field, kind in _KEY_SOURCES.items():
            if selector := source[field]:
                ref = Ref(kind, namespace, selector.name, selector["key"].text)
                return self._from_key(entry, ref, is_optional=selector["optional"].value is True)
        is_namespace = source["fieldRef"]["fieldPath"].text == "metadata.namespace"
        known = namespace if is_namespace and namespace else None
        return Variable(entry, known, known)

    def _from_key(self, entry: Node, ref: Ref, *, is_optional: bool) -> Variable | None:
        find = self.index.find
        # An object with no namespace may land in any.
        holder = find("", ref.kind, ref.namespace, ref.name) or find("", ref.kind, "", ref.name)
        if holder and holder.has_file(ref.key):
            return _stored(entry, ref, holder.file(ref.key))
        # A Secret's values are often kept out of Git, so only a ConfigMap surely lacks a key.
        is_skipped = is_optional and holder and ref.kind == "ConfigMap"
        return None if is_skipped else Variable(entry, None, None, ref)

    def _expanded(self, field: Node, known: Mapping[str, Variable], *, reveal: bool = False) -> str:
        def filled(match: re.Match[str]) -> str:
            variable = known.get(match[1])
            value = variable and (variable.revealed if reveal else variable.value)
            return "$" if match[0] == "$$" else match[0] if value is None else value

        return self.expansions.substitute(_REFERENCE, filled, _text(field), field)


class Expansions:
    """A count of what references to variables add to one input, which MAX_EXPANSION limits."""

    def __init__(self) -> None:
        self._added: dict[tuple[Resource, Path, Hashable], int] = {}
        self._total = 0

    def substitute(
        self,
        pattern: re.Pattern[str],
        filled: Callable[[re.Match[str]], str],
        text: str,
        at: Node,
        part: Hashable = None,
    ) -> str:
        """Do as `pattern.sub` does, unless that would pass the limit.

        `part` tells the texts of one field apart. A text that is read again counts once.
        """
        added = sum(len(filled(match)) - len(match[0]) for match in pattern.finditer(text))
        self.count(added, at, part)
        return pattern.sub(filled, text)

    def count(self, added: int, at: Node, part: Hashable = None) -> None:
        """Record how many characters references add to a part of a field. Raise past the limit."""
        if added > 0 and added > (
            before := self._added.get(key := (at.resource, at.path, part), 0)
        ):
            self._added[key] = added
            self._total += added - before
        if added > 0 and self._total > MAX_EXPANSION:
            message = (
                f"references to variables add more than {MAX_EXPANSION >> 20} MiB to the input"
            )
            raise failure(codes.LIMIT, at, message, "Repeat long variables less often.")


_EXPANSIONS: WeakKeyDictionary[Index, Expansions] = WeakKeyDictionary()


def _stored(at: Node, ref: Ref, data: bytes) -> Variable:
    text = data.decode(errors="replace")
    return Variable(at, None if ref.kind == "Secret" else text, text, ref)


def _text(field: Node) -> str:
    return "" if field.value is None else str(field.value)


class Volume(NamedTuple):
    """A pod's volume, with each Secret and ConfigMap in it and the settings of that source."""

    node: Node  # empty if the pod lacks it
    sources: tuple[tuple[Ref, Node], ...] = ()

    @property
    def has_other_sources(self) -> bool:
        """Whether the volume may hold files that come from no Secret or ConfigMap."""
        return len(self.sources) < max(1, len(list(self.node["projected"]["sources"])))

    def keys_at(self, path: str) -> Iterator[tuple[Ref, Node]]:
        """Yield each key that would appear at this path in the volume, if its source has it."""
        for ref, source in self.sources:
            items = {item["path"].text: item["key"].text for item in source["items"]}
            if key := items.get(path, "") if items else path:
                yield ref._replace(key=key), source


class Mount(NamedTuple):
    """An entry of `volumeMounts`, with its volume."""

    at: Node
    volume: Volume


def volumes_of(holder: Node, index: Index) -> dict[str, Volume]:
    """Read, by name, the `volumes` of a pod's spec or of any other field that has them."""
    namespace = index.namespace_of(holder.resource)
    return {
        each.name: Volume(
            each, tuple((Ref(kind, namespace, name), at) for kind, name, at in volume_sources(each))
        )
        for each in holder["volumes"]
    }


class Mounts:
    """What a container mounts, given its pod's `volumes_of`."""

    def __init__(self, container: Node, volumes: Mapping[str, Volume]) -> None:
        missing = Volume(Node(container.resource, (), None))
        self._all = [Mount(at, volumes.get(at.name, missing)) for at in container["volumeMounts"]]

    def __iter__(self) -> Iterator[Mount]:
        return iter(self._all)

    @cached_property
    def _by_path(self) -> dict[tuple[str, ...], Mount]:
        return {_steps(each.at["mountPath"].text): each for each in reversed(self._all)}

    def holding(self, path: str) -> tuple[Mount, str] | None:
        """Return the innermost mount that holds a path, and that path within its volume."""
        wanted = _steps(posixpath.normpath(path))
        deepest = min(len(wanted), self._depth)
        for depth in range(deepest, 0, -1):
            if mount := self._by_path.get(wanted[:depth]):
                return mount, "/".join(_steps(mount.at["subPath"].text) + wanted[depth:]) or "."
        return None

    @cached_property
    def _depth(self) -> int:
        return max(map(len, self._by_path), default=0)


@lru_cache(maxsize=128)  # pods mount and read the same few paths
def _steps(path: str) -> tuple[str, ...]:
    return PurePosixPath(path).parts
