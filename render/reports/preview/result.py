"""What `preview` says, as data. No seed shows through it, except in `resources`."""

from datetime import date
from typing import NamedTuple

from render.codes import Code
from render.connections.databases import Protection
from render.connections.model import Login, Security, Via
from render.identity import ResourceId
from render.manifests.resource import Resource


class Certificate(NamedTuple):
    """A certificate that the input holds, asks for or refers to."""

    secret: ResourceId
    issuer: str | None  # None if the input lacks the Secret
    names: tuple[str, ...]
    not_before: date | None  # None if the cluster issues it
    not_after: date | None
    renewed_by: str  # "calendar", "commit", "user", or the controller that does
    next_renewal: date | None  # if the cluster renews it, only the day when its pods restart


class OpenedBy(NamedTuple):
    """A policy's rule that admits callers to a port."""

    policy: ResourceId
    to: str  # the callers, in words


class Reach(NamedTuple):
    """Who can reach a port."""

    limited_by: list[ResourceId]
    opened_by: list[OpenedBy]
    published_by: list[ResourceId]


class Port(NamedTuple):
    """A port that a workload serves."""

    title: str
    service: str | None
    port: int | None
    security: Security
    note: str | None
    login: Login
    reach: Reach
    certificate: Certificate | None


class Dial(NamedTuple):
    """An address that a workload calls, and how it trusts that server."""

    host: str
    port: int | None
    workload: ResourceId | None  # the server, if the input has it
    tls: bool | None
    ca: ResourceId | None
    verifies: bool | None
    certificate: Certificate | None  # the client's own
    via: Via
    verdict: str

    @property
    def fails(self) -> bool:
        return self.verdict not in ("works", "unknown")


class Store(NamedTuple):
    """A workload's connection to a database."""

    holds: str
    product: str
    security: Protection
    reason: str


class Bundle(NamedTuple):
    """A CA bundle of ours that a workload mounts."""

    name: ResourceId
    certificates: int | None  # None if OpenShift fills it


class Renewal(NamedTuple):
    """What a renewal does to a workload's pods."""

    effect: str
    remedy: str | None


class WorkloadPreview(NamedTuple):
    """A resource that serves, calls or trusts something."""

    name: ResourceId
    owner: ResourceId | None  # the user's resource that we made it for
    serves: list[Port]
    calls: list[Dial]
    databases: list[Store]
    bundles: list[Bundle]
    renewal: Renewal | None  # if that is more than an ordinary restart


class Member(NamedTuple):
    """One of the user's resources, with the app that has it."""

    app: str
    resource: ResourceId


class Link(NamedTuple):
    """A call from one of the user's resources to another, or to a host outside the input."""

    client: Member
    server: Member | str
    security: Security
    fault: Code | None


class AppPreview(NamedTuple):
    """The preview of one app."""

    app: str
    date: date
    issuer: str
    trust_domain: str
    workloads: list[WorkloadPreview]
    certificates: list[Certificate]  # all of the app's, whether or not a workload shows them
    links: list[Link]
    resources: list[Resource]  # as rendered, so a format must hide their secrets


class Preview(NamedTuple):
    """The previews of all apps that could be rendered."""

    apps: list[AppPreview]
    is_recursive: bool = False  # whether the formats name the apps
