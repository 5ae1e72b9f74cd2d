"""Tell what a render added to a Ray spec from what the user wrote.

An addition is one value, or one named item of a list, such as a variable or a container. It is
known by a digest of its path, in which items go by their names and all worker groups count as one.
So an overlay may reorder lists, and copy or remove a worker group.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

from render import annotations
from render.manifests.resource import Node

Steps = tuple[str, ...]
_WORKERS = "workerGroupSpecs"
_CONTAINERS = ("containers", "initContainers")
_HOLDS_SCOPES = (_WORKERS, *_CONTAINERS)


class Scope(NamedTuple):
    """The spec, a group or a container of the user's, with the additions directly in it."""

    at: Node
    steps: Steps
    additions: list[tuple[Steps, Any]]


@lru_cache(maxsize=1024)  # all clusters have much the same paths
def path_id(steps: Steps) -> str:
    """Return the digest by which a record knows a path."""
    return annotations.digest(*steps)[:6]


def added_paths(before: Any, after: Any, steps: Steps = ()) -> Iterator[str]:
    """Yield the id of each addition that leads from one spec to the other."""
    if steps[-1:] == (_WORKERS,):
        for old, new in zip(before, after, strict=True):
            yield from added_paths(old, new, (*steps, "*"))
        return
    earlier = defaultdict(list)  # the user may give two variables or ports one name
    for _, step, value in _children(before, steps):
        earlier[step].append(value)
    for _, step, new in _children(after, steps):
        if not step or new in earlier[step]:
            continue
        old, path = next(iter(earlier[step]), None), (*steps, step)
        is_new_item = type(after) is list and old is None
        if is_new_item or not _children(new, path):
            yield path_id(path)
        else:
            yield from added_paths(old, new, path)


def take_apart(spec: Node, added: Collection[str]) -> tuple[Any, list[Scope]]:
    """Return a copy of a spec without the paths in `added`, and each scope with its additions."""
    scopes = [Scope(spec, (), [])]

    def users_part(at: Node, steps: Steps, scope: Scope) -> Any:
        if steps[-1:] == ("headGroupSpec",) or (steps[1:] and steps[-2] in _HOLDS_SCOPES):
            scopes.append(scope := Scope(at, steps, []))
        if not (children := _children(at.value, steps)):
            return at.value
        kept = {}
        for key, step, value in children:
            if path_id(path := (*steps, step)) in added:
                scope.additions.append((path, value))
            elif type(value) not in (dict, list):
                kept[key] = value
            # A list or a mapping that holds only additions was made for them.
            elif (part := users_part(at[key], path, scope)) or not value:
                kept[key] = part
        return kept if type(at.value) is dict else list(kept.values())

    return users_part(spec, (), scopes[0]), scopes


def _children(value: Any, steps: Steps) -> list[tuple[str | int, str, Any]]:
    """List the key, the step and the value of each field, or of each item of a list of objects."""
    if type(value) is dict:
        return [(key, key, each) for key, each in value.items()]
    if type(value) is not list or not all(type(item) is dict for item in value):
        return []
    if steps[-1] == _WORKERS:
        return [(number, "*", item) for number, item in enumerate(value)]
    if steps[-1] in _CONTAINERS:  # one with no name, which a later patch may give, goes by its turn
        turns = count()
        return [(n, str(e.get("name") or f"#{next(turns)}"), e) for n, e in enumerate(value)]
    field = "mountPath" if steps[-1] == "volumeMounts" else "name"
    return [(number, str(item.get(field) or ""), item) for number, item in enumerate(value)]
