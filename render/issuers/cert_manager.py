"""The cert-manager issuer: we declare Certificates, and keys never leave the cluster."""

from render import annotations
from render.issuers.base import (
    INJECT_CA_FROM,
    Anchor,
    ClusterCA,
    Injection,
    Issuer,
    Request,
    Served,
)
from render.managed import Owner
from render.manifests.resource import Json


class CertManagerIssuer(Issuer):
    holds_keys = False
    uses_cert_manager = True

    def spans_namespaces(self) -> bool:
        given = self._settings.issuer_ref
        return not given or "Cluster" in given.get("kind", "")

    def serve(self, owner: Owner, request: Request) -> Served:
        self._certificate(owner, request, self._issuer_ref(owner))
        revision = self._calendar_revision(owner, request)
        return Served(
            annotations.digest(revision, self._identity), {}, self._anchor_in(request.secret)
        )

    def anchor(self, owner: Owner, name: str) -> Anchor:
        # cert-manager hands out its CA only beside a certificate. This one's key is never mounted.
        request = Request(name, (f"{name[:63].rstrip('-.')}.{owner.namespace}.svc",))
        self._certificate(owner, request, self._issuer_ref(owner))
        return self._anchor_in(name)

    def injection(self, owner: Owner, secret: str) -> Injection:
        return Injection(None, {INJECT_CA_FROM: f"{owner.namespace}/{secret}"})

    def cluster_ca(self, owner: Owner, secret: str) -> ClusterCA:
        title = f"{owner.name[:60]} CA"
        self._emit(owner, "tls/cluster-ca", name=secret, common_name=title)
        return ClusterCA("tls.crt", "tls.key", annotations.digest("cert-manager", secret))

    def cluster_client(self, owner: Owner, cluster: Owner, ca_secret: str, secret: str) -> str:
        request = Request(secret, (), usages=("client",), common_name=secret[:64])
        self._certificate(owner, request, {"kind": "Issuer", "name": ca_secret})
        return self._calendar_revision(owner, request)

    def password(self, owner: Owner, secret: str, key: str) -> str:
        self._emit(owner, "tls/random-key", name=secret)
        return "tls.key"

    @property
    def _identity(self) -> str:
        given = self._settings.issuer_ref or {"name": self._settings.trust_domain}
        return annotations.digest(given["name"], given.get("kind", ""))

    def _anchor_in(self, secret: str) -> Anchor:
        return Anchor("Secret", secret, "ca.crt", self._identity)

    def _issuer_ref(self, owner: Owner) -> Json:
        if self._settings.issuer_ref:
            return self._settings.issuer_ref
        # One CA for the trust domain, so that apps rendered apart trust each other.
        name = f"tls-render-{self._settings.trust_domain}"
        namespace = self._settings.ca_namespace
        self._emit(owner, "tls/cluster-issuer", shared=True, name=name, namespace=namespace)
        return {"kind": "ClusterIssuer", "name": name}

    def _certificate(self, owner: Owner, request: Request, issuer_ref: Json) -> None:
        self._emit(
            owner,
            "tls/certificate",
            name=request.secret,
            common_name=request.common_name or None,
            dns_names=request.dns_names or None,
            addresses=request.addresses or None,
            usages=request.usages,
            issuer_ref=issuer_ref,
        )
