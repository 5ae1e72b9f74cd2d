"""What steps may ask of an issuer. No answer holds a private key."""

from abc import ABC, abstractmethod
from datetime import date
from typing import TYPE_CHECKING, NamedTuple, Protocol

from render import annotations, codes
from render.config.settings import IssuerSettings, Settings
from render.issuers import expiry
from render.managed import ManagedObjects, Owner
from render.manifests.index import Index
from render.manifests.resource import Json, Node, Resource
from render.pki.key_types import KEY_TYPES, P256, KeyType
from render.pki.lifetime import YEAR, Lifetime
from render.pki.validity import period_start
from render.problems import Problems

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
    """A source of the seed and the user's own CA. It is asked only when a key is needed."""

    def seed(self, fingerprint: str) -> "Seed":
        """Return the seed, or raise. It must have this fingerprint unless that is empty."""

    def authority(self, pin: Node | None) -> "Authority | None":
        """Return the user's own CA, if there is one.

        `pin` is the config's `caFingerprint`, which must name that CA's root. None takes any CA.
        """


class Request(NamedTuple):
    secret: str
    dns_names: tuple[str, ...]
    addresses: tuple[str, ...] = ()
    usages: tuple[str, ...] = ("server",)
    common_name: str | None = None  # by default, the issuer chooses. Empty asks for none.
    key_type: KeyType | None = None  # by default, the issuer's
    subject: tuple[tuple[str, tuple[str, ...]], ...] = ()  # fields of cert-manager's `subject`
    needs_restart: bool = True  # whether pods see a renewal only when the revision restarts them
    key_name: str = ""  # what a derived key is named after, if not `secret`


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
    key_id_changes: bool = False  # whether a renewal can give the same key another identifier


class Issuer(ABC):
    """A source of certificates. Steps ask what an issuer can do, never which one it is."""

    holds_keys = True  # whether it derives keys, and so can derive a token
    derives_root = False  # whether the seed gives the root of serving certificates
    signs_any_name = True  # if not, a certificate names one Service
    uses_service_ca = False  # whether the cluster answers requests to service-ca as they stand
    uses_cert_manager = False  # the same for cert-manager, whose injector must know the Secret

    def __init__(
        self,
        settings: Settings,
        today: date,
        keys: KeySource,
        index: Index,
        managed: ManagedObjects,
        problems: Problems,
    ) -> None:
        self._settings, self._at, self._today = settings.issuer, settings.at["issuer"], today
        self._keys, self._emit, self._problems = keys, managed.emit, problems
        self._index = index
        if settings.issuer.duration not in (None, self.lifetime(settings.issuer).duration):
            message = "has no effect: only cert-manager is asked for a duration"
            problems.add(codes.NO_EFFECT, self._at["duration"], message, "Remove it.")
        if settings.issuer.also_trust and not self.derives_root:
            message = "has no effect: clients trust the CA that the cluster hands out"
            problems.add(codes.NO_EFFECT, self._at["alsoTrust"], message, "Remove it.")
        self._app, self._managed = settings, managed
        self._is_lent = False

    def lent_to(self, borrower: "Issuer", client: Owner) -> "Issuer":
        """Return an issuer with this app's CAs, for a client in another app's render.

        What it makes goes to that render, from that render's seed and by its calendar.
        """
        own, theirs, name = self._settings, borrower._settings, str(client)
        rekey = own.rekey | {name: theirs.rekey.get(name, 0)}
        settings = self._app._replace(issuer=own._replace(issued_at=theirs.issued_at, rekey=rekey))
        keys, managed = borrower._keys, borrower._managed
        lent = type(self)(settings, self._today, keys, self._index, managed, Problems())
        lent._at, lent._problems, lent._is_lent = borrower._at, borrower._problems, True
        return lent

    @classmethod
    def lifetime(cls, settings: IssuerSettings) -> Lifetime:
        """Return the lifetime of serving certificates, with the period of their calendar."""
        return Lifetime.of(YEAR)

    @property
    def key_type(self) -> KeyType:
        """The key type of leaves that ask for no other. CAs are always P-256."""
        return KEY_TYPES.get(self._settings.key_type, P256)

    def spans_namespaces(self) -> bool:
        """Return whether one CA signs for every namespace."""
        return True

    def contradiction(self, earlier: Resource, owner: Owner) -> str | None:
        """Name the settings under which this issuer would not have derived an earlier object."""
        return None

    @abstractmethod
    def serve(self, owner: Owner, request: Request) -> Served:
        """Have a Secret with tls.crt and tls.key appear in the owner's namespace."""

    @abstractmethod
    def anchor(self, owner: Owner, name: str) -> Anchor:
        """Have the CA of serving certificates appear in the owner's namespace."""

    @abstractmethod
    def injection(self, owner: Owner, secret: str) -> Injection:
        """Return how a caBundle gets the CA of the owner's certificate in `secret`."""

    @abstractmethod
    def cluster_ca(self, owner: Owner, secret: str) -> ClusterCA:
        """Have a Secret appear with the owner's own self-signed CA."""

    @abstractmethod
    def cluster_anchor(self, owner: Owner, cluster: Owner, ca_secret: str, name: str) -> Anchor:
        """Have a cluster's CA appear in the owner's namespace, apart from its key.

        Only an issuer that `holds_keys` can do so outside the cluster's namespace.
        """

    @abstractmethod
    def cluster_client(self, owner: Owner, cluster: Owner, ca_secret: str, secret: str) -> str:
        """Have a client certificate appear under the cluster's CA. Returns its revision."""

    @abstractmethod
    def password(
        self,
        owner: Owner,
        secret: str,
        key: str,
        rekeyed: int | None = None,
        of: Owner | None = None,
    ) -> str:
        """Have a stable random value appear. Returns the key of the Secret that holds it.

        An issuer that `holds_keys` can give the value as it was after `rekeyed` re-keys, and
        the value `of` another owner.
        """

    def _issue_date(self, owner: Owner) -> date:
        days = self.lifetime(self._settings).restart_days
        return self._settings.issued_at or period_start(str(owner), self._today, days)

    def _check_restarts(self, lifetime: Lifetime) -> None:
        """Report settings under which pods would not restart before such a certificate ends."""
        expiry.check_calendar(lifetime, self._at["duration"], self._problems)
        if pinned := self._settings.issued_at:
            expiry.check_pin(lifetime, pinned, self._today, self._at["issuedAt"], self._problems)

    def _calendar_revision(self, owner: Owner, request: Request) -> str:
        """Return a revision that follows our calendar, since we can't see a cluster's renewals."""
        rekeyed = str(self._settings.rekey.get(str(owner), 0))
        day, names = self._issue_date(owner).isoformat(), (*request.dns_names, *request.addresses)
        return annotations.digest(self._settings.type, day, rekeyed, *names)


def service_names(service: str, namespace: str, cluster_domain: str) -> tuple[str, ...]:
    """Return each name by which a pod can call a Service, shortest first."""
    short = f"{service}.{namespace}"
    return service, short, f"{short}.svc", f"{short}.svc.{cluster_domain}"
