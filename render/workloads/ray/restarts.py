"""What a change to a Ray resource does to its running pods."""

from render.manifests.resource import Json, Resource
from render.workloads.ray import kinds
from render.workloads.ray.names import ray_names
from render.workloads.restarts import NEXT_RUN, RESTARTS, Effect, manual_restart

# KubeRay applies these to a running cluster.
_SCALING = ("replicas", "minReplicas", "maxReplicas", "scaleStrategy", "suspend")


def effect_of(old: Resource, new: Resource) -> Effect | None:
    """KubeRay replaces no pod unless `upgradeStrategy` says so."""
    if _pods_of(old) == _pods_of(new):
        return None
    if new.kind.endswith("Job"):
        return NEXT_RUN
    strategy = new["spec"]["upgradeStrategy"]["type"].text
    if new.kind == "RayService" and strategy != "None":
        return Effect("rolls out a new cluster", restarts=True)
    if strategy == "Recreate":
        return RESTARTS
    if new.kind == "RayCluster" and _only_gains_groups(old, new):
        return None
    return manual_restart(ray_names(new).selector)


def _only_gains_groups(old: Resource, new: Resource) -> bool:
    """KubeRay starts a new group's pods beside those that run."""
    (before, shared), (after, still) = _pods_of(old), _pods_of(new)
    return shared == still and all(group in after for group in before)


def _pods_of(resource: Resource) -> tuple[list[Json], list[object]]:
    spec: Json = kinds.cluster_spec(resource).mapping
    groups = [group.mapping | dict.fromkeys(_SCALING) for group in kinds.ray_groups(resource)]
    return groups, [spec.get(key) for key in ("autoscalerOptions", "authOptions")]
