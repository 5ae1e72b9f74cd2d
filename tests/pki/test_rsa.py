"""RSA keys, against the vectors that C2SP publishes for det-keygen."""

import base64
import hashlib
import json

from render.pki import rsa


def test_the_published_vectors(shared):
    vectors = json.loads((shared / "corpus/specs/det-keygen-rsa.json").read_text())
    vectors = [each for each in vectors if each["bits"] <= 4096]  # the largest that we derive
    assert len(vectors) >= 20
    for vector in vectors:
        key = rsa.derive(base64.b64decode(vector["seed"]), vector["bits"])
        modulus = key.public_key().public_numbers().n.to_bytes(vector["bits"] // 8)
        assert hashlib.sha256(modulus).hexdigest() == vector["modulus_sha256"], vector
