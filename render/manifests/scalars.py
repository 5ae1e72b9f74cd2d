"""What a scalar means to kubectl and kustomize, and how to write one that neither mistakes.

Both use Go's YAML libraries, whose rules match neither YAML 1.1 nor 1.2.
"""

import base64
import json
import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

Resolve = Callable[[str], Any]


def _spellings(*words: str) -> list[str]:
    return [form for word in words for form in (word, word.capitalize(), word.upper())]


_KUSTOMIZE_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(_spellings("", "~", "null")),
    **dict.fromkeys(_spellings("true"), True),
    **dict.fromkeys(_spellings("false"), False),
}
_KUBECTL_WORDS = {
    **_KUSTOMIZE_WORDS,
    **dict.fromkeys(_spellings("y", "yes", "on"), True),
    **dict.fromkeys(_spellings("n", "no", "off"), False),
}
_NOT_JSON = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|[1-9][0-9]{0,19})")
_OCTAL = re.compile(r"[-+]?0[0-7]*")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_DOT_FLOAT = re.compile(r"\.[0-9]+(_[0-9]+)*([eE][-+]?[0-9]+(_[0-9]+)*)?")


def whole(number: float) -> float | int:
    """JSON has one kind of number, so 1.0 and 1 must give the same output."""
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _number(text: str) -> Any:
    if _NOT_JSON.fullmatch(text):
        raise ValueError(f"Kubernetes has no number {text}")
    if text[0] == "." and not _DOT_FLOAT.fullmatch(text):
        return text
    digits = text.replace("_", "")
    octal = _OCTAL.fullmatch(digits)
    if octal or _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if octal else 0)
        if -(2**63) <= integer < 2 ** (63 if digits[0] == "+" else 64):
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return whole(number)
    return text


def _resolver(words: dict[str, bool | None]) -> Resolve:
    @lru_cache(maxsize=4096)  # most words of a manifest repeat, so this saves memory too
    def resolve(text: str) -> Any:
        if text in words:
            return words[text]
        return _number(text) if text[0] in "0123456789+-." else text

    return resolve


as_kubectl = _resolver(_KUBECTL_WORDS)
as_kustomize = _resolver(_KUSTOMIZE_WORDS)

_TAG_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}


def tagged(tag: str, text: str) -> Any:
    """The value of a scalar with an explicit tag."""
    name = tag.removeprefix("tag:yaml.org,2002:")
    if name == "binary":
        return base64.b64decode(text).decode(errors="replace")
    if name not in _TAG_TYPES:
        return text
    value = as_kubectl(text)
    if type(value) not in _TAG_TYPES[name]:
        raise ValueError(f"this value does not fit its tag !!{name}")
    return value


def as_key(value: Any) -> str:
    """kubectl turns number and boolean keys into strings."""
    if value is None:
        raise ValueError("a key is null or empty")
    return json.dumps(value)


_PLAIN = re.compile(r"(?:[A-Za-z/_]|--?[A-Za-z])(?:[\w./=@+,()*-]++|[: ](?=[\w/(]))*+", re.A)
_QUANTITY = re.compile(r"[1-9][0-9]*(?:m|[KMGT]i?)")
_UNPRINTABLE = "\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff"
_ESCAPED = re.compile(f"[{_UNPRINTABLE}]")
# Trailing blanks would not survive an editor, and a leading one would read as indentation.
_NOT_BLOCK = re.compile(f"[\x00-\x08\x0b-\x1f{_UNPRINTABLE}]|\\A\\s|[ \t]$|\n\n\\Z", re.M)
_quoted = json.JSONEncoder(ensure_ascii=False).encode


def inline(text: str) -> str:
    """A string on one line, quoted if any reader could take it for something else."""
    if (_PLAIN.fullmatch(text) and text not in _KUBECTL_WORDS) or _QUANTITY.fullmatch(text):
        return text
    return _ESCAPED.sub(lambda match: f"\\u{ord(match[0]):04x}", _quoted(text))


def fits_block(text: str) -> bool:
    """Whether it has several lines, and a literal block keeps it exactly."""
    return "\n" in text and not _NOT_BLOCK.search(text)


def literal(value: bool | float | None) -> str:
    """A boolean, number or null as YAML."""
    if type(value) is bool:
        return "true" if value else "false"
    text = json.dumps(value)
    # Feast reads YAML 1.1, where a float needs its dot.
    return text.replace("e", ".0e") if type(value) is float and "." not in text else text
