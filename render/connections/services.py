"""A Service, whether the input holds it or an operator will make it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from render.connections.model import Endpoint
from render.manifests.resource import Json, Node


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
        """By its number or name. None stands for the first."""
        return next((p for p in self.ports if wanted in (None, p.number, p.name)), None)

    def dialled(self, port: int | None) -> Endpoint | None:
        """What a pod reaches at this port of the Service's name."""
        if self.is_headless and port:
            return next((each for each in self.behind if each.target_port == port), None)
        found = self.port(port)
        return found.server if found else None


def services_named_by(endpoints: Iterable[Endpoint]) -> Iterator[Service]:
    """A Service for each name that one resource's endpoints give, with just their ports."""
    by_name: dict[str, list[Endpoint]] = defaultdict(list)
    for each in endpoints:
        by_name[each.service].append(each)
    for name, behind in by_name.items():
        ports = [Port(_port_name(each), each.port, each.target_port, each) for each in behind]
        if name:
            yield Service(behind[0].workload.root, name, {}, ports, behind)


def _port_name(endpoint: Endpoint) -> str:
    if endpoint.title == "metrics":
        return endpoint.title
    return "https" if endpoint.is_encrypted else "http"
