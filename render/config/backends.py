"""What `issuer.type` and `secrets` may name: one line each, loaded only when chosen."""

from typing import NamedTuple


class IssuerBackend(NamedTuple):
    """What must be known of an issuer before it is loaded."""

    implementation: str  # module:attribute
    needs_api: str = ""  # a group that the cluster must serve
    needs_openshift: bool = False


ISSUERS = {
    "local": IssuerBackend("render.issuers.local:LocalIssuer"),
    "openshift": IssuerBackend("render.issuers.openshift:OpenShiftIssuer", needs_openshift=True),
    "cert-manager": IssuerBackend(
        "render.issuers.cert_manager:CertManagerIssuer", needs_api="cert-manager.io"
    ),
}


class SecretsBackend(NamedTuple):
    """What must be known of a way to write Secrets before it is loaded."""

    writer: str  # module:attribute
    writes_plaintext: bool = False
    needs_folder: bool = False  # its output is random, and stable only beside the last one
    needs_sealing_cert: bool = False


SECRET_WRITERS = {
    "inline": SecretsBackend("render.outputs.secrets:inline", writes_plaintext=True),
    "sealed": SecretsBackend(
        "render.outputs.sealed:seal", needs_folder=True, needs_sealing_cert=True
    ),
    "omit": SecretsBackend("render.outputs.secrets:omit"),
}
