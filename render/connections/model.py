"""Who serves what, who calls whom, and what comes of each call."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from enum import Enum, StrEnum
from typing import NamedTuple

from render import codes
from render.codes import Code
from render.connections.certificates import CertificateFile
from render.connections.policies import Peer
from render.manifests.resource import Json, Node, Resource


class Security(StrEnum):
    TLS = "TLS"
    MUTUAL_TLS = "mutual TLS"
    PLAINTEXT = "plaintext"
    UNKNOWN = "unknown"  # its container has a certificate, perhaps for another port


class Login(StrEnum):
    """What a server asks of its callers."""

    NONE = "none"
    UNKNOWN = "unknown"
    UNVERIFIED = "unverified token"  # it asks for one, and takes a forged one too
    TOKEN = "token"
    CERTIFICATE = "client certificate"
    OIDC = "OIDC"
    OPENSHIFT = "OpenShift login"


class Role(Enum):
    """What a port is for. Each workload lists its own roles in a subclass."""

    @property
    def is_grpc(self) -> bool | None:
        """Whether the port speaks gRPC, or else HTTP/1. None if that is not known."""
        return None


class CommonRole(Role):
    """The roles that a port of any workload may have."""

    METRICS = "metrics"
    OTHER = "other"


class Endpoint(NamedTuple):
    """A port that a workload serves."""

    workload: Resource
    title: str  # only for messages: logic reads `role`
    port: int | None  # the Service's, if it has one
    security: Security
    certificate: CertificateFile | None = None  # for mutual TLS, the CA that signs each pod's
    service: str = ""
    note: str = ""
    login: Login = Login.UNKNOWN
    runs_code: bool = False  # for whoever gets through
    pods: tuple[Peer, ...] = ()  # the Service leads to the first
    target_port: int | None = None  # the pods' own
    model: str = ""  # the name of the workload that knows this server
    is_guess: bool = False  # whether `security` is only likely
    has_unseen_policy: bool = False  # one that an operator makes
    role: Role = CommonRole.OTHER
    leads_to: Role | None = None  # if it is a proxy's: the plain endpoint behind it
    meant_for: str = ""  # in words, the only callers that a policy of ours would admit
    is_listed: bool = True  # False if a preview needs it only when something calls it
    nested_at: Node | None = None  # the spec or chart, if another kind's controller starts it
    started_at: Node | None = None  # the container, if a user's own pod runs one of our servers
    unmounted: Node | None = None  # its Service's request for a certificate that no pod reads
    has_no_key: bool = False  # whether its pod shows no way at all to get a private key
    named_certificate: CertificateFile | None = None  # for callers that ask for one of its names

    def certificate_for(self, name: str) -> CertificateFile | None:
        """Return the certificate that a caller gets if it asks for this name."""
        named = self.named_certificate
        return (
            named if named and name.lower().removesuffix(".") in named.names else self.certificate
        )

    @property
    def is_encrypted(self) -> bool:
        return self.security in (Security.TLS, Security.MUTUAL_TLS)

    @property
    def is_unlocked(self) -> bool:
        """Whether anyone who reaches this port can run code."""
        return self.runs_code and self.login in (Login.NONE, Login.UNVERIFIED)

    @property
    def lets_strangers_in(self) -> bool:
        """Whether this port has TLS, but only a policy can choose its callers."""
        return self.is_encrypted and self.login in (Login.NONE, Login.UNVERIFIED)

    @property
    def key(self) -> tuple[Resource, Role, int | None]:
        """The values that tell this endpoint from the others of one survey."""
        return self.workload, self.role, self.target_port or self.port

    def __str__(self) -> str:
        return f"{self.title} of {self.workload}" + (f" (port {self.port})" if self.port else "")


class Via(StrEnum):
    """How the input shows a call."""

    CONFIG = "config"  # a client's own setting, or our annotation
    UNMOUNTED = "unmounted config"  # a client's config that no pod of the input reads
    ADDRESS = "address"  # in a container's variables, arguments or mounted ConfigMaps
    ROUTE = "route"
    SERVICE = "service"  # of type NodePort or LoadBalancer
    CLUSTER_IP = "cluster IP"  # a user's Service, which stands for its callers
    SCRAPE = "scrape"
    OPERATOR = "operator"  # an operator, or a pod that it starts, makes it unasked


class Finding(NamedTuple):
    """What a check has against a call or an endpoint."""

    code: Code
    message: str
    remedy: str = ""
    is_certain: bool = True


class Call(NamedTuple):
    """A client's setting that names a server."""

    at: Node
    host: str
    port: int | None
    uses_tls: bool | None  # None if the input does not say
    server: Endpoint | None  # unless it is outside the input, or the port leads nowhere
    anchors: CertificateFile | None = None  # unless it has none, or they are not mounted
    certificate: CertificateFile | None = None  # the client's own
    via: Via = Via.CONFIG
    source: Peer | None = None  # None for the API server, which no policy is known to hold
    port_name: str = ""  # in place of `port`
    names_port: bool = True  # False if `port` is only the likeliest of its Service's
    is_declared: bool = False  # whether only `calls` shows it, so that its address is assumed
    server_name: str | None = None  # what it verifies, if not `host`; "" for nothing
    sends_name: bool = True  # whether its handshake tells the server that name, by SNI
    lacks: Login | None = None  # what the server asks for, and it does not show
    has_no_ca: bool = False  # whether it surely trusts no more than its image does
    unnamed_ca: str = ""  # the path of a CA that would verify, if the caller were told of it
    speaks_grpc: bool | None = None  # of a router; None if it passes bytes on, or may do either
    has_own_login: bool | None = False  # whether a route asks its callers to log in; None if it may
    is_guess: bool = False  # whether it is only likely to be made as described
    caller: str = ""  # in words, if that is not `client` itself
    advice: str = ""  # how to make it fit a server with TLS, where that is particular to it
    findings: tuple[Finding, ...] = ()  # the judge adds to those that its reader found
    verdict: str = "unknown"  # or "works", or the code of the first finding

    @property
    def client(self) -> Resource:
        return self.at.resource

    @property
    def served(self) -> CertificateFile | None:
        """The certificate that the server presents to this call."""
        name = self.host if self.server_name is None else self.server_name
        return self.server.certificate_for(name if self.sends_name else "") if self.server else None

    @property
    def is_public(self) -> bool:
        """Whether this call brings in callers from outside the cluster."""
        return self.via in (Via.ROUTE, Via.SERVICE)

    @property
    def is_stopped(self) -> bool:
        """Whether a finding says that nobody gets through, and no other app can change that."""
        excused = codes.ROUTE_REFUSED, codes.MISSING_CREDENTIAL, codes.UNTRUSTED_CA
        return any(each.is_certain or each.code not in excused for each in self.findings)


class Opening(NamedTuple):
    """Some callers that a policy's rule admits."""

    at: Node
    callers: str  # in words
    is_wide: bool  # whether they are more than pods with chosen labels


class Exposure(NamedTuple):
    """Who can reach an endpoint."""

    policies: Collection[Resource] = ()  # that limit who does; none if anyone can
    openings: Collection[Opening] = ()  # by other policies, and wide ones by its own
    published: tuple[Call, ...] = ()  # by routes and Services that no policy surely blocks
    has_own_policy: bool = False  # whether we or its operator give it one
    is_meant_closed: bool = False  # whether that one alone would keep strangers from this port
    wide_by_others: tuple[tuple[Opening, ...], ...] = ()  # in lists that other endpoints share
    admits_any_address: bool = False


class Port(NamedTuple):
    name: str
    number: int | None
    target: object  # a pod's port, by number or name
    server: Endpoint | None
    app_protocol: str = ""
    dead_end: Node | None = None  # its field, if the pods surely don't listen on `target`


class Service(NamedTuple):
    at: Node  # the field that gives its type, set or not
    name: str
    labels: Json
    ports: list[Port]
    behind: list[Endpoint]  # all that its pods serve, on any port
    is_headless: bool = False  # so that pods can dial any of `behind`

    @property
    def is_published(self) -> bool:
        return self.at.text in ("LoadBalancer", "NodePort")

    def port(self, wanted: object) -> Port | None:
        """Find a port by its number or name. None stands for the first port."""
        return next((p for p in self.ports if wanted in (None, p.number, p.name)), None)

    def dialled(self, port: int | None) -> Endpoint | None:
        """Return the endpoint that a pod reaches at this port of the Service's name."""
        if self.is_headless and port:
            return next((each for each in self.behind if each.target_port == port), None)
        found = self.port(port)
        return found.server if found else None


def services_named_by(endpoints: Iterable[Endpoint]) -> Iterator[Service]:
    """Yield a Service for each name that one resource's endpoints give, with just their ports."""
    by_name: dict[str, list[Endpoint]] = defaultdict(list)
    for each in endpoints:
        by_name[each.service].append(each)
    for name, behind in by_name.items():
        ports = [Port(_port_name(each), each.port, each.target_port, each) for each in behind]
        if name:
            yield Service(behind[0].workload.root, name, {}, ports, behind)


def _port_name(endpoint: Endpoint) -> str:
    if endpoint.role is CommonRole.METRICS:
        return "metrics"
    return "https" if endpoint.is_encrypted else "http"
