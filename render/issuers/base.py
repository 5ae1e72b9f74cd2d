"""What steps may ask of an issuer. No answer holds a private key."""

from datetime import date
from typing import TYPE_CHECKING, NamedTuple, Protocol

from render import marks
from render.manifests.resource import Json
from render.pki.validity import period_start
from render.workspace import Owner, Workspace

if TYPE_CHECKING:
    from render.pki.certificates import Authority
    from render.pki.seed import Seed

CERT_MANAGER = "cert-manager.io"
SERVING_CERT_SECRET = "service.beta.openshift.io/serving-cert-secret-name"
INJECT_CA_BUNDLE = "service.beta.openshift.io/inject-cabundle"
INJECT_CA_FROM = "cert-manager.io/inject-ca-from"
INJECT_CA_FROM_SECRET = "cert-manager.io/inject-ca-from-secret"
INJECTORS = (INJECT_CA_BUNDLE, INJECT_CA_FROM, INJECT_CA_FROM_SECRET)


class KeySource(Protocol):
    """Asked only when a key is needed. Raises `Failure` when it has no seed."""

    def seed(self, fingerprint: str) -> "Seed": ...

    def authority(self, fingerprint: str) -> "Authority | None": ...


class Request(NamedTuple):
    secret: str
    dns_names: tuple[str, ...]
    addresses: tuple[str, ...] = ()
    usages: tuple[str, ...] = ("server",)
    common_name: str = ""


class Anchor(NamedTuple):
    """A CA certificate that a pod can mount."""

    kind: str  # ConfigMap or Secret
    name: str
    key: str
    revision: str = ""  # changes when those who trust it must restart; never with the date

    @property
    def context(self) -> Json:
        return {"kind": self.kind, "name": self.name, "key": self.key}


class Served(NamedTuple):
    revision: str  # changes when the server must restart
    service_annotations: Json
    anchor: Anchor | None = None  # set if the Secret is the only place that holds its CA


class Injection(NamedTuple):
    """How the API server learns a CA: we write it, or an annotation asks an injector to."""

    ca_pem: str | None
    annotations: Json


class ClusterCA(NamedTuple):
    cert_key: str
    key_key: str
    revision: str  # never changes with the date


class Issuer(Protocol):
    holds_keys: bool  # whether it can derive a token
    signs_any_name: bool  # if not, a certificate names one Service
    spans_namespaces: bool

    def serve(self, owner: Owner, request: Request) -> Served:
        """Have a Secret with tls.crt and tls.key appear in the owner's namespace."""

    def anchor(self, owner: Owner, name: str) -> Anchor:
        """Have the CA of serving certificates appear in the owner's namespace."""

    def injection(self, owner: Owner, secret: str) -> Injection:
        """The CA of the owner's certificate in `secret`, for a caBundle."""

    def cluster_ca(self, owner: Owner, secret: str) -> ClusterCA:
        """Have a Secret appear with the owner's own self-signed CA."""

    def cluster_client(self, owner: Owner, cluster: Owner, ca_secret: str, secret: str) -> str:
        """Have a client certificate appear under the cluster's CA. Returns its revision."""

    def password(self, owner: Owner, secret: str, key: str) -> str:
        """Have a stable random value appear. Returns the key of the Secret that holds it."""


def service_names(service: str, namespace: str, cluster_domain: str) -> tuple[str, ...]:
    short = f"{service}.{namespace}"
    return service, short, f"{short}.svc", f"{short}.svc.{cluster_domain}"


def issue_date(work: Workspace, owner: Owner) -> date:
    return work.settings.issuer.issued_at or period_start(str(owner), work.today)


def calendar_revision(work: Workspace, owner: Owner, request: Request) -> str:
    """Servers don't reload, so they restart on our calendar to pick up an in-cluster renewal."""
    issuer = work.settings.issuer
    rekeyed = str(issuer.rekey.get(str(owner), 0))
    day = issue_date(work, owner).isoformat()
    return marks.digest(issuer.type, day, rekeyed, *request.dns_names, *request.addresses)
