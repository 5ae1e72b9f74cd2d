"""The seed and all that is derived from it. A stored format: docs/derivation.md defines it."""

from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from render.manifests.text import decode
from render.problems import Place, failure

MIN_BYTES = 32
_VERSION = "tls-render/v1"
_P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


class Label(NamedTuple):
    trust_domain: str
    purpose: str
    kind: str = ""
    namespace: str = ""
    name: str = ""
    generation: str = ""
    period: str = ""


def framed(*fields: str) -> bytes:
    """Each field after its length, so that no two lists of fields give the same bytes."""
    encoded = (field.encode() for field in fields)
    return b"".join(len(field).to_bytes(4) + field for field in encoded)


class Seed:
    def __init__(self, material: bytes) -> None:
        self._material = material

    def __repr__(self) -> str:
        return "Seed(hidden)"

    @classmethod
    def read(cls, data: bytes, source: str) -> "Seed":
        material = decode(data, source).strip().encode()
        if len(material) < MIN_BYTES:
            raise failure(
                Place(source),
                f"a seed needs {MIN_BYTES} or more random bytes, and this has {len(material)}",
                "Create one with: tls-render init",
            )
        return cls(material)

    @property
    def fingerprint(self) -> str:
        # The prefix keeps it a string in YAML, whatever the digits.
        return "fp-" + self.secret(Label("", "fingerprint"), 8).hex()

    def secret(self, label: Label, length: int) -> bytes:
        """Bytes that follow from the seed and the label, and tell nothing of any other's."""
        kdf = HKDF(SHA256(), length, salt=_VERSION.encode(), info=framed(*label))
        return kdf.derive(self._material)

    def key(self, label: Label) -> ec.EllipticCurvePrivateKey:
        """The P-256 key of this label."""
        # 128 spare bits make the bias of the reduction negligible (FIPS 186-5, A.2.1).
        scalar = int.from_bytes(self.secret(label, 48)) % (_P256_ORDER - 1) + 1
        return ec.derive_private_key(scalar, ec.SECP256R1())
