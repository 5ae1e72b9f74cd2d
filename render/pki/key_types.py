"""The kinds of key that a leaf can have, in cert-manager's words."""

from typing import NamedTuple

# The first size of each is its default.
SIZES = {"ECDSA": (256, 384, 521), "RSA": (2048, 3072, 4096), "Ed25519": (256,)}


class KeyType(NamedTuple):
    algorithm: str
    size: int
    encoding: str = "PKCS8"  # or PKCS1, which for ECDSA means SEC 1

    @property
    def name(self) -> str:
        """Part of a stored format: it stands in the label of a derived key."""
        return f"{self.algorithm}-{self.size}"


P256 = KeyType("ECDSA", 256)
KEY_TYPES = {"ecdsa": P256, "rsa": KeyType("RSA", 2048)}  # by `issuer.keyType`
