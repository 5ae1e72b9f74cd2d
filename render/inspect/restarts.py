"""What a change to a workload does to its running pods."""

from typing import NamedTuple

from render.manifests import pods
from render.manifests.resource import Json, Resource
from render.ray.names import names_of

# KubeRay applies these to a running cluster.
_SCALING = ("replicas", "minReplicas", "maxReplicas", "scaleStrategy", "suspend")


class Effect(NamedTuple):
    words: str  # follows the workload's name
    restarts: bool = False
    command: str = ""  # what the user must run


_RESTARTS = Effect("restarts", restarts=True)
_NEXT_RUN = Effect("changes from its next run")


def effect_of(old: Resource, new: Resource) -> Effect | None:
    if _pods_of(old) == _pods_of(new):
        return None
    spec, namespace = new["spec"], f"kubectl -n {new.namespace}" if new.namespace else "kubectl"
    if new.kind in ("CronJob", "RayJob", "RayCronJob"):
        return _NEXT_RUN
    if new.kind in ("Job", "Pod"):
        command = f"{namespace} delete {new.kind.lower()} {new.name}"
        return Effect("can't be changed in place", command=command) if new.name else _NEXT_RUN
    strategy = spec["upgradeStrategy"]["type"].text or spec["updateStrategy"]["type"].text
    if new.kind == "RayCluster" and strategy != "Recreate" and _only_gains_groups(old, new):
        return None
    if new.kind == "RayService" and strategy != "None":
        return Effect("rolls out a new cluster", restarts=True)
    if pods.is_ray(new) and strategy != "Recreate":
        selector = names_of(new).selector
    elif strategy == "OnDelete" or new.kind == "ReplicaSet":
        selector = spec["selector"]["matchLabels"].mapping
    else:
        return _RESTARTS
    labels = ",".join(f"{key}={value}" for key, value in selector.items())
    return Effect("needs a manual restart", command=f"{namespace} delete pod -l {labels}")


def _only_gains_groups(old: Resource, new: Resource) -> bool:
    """KubeRay starts a new group's pods beside those that run."""
    (before, shared), (after, still) = _ray_pods_of(old), _ray_pods_of(new)
    return shared == still and all(group in after for group in before)


def _pods_of(resource: Resource) -> object:
    if resource.is_a("feast.dev", "FeatureStore"):
        return resource["spec"].mapping | {"replicas": None, "cronJob": None}
    if not pods.is_ray(resource):
        return [template.value for template in pods.templates_in(resource)]
    return _ray_pods_of(resource)


def _ray_pods_of(resource: Resource) -> tuple[list[Json], list[object]]:
    spec: Json = pods.ray_cluster_spec(resource).mapping
    groups = [group.mapping | dict.fromkeys(_SCALING) for group in pods.ray_groups(resource)]
    return groups, [spec.get(key) for key in ("autoscalerOptions", "authOptions")]
