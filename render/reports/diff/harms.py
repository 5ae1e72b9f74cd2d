"""The data that a change erases, and the outages that it causes."""

from collections.abc import Iterator

from render import annotations
from render.analysis import AppAnalysis
from render.manifests.index import Index
from render.manifests.resource import Resource
from render.reports.diff.result import Harm
from render.workloads.changes import AppState, Consequence, RestartCost
from render.workloads.registry import Workloads

_BACK_UP = "Back that data up first."
# How Argo CD, Helm and Flux are told to leave an object in the cluster.
_KEEP = {
    annotations.SYNC_OPTIONS: "Prune=false",
    annotations.HELM_POLICY: "keep",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}


def is_kept(resource: Resource) -> bool:
    """Tell whether a resource is annotated to stay in the cluster after it leaves the input."""
    return any(word in resource.annotation(key).text for key, word in _KEEP.items())


def of_removal(old: Resource, index: Index, workloads: Workloads) -> Iterator[Harm]:
    """Yield what is lost with a resource that only the old side has. `index` is that side's."""
    if is_kept(old):
        return
    held = {"PersistentVolumeClaim": "its data", "Namespace": "all that is in it"}
    if not old.group and old.kind in held:
        message = f"is removed, which erases {held[old.kind]}"
        yield Harm(old.id, (held[old.kind],), False, message, _BACK_UP)
    if claims := workloads.of(old).changes.claims(old):
        remedy = "Remove their ownerReferences first, or back that data up."
        yield _lost_claims(old, "is removed", claims, remedy)
    if erases := workloads.restart_cost(old, index).erases:
        message = f"is removed, which erases the data of its {' and '.join(erases)}"
        yield Harm(old.id, erases, False, message, _BACK_UP)


def of_edit(old: Resource, new: Resource, workloads: Workloads) -> Iterator[Harm]:
    """Yield the loss of the claims that a resource no longer asks its controller for."""
    kept = workloads.of(new).changes.claims(new)
    if claims := [each for each in workloads.of(old).changes.claims(old) if each not in kept]:
        yield _lost_claims(new, "stops asking for storage", claims, _BACK_UP)


def of_restart(resource: Resource, cost: RestartCost) -> Iterator[Harm]:
    """Yield the data and uptime that replacing a resource's pods costs, if any."""
    if cost.words:
        message = f"restarts, which {cost.words}"
        yield Harm(resource.id, cost.erases, cost.has_outage, message, cost.remedy)


def consequences(old: AppAnalysis, new: AppAnalysis, workloads: Workloads) -> list[Consequence]:
    """Return what each workload says of the sync, for the app's own resources."""
    of_other_apps = {annotations.owner_of(each) or each.id for each in new.app.used}
    before, after = (
        AppState(side.app.catalog, side.endpoints, side.calls, side.group.connections)
        for side in (old, new)
    )
    found = (
        each for workload in workloads for each in workload.changes.consequences(before, after)
    )
    return [each for each in found if each.resource not in of_other_apps]


def _lost_claims(resource: Resource, cause: str, claims: list[str], remedy: str) -> Harm:
    erases = tuple(f"PersistentVolumeClaim {name}" for name in claims)
    message = f"{cause}, which erases the data in {', '.join(erases)}"
    return Harm(resource.id, erases, False, message, remedy)
