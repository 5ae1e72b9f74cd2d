"""Bytes to text, however an editor or PowerShell saved them."""

import codecs

from render.problems import Place, failure

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def encoding_of(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if len(data) >= 4 and data[1] == data[3] == 0 and data[0] and data[2]:
        return "utf-16-le"
    if len(data) >= 4 and data[0] == data[2] == 0 and data[1] and data[3]:
        return "utf-16-be"
    return "utf-8"


def decode(data: bytes, name: str) -> str:
    """Text with LF line ends and no byte-order mark."""
    encoding = encoding_of(data)
    if encoding.startswith("utf-8") and b"\0" in data:
        remedy = "If PowerShell's >> appended to it, save it again as UTF-8."
        raise failure(Place(name), "this is a binary file, not text", remedy)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise failure(
            Place(name, line), "this is not UTF-8 or UTF-16 text", "Save the file as UTF-8."
        ) from None
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files joined with `cat` keep each one's mark.
    return text.replace("\n\ufeff", "\n")
