"""Edit one field of a YAML file, and leave every other byte and every comment as it is.

A round trip through a parser would re-indent the file, and drop comments with the keys they follow.
"""

import json
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from render import codes
from render.manifests import reader, scalars, writer
from render.manifests.resource import Json, field_path
from render.problems import Failure, Place, failure


def with_field(text: str, name: str, kind: str, path: Sequence[str], value: Any) -> str:
    """`text`, with the field at `path` of its object of that `kind` set to `value`."""
    return _checked(text, name, kind, path, value, lambda root: _set(text, root, path, value))


def with_items(text: str, name: str, key: str, items: list[str], added: list[str]) -> str:
    """The only document in `text`, with `added` after the `items` of its list `key`."""

    def edit(root: Any) -> str:
        entry = _entry(root, key)
        if entry and isinstance(entry[1], SequenceNode) and entry[1].value:
            return _append(text, entry[1], added)
        return _set(text, root, [key], added)

    return _checked(text, name, "", [key], [*items, *added], edit)


def _checked(
    text: str, name: str, kind: str, path: Sequence[str], value: Any, edit: Callable[[Any], str]
) -> str:
    """The result of `edit`, if reading it shows that the field has `value` and no other changed."""
    expected = [document.value for document in reader.documents(text, name)]
    try:
        [parent] = (each for each in expected if kind in ("", each.get("kind")))
        _assign(parent, path, value)
        [root] = (
            node
            for node in YAML(typ="safe", pure=True).compose_all(text)
            if isinstance(node, MappingNode)
            if not kind or ((entry := _entry(node, "kind")) and entry[1].value == kind)
        )
        edited = edit(root)
        if [document.value for document in reader.documents(edited, name)] == expected:
            return edited
    except (Failure, ValueError, YAMLError):
        pass
    # An anchor that two fields share, say.
    remedy = f"Set it yourself, to {json.dumps(value)}"
    raise failure(
        codes.INVALID_INPUT,
        Place(name, field=field_path(tuple(path))),
        "can't be edited safely",
        remedy,
    )


def _assign(parent: Json, path: Sequence[str], value: Any) -> None:
    for key in path[:-1]:
        parent[key] = parent.get(key) or {}
        parent = parent[key]
    parent[path[-1]] = value


def _append(text: str, sequence: Any, added: list[str]) -> str:
    end = _end(text, sequence.value[-1])
    if sequence.flow_style:
        return text[:end] + "".join(f", {json.dumps(each)}" for each in added) + text[end:]
    end, dash = _line_end(text, end), f"{_newline(text)}{' ' * sequence.start_mark.column}- "
    return text[:end] + "".join(dash + scalars.inline(each) for each in added) + text[end:]


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _entry(node: Any, key: str) -> tuple[Any, Any] | None:
    entries = node.value if isinstance(node, MappingNode) else ()
    return next((entry for entry in entries if entry[0].value == key), None)


def _set(text: str, mapping: Any, path: Sequence[str], value: Any) -> str:
    entry = _entry(mapping, path[0])
    if entry and path[1:] and isinstance(entry[1], MappingNode) and entry[1].value:
        return _set(text, entry[1], path[1:], value)
    for key in reversed(path):
        value = {key: value}
    if mapping.flow_style:
        written = json.dumps(value)[1:-1]
        if entry:
            return text[: entry[0].start_mark.index] + written + text[_end(text, entry) :]
        end = _end(text, mapping.value[-1])
        return f"{text[:end]}, {written}{text[end:]}"

    indent = " " * mapping.value[0][0].start_mark.column
    written = writer.dump(value).rstrip("\n")
    if not entry:
        start = end = _line_end(text, _end(text, mapping))
        written = "\n" + textwrap.indent(written, indent)
    else:
        start, end = entry[0].start_mark.index, _end(text, entry)
        if "\n" in written + text[start:end]:
            # The comments among the old lines move above the new ones.
            end = _line_end(text, end)
            written = "\n".join([*_comments(text, entry, end), written])
        written = textwrap.indent(written, indent).lstrip(" ")
    return text[:start] + written.replace("\n", _newline(text)) + text[end:]


def _end(text: str, node: Any) -> int:
    """Of a node or an entry. A block's own end mark lies beyond the comments that follow it."""
    if isinstance(node, tuple):
        key, value = node
        is_empty = value.start_mark.index == value.end_mark.index
        return text.index(":", key.end_mark.index) + 1 if is_empty else _end(text, value)
    if isinstance(node, ScalarNode) or node.flow_style:
        return len(text[: node.end_mark.index].rstrip())
    return _end(text, node.value[-1])


def _line_end(text: str, position: int) -> int:
    return position + len(re.split("[\r\n]", text[position:], maxsplit=1)[0])


def _comments(text: str, entry: tuple[Any, Any], end: int) -> Iterator[str]:
    position = entry[0].end_mark.index
    for scalar in _scalars(entry[1]):
        yield from re.findall("#[^\r\n]*", text[position : scalar.start_mark.index])
        position = scalar.end_mark.index
    yield from re.findall("#[^\r\n]*", text[position:end])


def _scalars(node: Any) -> Iterator[Any]:
    if isinstance(node, ScalarNode):
        yield node
    else:
        for child in node if isinstance(node, tuple) else node.value:
            yield from _scalars(child)
