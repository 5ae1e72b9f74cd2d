"""Derive a config section's shape and values from its declaration.

A section is a NamedTuple. A field declared as `Annotated[type, shape, description]` is a key,
spelt in camelCase, and a field that is a section is a key that holds more.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, TypeVar, get_args

from render.manifests.resource import Node, without_nulls
from render.manifests.shapes import Shape, record

Section = TypeVar("Section")


def shape_of(section: type) -> Shape:
    """Return the shape that validates a section, and gives editors its JSON Schema."""
    return record({key: shape for _, key, _, shape in _keys(section)})


def read_section(section: type[Section], at: Node, /, **resolved: Any) -> Section:
    """Read a valid section. `resolved` has the fields that are more than what was written."""
    declared: type = section
    values = {
        field: read_section(kind, at[key]) if _is_section(kind) else _value(at[key])
        for field, key, kind, _ in _keys(declared)
        if field not in resolved and (at[key] or _is_section(kind))
    }
    return section(**values, **resolved)


def changed_values(section: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each key that does not have its default, as in `ray.peers`, with its value."""
    declared: type = type(section)
    for field, key, kind, _ in _keys(declared):
        value = getattr(section, field)
        if _is_section(kind):
            yield from changed_values(value, f"{prefix}{key}.")
        elif value != section._field_defaults.get(field, None if value else value):
            yield prefix + key, value


@cache
def _keys(section: type) -> list[tuple[str, str, type, Shape]]:
    found = []
    for field, hint in section.__annotations__.items():
        key = re.sub("_(.)", lambda letter: letter[1].upper(), field)
        if _is_section(hint):
            found.append((field, key, hint, shape_of(hint)))
        elif hasattr(hint, "__metadata__"):
            kind, shape, description = get_args(hint)
            found.append((field, key, kind, shape.described(description)))
    return found


def _is_section(hint: object) -> bool:
    return hasattr(hint, "_fields") and not hasattr(hint, "__metadata__")


def _value(node: Node) -> Any:
    value = without_nulls(node.value)
    return tuple(value) if type(value) is list else value
