"""Sign certificates so that equal contents give equal bytes. A stored format."""

import hashlib
from datetime import UTC, date, datetime, time
from ipaddress import ip_address
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.hashes import SHA256

from render.pki.seed import LeafKey, framed
from render.pki.validity import Validity

SigningKey = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey

_USAGES = {"server": x509.OID_SERVER_AUTH, "client": x509.OID_CLIENT_AUTH}
# In the order in which cert-manager writes them.
_ATTRIBUTES = {
    "countries": x509.NameOID.COUNTRY_NAME,
    "provinces": x509.NameOID.STATE_OR_PROVINCE_NAME,
    "localities": x509.NameOID.LOCALITY_NAME,
    "streetAddresses": x509.NameOID.STREET_ADDRESS,
    "postalCodes": x509.NameOID.POSTAL_CODE,
    "organizations": x509.NameOID.ORGANIZATION_NAME,
    "organizationalUnits": x509.NameOID.ORGANIZATIONAL_UNIT_NAME,
    "commonName": x509.NameOID.COMMON_NAME,
    "serialNumber": x509.NameOID.SERIAL_NUMBER,
}
_ENCODINGS = {
    "PKCS1": serialization.PrivateFormat.TraditionalOpenSSL,
    "PKCS8": serialization.PrivateFormat.PKCS8,
}
_MAX_COMMON_NAME = 64


class Authority(NamedTuple):
    key: SigningKey
    chain: tuple[x509.Certificate, ...]  # from its own certificate up to the anchor

    def __repr__(self) -> str:
        return "Authority(hidden)"


class Subject(NamedTuple):
    common_name: str
    dns_names: tuple[str, ...] = ()
    addresses: tuple[str, ...] = ()
    usages: tuple[str, ...] = ("server",)
    fields: tuple[tuple[str, tuple[str, ...]], ...] = ()  # of cert-manager's `subject`


def self_signed(key: ec.EllipticCurvePrivateKey, title: str, validity: Validity) -> Authority:
    """A root CA. The same arguments give the same bytes."""
    key_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    # Verifiers look a CA up by name, so two keys must never share one.
    name = _name(f"{title[: _MAX_COMMON_NAME - 9]} {key_id.digest[:4].hex()}")
    builder = (
        _builder(name, name, key, validity, _serial(validity, title, key_id.digest.hex()))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_key_usage(key, ca=True), critical=True)
        .add_extension(key_id, critical=False)
        .add_extension(x509.AuthorityKeyIdentifier(key_id.digest, None, None), critical=False)
    )
    return Authority(key, (_sign(builder, key),))


def leaf(
    key: LeafKey, subject: Subject, validity: Validity, authority: Authority
) -> x509.Certificate:
    """A certificate for `key`, signed by the authority."""
    signer = authority.chain[0]
    key_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    signer_id = _key_id(signer)
    names: list[x509.GeneralName] = [x509.DNSName(name) for name in subject.dns_names]
    names += [x509.IPAddress(ip_address(address)) for address in subject.addresses]
    lists = (",".join(part) for part in (subject.dns_names, subject.addresses, subject.usages))
    identities = (key_id.digest.hex(), signer_id.hex(), signer.subject.public_bytes().hex())
    name = _name(subject.common_name, subject.fields)
    whole_name = name.public_bytes().hex() if subject.fields else subject.common_name
    serial = _serial(validity, *identities, whole_name, *lists)
    builder = (
        _builder(name, signer.subject, key, validity, serial)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_key_usage(key, ca=False), critical=True)
        .add_extension(x509.ExtendedKeyUsage(_USAGES[u] for u in subject.usages), critical=False)
        .add_extension(key_id, critical=False)
        .add_extension(x509.AuthorityKeyIdentifier(signer_id, None, None), critical=False)
    )
    if names:
        # RFC 5280: with an empty subject, these names must be critical.
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=not name.rdns)
    return _sign(builder, authority.key)


def key_pem(key: LeafKey, encoding: str = "PKCS8") -> str:
    """Unencrypted, in a `KeyType`'s encoding."""
    return key.private_bytes(
        serialization.Encoding.PEM, _ENCODINGS[encoding], serialization.NoEncryption()
    ).decode()


def unusual_key_id(certificate: x509.Certificate) -> str:
    """Its key's identifier in hex, or nothing if that is the SHA-1 that follows from the key."""
    usual = x509.SubjectKeyIdentifier.from_public_key(certificate.public_key()).digest
    return "" if _key_id(certificate) == usual else _key_id(certificate).hex()


def _key_id(certificate: x509.Certificate) -> bytes:
    try:
        return certificate.extensions.get_extension_for_class(
            x509.SubjectKeyIdentifier
        ).value.digest
    except x509.ExtensionNotFound:
        return x509.SubjectKeyIdentifier.from_public_key(certificate.public_key()).digest


def _name(common_name: str, fields: tuple[tuple[str, tuple[str, ...]], ...] = ()) -> x509.Name:
    values = dict(fields)
    if common_name:
        values["commonName"] = (common_name[:_MAX_COMMON_NAME],)
    return x509.Name(
        x509.RelativeDistinguishedName(x509.NameAttribute(oid, value) for value in values[field])
        for field, oid in _ATTRIBUTES.items()
        if field in values
    )


def _serial(validity: Validity, *contents: str) -> int:
    digest = hashlib.sha256(framed(*map(date.isoformat, validity), *contents)).digest()
    return int.from_bytes(digest[:16]) | 1 << 128


def _builder(
    subject: x509.Name, issuer: x509.Name, key: LeafKey, validity: Validity, serial: int
) -> x509.CertificateBuilder:
    start, end = (datetime.combine(day, time(), UTC) for day in validity)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(serial)
        .not_valid_before(start)
        .not_valid_after(end)
    )


def _key_usage(key: LeafKey, *, ca: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=ca,
        crl_sign=ca,
        content_commitment=False,
        key_encipherment=isinstance(key, rsa.RSAPrivateKey),
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )


def _sign(builder: x509.CertificateBuilder, key: SigningKey) -> x509.Certificate:
    if isinstance(key, rsa.RSAPrivateKey):
        return builder.sign(key, SHA256())  # PKCS #1 v1.5 has no randomness
    return builder.sign(key, SHA256(), ecdsa_deterministic=True)
