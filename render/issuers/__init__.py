"""Where certificates come from: three issuers behind one interface."""

from render.issuers.base import Issuer, KeySource
from render.workspace import Workspace


def choose_issuer(work: Workspace, keys: KeySource) -> Issuer:
    # Imported here because cryptography is slow to load, and cert-manager has no use for it.
    if work.settings.issuer.type == "cert-manager":
        from render.issuers.cert_manager import CertManagerIssuer

        return CertManagerIssuer(work)
    from render.issuers.local import LocalIssuer
    from render.issuers.openshift import OpenShiftIssuer

    kind = LocalIssuer if work.settings.issuer.type == "local" else OpenShiftIssuer
    return kind(work, keys)
