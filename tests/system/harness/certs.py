"""Throwaway certificates, made without the product so that they can play strangers to it."""

import ipaddress
from datetime import UTC, datetime, time, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def self_signed(*names, expires=None):
    """(certificate, key) in PEM, valid for these host names and addresses. Its own anchor."""
    return _issue(names, None, expires)


def signed_by(authority, *names):
    """The same for a server, signed by a pair from `self_signed`."""
    certificate, key = (text.encode() for text in authority)
    signer = (
        x509.load_pem_x509_certificate(certificate),
        serialization.load_pem_private_key(key, None),
    )
    return _issue(names, signer, None)


def _issue(names, signer, expires):
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, names[0][:64])])
    issuer, signing_key = (signer[0].subject, signer[1]) if signer else (subject, key)
    now = datetime.now(UTC)
    end = datetime.combine(expires, time(), UTC) if expires else now + timedelta(days=2)
    signer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(signing_key.public_key())
    # Digital signatures, and for a CA certificates too. Strict verifiers ask for that.
    usage = x509.KeyUsage(True, False, False, False, False, not signer, False, False, False)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(min(now, end) - timedelta(hours=1))
        .not_valid_after(end)
        .add_extension(x509.BasicConstraints(ca=not signer, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(usage, critical=True)
        .add_extension(signer_id, critical=False)
        .add_extension(x509.SubjectAlternativeName(map(_general_name, names)), critical=False)
        .sign(signing_key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    key_pem = key.private_bytes(
        pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    return certificate.public_bytes(pem).decode(), key_pem.decode()


def _general_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)
