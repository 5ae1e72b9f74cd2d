"""Mappings that a controller completes from others, read as it will read them.

Each inherited field keeps its own path, so a message names the line that the user wrote.
"""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from render.manifests.resource import Node

_MERGED_BY_NAME = ("env", "volumes", "volumeMounts")


def item_id(key: str, item: Node) -> str:
    """Return what tells an item of a list such as `env` or `volumeMounts` from the others."""
    return posixpath.normpath(item["mountPath"].text) if key == "volumeMounts" else item.name


class Items(Node):
    """A list whose items stand in several places."""

    def __init__(self, at: Node, items: Sequence[Node]) -> None:
        super().__init__(at.resource, at.path, [each.value for each in items])
        self._items = items

    def __iter__(self) -> Iterator[Node]:
        return iter(self._items)


class Merged(Node):
    """A mapping to which others add, as in a strategic merge. Edits go into the mapping itself."""

    def __init__(self, own: Node, others: Mapping[str, Sequence[Node]]) -> None:
        """`others` holds, for each inherited key, the mappings that may have it, nearest first."""
        super().__init__(own.resource, own.path, own.value)
        self._others = others

    def __getitem__(self, key: str | int) -> Node:
        own, name = super().__getitem__(key), str(key)
        found = list(filter(None, (own, *(each[key] for each in self._others.get(name, ())))))
        if len(found) < 2 or name not in _MERGED_BY_NAME:
            return next(iter(found), own)
        items = {item_id(name, item): item for field in reversed(found) for item in field}
        return Items(own, list(items.values()))

    def ensure(self, key: str, default: Any) -> Node:
        super().ensure(key, default)
        return super().__getitem__(key)


class Traced(Merged):
    """A mapping that we made, whose lists hold copies of what the user wrote in other mappings.

    Each copy reads as its original, so that a clash is reported at the user's field.
    """

    def __init__(self, made: Node, written: Sequence[Node]) -> None:
        super().__init__(made, {})
        self._written = written

    def __getitem__(self, key: str | int) -> Node:
        own = super().__getitem__(key)
        if key not in _MERGED_BY_NAME or not own:
            return own
        originals = {repr(each.value): each for holder in self._written for each in holder[key]}
        return Items(own, [originals.get(repr(each.value), each) for each in own])


class Overriding(Node):
    """A mapping whose lists replace those of a base, unless they are empty.

    An edit of an empty list goes to the base, since one item here would hide all of the base's.
    """

    def __init__(self, own: Node, base: Node) -> None:
        super().__init__(own.resource, own.path, own.value)
        self._base = base

    def __getitem__(self, key: str | int) -> Node:
        own = super().__getitem__(key)
        return own if own.value or not self._base[key] else self._base[key]

    def ensure(self, key: str, default: Any) -> Node:
        return self[key] if self.mapping.get(key) else self._base.ensure(key, default)
