"""What a certificate says, and whether it leads to an anchor."""

from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm

from render.pki.pem import Certificate
from render.pki.validity import Validity

_Extension = TypeVar("_Extension", bound=x509.ExtensionType)


def extension(certificate: Certificate, kind: type[_Extension]) -> _Extension | None:
    """Its extension of this type. A broken one counts as none."""
    try:
        values = [each.value for each in certificate.extensions]
    except (x509.DuplicateExtension, ValueError):
        return None
    return next((each for each in values if type(each) is kind), None)


def subject_of(certificate: Certificate) -> str:
    """Its whole subject, as RFC 4514 writes it."""
    return certificate.subject.rfc4514_string()


def title_of(certificate: Certificate) -> str:
    """A short name for it in messages."""
    return _title(certificate.subject)


def issuer_title(certificate: Certificate) -> str:
    """A short name for its signer in messages."""
    return _title(certificate.issuer)


def _title(name: x509.Name) -> str:
    common = name.get_attributes_for_oid(x509.OID_COMMON_NAME)
    return str(common[0].value) if common else name.rfc4514_string()


def may_serve(certificate: Certificate) -> bool:
    """Whether its usages allow a TLS server."""
    usages = extension(certificate, x509.ExtendedKeyUsage)
    return usages is None or x509.OID_SERVER_AUTH in usages


def alt_names(certificate: Certificate) -> list[str]:
    """The DNS names and addresses that it is valid for."""
    names = extension(certificate, x509.SubjectAlternativeName) or ()
    return [str(name.value) for name in names if type(name) in (x509.DNSName, x509.IPAddress)]


def covers(names: Sequence[str], host: str) -> bool:
    """Whether a client accepts these names for the host. A wildcard spans one label."""
    return host in names or f"*.{host.partition('.')[2]}" in names


def is_ca(certificate: Certificate) -> bool:
    """Whether it may sign others."""
    constraints = extension(certificate, x509.BasicConstraints)
    return bool(constraints and constraints.ca)


def validity_of(*chain: Certificate) -> Validity:
    """When all are valid, rounded down: a CA that is made today can sign today."""
    start = max(certificate.not_valid_before_utc for certificate in chain)
    end = min(certificate.not_valid_after_utc for certificate in chain)
    return Validity(start.date(), end.date())


def expiry_of(certificate: Certificate) -> date:
    """The day on which it ends, in UTC."""
    return certificate.not_valid_after_utc.date()


@lru_cache(maxsize=256)  # a root signs many, and each check asks again
def signed(certificate: Certificate, issuer: Certificate) -> bool:
    """Whether `issuer` signed it directly."""
    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def path_up(certificate: Certificate, pool: Sequence[Certificate]) -> list[Certificate]:
    """The certificate, then each CA above it that the pool holds."""
    path = [certificate]
    while not signed(path[-1], path[-1]):
        above = (ca for ca in pool if ca not in path and is_ca(ca) and signed(path[-1], ca))
        if (issuer := next(above, None)) is None:
            break
        path.append(issuer)
    return path


def verifies(chain: Sequence[Certificate], anchors: Sequence[Certificate]) -> bool:
    """Whether a client that trusts `anchors` accepts the signatures of `chain`."""
    path = path_up(chain[0], [*anchors, *chain[1:]])
    return any(certificate in anchors for certificate in path[1:] or path)


def misnames_anchor(chain: Sequence[Certificate], anchors: Sequence[Certificate]) -> bool:
    """Whether `chain` is signed by an anchor's key, but names it by another identifier.

    OpenSSL and BoringSSL refuse such a chain, and Go accepts it.
    """

    def is_misnamed(anchor: Certificate, below: Certificate) -> bool:
        own = extension(anchor, x509.SubjectKeyIdentifier)
        named = extension(below, x509.AuthorityKeyIdentifier)
        differs = own and named and named.key_identifier not in (None, own.digest)
        return bool(differs) and signed(below, anchor) and not signed(below, below)

    found = [each for each in anchors if not any(is_misnamed(each, below) for below in chain)]
    if len(found) == len(anchors):
        return False
    path = [each for each in chain if each in found or not signed(each, each)]
    return verifies(chain, anchors) and not (path and verifies(path, found))


def permits(chain: Sequence[Certificate], name: str) -> bool:
    """Whether the name constraints of a CA chain allow a DNS name."""

    def within(subtrees: Sequence[x509.GeneralName] | None) -> list[bool]:
        suffixes = (tree.value for tree in subtrees or () if isinstance(tree, x509.DNSName))
        return [f".{name}".endswith(s if s[:1] in ("", ".") else f".{s}") for s in suffixes]

    for certificate in chain:
        if constraints := extension(certificate, x509.NameConstraints):
            permitted = within(constraints.permitted_subtrees)
            if any(within(constraints.excluded_subtrees)) or (permitted and not any(permitted)):
                return False
    return True
