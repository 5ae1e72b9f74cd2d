"""ruamel's C parser as a stream of events, and the lines of fields in it."""

import re
from collections.abc import Sequence
from typing import Any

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


def line_of(text: str, path: Sequence[str | int]) -> int:
    """The line, from 0, of a field in one document, or of its nearest parent that exists."""
    line = 0
    try:
        parser = LenientParser(text)
        parser.get_event(), parser.get_event()
        line = parser.peek_event().start_mark.line
        for step in path:
            opening = type(parser.get_event())
            if opening is events.MappingStartEvent:
                while type(key := parser.peek_event()) is not events.MappingEndEvent:
                    _skip(parser)
                    if getattr(key, "value", None) == step:
                        break
                    _skip(parser)
                else:
                    break
                line = key.start_mark.line
            elif opening is events.SequenceStartEvent and isinstance(step, int):
                for _ in range(step):
                    if type(parser.peek_event()) is not events.SequenceEndEvent:
                        _skip(parser)
                if type(parser.peek_event()) is events.SequenceEndEvent:
                    break
                line = parser.peek_event().start_mark.line
            else:
                break
    except YAMLError:
        pass  # JSON that is not YAML: the nearest line so far will do
    return int(line)


def _skip(parser: Any) -> None:
    depth = 0
    while True:
        event = parser.get_event()
        depth += isinstance(event, events.CollectionStartEvent)
        depth -= isinstance(event, events.CollectionEndEvent)
        if depth <= 0:
            return
