"""The data that a change erases, and the outages that it causes."""

from collections.abc import Iterator
from typing import NamedTuple

from render import annotations
from render.connections.catalog import Catalog
from render.manifests.index import Index
from render.manifests.resource import Resource
from render.pipeline import Rendered
from render.workloads.registry import Workloads
from render.workloads.restarts import RestartCost

_BACK_UP = "Back that data up first."
# How Argo CD, Helm and Flux are told to leave an object in the cluster.
_KEEP = {
    annotations.SYNC_OPTIONS: "Prune=false",
    annotations.HELM_POLICY: "keep",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}


class Harm(NamedTuple):
    resource: str
    erases: tuple[str, ...]  # each set of data, in words
    has_outage: bool
    message: str  # follows the resource's name
    remedy: str


def is_kept(resource: Resource) -> bool:
    """Whether it is annotated to stay in the cluster once it has left the manifests."""
    return any(word in resource.annotation(key).text for key, word in _KEEP.items())


def of_removal(old: Resource, index: Index, workloads: Workloads) -> Iterator[Harm]:
    """What goes with a resource that only the old side, `index`, has."""
    if is_kept(old):
        return
    held = {"PersistentVolumeClaim": "its data", "Namespace": "all that is in it"}
    if not old.group and old.kind in held:
        message = f"is removed, which erases {held[old.kind]}"
        yield Harm(str(old), (held[old.kind],), False, message, _BACK_UP)
    if claims := workloads.of(old).claims(old):
        remedy = "Remove their ownerReferences first, or back that data up."
        yield _lost_claims(old, "is removed", claims, remedy)
    if erases := workloads.restart_cost(old, index).erases:
        message = f"is removed, which erases the data of its {' and '.join(erases)}"
        yield Harm(str(old), erases, False, message, _BACK_UP)


def of_edit(old: Resource, new: Resource, workloads: Workloads) -> Iterator[Harm]:
    """The claims that its controller deletes because it asks for them no more."""
    kept = workloads.of(new).claims(new)
    if claims := [each for each in workloads.of(old).claims(old) if each not in kept]:
        yield _lost_claims(new, "stops asking for storage", claims, _BACK_UP)


def of_restart(resource: Resource, cost: RestartCost) -> Iterator[Harm]:
    """What replacing its pods costs, if anything."""
    if cost.words:
        message = f"restarts, which {cost.words}"
        yield Harm(str(resource), cost.erases, cost.has_outage, message, cost.remedy)


def of_behaviour(old: Rendered, new: Rendered, workloads: Workloads) -> list[Harm]:
    """Return what each workload says that its resources begin to do."""
    before, after = (Catalog(side.indexed(), side.settings) for side in (old, new))
    return [
        Harm(str(each.resource), each.erases, False, each.message, each.remedy)
        for workload in workloads
        for each in workload.consequences(before, after)
    ]


def _lost_claims(resource: Resource, cause: str, claims: list[str], remedy: str) -> Harm:
    erases = tuple(f"PersistentVolumeClaim {name}" for name in claims)
    message = f"{cause}, which erases the data in {', '.join(erases)}"
    return Harm(str(resource), erases, False, message, remedy)
