"""YAML and JSON text to plain values, within limits.

Values are built from the C parser's events in a loop: its own composer recurses, and would
crash on deep nesting before any limit could be checked.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise, takewhile
from typing import Any, NamedTuple

from _ruamel_yaml import CParser
from ruamel.yaml import events
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from render import codes
from render.manifests import scalars
from render.manifests.events import COLON_ERROR, LenientParser
from render.problems import Failure, Place, failure

MAX_DEPTH = 100
MAX_DOCUMENTS = 250_000
MAX_VALUES = 2_000_000  # the parser's events in one document: a list or mapping has two
MAX_ALIAS_BYTES = 16 * 2**20  # what aliases may add to a file, beyond the file's own size
_BYTES_PER_VALUE = 16

_NO_KEY, _MERGE = object(), object()
_TOO_DEEP = f"values are nested more than {MAX_DEPTH} levels deep"
_TOO_MANY_DOCUMENTS = "this holds more than {:,} documents"
_TOO_MANY_VALUES = "one document holds more than {:,} values"
_JSON_START = re.compile(r"\s*(?=\{)")
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_TEMPLATE = "this line holds an unrendered template ({{ }})"
RENDER_FIRST = "Render the template first, as in: helm template CHART | tls-render build -"


class Dialect(NamedTuple):
    resolve: scalars.Resolve
    merges: bool = True
    # kubectl lets `<<` replace the keys above it; kustomize does not.
    merge_replaces: bool = False
    repeats_keys: bool = False  # the last one wins


KUBECTL = Dialect(scalars.as_kubectl, merge_replaces=True)
KUSTOMIZE = Dialect(scalars.as_kustomize)
# Charts often write a label twice, and their users can't mend that, so they get no warning.
HELM = KUBECTL._replace(repeats_keys=True)


class Repeat(NamedTuple):
    """A key that its mapping already had."""

    path: tuple[str | int, ...]
    line: int


class Document(NamedTuple):
    value: Any
    start: int  # lines, from 0
    end: int
    repeats: tuple[Repeat, ...] = ()


class _PastLimit(ValueError):
    """The text may be valid, and is more than we read."""


def documents(text: str, name: str, dialect: Dialect = KUBECTL) -> list[Document]:
    """Return every document that is not empty."""
    builder = _Builder(text, dialect)
    try:
        markers = sum(text.count(f"{end}---") for end in "\n\x85\u2028\u2029")
        _limit(markers, MAX_DOCUMENTS, _TOO_MANY_DOCUMENTS)
        may_be_json = not markers and _JSON_START.match(text)
        found = (may_be_json and _json_documents(text, builder)) or builder.documents()
    except _PastLimit as error:
        raise failure(codes.LIMIT, Place(name, builder.line + 1), str(error)) from None
    except ValueError as error:
        raise _explain(text, name, [builder.line], str(error)) from None
    except MarkedYAMLError as error:
        lines = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
        # The parser's own text would quote the line, which may hold a key.
        raise _explain(text, name, lines, f"not valid YAML: {error.problem}") from None
    except YAMLError:
        control = re.search("[\x00-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text)
        line = text.count("\n", 0, control.start()) + 1 if control else 0
        raise failure(
            codes.INVALID_YAML, Place(name, line), "this holds a control character", "Remove it."
        ) from None
    return [document for document in found if document.value is not None]


def _limit(count: int, most: int, message: str) -> None:
    if count > most:
        raise _PastLimit(message.format(most))


def _explain(text: str, name: str, lines: list[int], message: str) -> Failure:
    source = text.split("\n", max(lines) + 1)
    for number in lines:
        line, at = source[min(number, len(source) - 1)], Place(name, number + 1)
        if re.search(r"^[\s-]*\{[{%]|^[^\"'#]*\{\{", line):
            return failure(codes.UNRENDERED_TEMPLATE, at, _TEMPLATE, RENDER_FIRST)
        if re.match(r" *\t", line):
            return failure(
                codes.INVALID_YAML, at, "this line is indented with a tab", "Indent with spaces."
            )
        if line.startswith("```"):
            return failure(
                codes.INVALID_YAML,
                at,
                "this is a Markdown fence",
                "Remove it, and the one at the end.",
            )
        if re.match(r"<{7} |={7}$|>{7} ", line):
            return failure(
                codes.INVALID_YAML, at, "this is a Git conflict marker", "Resolve the conflict."
            )
    # The parser reads on past such a space or comment, and fails a line later.
    for number in range(max(lines[0] - 1, 0), min(lines[0] + 1, len(source))):
        if re.match(r" *\xa0|[^\"'#]*[:-]\xa0", source[number]):
            return failure(
                codes.INVALID_YAML,
                Place(name, number + 1),
                "this line has a no-break space",
                "Retype it.",
            )
        if re.search(r"(^|[,{\[])\s*/[/*]\s", source[number][:500]):
            return failure(
                codes.INVALID_YAML,
                Place(name, number + 1),
                "JSON has no comments",
                "Remove this one.",
            )
    return failure(codes.INVALID_YAML, Place(name, lines[0] + 1), message)


def _json_documents(text: str, builder: "_Builder") -> list[Document]:
    """JSON is not quite YAML: it has surrogate escapes, and values may follow one another."""
    position, line, found = 0, 0, list[Document]()
    decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_float=scalars.as_kubectl)
    if len(text) > MAX_VALUES:  # the decoder can't be stopped halfway
        _limit(_json_values(text), MAX_VALUES, _TOO_MANY_VALUES)
    while match := _JSON_START.match(text, position):
        _limit(len(found) + 1, MAX_DOCUMENTS, _TOO_MANY_DOCUMENTS)
        line += match[0].count("\n")
        try:
            value, position = decoder.raw_decode(text, match.end())
            json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
        except (ValueError, RecursionError):
            return []  # flow-style YAML, or a fault that the YAML parser explains with its line
        end = line + text.count("\n", match.end(), position)
        builder.line = line
        builder.allowance += _BYTES_PER_VALUE * (position - match.end())
        found.append(Document(builder.copy(value, 0), line, end + 1))
        line = end
    return found if found and not text[position:].strip() else []


def _json_values(text: str) -> int:
    """Count the events that the YAML parser would give, and stop somewhere past the limit."""
    count = _JSON_STRING.sub("0", text, count=MAX_VALUES + 1).count
    collections, empty = count("[") + count("{"), count("[]") + count("{}")
    return 1 + count(",") + count(":") + 2 * collections - empty


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) != len(pairs):
        raise ValueError
    return mapping


class _Builder:
    def __init__(self, text: str, dialect: Dialect) -> None:
        self.text, self.dialect = text, dialect
        self.line = 0
        self.allowance = MAX_ALIAS_BYTES + len(text)

    def documents(self) -> list[Document]:
        self._count_values()
        allowance = self.allowance
        try:
            return list(self._documents(CParser(self.text)))
        except MarkedYAMLError as error:
            if error.problem != COLON_ERROR:
                raise
        self.allowance = allowance
        return list(self._documents(LenientParser(self.text)))

    def _count_values(self) -> None:
        """Refuse a huge document early: to count its values is far quicker than to build them."""
        starts = [0, *(each.end() for each in re.finditer(r"\n(?=---\s)", self.text))]
        for start, end in pairwise([*starts, len(self.text)]):
            if end - start < 2 * MAX_VALUES:
                continue
            with suppress(YAMLError):  # reading it will explain that
                parser = CParser(self.text[start:end])
                inside = islice(iter(parser.get_event, None), 2, None)
                values = takewhile(lambda e: type(e) is not events.DocumentEndEvent, inside)
                if extra := next(islice(values, MAX_VALUES, None), None):
                    self.line = self.text.count("\n", 0, start) + extra.start_mark.line
                    raise _PastLimit(_TOO_MANY_VALUES.format(MAX_VALUES))

    def _documents(self, parser: Any) -> Iterator[Document]:
        parser.get_event()
        while type(start := parser.get_event()) is events.DocumentStartEvent:
            repeats: list[Repeat] = []
            value = self._value(parser, repeats)
            end = parser.get_event().start_mark.line + 1
            yield Document(value, start.start_mark.line, end, tuple(repeats))

    def _value(self, parser: Any, repeats: list[Repeat]) -> Any:
        resolve, merges = self.dialect.resolve, self.dialect.merges
        anchors: dict[str, Any] = {}
        # One entry per open collection: its parent's state, and its own anchor.
        stack: list[tuple[Any, Any, set[str] | None, str | None]] = []
        parent: Any = None
        key: Any = _NO_KEY
        merged: set[str] | None = None
        try:
            for _ in range(MAX_VALUES):
                event = parser.get_event()
                kind = type(event)
                if kind is events.ScalarEvent:
                    value = event.value
                    if event.implicit[0]:
                        is_merge = value == "<<" and key is _NO_KEY and type(parent) is dict
                        value = _MERGE if is_merge and merges else resolve(value)
                    elif not event.implicit[1]:
                        value = scalars.tagged(str(event.tag), value)
                        if key is _NO_KEY and type(parent) is dict and value == "<<":
                            value = _MERGE if str(event.tag).endswith(":merge") else value
                    if event.anchor and value is not _MERGE:
                        anchors[event.anchor] = value
                elif kind is events.MappingStartEvent or kind is events.SequenceStartEvent:
                    if len(stack) >= MAX_DEPTH:
                        raise _PastLimit(_TOO_DEEP)
                    stack.append((parent, key, merged, event.anchor))
                    parent = {} if kind is events.MappingStartEvent else []
                    key, merged = _NO_KEY, None
                    continue
                elif kind is events.AliasEvent:
                    if any(event.anchor == entry[3] for entry in stack):
                        raise ValueError("this alias refers to itself")
                    if event.anchor not in anchors:
                        raise ValueError(
                            "this alias has no anchor above it; quote it if it is text"
                        )
                    value = self.copy(anchors[event.anchor], len(stack))
                else:
                    value = parent
                    parent, key, merged, anchor = stack.pop()
                    if anchor:
                        anchors[anchor] = value

                if parent is None:
                    return value
                if type(parent) is list:
                    parent.append(value)
                elif key is _NO_KEY:
                    key = value if type(value) is str or value is _MERGE else _key(value)
                    if key in parent:
                        if merged and key in merged:
                            merged.remove(key)
                        elif self.dialect.repeats_keys:
                            above = [len(p) if type(p) is list else k for p, k, *_ in stack[1:]]
                            steps = tuple(each for each in above if type(each) in (str, int))
                            repeats.append(Repeat((*steps, key), event.start_mark.line))
                        else:
                            raise ValueError(f"duplicate key {key!r}")
                elif key is _MERGE:
                    merged, key = self._merge(parent, value, merged or set()), _NO_KEY
                else:
                    parent[key], key = value, _NO_KEY
            raise _PastLimit(_TOO_MANY_VALUES.format(MAX_VALUES))
        except ValueError:
            self.line = event.start_mark.line
            raise

    def _merge(self, parent: dict[str, Any], value: Any, merged: set[str]) -> set[str]:
        incoming: dict[str, Any] = {}
        for source in reversed(value) if type(value) is list else [value]:
            if type(source) is not dict:
                raise ValueError("<< merges mappings only")
            incoming.update(source)
        merged |= incoming.keys() - parent.keys()
        parent.update(incoming if self.dialect.merge_replaces else incoming | parent)
        return merged

    def copy(self, value: Any, depth: int) -> Any:
        """Aliases become copies, so that an edit to one use never reaches another."""
        self.allowance -= _BYTES_PER_VALUE + (len(value) if type(value) is str else 0)
        if self.allowance < 0:
            raise _PastLimit(f"aliases expand to more than {MAX_ALIAS_BYTES >> 20} MiB")
        if type(value) not in (dict, list):
            return value
        if depth >= MAX_DEPTH:
            raise _PastLimit(_TOO_DEEP)
        if type(value) is list:
            return [self.copy(item, depth + 1) for item in value]
        return {self.copy(k, depth): self.copy(v, depth + 1) for k, v in value.items()}


def _key(value: Any) -> str:
    if isinstance(value, dict | list):
        raise ValueError("a key is a mapping or a list, not text")
    return value if isinstance(value, str) else scalars.as_key(value)
