"""Finds the settings that a replacement template ignores.

Our own template runs twice: with the real context, and as if a setting were another. What only the
first output has, the replacement must have. What only the second has, it must not. It is free in
all else.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from render import codes
from render.manifests.resource import Node
from render.problems import Place, Problems
from render.templating.decisions import DECISIONS, EVERYWHERE, Context, Decision

Path = tuple[str, ...]
_ANY_ITEM = "[]"
_SEPARATOR = re.compile(r"[\s,]+")


class IgnoredSettings:
    """Reports each one to `problems`. `spec` is the config's, and shows which settings are set."""

    def __init__(self, spec: Node, problems: Problems) -> None:
        self._spec, self._problems = spec, problems

    def report(
        self, name: str, context: Context, replaced: list[Any], run: Callable[[Context], list[Any]]
    ) -> None:
        """Compare a replacement's documents with those that our template gives through `run`."""
        if (documents := run(context)) == replaced:
            return
        ours, theirs = _Output(documents), _Output(replaced)
        for decision in filter(self._binds, (*DECISIONS.get(name, ()), *EVERYWHERE)):
            otherwise = decision.otherwise
            other = _Output(run({**context, **otherwise(context)}) if otherwise else [])
            if fault := next(_faults(decision, ours, other, theirs), None):
                message = f"ignores the setting {decision.setting}: {fault}"
                remedy = (
                    f"Copy templates/{name}.yaml.j2 of this release, and make your edits again."
                )
                if not decision.binds_by_default:
                    remedy += " Or remove the setting."
                place = Place(f"template {name}.yaml.j2")
                self._problems.add(codes.SETTING_IGNORED, place, message, remedy)

    def _binds(self, decision: Decision) -> bool:
        path = decision.setting.split(".")
        places = (self._spec, *self._spec["overrides"]) if not decision.binds_by_default else ()
        return decision.binds_by_default or any(each.at(*path) for each in places)


class _Output:
    """A template's documents, by the path of each field. A path has no position in a list.

    It starts with an object's kind, and has the name of each list item that has one.
    """

    def __init__(self, documents: list[Any]) -> None:
        self.values: dict[Path, list[Any]] = defaultdict(list)  # scalars, and empty collections
        self.wholes: dict[Path, list[Any]] = defaultdict(
            list
        )  # with each nameless item in one piece
        self.kinds = set[str]()
        for each in documents:
            kind = each.get("kind") if isinstance(each, dict) else None
            self.kinds.update([kind] if isinstance(kind, str) else [])
            self._add(each, (kind,) if isinstance(kind, str) else (), is_in_item=False)

    def _add(self, value: Any, path: Path, *, is_in_item: bool) -> None:
        is_leaf = not value or not isinstance(value, dict | list)
        if not is_in_item and (is_leaf or path[-1:] == (_ANY_ITEM,)):
            self.wholes[path].append(value)
            is_in_item = True
        if is_leaf:
            self.values[path].append(value)
        elif isinstance(value, dict):
            for key, item in value.items():
                self._add(item, (*path, key), is_in_item=is_in_item)
        else:
            for item in value:
                name = item.get("name") if isinstance(item, dict) else None
                step = name if isinstance(name, str) else _ANY_ITEM
                # A sidecar may be written in either list of containers.
                is_sidecar = step != _ANY_ITEM and item.get("restartPolicy") == "Always"
                holder = (*path[:-1], "containers") if is_sidecar else path
                self._add(item, (*holder, step), is_in_item=is_in_item)

    def lacking_from(self, other: "_Output") -> Iterator[tuple[Path, Any]]:
        """Yield each of its values that another output does not have in the same field."""
        for path, values in self.values.items():
            there = other.values.get(path, ())
            words = {word for each in there for word in _words(each)}
            # A replacement may add to a list that is written as text, such as NO_PROXY.
            yield from ((path, each) for each in values if not words.issuperset(_words(each)))

    def has(self, path: Path, whole: Any) -> bool:
        """Whether a field holds this value, perhaps with more in it."""
        return any(_contains(each, whole) for each in self.wholes.get(path, ()))


def _faults(decision: Decision, ours: _Output, other: _Output, theirs: _Output) -> Iterator[str]:
    decided = {(path, repr(value)) for path, value in ours.lacking_from(other)}
    for path, value in ours.lacking_from(theirs):
        field = ".".join(path).replace(f".{_ANY_ITEM}", _ANY_ITEM)
        if decision.fields is not None:
            is_needed = any(fnmatchcase(field, pattern) for pattern in decision.fields)
        elif path[0] in ours.kinds - theirs.kinds:  # another kind may stand in, with other fields
            is_needed = str(value) not in repr(theirs.values.values())
        else:
            is_needed = True
        if is_needed and (path, repr(value)) in decided:
            yield f"its output lacks {_shown(value)} in {field}"
    for path, wholes in other.wholes.items():
        for whole in wholes:
            if theirs.has(path, whole) and not ours.has(path, whole):
                field = ".".join(path).removesuffix(f".{_ANY_ITEM}")
                yield f"its output has {_shown(whole)} in {field}"


def _words(value: Any) -> list[str]:
    return _SEPARATOR.split(value) if isinstance(value, str) else [repr(value)]


def _contains(value: Any, part: Any) -> bool:
    """An empty mapping is no part of a full one, since an empty selector selects everything."""
    if part and isinstance(part, dict) and isinstance(value, dict):
        return all(key in value and _contains(value[key], item) for key, item in part.items())
    if part and isinstance(part, list) and isinstance(value, list):
        return all(item in value or any(_contains(each, item) for each in value) for item in part)
    return bool(value == part)


def _shown(value: Any) -> str:
    text = " ".join(str(value).replace("'", "").split())
    return text if len(text) <= 240 else f"{text[:60]}..."
