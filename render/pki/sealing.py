"""Encrypt a value so that only a Sealed Secrets controller can read it."""

import base64

from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256

from render.pki import pem


class Sealer:
    def __init__(self, certificate: bytes) -> None:
        controller = pem.read_certificates(certificate)[0]
        key = controller.public_key()
        if not isinstance(key, rsa.RSAPublicKey):
            raise pem.PemError("holds no RSA key, so it is not the controller's certificate")
        self._key = key
        self.key_id = pem.public_key_id(controller)

    def seal(self, value: bytes, namespace: str, name: str) -> str:
        """Ciphertext that opens only for this Secret. It differs at every call."""
        session = AESGCM.generate_key(256)
        label = f"{namespace}/{name}".encode()
        wrapped = self._key.encrypt(session, padding.OAEP(padding.MGF1(SHA256()), SHA256(), label))
        # The format fixes the nonce, which is safe because each key is used once.
        body = AESGCM(session).encrypt(bytes(12), value, None)
        return base64.b64encode(len(wrapped).to_bytes(2) + wrapped + body).decode()
