"""The cert-manager issuer: we declare Certificates, and keys never leave the cluster."""

from render import annotations, codes
from render.config.settings import IssuerSettings
from render.issuers.base import (
    CERT_MANAGER,
    INJECT_CA_FROM,
    Anchor,
    ClusterCA,
    Injection,
    Issuer,
    Request,
    Served,
)
from render.managed import Owner
from render.manifests.kinds import BATCH_KINDS
from render.manifests.resource import Json, Resource
from render.pki.key_types import P256
from render.pki.lifetime import DAY, YEAR, Lifetime, format_duration

_VAULT_DEFAULT = 32 * DAY  # max_ttl


class CertManagerIssuer(Issuer):
    holds_keys = False
    uses_cert_manager = True

    @classmethod
    def lifetime(cls, settings: IssuerSettings) -> Lifetime:
        return Lifetime.of(settings.duration or YEAR)

    def spans_namespaces(self) -> bool:
        given = self._settings.issuer_ref
        return not given or "Cluster" in given.get("kind", "")

    def serve(self, owner: Owner, request: Request) -> Served:
        self._certificate(owner, request, self._issuer_ref(owner))
        if request.needs_restart and self._settings.issuer_ref:
            self._check_granted(self._settings.issuer_ref, owner.namespace)
        revision = self._calendar_revision(owner, request)
        return Served(
            annotations.digest(revision, self._identity), {}, self._anchor_in(request.secret)
        )

    def anchor(self, owner: Owner, name: str) -> Anchor:
        return self._ca_of(self._issuer_ref(owner), owner, name)

    def injection(self, owner: Owner, secret: str) -> Injection:
        return Injection(None, {INJECT_CA_FROM: f"{owner.namespace}/{secret}"})

    def cluster_ca(self, owner: Owner, secret: str) -> ClusterCA:
        title = f"{owner.name[:60]} CA"
        self._emit(owner, "tls/cluster-ca", name=secret, common_name=title)
        revision = annotations.digest("cert-manager", secret)
        return ClusterCA("tls.crt", "tls.key", revision, key_id_changes=True)  # as in its 1.19

    def cluster_anchor(self, owner: Owner, cluster: Owner, ca_secret: str, name: str) -> Anchor:
        return self._ca_of({"kind": "Issuer", "name": ca_secret}, owner, name)

    def cluster_client(self, owner: Owner, cluster: Owner, ca_secret: str, secret: str) -> str:
        lasts = owner.kind not in BATCH_KINDS
        request = Request(secret, (), (), ("client",), secret[:64], needs_restart=lasts)
        self._certificate(owner, request, {"kind": "Issuer", "name": ca_secret})
        return self._calendar_revision(owner, request)

    def password(
        self,
        owner: Owner,
        secret: str,
        key: str,
        rekeyed: int | None = None,
        of: Owner | None = None,
    ) -> str:
        self._emit(owner, "tls/random-key", name=secret)
        return "tls.key"

    @property
    def _own_issuer(self) -> str:
        """The name of the trust domain's ClusterIssuer, which apps rendered apart share."""
        return f"tls-render-{self._settings.trust_domain}"

    @property
    def _identity(self) -> str:
        given = self._settings.issuer_ref or {"name": self._settings.trust_domain}
        return annotations.digest(given["name"], given.get("kind", ""))

    def _ca_of(self, issuer_ref: Json, owner: Owner, name: str) -> Anchor:
        # cert-manager hands out its CA only beside a certificate. This one's key is never mounted.
        host = f"{name[:63].rstrip('-.')}.{owner.namespace}.svc"
        self._certificate(owner, Request(name, (host,), needs_restart=False), issuer_ref)
        return self._anchor_in(name)

    def _anchor_in(self, secret: str) -> Anchor:
        return Anchor("Secret", secret, "ca.crt", self._identity)

    def _issuer_ref(self, owner: Owner) -> Json:
        if self._settings.issuer_ref:
            return self._settings.issuer_ref
        name, namespace = self._own_issuer, self._settings.ca_namespace
        if not self._is_lent:  # or else the app that lends it declares it
            self._emit(owner, "tls/cluster-issuer", shared=True, name=name, namespace=namespace)
        return {"kind": "ClusterIssuer", "name": name}

    def _certificate(self, owner: Owner, request: Request, issuer_ref: Json) -> None:
        lifetime, common_name = self.lifetime(self._settings), request.common_name
        # Not unasked: it has every Certificate reissued, and an approval policy may forbid it.
        if not common_name and (self._settings.duration or self._settings.key_type):
            common_name = _common_name(request.dns_names)
        made = self._emit(
            owner,
            "tls/certificate",
            name=request.secret,
            common_name=common_name or None,
            dns_names=request.dns_names or None,
            addresses=request.addresses or None,
            usages=request.usages,
            issuer_ref=issuer_ref,
            duration=format_duration(lifetime.duration),
            renew_before=format_duration(lifetime.renew_before),
            key={"algorithm": self.key_type.algorithm, "size": self.key_type.size},
        )
        # Read back, since the user's own template may ask for something else.
        for each in made:
            if request.needs_restart and each.is_a(CERT_MANAGER, "Certificate"):
                self._check_restarts(Lifetime.asked_by(each["spec"], lifetime.restart_days))

    def _check_granted(self, reference: Json, namespace: str) -> None:
        """Warn if the issuer may grant less than is asked, which cert-manager takes in silence."""
        signer, duration = self._find(reference, namespace), self._settings.duration
        how = signer["spec"].mapping.keys() if signer else set()
        remedy = "Set issuer.duration to what it grants, so that pods restart in time."
        if not duration and not how & {"ca", "selfSigned"}:
            message = "may grant less than the year that pods count on: Vault's default is 768h"
            self._problems.add(codes.OUTLIVES_CERTIFICATE, self._at["issuerRef"], message, remedy)
        elif duration and duration > _VAULT_DEFAULT and "vault" in how:
            message = "is more than the 768h that Vault grants unless its max_ttl was raised"
            self._problems.add(
                codes.OUTLIVES_CERTIFICATE, self._at["duration"], message, remedy, severity="note"
            )

    def _find(self, reference: Json, namespace: str) -> Resource | None:
        group, kind = reference.get("group") or CERT_MANAGER, reference.get("kind") or "Issuer"
        return self._index.find(
            group, kind, "" if "Cluster" in kind else namespace, reference["name"]
        )

    def _calendar_revision(self, owner: Owner, request: Request) -> str:
        revision = super()._calendar_revision(owner, request)
        duration = self.lifetime(self._settings).duration
        if (self.key_type, duration) == (P256, YEAR):
            return revision
        return annotations.digest(revision, self.key_type.name, format_duration(duration))


def _common_name(dns_names: tuple[str, ...]) -> str:
    """Return the fullest name that fits in 64 characters, which a Vault role most likely allows."""
    fitting = [name for name in dns_names if len(name) <= 64 and not name.startswith("*")]
    in_cluster = [name for name in fitting if ".svc" in name]
    return max(in_cluster or fitting, key=len, default=dns_names[0].partition(".")[0])
