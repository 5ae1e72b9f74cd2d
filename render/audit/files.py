"""Checks of one Secret, ConfigMap or caBundle at a time: keys, chains and dates."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import cache
from pathlib import Path

from render.connections.catalog import TRUSTED_BUNDLE, Catalog, Ref
from render.manifests import callers
from render.manifests.resource import Node, Resource, unbase64
from render.pki import chains, pem
from render.problems import Problems

_KEY_BLOCK = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----\s+[\w+/]{40}")
_RENEW = "Render it again, or renew it. For pinned certificates: tls-render rotate --renew"


class FileAudit:
    def __init__(self, catalog: Catalog, today: date, within: int, problems: Problems) -> None:
        self._catalog, self._today, self._within, self._problems = catalog, today, within, problems

    def audit(self, resource: Resource) -> None:
        """Report its misplaced keys, broken chains and certificates that end soon."""
        for config in callers.client_configs(resource):
            bundle = config["caBundle"]
            self._check_dates(bundle, self._catalog.certificates_in(unbase64(bundle.text)))
        if not resource.is_a("", "Secret", "ConfigMap"):
            return
        files = resource.files()
        for key, data in files.items():
            if resource.kind == "ConfigMap" and _KEY_BLOCK.search(data):
                remedy = "Move it to a Secret, and replace the key."
                self._problems.error(
                    _field(resource, key), "holds a private key", remedy, code="key-exposed"
                )
            if b"-----BEGIN" in data and not resource.labels.get(TRUSTED_BUNDLE):
                self._check_dates(_field(resource, key), self._catalog.certificates_in(data))
        pairs = [key[:-4] for key in files if key.endswith(".crt") and f"{key[:-4]}.key" in files]
        if resource["type"].text == "kubernetes.io/tls" and "tls" not in pairs:
            pairs.append("tls")
        for stem in pairs if resource.kind == "Secret" else ():
            self._check_pair(resource, files, f"{stem}.crt", f"{stem}.key")

    def _check_pair(self, secret: Resource, files: dict[str, bytes], crt: str, key: str) -> None:
        at, error = _field(secret, crt), self._problems.error
        ref = Ref("Secret", self._catalog.index.namespace_of(secret), secret.name, crt)
        if self._catalog.read(ref).source != "inline":
            return  # a placeholder that the cluster fills
        try:
            chain = pem.read_certificates(files.get(crt, b""), allow_key=True)
        except pem.PemError as reason:
            error(at, str(reason), code="bad-certificate")
            return
        try:
            if pem.public_key_id(pem.read_key(files.get(key, b""))) != pem.public_key_id(chain[0]):
                remedy = f"Use the key of the first certificate in {crt}."
                error(
                    _field(secret, key), f"is not the key of {crt}", remedy, code="bad-certificate"
                )
        except pem.PemError as reason:
            error(_field(secret, key), str(reason), code="bad-certificate")
        path = chains.path_up(chain[0], chain[1:])
        anchors = self._catalog.certificates_in(files.get("ca.crt", b""))
        if anchors and chain[0] not in anchors and not chains.verifies(chain, anchors):
            signer = chains.issuer_title(path[-1])
            error(
                at,
                f"does not verify against ca.crt: its chain ends at {signer}",
                code="bad-certificate",
            )
        elif len(chain) > len(path) == 1 and not chains.signed(chain[0], chain[0]):
            error(
                at,
                "has a broken chain: none of the certificates after the first signed it",
                code="bad-certificate",
            )

    def _check_dates(self, at: Node, certificates: Sequence[pem.Certificate]) -> None:
        for certificate in certificates:
            subject, end = chains.subject_of(certificate), chains.expiry_of(certificate)
            start, left = certificate.not_valid_before_utc.date(), (end - self._today).days
            if start > self._today:
                self._problems.error(
                    at, f"{subject} is not valid until {start}", code="not-yet-valid"
                )
            elif left <= self._within and certificate not in _public_roots():
                when = f"expires in {left} days, on" if left > 0 else "expired on"
                self._problems.error(at, f"{subject} {when} {end}", _RENEW, code="expired")


@cache
def _public_roots() -> frozenset[pem.Certificate]:
    """Some of these are always about to retire, and no user can renew one."""
    import certifi

    with suppress(OSError):
        return frozenset(pem.certificates_in(Path(certifi.where()).read_bytes()))
    return frozenset()


def _field(resource: Resource, key: str) -> Node:
    nodes = [resource[section][key] for section in ("stringData", "binaryData", "data")]
    return next(filter(None, nodes), nodes[-1])
