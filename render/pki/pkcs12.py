"""A PKCS#12 trust store for Java, whose bytes depend on its certificates alone.

The store has no password and no MAC, and so no random salt, like the cacerts of JDK 18 and later.
templates/trust/java-store.sh writes the same bytes in a pod.
"""

from collections.abc import Iterable

from cryptography.hazmat.primitives.serialization import Encoding

from render.pki.pem import Certificate

_OCTETS, _SEQUENCE, _SET, _EXPLICIT = 0x04, 0x30, 0x31, 0xA0
_VERSION = bytes.fromhex("020103")
_DATA = bytes.fromhex("06092a864886f70d010701")
_CERT_BAG = bytes.fromhex("060b2a864886f70d010c0a0103")
_X509 = bytes.fromhex("060a2a864886f70d01091601")
# Java skips a certificate that lacks Oracle's attribute "trusted for these usages".
_TRUSTED_FOR = bytes.fromhex("060c6086480186f966adca7b0101")
_ANY_USAGE = bytes.fromhex("0604551d2500")


def trust_store(certificates: Iterable[Certificate]) -> bytes:
    """Return a store in which Java trusts each of these certificates."""
    bags = _der(_SEQUENCE, *map(_bag, certificates))
    return _der(_SEQUENCE, _VERSION, _typed(_DATA, _der(_SEQUENCE, _typed(_DATA, bags))))


def _bag(certificate: Certificate) -> bytes:
    value = _der(_EXPLICIT, _typed(_X509, certificate.public_bytes(Encoding.DER)))
    attributes = _der(_SET, _der(_SEQUENCE, _TRUSTED_FOR, _der(_SET, _ANY_USAGE)))
    return _der(_SEQUENCE, _CERT_BAG, value, attributes)


def _typed(kind: bytes, content: bytes) -> bytes:
    return _der(_SEQUENCE, kind, _der(_EXPLICIT, _der(_OCTETS, content)))


def _der(tag: int, *parts: bytes) -> bytes:
    content = b"".join(parts)
    if len(content) < 0x80:
        return bytes([tag, len(content)]) + content
    size = len(content).to_bytes((len(content).bit_length() + 7) // 8)
    return bytes([tag, 0x80 | len(size)]) + size + content
