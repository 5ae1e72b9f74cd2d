"""ruamel's C parser as a stream of events, and the lines of fields in it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from _ruamel_yaml import CParser
from ruamel.yaml import events
from ruamel.yaml.error import YAMLError

COLON_ERROR = "found unexpected ':'"
_INNER_COLON = re.compile(r"(?<=[^\s\"'\[\]{},]):(?=\S)")


class LenientParser:
    """The C parser refuses `{image: ray:2}`, which kubectl takes. This hides such colons."""

    def __init__(self, text: str) -> None:
        upper, codes = text.upper(), range(0xF0000, 0xF0100)
        unused = (chr(code) for code in codes if chr(code) not in text and f"{code:X}" not in upper)
        self._mask = next(unused, ":")
        self._parser = CParser(_INNER_COLON.sub(self._mask, text))

    def get_event(self) -> Any:
        """Take the next event."""
        return self._restored(self._parser.get_event())

    def peek_event(self) -> Any:
        """The next event, which stays the next."""
        return self._restored(self._parser.peek_event())

    def _restored(self, event: Any) -> Any:
        if type(event) is events.ScalarEvent:
            event.value = event.value.replace(self._mask, ":")
        return event


class Lines(NamedTuple):
    """The line of a field, from 0, and the lines of the fields in it."""

    line: int
    fields: dict[str | int, "Lines"]

    def of(self, path: Sequence[str | int]) -> int:
        """Return the line of a field, or of its nearest parent that exists."""
        found = self
        for step in path:
            if step not in found.fields:
                break
            found = found.fields[step]
        return found.line


def lines_in(text: str) -> Lines:
    """Read the line of every field in one document."""
    root = Lines(0, {})
    with suppress(YAMLError):  # JSON that is not YAML: the lines so far will do
        parser = LenientParser(text)
        parser.get_event(), parser.get_event()
        root = Lines(parser.peek_event().start_mark.line, {})
        _read_fields(parser, root.fields)
    return root


def _read_fields(parser: LenientParser, fields: dict[str | int, Lines]) -> None:
    """Take one value from the parser, and note where each of its fields starts."""
    opening = parser.get_event()
    if not isinstance(opening, events.CollectionStartEvent):
        return
    while not isinstance(first := parser.peek_event(), events.CollectionEndEvent):
        key = len(fields)
        if isinstance(opening, events.MappingStartEvent):
            key = getattr(first, "value", key)
            _read_fields(parser, {})
        fields[key] = Lines(first.start_mark.line, {})
        _read_fields(parser, fields[key].fields)
    parser.get_event()
