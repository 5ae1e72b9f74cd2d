"""Every workload. A new one is a folder and a line here."""

from collections.abc import Iterable, Iterator

from render import annotations
from render.manifests.index import Index
from render.manifests.pods import Pod
from render.manifests.resource import Json, Resource
from render.workloads.argo import Argo
from render.workloads.changes import RestartCost
from render.workloads.custom import Custom
from render.workloads.feast.workload import Feast
from render.workloads.kserve import KServe
from render.workloads.plain import Plain
from render.workloads.protocol import Workload
from render.workloads.ray.workload import Ray

REGISTRY: list[Workload] = [
    Plain(),  # first, since a later workload may select some of its resources
    Ray(),
    Feast(),  # after Ray, whose pods may be its clients
]


class Workloads:
    """All workloads, in the order in which they render. `listed` is `podTemplates`."""

    def __init__(self, listed: Iterable[Json] = ()) -> None:
        never = tuple(label for each in REGISTRY for label in each.own_labels)
        self._all, self._none = [Custom(listed), KServe(never), Argo(never), *REGISTRY], Workload()
        self._by_kind = {kind: workload for workload in self._all for kind in workload.kinds}

    def __iter__(self) -> Iterator[Workload]:
        return iter(self._all)

    def of(self, resource: Resource) -> Workload:
        """Return the last workload that selects a resource, or else one with nothing to say."""
        return next((each for each in reversed(self._all) if each.selects(resource)), self._none)

    def owner_of(self, resource: Resource, index: Index) -> Workload:
        """Return the workload of the resource that we made this object for."""
        owner = annotations.owner_of(resource)
        for (group, kind), workload in self._by_kind.items():
            if owner and kind == owner.kind:
                # Several workloads may share a kind. An owner that we replaced goes by its kind.
                found = index.find(group, *owner)
                return self.of(found) if found else workload
        return self._none

    def restart_cost(self, resource: Resource, index: Index) -> RestartCost:
        """Return the data and uptime that replacing any resource's pods would cost."""
        workload = (
            self.owner_of(resource, index) if annotations.is_ours(resource) else self.of(resource)
        )
        return workload.changes.restart_cost(resource, index) or RestartCost()

    def pods(self, resource: Resource) -> list[Pod]:
        """Return the pod templates of any resource."""
        return self.of(resource).pods(resource)

    def asked_for(self, index: Index) -> list[Workload]:
        """Return the workloads that have a resource or a client in the index."""
        keys = {key for resource in index for key in resource.annotations}
        return [
            each
            for each in self._all
            if each.client_annotation in keys or any(map(each.selects, index))
        ]
