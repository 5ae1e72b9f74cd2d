"""The checks of the keys and certificates that one object holds: places, chains and dates."""

import pathlib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from functools import cache, lru_cache
from typing import Any

from render import annotations, codes
from render.codes import Severity
from render.connections.catalog import TRUSTED_BUNDLE, Catalog
from render.issuers.base import INJECTORS
from render.manifests import callers
from render.manifests.containers import Ref
from render.manifests.resource import Json, Node, Path, Resource, unbase64
from render.pki import chains, pem
from render.pki.private_keys import SHORTEST, holds_private_key
from render.problems import Problems

_CA_FILE = re.compile(r"(.*[-_.])?ca([-_.]?(bundle|certs?|certificates))?\.(crt|pem)")
# What another tool fills in on the way, and blocks that clients read though we don't.
_UNREADABLE_HERE = re.compile(r"\A\s*(\$\{|<path:|ENC\[)|BEGIN (TRUSTED CERTIFICATE|X509 CRL)")
_INJECTORS = (
    *INJECTORS,
    "cert-manager.io/inject-apiserver-ca",
    "service.alpha.openshift.io/inject-cabundle",
)
_RENDER_AGAIN = (
    "Render its specs again. If issuer.issuedAt is set, first run: tls-render rotate --renew"
)
_MOVE_KEY = "Move it to a Secret, and replace the key."
# OpenShift documents a Route's key as a field of the Route.
_ROUTE_KEY = ("spec", "tls", "key")
Certificates = Sequence[pem.Certificate]


class FileAudit:
    """Adds findings to `problems`. A certificate that ends `within` days is a fault."""

    def __init__(self, catalog: Catalog, today: date, within: int, problems: Problems) -> None:
        self._catalog, self._today, self._within, self._problems = catalog, today, within, problems

    def audit(self, resource: Resource) -> None:
        """Report a resource's misplaced keys, broken chains and certificates that end soon."""
        _report_exposed_keys(resource, self._problems)
        self._check_injected(resource)
        for config in callers.client_configs(resource):
            bundle = config["caBundle"]
            self._check_dates(bundle, pem.certificates_in(unbase64(bundle.text)))
        if not resource.is_a("", "Secret", "ConfigMap"):
            return
        files = resource.files()
        for key, data in files.items():
            if _CA_FILE.fullmatch(key):
                self._check_ca_file(_field(resource, key), data)
            if b"-----BEGIN" in data and not resource.labels.get(TRUSTED_BUNDLE):
                self._check_dates(_field(resource, key), pem.certificates_in(data))
        pairs = [key[:-4] for key in files if key.endswith(".crt") and f"{key[:-4]}.key" in files]
        if resource["type"].text == "kubernetes.io/tls" and "tls" not in pairs:
            pairs.append("tls")
        for stem in pairs if resource.kind == "Secret" else ():
            self._check_pair(resource, files, f"{stem}.crt", f"{stem}.key")

    def _check_injected(self, resource: Resource) -> None:
        if resource["metadata"]["resourceVersion"]:
            return  # it was read from a cluster, where the injector has been at work
        for field, injector in _injected_fields(resource):
            message = f"is also written by the injector for {injector}, so each sync undoes it"
            self._problems.add(
                codes.CLASH, field, message, "Remove this field.", severity="warning"
            )

    def _check_ca_file(self, at: Node, data: bytes) -> None:
        text = data.decode(errors="replace")
        if not at.text.strip() or any(map(_UNREADABLE_HERE.search, (at.text, text))):
            return
        if self._is_placeholder(at.resource):
            return
        try:
            pem.read_certificates(data, allow_key=True)
        except pem.PemError as reason:
            remedy = "Put the CA's certificate there, as PEM, or remove it."
            self._report_bad(at, str(reason), remedy)

    def _check_pair(self, secret: Resource, files: dict[str, bytes], crt: str, key: str) -> None:
        if self._is_placeholder(secret, crt):
            return
        try:
            chain = pem.read_certificates(files.get(crt, b""), allow_key=True)
        except pem.PemError as reason:
            self._report_bad(_field(secret, crt), str(reason))
            return
        try:
            if pem.public_key_id(pem.read_key(files.get(key, b""))) != pem.public_key_id(chain[0]):
                remedy = f"Use the key of the first certificate in {crt}."
                self._report_bad(_field(secret, key), f"is not the key of {crt}", remedy)
        except pem.PemError as reason:
            self._report_bad(_field(secret, key), str(reason))
        for fault in _chain_faults(chain, pem.certificates_in(files.get("ca.crt", b""))):
            self._report_bad(_field(secret, crt), fault)

    def _is_placeholder(self, holder: Resource, key: str = "") -> bool:
        """Tell whether the cluster fills this file, or with no `key` any file of `holder`."""
        ref = Ref(holder.kind, self._catalog.index.namespace_of(holder), holder.name, key)
        return self._catalog.read(ref).source != "inline"

    def _report_bad(self, at: Node, message: str, remedy: str = "") -> None:
        self._problems.add(codes.BAD_CERTIFICATE, at, message, remedy)

    def _check_dates(self, at: Node, certificates: Certificates) -> None:
        for certificate in certificates:
            start, end = chains.validity_of(certificate)
            left = (end - self._today).days
            if start > self._today:
                message = f"{chains.subject_of(certificate)} is not valid until {start}"
                remedy = "Check today's date, or use a certificate that is valid now."
                self._problems.add(codes.NOT_YET_VALID, at, message, remedy)
            elif left <= self._within and certificate not in _public_roots():
                when = f"expires in {left} days, on" if left > 0 else "expired on"
                message = f"{chains.subject_of(certificate)} {when} {end}"
                is_ours = annotations.is_rendered(at.resource)
                remedy = _RENDER_AGAIN if is_ours else "Replace it with a renewed certificate."
                self._problems.add(codes.EXPIRED, at, message, remedy)


def _report_exposed_keys(resource: Resource, problems: Problems) -> None:
    """Report private keys outside Secrets. Only a ConfigMap surely has no use for one."""
    severity: Severity = "error" if resource.is_a("", "ConfigMap") else "warning"
    for path in _keys_in(resource.body, ()):
        if path != _ROUTE_KEY:
            at = resource.at(path)
            problems.add(codes.KEY_EXPOSED, at, "holds a private key", _MOVE_KEY, severity=severity)


def _keys_in(holder: Json | list[Any], path: Path) -> list[Path]:
    if isinstance(holder, dict) and holder.get("kind") == "Secret":
        return []
    found = []
    for step, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if type(value) is str:
            if len(value) >= SHORTEST and _holds_key(value):
                found.append((*path, step))
        elif type(value) in (dict, list):
            found += _keys_in(value, (*path, step))
    return found


@lru_cache(maxsize=1024)  # a fleet repeats its scripts and bundles
def _holds_key(text: str) -> bool:
    return holds_private_key(text.encode(errors="replace"))


def _chain_faults(chain: Certificates, anchors: Certificates) -> Iterator[str]:
    leaf, *others = chain
    path = chains.path_up(leaf, others)
    if anchors and leaf not in anchors and not chains.verifies(chain, anchors):
        yield f"does not verify against ca.crt: its chain ends at {chains.issuer_title(path[-1])}"
    elif others and len(path) == 1 and not chains.signed(leaf, leaf):
        yield "has a broken chain: none of the certificates after the first signed it"
    if chains.may_serve(leaf) and chains.alt_names(leaf):
        for ca in chains.path_up(leaf, [*anchors, *others])[1:]:
            if not chains.may_serve(ca):
                yield f"is signed by {chains.title_of(ca)}, whose usages leave out servers"


def _injected_fields(resource: Resource) -> list[tuple[Node, str]]:
    """Return each field that is set though an injector is asked to fill it, with that request."""
    given = filter(resource.annotations.get, _INJECTORS)
    asked = [key for key in given if resource.annotation(key).text not in ("", "false")]
    fields = [each["caBundle"] for each in callers.client_configs(resource)]
    if resource.is_a("", "ConfigMap"):
        fields = [resource["data"]["service-ca.crt"]]
        if resource.labels.get(TRUSTED_BUNDLE) == "true":
            asked, fields = [TRUSTED_BUNDLE], [resource["data"]["ca-bundle.crt"]]
    return [(field, asked[0]) for field in fields if field and asked]


@cache
def _public_roots() -> frozenset[pem.Certificate]:
    """Return the public roots. Some are always about to expire, and no user can renew one."""
    import certifi

    with suppress(OSError):
        return frozenset(pem.certificates_in(pathlib.Path(certifi.where()).read_bytes()))
    return frozenset()


def _field(resource: Resource, key: str) -> Node:
    nodes = [resource[section][key] for section in ("stringData", "binaryData", "data")]
    return next(filter(None, nodes), nodes[-1])
