"""Find a private key wherever it was pasted: escaped in JSON, in base64, or in a key store."""

import base64
import re
from collections.abc import Iterator

_FORMS = re.compile(
    # PEM, OpenSSH or PGP with a body. Headers, quotes and escaped line ends may come before it.
    rb"BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?:(?!END ).){0,300}?(?:[A-Za-z0-9+/]|\\/){40}"
    rb"|PuTTY-User-Key-File-\d: .{0,4000}?Private-Lines:"
    # The identifier of a key's entry in PKCS#12, and in a Java key store. Trust stores have none.
    rb"|\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01[\x01\x02]|\x2b\x06\x01\x04\x01\x2a\x02\x11\x01\x01",
    re.DOTALL,
)
# A sequence with a version, and then PKCS#8's algorithm, PKCS#1's modulus or SEC 1's scalar.
_DER = re.compile(
    rb"\x30(?:[\x20-\x7f]|\x81.|\x82..)\x02\x01(?:\x00\x30.\x06|\x00\x02[\x81\x82]|\x01\x04)",
    re.DOTALL,
)
_JWK_PRIVATE_PART = re.compile(rb'"d\\*"\s*:\s*\\*"[\w-]{40}')
_LINE_END = rb"(?:\\+r)?(?:\\+n|\r?\n)[ \t]*+"
_BASE64 = re.compile(rb"[A-Za-z0-9+/]{16,}+(?:%s[A-Za-z0-9+/]++)*+" % _LINE_END)
SHORTEST = 48  # bytes, in any form
_LAYERS = 3  # as in a Secret's data, in a kubeconfig, in a variable


def holds_private_key(data: bytes, layers: int = _LAYERS) -> bool:
    """Whether `data` has a private key in it. Text that only names one, or a public key, is not."""
    if len(data) < SHORTEST:
        return False
    if _DER.match(data) or _FORMS.search(data):
        return True
    if b"kty" in data and _JWK_PRIVATE_PART.search(data):
        return True
    return layers > 0 and any(holds_private_key(each, layers - 1) for each in decoded_runs(data))


def decoded_runs(data: bytes) -> Iterator[bytes]:
    """What each stretch of `data` that may be base64 stands for."""
    for run in _BASE64.findall(re.sub(rb"\\+/", b"/", data)):
        lines = re.split(_LINE_END, run)
        is_after_a_word = lines[1:] and len(lines[0]) < len(lines[1]) and len(lines[0]) % 4
        joined = b"".join(lines[1:] if is_after_a_word else lines)
        yield base64.b64decode(joined[: -1 if len(joined) % 4 == 1 else None] + b"==")
