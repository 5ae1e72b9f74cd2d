"""A file of certificates, as far as the manifests tell, and which file verifies which."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal

from render import annotations
from render.manifests.containers import Ref
from render.manifests.resource import Resource
from render.pki import chains, pem

SERVICE_CA = "OpenShift's service CA"

Provider = Literal["inline", "cert-manager", "service-ca", "hidden", "outside"]


@dataclass(frozen=True)
class CertificateFile:
    """A server's certificate, or the CAs of a client. Its bytes are parsed when a check asks."""

    ref: Ref
    source: Provider
    holder: Resource | None = None  # the object that holds it, or asks for it
    data: bytes = field(default=b"", repr=False)  # if the input holds it; may include a key
    asked_names: tuple[str, ...] | None = None  # if it is yet to be issued
    asked_issuer: str = ""
    root: str = ""  # of an in-cluster CA, when the input shows it

    @cached_property
    def certificates(self) -> tuple[pem.Certificate, ...]:
        return tuple(pem.certificates_in(self.data)) if self.data else ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        if self.asked_names is None and self.certificates:
            return tuple(chains.alt_names(self.certificates[0]))
        return self.asked_names or ()

    @cached_property
    def issuer(self) -> str:
        return chains.issuer_title(self.certificates[0]) if self.certificates else self.asked_issuer

    @property
    def is_known(self) -> bool:
        return self.source not in ("hidden", "outside")

    @property
    def is_readable(self) -> bool:
        """Whether the input tells what certificates it holds, and there are any."""
        return self.is_known and (self.source != "inline" or bool(self.certificates))

    @property
    def is_private(self) -> bool:
        """Whether this certificate's CA is one that no system trusts unasked."""
        is_ours = self.source == "inline" and self.holder and annotations.is_ours(self.holder)
        # No public CA signs for a name inside a cluster.
        is_internal = any("." not in name or "svc" in name.split(".")[1:] for name in self.names)
        return bool(is_ours or self.root or is_internal)

    @property
    def is_empty(self) -> bool:
        """Whether the file surely holds no certificate. A keyless Secret is filled elsewhere."""
        is_placeholder = self.holder and self.ref.kind == "Secret" and not self.holder.file_names()
        return self.is_known and not self.is_readable and not is_placeholder


def accepts(anchors: CertificateFile, served: CertificateFile) -> bool | None:
    """Say whether a client with these CAs accepts that certificate, or None if unknown."""
    if anchors.source == served.source == "inline":
        return _is_trusted(served.data, anchors.data)
    if anchors.source == served.source and anchors.issuer and anchors.issuer == served.issuer:
        return True
    if anchors.root and served.root:
        return anchors.root == served.root
    if anchors.source == "service-ca" and served.source == "inline":
        return served.issuer.startswith("openshift-service-serving-signer")
    return None


@lru_cache(maxsize=2**13)  # several passes over a repository's calls each ask again
def _is_trusted(served: bytes, trusted: bytes) -> bool:
    chain, anchors = pem.certificates_in(served), pem.certificates_in(trusted)
    return bool(chain) and (chain[0] in anchors or chains.verifies(chain, anchors))


@lru_cache(maxsize=2**13)
def misnames_anchor(served: bytes, trusted: bytes) -> bool:
    """Say whether a certificate names its trusted CA's key by another identifier."""
    chain = pem.certificates_in(served)
    return bool(chain) and chains.misnames_anchor(chain, pem.certificates_in(trusted))


def names_service(names: tuple[str, ...], service: str, namespace: str) -> bool:
    """Say whether any spelling of a Service's name is among a certificate's names."""
    places = _namespaces_by_service(names)
    found = places.get(service, set())
    is_named = found & {"", namespace} if namespace else found
    return bool(is_named) or namespace in places.get("*", ())


@lru_cache(maxsize=128)  # each port of each Service asks again
def _namespaces_by_service(names: tuple[str, ...]) -> dict[str, set[str]]:
    """Map each Service in these names to its namespaces: "" for a short name, `*` for all."""
    found = defaultdict(set)
    for name in names:
        for first, *rest in (name.removeprefix("*.").split("."), name.split(".")):
            if rest[1:2] == ["svc"] or (len(rest) < 2 and first != "*"):
                found[first].add("".join(rest[:1]))
    return found


def service_ca(ref: Ref, holder: Resource, names: tuple[str, ...] = ()) -> CertificateFile:
    """Describe a file that OpenShift's service CA fills in for `holder`."""
    return CertificateFile(ref, "service-ca", holder, b"", names, SERVICE_CA, SERVICE_CA)


def without_key_id(title: str) -> str:
    """Drop the key identifier from a derived CA's name, since it shows whose seed was used."""
    return re.sub(r"^(tls-render .* root \d+|.* CA) [0-9a-f]{8}$", r"\1", title)
