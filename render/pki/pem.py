"""Read certificates in the forms that people have them, and write them in one."""

import base64
import hashlib
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    PublicFormat,
    load_der_private_key,
    load_pem_private_key,
)

Certificate = x509.Certificate

_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 #]{1,40})-----((?:[^-]++|-(?!-))*+)-----END \1-----")
_KEY_LINE = re.compile(r"- ?(?:BEGIN|END) [A-Z0-9 ]*PRIVATE KEY")
# What is left of a block whose first or last line is lost, or whose dashes an editor has changed.
_REMAINS = re.compile(
    r"-----(?:BEGIN|END) |[-\u2010-\u2015] ?(?i:BEGIN|END) (?i:CERTIFICATE|PKCS7)\b(?! \w)"
    r"|MI[A-Za-z0-9+/]{62}"
)
_CERTIFICATE_LABELS = ("CERTIFICATE", "X509 CERTIFICATE", "PKCS7", "PKCS #7 SIGNED DATA", "CMS")
_PKCS12_VERSION = b"\x02\x01\x03\x30"
_BROKEN = (ValueError, TypeError, KeyError, UnsupportedAlgorithm, x509.InvalidVersion)


class PemError(ValueError):
    """Says what is wrong with a source, and never quotes it."""


def read_certificates(data: bytes, *, allow_key: bool = False) -> list[Certificate]:
    """One or more certificates from PEM, DER or PKCS#7."""
    return list(_read(data, allow_key))


@lru_cache(maxsize=128)  # several checks read each file of an app
def _read(data: bytes, allow_key: bool) -> list[Certificate]:
    if data[:1] == b"0" and data[1:2] >= b"\x80":  # DER, and no text, starts so
        return _from_binary(data)
    text = _text(data)
    # The library would skip a key in silence, and the user would not learn that it leaked.
    if not allow_key and _KEY_LINE.search(text):
        raise PemError("holds a private key")
    found, end = list[Certificate](), 0
    for block in _BLOCK.finditer(text):
        _check_between(text, end, block.start())
        end = block.end()
        if not (allow_key and block[1].endswith(("PRIVATE KEY", "PARAMETERS"))):
            found += _from_block(block)
    if not found and text.lstrip().startswith("LS0tLS1CRUdJTi"):
        raise PemError("holds PEM that is encoded in base64 once more, and must be decoded first")
    _check_between(text, end, len(text))
    if not found:
        raise PemError("holds a private key" if _is_der_key(data) else "holds no certificate")
    return found


def certificates_in(data: bytes) -> list[Certificate]:
    """As `read_certificates`, where anything else counts as none."""
    try:
        return read_certificates(data, allow_key=True)
    except PemError:
        return []


def read_key(data: bytes) -> PrivateKeyTypes:
    """An unencrypted private key from PEM. Raises `PemError` for anything else."""
    try:
        return load_pem_private_key(_text(data).encode(), password=None)
    except TypeError:
        raise PemError("holds an encrypted private key") from None
    except _BROKEN:
        raise PemError("holds no readable private key") from None


def to_pem(certificates: Iterable[Certificate]) -> str:
    """The certificates in their order, and nothing between them."""
    return "".join(certificate.public_bytes(Encoding.PEM).decode() for certificate in certificates)


def canonical(certificates: Iterable[Certificate]) -> list[Certificate]:
    """Each once, in an order that depends on nothing but their bytes."""
    by_bytes = {certificate.public_bytes(Encoding.DER): certificate for certificate in certificates}
    return [by_bytes[der] for der in sorted(by_bytes)]


def public_key_id(holder: Certificate | PrivateKeyTypes) -> str:
    """The same for a key, its certificate, and every reissue of that certificate."""
    der = holder.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return hashlib.sha256(der).hexdigest()


def _text(data: bytes) -> str:
    """PEM is ASCII, so this reads UTF-16 too, even where PowerShell appended it to UTF-8."""
    text = data.replace(b"\0", b"").decode(errors="ignore")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _line(at: re.Match[str]) -> int:
    return at.string.count("\n", 0, at.start()) + 1


def _check_between(text: str, start: int, end: int) -> None:
    if remains := _REMAINS.search(text, start, end):
        cause = "a BEGIN or END line is missing or damaged"
        raise PemError(f"holds a broken PEM block at line {_line(remains)}: {cause}")


def _from_block(block: re.Match[str]) -> tuple[Certificate, ...]:
    label, body = block.groups()
    if label == "TRUSTED CERTIFICATE":  # without its trust settings, a banned CA would be trusted
        raise PemError(
            f"holds OpenSSL trust settings at line {_line(block)}, which a bundle can't keep; "
            "`openssl x509` converts such a block"
        )
    if label not in _CERTIFICATE_LABELS:
        raise PemError(f"holds a {label} block at line {_line(block)}, which is not a certificate")
    with suppress(ValueError):
        if found := _from_der(base64.b64decode("".join(body.split()), validate=True)):
            return found
    raise PemError(f"holds a broken PEM block at line {_line(block)}")


def _from_binary(data: bytes) -> list[Certificate]:
    # An editor or a download may have added a line end.
    for candidate in (data, data.removesuffix(b"\n"), data.removesuffix(b"\r\n")):
        if found := _from_der(candidate):
            return list(found)
    if _PKCS12_VERSION in data[:9]:
        raise PemError("is a PKCS#12 key store; `openssl pkcs12 -nokeys` exports its certificates")
    if _is_der_key(data):
        raise PemError("holds a private key")
    raise PemError("holds binary data that is neither one DER certificate nor PKCS#7")


@lru_cache(maxsize=64)  # a CA stands in every chain
def _from_der(data: bytes) -> tuple[Certificate, ...]:
    # Some public roots break RFC 5280 in ways that the library warns of.
    with warnings.catch_warnings(action="ignore"), suppress(*_BROKEN):
        try:
            found = [x509.load_der_x509_certificate(data)]
        except _BROKEN:
            from cryptography.hazmat.primitives.serialization import pkcs7

            found = pkcs7.load_der_pkcs7_certificates(data)
        for each in found:
            # The library parses these on first use, when the source can no longer be named.
            _ = each.subject, each.issuer, each.not_valid_before_utc, each.not_valid_after_utc
        return tuple(found)
    return ()


def _is_der_key(data: bytes) -> bool:
    try:
        load_der_private_key(data, password=None)
    except _BROKEN:
        return False
    return True
