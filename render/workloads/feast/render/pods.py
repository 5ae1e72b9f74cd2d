"""The pods that run a store's own code, for the workloads that it may be a client of."""

from render import annotations, codes
from render.manifests.inheriting import Traced
from render.manifests.pods import (
    Pod,
    add_entries,
    add_items,
    add_to_container,
    hashes_as_variables,
)
from render.manifests.resource import Json, Node, Resource
from render.problems import Problems, failure
from render.workloads.feast.plan.store import Store
from render.workloads.feast.spec.engines import WITHOUT_ENGINES
from render.workloads.feast.spec.names import NAME_LABEL, STORES


class StandalonePod(Pod):
    """A Deployment's pod, with only the containers that load the store's engines."""

    def __init__(self, deployment: Resource, store: Store) -> None:
        super().__init__(deployment["spec"]["template"])
        self.spec = Traced(self.spec, [store.spec.services])
        self._written = [each.written for each in store.spec.servers.values()]

    @property
    def init_containers(self) -> list[Node]:
        return self._with_engines(super().init_containers)

    @property
    def containers(self) -> list[Node]:
        return self._with_engines(super().containers)

    def _with_engines(self, containers: list[Node]) -> list[Node]:
        return [Traced(e, self._written) for e in containers if e.name not in WITHOUT_ENGINES]


class OperatedPod(Pod):
    """The pod that the operator makes. Its `feast apply` inherits what the servers get."""

    def __init__(self, store: Store, servers: dict[str, Node], *, is_flat: bool) -> None:
        services = store.resource["spec"]["services"]
        super().__init__(services, added_labels={NAME_LABEL: store.owner.name}, takes_labels=False)
        self.spec, self._account, self._is_flat = services, store.prefix, is_flat
        self._servers = [node for role, node in servers.items() if role in STORES]

    @property
    def service_account(self) -> str:
        return self._account

    @property
    def containers(self) -> list[Node]:
        return self._servers

    def make_editable(self) -> None:
        if self._is_flat:
            message = "the operator before 0.46 can't mount a client's certificate"
            raise failure(codes.UNSUPPORTED_REQUEST, self.spec, message, "Use standalone mode.")

    def add(self, fragment: Json, containers: list[Node], problems: Problems) -> None:
        for container in containers:
            add_to_container(container, fragment, problems)
        add_items(self.spec, "volumes", fragment, problems)
        if self.spec["podAnnotations"][annotations.TLS_HASH]:  # so this operator has that field
            add_entries(self.spec, "podAnnotations", fragment.get("annotations", {}), problems)
        else:
            add_to_container(self.main_container, hashes_as_variables(fragment), problems)
