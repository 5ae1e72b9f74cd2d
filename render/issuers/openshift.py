"""The openshift issuer: service-ca signs serving certificates. Ray's CAs are still derived."""

from render.issuers.base import (
    INJECT_CA_BUNDLE,
    SERVING_CERT_SECRET,
    Anchor,
    Injection,
    Request,
    Served,
    calendar_revision,
)
from render.issuers.local import LocalIssuer
from render.workspace import Owner


class OpenShiftIssuer(LocalIssuer):
    signs_any_name = False

    def serve(self, owner: Owner, request: Request) -> Served:
        revision = calendar_revision(self._work, owner, request)
        return Served(revision, {SERVING_CERT_SECRET: request.secret})

    def anchor(self, owner: Owner, name: str) -> Anchor:
        self._work.emit(owner, "tls/service-ca-configmap", name=name)
        return Anchor("ConfigMap", name, "service-ca.crt")

    def injection(self, owner: Owner, secret: str) -> Injection:
        return Injection(None, {INJECT_CA_BUNDLE: "true"})
