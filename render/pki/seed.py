"""The seed and all that is derived from it. A stored format: docs/derivation.md defines it."""

from dataclasses import dataclass
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from render import codes
from render.manifests.text import decode
from render.pki import rsa
from render.pki.key_types import P256, KeyType
from render.problems import Place, failure

MIN_BYTES = 32
_VERSION = "tls-render/v1"
_CURVES = {256: ec.SECP256R1(), 384: ec.SECP384R1(), 521: ec.SECP521R1()}

LeafKey = ec.EllipticCurvePrivateKey | RSAPrivateKey | ed25519.Ed25519PrivateKey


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
    return b"".join([len(field).to_bytes(4) + field for field in map(str.encode, fields)])


@dataclass(frozen=True, repr=False)
class Seed:
    _material: bytes
    is_stand_in: bool = False

    def __repr__(self) -> str:
        return "Seed(hidden)"

    @classmethod
    def read(cls, data: bytes, source: str) -> "Seed":
        material = decode(data, source).strip().encode()
        if len(material) < MIN_BYTES:
            raise failure(
                codes.WRONG_SEED,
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

    def key(self, label: Label, size: int = 256) -> ec.EllipticCurvePrivateKey:
        """The ECDSA key of this label."""
        curve = _CURVES[size]
        # 128 spare bits make the bias of the reduction negligible (FIPS 186-5, A.2.1).
        drawn = int.from_bytes(self.secret(label, (size + 7) // 8 + 16))
        return ec.derive_private_key(drawn % (curve.group_order - 1) + 1, curve)

    def leaf_key(self, label: Label, key_type: KeyType) -> LeafKey:
        """The key of this label and type. No two types share their bytes."""
        if key_type.name != P256.name:
            label = label._replace(purpose=f"{label.purpose} {key_type.name}")
        if key_type.algorithm == "RSA":
            return rsa.derive(self.secret(label, 32), key_type.size)
        if key_type.algorithm == "Ed25519":
            return ed25519.Ed25519PrivateKey.from_private_bytes(self.secret(label, 32))
        return self.key(label, key_type.size)
