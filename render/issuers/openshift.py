"""The openshift issuer: service-ca signs serving certificates. Ray's CAs are still derived."""

from render.issuers.base import (
    INJECT_CA_BUNDLE,
    SERVING_CERT_SECRET,
    Anchor,
    Injection,
    Request,
    Served,
)
from render.issuers.local import LocalIssuer
from render.managed import Owner
from render.pki.lifetime import DAY, YEAR, Lifetime
from render.pki.validity import RENEWAL_DAYS

# Its certificates last two years, and are replaced with its CA, every 13 months.
_SERVICE_CA = Lifetime(2 * YEAR, 330 * DAY, RENEWAL_DAYS)


class OpenShiftIssuer(LocalIssuer):
    derives_root = signs_any_name = False
    uses_service_ca = True

    def serve(self, owner: Owner, request: Request) -> Served:
        if request.needs_restart:
            self._check_restarts(_SERVICE_CA)
        revision = self._calendar_revision(owner, request)
        return Served(revision, {SERVING_CERT_SECRET: request.secret})

    def anchor(self, owner: Owner, name: str) -> Anchor:
        self._emit(owner, "tls/service-ca-configmap", name=name)
        return Anchor("ConfigMap", name, "service-ca.crt")

    def injection(self, owner: Owner, secret: str) -> Injection:
        return Injection(None, {INJECT_CA_BUNDLE: "true"})
