"""Bytes to text, however an editor or PowerShell saved them."""

import json

from render import codes
from render.problems import Place, failure


def decode(data: bytes, name: str) -> str:
    """Text with LF line ends and no byte-order mark. Fails, naming `name`, if it is not text."""
    encoding = json.detect_encoding(data)
    if encoding.startswith("utf-8") and b"\0" in data:
        remedy = "If PowerShell's >> appended to it, save it again as UTF-8."
        raise failure(codes.INVALID_YAML, Place(name), "this is a binary file, not text", remedy)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise failure(
            codes.INVALID_YAML,
            Place(name, line),
            "this is not UTF-8 or UTF-16 text",
            "Save the file as UTF-8.",
        ) from None
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files joined with `cat` keep each one's mark.
    return text.replace("\n\ufeff", "\n")
