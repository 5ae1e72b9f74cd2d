"""The cert-manager issuer: we declare Certificates, and keys never leave the cluster."""

from render import marks
from render.issuers.base import (
    INJECT_CA_FROM,
    Anchor,
    ClusterCA,
    Injection,
    Request,
    Served,
    calendar_revision,
)
from render.manifests.resource import Json
from render.workspace import Owner, Workspace


class CertManagerIssuer:
    holds_keys = False
    signs_any_name = True

    def __init__(self, work: Workspace) -> None:
        self._work, self._settings = work, work.settings.issuer
        given = self._settings.issuer_ref
        self.spans_namespaces = not given or "Cluster" in given.get("kind", "")

    def serve(self, owner: Owner, request: Request) -> Served:
        self._certificate(owner, request, self._issuer_ref(owner))
        revision = calendar_revision(self._work, owner, request)
        return Served(marks.digest(revision, self._identity), {}, self._anchor_in(request.secret))

    def anchor(self, owner: Owner, name: str) -> Anchor:
        # cert-manager hands out its CA only beside a certificate. This one's key is never mounted.
        request = Request(name, (f"{name[:63].rstrip('-.')}.{owner.namespace}.svc",))
        self._certificate(owner, request, self._issuer_ref(owner))
        return self._anchor_in(name)

    def injection(self, owner: Owner, secret: str) -> Injection:
        return Injection(None, {INJECT_CA_FROM: f"{owner.namespace}/{secret}"})

    def cluster_ca(self, owner: Owner, secret: str) -> ClusterCA:
        title = f"{owner.name[:60]} CA"
        self._work.emit(owner, "tls/cluster-ca", name=secret, common_name=title)
        return ClusterCA("tls.crt", "tls.key", marks.digest("cert-manager", secret))

    def cluster_client(self, owner: Owner, cluster: Owner, ca_secret: str, secret: str) -> str:
        request = Request(secret, (), usages=("client",), common_name=secret[:64])
        self._certificate(owner, request, {"kind": "Issuer", "name": ca_secret})
        return calendar_revision(self._work, owner, request)

    def password(self, owner: Owner, secret: str, key: str) -> str:
        self._work.emit(owner, "tls/random-key", name=secret)
        return "tls.key"

    @property
    def _identity(self) -> str:
        given = self._settings.issuer_ref or {"name": self._settings.trust_domain}
        return marks.digest(given["name"], given.get("kind", ""))

    def _anchor_in(self, secret: str) -> Anchor:
        return Anchor("Secret", secret, "ca.crt", self._identity)

    def _issuer_ref(self, owner: Owner) -> Json:
        if self._settings.issuer_ref:
            return self._settings.issuer_ref
        # One CA for the trust domain, so that apps rendered apart trust each other.
        name = f"tls-render-{self._settings.trust_domain}"
        namespace = self._settings.ca_namespace
        self._work.emit(owner, "tls/cluster-issuer", shared=True, name=name, namespace=namespace)
        return {"kind": "ClusterIssuer", "name": name}

    def _certificate(self, owner: Owner, request: Request, issuer_ref: Json) -> None:
        self._work.emit(
            owner,
            "tls/certificate",
            name=request.secret,
            common_name=request.common_name or None,
            dns_names=request.dns_names or None,
            addresses=request.addresses or None,
            usages=request.usages,
            issuer_ref=issuer_ref,
        )
