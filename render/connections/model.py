"""Who serves what, and who calls whom."""

from enum import StrEnum
from typing import NamedTuple

from render.connections.catalog import Material
from render.manifests.resource import Node, Resource


class Security(StrEnum):
    TLS = "TLS"
    MUTUAL_TLS = "mutual TLS"
    PLAINTEXT = "plaintext"


class Endpoint(NamedTuple):
    workload: Resource
    title: str
    port: int | None
    security: Security
    certificate: Material | None = None  # for mutual TLS, the CA that signs each pod's
    service: str = ""
    note: str = ""


class Call(NamedTuple):
    """A client's setting that names a server."""

    at: Node
    host: str
    port: int | None
    uses_tls: bool
    server: Endpoint | None  # unless it is outside the input
    anchors: Material | None  # unless it has none, or they are not mounted
    certificate: Material | None = None  # the client's own

    @property
    def client(self) -> Resource:
        return self.at.resource


class Connections(NamedTuple):
    endpoints: list[Endpoint]
    calls: list[Call]
