"""A small schema language: checks a value with field paths and suggestions."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from render import codes
from render.manifests.resource import Json, Node
from render.problems import Failure, nearest, problem, suggest

# A rule sees a value whose shape is right, and returns what is wrong with it, if anything.
Rule = Callable[[Node], str | None]
Fault = tuple[Node, str, str]

_JSON_TYPES = {str: "string", int: "integer", bool: "boolean", dict: "object", list: "array"}
_WORDS = {str: "text", int: "a whole number", bool: "true or false", dict: "a mapping"}
_WORDS |= {list: "a list", float: "a number"}


class Shape(NamedTuple):
    type: type | None
    fields: Mapping[str, "Shape"] | None = None
    each: "Shape | None" = None  # of a list's items, or a map's values
    alternatives: tuple["Shape", ...] = ()  # of different types
    required: tuple[str, ...] = ()
    one_of: tuple[str, ...] = ()
    is_open: bool = False  # other fields belong to someone else's schema
    choices: tuple[str, ...] = ()
    pattern: str = ""
    expects: str = ""  # the pattern, in words
    minimum: int | None = None
    rules: tuple[Rule, ...] = ()
    doc: str = ""

    def described(self, doc: str) -> "Shape":
        """Return this shape with a description for the JSON Schema."""
        return self._replace(doc=doc)

    def accepts(self, text: str) -> bool:
        """Say whether the whole text matches the shape's pattern."""
        return bool(re.fullmatch(self.pattern, text))

    def checked(self, *rules: Rule) -> "Shape":
        """Return this shape with more rules."""
        return self._replace(rules=self.rules + rules)


def record(
    fields: Mapping[str, Shape], required: str = "", one_of: str = "", *, is_open: bool = False
) -> Shape:
    """Describe a mapping with these fields. `required` and `one_of` list keys between spaces."""
    needed, exclusive = tuple(required.split()), tuple(one_of.split())
    return Shape(dict, fields, required=needed, one_of=exclusive, is_open=is_open)


def partial(fields: Mapping[str, Shape], required: str = "") -> Shape:
    """Describe the fields that we touch, of an object that the API server validates in full."""
    return record(fields, required, is_open=True)


def list_of(each: Shape) -> Shape:
    """Describe a list whose items all have this shape."""
    return Shape(list, each=each)


def map_of(each: Shape) -> Shape:
    """Describe a mapping with any keys, whose values all have this shape."""
    return Shape(dict, each=each)


def either(*alternatives: Shape) -> Shape:
    """Whichever of these has the value's type."""
    return Shape(None, alternatives=alternatives)


def choice(words: str) -> Shape:
    """Describe a choice among these words, which have spaces between them."""
    return Shape(str, choices=tuple(words.split()))


def matching(pattern: str, expects: str) -> Shape:
    """Text that matches as a whole. `expects` says the same in words."""
    return Shape(str, pattern=pattern, expects=expects)


def at_least(minimum: int) -> Shape:
    """Describe a whole number, from this one up."""
    return Shape(int, minimum=minimum)


TEXT, INTEGER, FLAG, MAPPING = Shape(str), Shape(int), Shape(bool), Shape(dict)
_ANY_OF_TYPE = {shape.type: shape for shape in (TEXT, INTEGER, FLAG, MAPPING)}
TEXTS, TEXT_MAP, MAPPINGS = list_of(TEXT), map_of(TEXT), list_of(MAPPING)
_LABEL = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
LABEL = matching(_LABEL, "at most 63 lower-case letters, digits and inner dashes")
DOMAIN = matching(rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*", "a lower-case DNS name")
NAME = matching("[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?", "lower-case letters, digits, - and .")
KEY = matching(r"(?!\.\.|\.$)[-._a-zA-Z0-9]{1,253}", "a key of letters, digits, -, _ and .")


def require(shape: Shape, node: Node) -> None:
    """Raise every fault of a value together."""
    if found := list(faults(shape, node)):
        raise Failure(problem(codes.INVALID_FIELD, *fault) for fault in found)


def faults(shape: Shape, node: Node) -> Iterator[Fault]:
    """Yield each wrong field under `node`, with a message and a remedy."""
    value, options = node.value, shape.alternatives or (shape,)
    for option in options:
        if type(value) is option.type:
            break
    else:
        yield _type_fault(options, node)
        return
    if option.choices and shape.alternatives and value not in option.choices:
        yield _type_fault(options, node)  # which names the other types too
        return
    if inner := list(_value_faults(option, node)):
        yield from inner
        return
    for rule in option.rules:
        if message := rule(node):
            yield node, message, ""


def _type_fault(options: tuple[Shape, ...], node: Node) -> Fault:
    """Describe a value that fits no option, so that following the remedy brings no second error."""
    value, by_type, remedy = node.value, {option.type: option for option in options}, ""
    found = "empty" if value is None else _WORDS[type(value)]
    if isinstance(value, int | float) and (text := by_type.get(str)):
        quoted = json.dumps(value)  # the input may spell it otherwise, as `yes` or `0.60`
        if not (fault := next(faults(text, Node(node.resource, node.path, quoted)), None)):
            remedy = f'Write "{quoted}", with the quotes.' if text.choices else "Put it in quotes."
            return node, f"must be text, not {found}", remedy
        if not (text.choices or text.expects):  # only its rule can say what it takes
            return node, fault[1], fault[2]
    elif type(value) is str and _type_without_quotes(value) in by_type.keys() - {str}:
        remedy = "Remove the quotes."
    elif type(value) is str and str in by_type:
        found = repr(value)
    elif list in by_type and (each := by_type[list].each) and type(value) is each.type:
        remedy = "Give each item a line that starts with a dash, even if there is only one."
    return node, f"must be {' or '.join(map(_in_words, options))}, not {found}", remedy


def _type_without_quotes(text: str) -> type:
    return bool if text.lower() in ("true", "false") else int if text.isdecimal() else str


def _in_words(shape: Shape) -> str:
    return " or ".join(shape.choices) or shape.expects or _WORDS[shape.type or str]


def _value_faults(shape: Shape, node: Node) -> Iterator[Fault]:
    value = node.value
    if shape.fields is not None:
        yield from _field_faults(shape, shape.fields, node)
    elif shape.each:
        for item in node if type(value) is list else (node[key] for key in value):
            if item or type(value) is list:
                yield from faults(shape.each, item)
    elif shape.choices and value not in shape.choices:
        yield node, f"{value!r} is not a known value", suggest(value, shape.choices)
    elif shape.pattern and not shape.accepts(value):
        remedy = "It holds an unrendered template ({{ }}): render that first."
        yield node, f"must be {shape.expects}", remedy if "{{" in value else ""
    elif shape.minimum is not None and value < shape.minimum:
        yield node, f"must be {shape.minimum} or more", ""


def _field_faults(shape: Shape, fields: Mapping[str, Shape], node: Node) -> Iterator[Fault]:
    value = node.value
    for key, item in value.items():
        if key in fields:
            # Most fields ask for no more than a type.
            if item is not None and fields[key] is not _ANY_OF_TYPE.get(type(item)):
                yield from faults(fields[key], node[key])
        elif not shape.is_open:
            yield node[key], "unknown field", _instead_of(key, fields)
    for key in shape.required:
        if value.get(key) is None:
            typo = nearest(key, value.keys() - fields.keys())
            yield node[key], "is missing", f"Is {typo} a misspelling of it?" if typo else "Add it."
    if shape.one_of and sum(value.get(key) is not None for key in shape.one_of) != 1:
        yield node, f"needs exactly one of {', '.join(shape.one_of)}", ""


def _instead_of(key: str, fields: Mapping[str, Shape]) -> str:
    """Say what to write for an unknown key. Docs and messages name nested keys with dots."""
    outer, *inner = key.split(".")
    if inner and outer in fields:
        return f"A dot stands for nesting. Write {': {'.join((outer, *inner))}: …{'}' * len(inner)}"
    return suggest(key, fields) if fields else "Remove it."


def json_schema(shape: Shape) -> Json:
    """Return the shape as a JSON Schema for editors, without its rules."""
    schema: Json = {
        "description": shape.doc,
        "type": shape.type and _JSON_TYPES[shape.type],
        "anyOf": [json_schema(option) for option in shape.alternatives],
        "enum": list(shape.choices),
        "pattern": shape.pattern and f"^(?:{shape.pattern})$",
        "required": list(shape.required),
        "oneOf": [{"required": [key]} for key in shape.one_of],
    }
    schema = {key: value for key, value in schema.items() if value}
    if shape.minimum is not None:
        schema["minimum"] = shape.minimum
    if shape.fields is not None:
        schema["properties"] = {key: json_schema(field) for key, field in shape.fields.items()}
        schema["additionalProperties"] = shape.is_open
    elif shape.each:
        schema["items" if shape.type is list else "additionalProperties"] = json_schema(shape.each)
    return schema
