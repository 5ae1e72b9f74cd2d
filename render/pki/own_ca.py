"""A company's own CA: a file with its key and its chain, in any order."""

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.hashes import SHA256

from render import codes
from render.pki import chains, pem
from render.pki.certificates import Authority
from render.problems import Place, failure

_LAYOUT = "Give one PEM file with the CA's unencrypted key, its certificate and those above it."


def read_authority(data: bytes, source: str) -> Authority:
    """A CA's key and chain from PEM. Raises if they can't sign; `source` names them."""
    at = Place(source)
    try:
        key, pool = pem.read_key(data), pem.read_certificates(data, allow_key=True)
    except pem.PemError as error:
        raise failure(codes.BAD_CERTIFICATE, at, f"the CA file {error}", _LAYOUT) from None
    if not isinstance(key, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey):
        raise failure(
            codes.BAD_CERTIFICATE,
            at,
            "the CA's key is neither RSA nor ECDSA, and gRPC refuses other kinds",
            "Use a CA with an RSA or ECDSA key.",
        )
    # A file may hold a certificate beside its renewal. The later counts, wherever it stands.
    pool = sorted(pem.canonical(pool), key=chains.expiry_of, reverse=True)
    own = [each for each in pool if pem.public_key_id(each) == pem.public_key_id(key)]
    if not own:
        raise failure(
            codes.BAD_CERTIFICATE,
            at,
            "the CA's key matches none of the certificates beside it",
            _LAYOUT,
        )
    if not chains.is_ca(own[0]):
        raise failure(
            codes.BAD_CERTIFICATE,
            at,
            f"{chains.subject_of(own[0])} is not allowed to sign certificates",
            "Use a certificate with CA:TRUE and the key usage keyCertSign.",
        )
    chain = chains.path_up(own[0], pool)
    if not chains.signed(chain[-1], chain[-1]):
        raise failure(
            codes.BAD_CERTIFICATE,
            at,
            "the chain does not end in a root, so OpenSSL clients would refuse it",
            f"Append the certificate of {chain[-1].issuer.rfc4514_string()}.",
        )
    for below, ca in enumerate(chain):
        if reason := _restriction(ca, chain[:below]):
            remedy = "Clients would refuse what it signs. Ask for a CA that may sign for servers."
            raise failure(codes.BAD_CERTIFICATE, at, f"{chains.subject_of(ca)} {reason}", remedy)
    return Authority(key, tuple(chain))


def _restriction(ca: pem.Certificate, below: list[pem.Certificate]) -> str | None:
    """What keeps a server's certificate from verifying through this CA and those `below` it."""
    usage = chains.extension(ca, x509.KeyUsage)
    if usage and not usage.key_cert_sign:
        return "is not allowed to sign certificates"
    if not chains.may_serve(ca):  # OpenSSL does not take anyExtendedKeyUsage for it
        return "may not sign server certificates: its extended key usage lacks serverAuth"
    constraints = chains.extension(ca, x509.BasicConstraints)
    allowed = constraints.path_length if constraints else None
    if allowed is not None and sum(each.subject != each.issuer for each in below) > allowed:
        return f"allows {allowed} CAs below it, and has more"
    return None


def root_fingerprint(authority: Authority) -> str:
    """As `openssl x509 -fingerprint -sha256` prints it."""
    return authority.chain[-1].fingerprint(SHA256()).hex(":").upper()
