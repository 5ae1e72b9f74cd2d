"""Replaces what is private, or too long to read, with a summary and a digest of its exact text."""

import base64
import hashlib
import re

from cryptography import x509

_PEM = r"-----BEGIN [A-Z ]+-----\n[A-Za-z0-9+/=\s]+-----END [A-Z ]+-----"
_PEM_BLOCKS = re.compile(rf"{_PEM}(?:\s+{_PEM})*")
_BASE64_VALUE = re.compile(r"(?<=: )(?:[A-Za-z0-9+/]{4}){7,}[A-Za-z0-9+/=]{4}$", re.MULTILINE)
_TOKEN = re.compile(r"^[\w-]{32,}$", re.MULTILINE)
_SCRIPT = re.compile(r"(?<=- \|\n)( ++).*\n(?:\1.*\n|\n){9,}")
_CIPHERTEXT = re.compile(r"(?<=: )AQ[A-Za-z0-9+/=]{340,}$", re.MULTILINE)
MAX_NAMED = 4  # a longer run of certificates is only counted


def abridge(text):
    """Any change to `text` changes the result, except in ciphertext, which is random."""
    text = _CIPHERTEXT.sub(lambda found: f"<{len(found[0])} characters of ciphertext>", text)
    text = _PEM_BLOCKS.sub(lambda found: _stand_in(_describe(found[0]), found[0]), text)
    text = _SCRIPT.sub(_script, text)
    text = _BASE64_VALUE.sub(_base64, text)
    return _TOKEN.sub(lambda found: _stand_in("token", found[0]), text)


def _stand_in(summary, text):
    return f"<{summary} #{hashlib.sha256(text.encode()).hexdigest()[:12]}>"


def _script(found):
    return f"{found[1]}{_stand_in(f'script of {len(found[0].splitlines())} lines', found[0])}\n"


def _base64(found):
    decoded = base64.b64decode(found[0]).decode(errors="replace")
    return _stand_in(f"base64 of {_describe(decoded) or 'a token'}", found[0])


def _describe(text):
    blocks = re.findall(_PEM, text)
    if len(blocks) > MAX_NAMED:
        return f"{len(blocks)} PEM blocks"
    return " + ".join(map(_describe_block, blocks))


def _describe_block(block):
    if "PRIVATE KEY" in block:
        return "a private key"
    certificate = x509.load_pem_x509_certificate(re.sub(r"\n +", "\n", block).encode())
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return f"{certificate.subject.rfc4514_string()} {start:%Y-%m-%d}..{end:%Y-%m-%d}"
