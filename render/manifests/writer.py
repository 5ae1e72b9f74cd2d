"""Plain values to YAML text: block style with sorted keys, as kubectl and kustomize write it.

We write it ourselves so that no library upgrade can change a byte of a user's output.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from render.manifests import scalars

_MAX_SIMPLE_KEY = 1000  # parsers give up on an implicit key after 1,024 characters
_SHORT = 64  # names and paths repeat, and are worth remembering


def dump(value: Any) -> str:
    """One YAML document. Equal values give equal bytes."""
    return _Writer().document(value)


def dump_all(values: Iterable[Any]) -> Iterator[str]:
    """A YAML stream, a document at a time."""
    writer = _Writer()
    for index, value in enumerate(values):
        yield ("---\n" if index else "") + writer.document(value)


class _Writer:
    def __init__(self) -> None:
        self._words: dict[str, str] = {}
        self._blocks: dict[tuple[str, str], str] = {}

    def document(self, value: Any) -> str:
        if not value or type(value) not in (dict, list):
            return self._scalar(value, "") + "\n"
        lines: list[str] = []
        (self._mapping if type(value) is dict else self._sequence)(value, "", "", lines)
        return "\n".join(lines) + "\n"

    def _mapping(self, mapping: dict[str, Any], lead: str, indent: str, lines: list[str]) -> None:
        words = self._words
        for key in sorted(mapping):
            value, name = mapping[key], words.get(key) or self._key(key, indent)
            kind = type(value)
            if kind is str:
                lines.append(f"{lead}{name}: {words.get(value) or self._scalar(value, indent)}")
            elif kind is dict and value:
                lines.append(f"{lead}{name}:")
                deeper = indent + "  "
                self._mapping(value, deeper, deeper, lines)
            elif kind is list and value:
                lines.append(f"{lead}{name}:")
                self._sequence(value, indent, indent, lines)
            else:
                lines.append(f"{lead}{name}: {self._scalar(value, indent)}")
            lead = indent

    def _sequence(self, items: list[Any], lead: str, indent: str, lines: list[str]) -> None:
        for item in items:
            if type(item) is dict and item:
                self._mapping(item, lead + "- ", indent + "  ", lines)
            elif type(item) is list and item:
                self._sequence(item, lead + "- ", indent + "  ", lines)
            else:
                lines.append(f"{lead}- {self._scalar(item, indent)}")
            lead = indent

    def _key(self, key: str, indent: str) -> str:
        text = self._inline(key)
        return f"? {text}\n{indent}" if len(text.encode()) > _MAX_SIMPLE_KEY else text

    def _inline(self, text: str) -> str:
        written = scalars.inline(text)
        if len(text) < _SHORT and "\n" not in text:
            self._words[text] = written
        return written

    def _scalar(self, value: Any, indent: str) -> str:
        if type(value) is not str:
            return str(value) if type(value) is int else scalars.literal(value)
        if "\n" not in value:
            return self._words.get(value) or self._inline(value)
        block = self._blocks.get((value, indent)) or _block(value, indent + "  ")
        if value.startswith("#!"):  # the same script stands in every pod
            self._blocks[value, indent] = block
        return block


def _block(text: str, indent: str) -> str:
    if not scalars.fits_block(text):
        return scalars.inline(text)
    lines = text.removesuffix("\n").split("\n")
    header = "|" if text.endswith("\n") else "|-"
    return "\n".join([header, *(line and indent + line for line in lines)])
