"""A workload's part in the model."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from render.connections.addresses import Address
from render.connections.catalog import Catalog
from render.connections.databases import Database
from render.connections.model import Call, Endpoint
from render.connections.mounts import Container
from render.connections.services import Service, services_named_by
from render.manifests.resource import Node, Resource

if TYPE_CHECKING:
    from render.connections.servers import Servers


class Participant:
    """Each default says that there is nothing."""

    name = ""  # as templates know it
    title = ""  # as messages call one of its resources
    # The versions of each group and kind. With none, any will do and no spelling is checked.
    kinds: Mapping[tuple[str, str], tuple[str, ...]] = {}
    charts: tuple[str, ...] = ()  # the names of Helm charts that start its servers
    # How each `key=value` starts that marks its own pods, and so is on no router or scraper.
    own_labels: tuple[str, ...] = ()
    lists_all_ports = False  # whether its pods listen on no port that the model lacks

    def endpoints(self, catalog: Catalog) -> Iterable[Endpoint]:
        """What its resources serve, where no Service and container of the input show it."""
        return ()

    def services(self, endpoints: list[Endpoint]) -> Iterable[Service]:
        """Those that an operator makes for the resource that has these endpoints."""
        return services_named_by(endpoints)

    def containers(self, catalog: Catalog) -> Iterable[Container]:
        """Those that an operator makes from fields that are no pod template."""
        return ()

    def settings_of(self, container: Container) -> Iterable[Node]:
        """The text fields of its resources that an operator hands to a container's programs."""
        return ()

    def is_spec(self, value: dict[str, Any] | str) -> bool:
        """Whether a mapping or text inside another kind is a spec for its operator."""
        if isinstance(value, str) or not value.get("spec"):
            return False
        group = str(value.get("apiVersion")).partition("/")[0]
        return bool(self.kinds.get((group, str(value.get("kind")))))

    def runs_in(self, resource: Resource) -> bool:
        """Whether a plain workload runs its servers."""
        return False

    def describe(self, endpoint: Endpoint, container: Container) -> Endpoint:
        """Add what it knows of a server that was found in a workload that it `runs_in`."""
        return endpoint

    def calls(self, catalog: Catalog, servers: "Servers") -> Iterable[Call]:
        """The calls to its servers that settings particular to it make."""
        return ()

    def databases(self, catalog: Catalog) -> Iterable[Database]:
        """The connections to databases that its resources, or its configs, make."""
        return ()

    def equip(self, call: Call, address: Address, container: Container) -> Call:
        """Add what its client programs would take from a container that dials its server."""
        return call

    def advice(self, call: Call, catalog: Catalog) -> str:
        """How a caller gets past the policy and the login that we gave its server."""
        return ""
