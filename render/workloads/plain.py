"""Kubernetes' own kinds that carry a pod template."""

from render.manifests.pods import Pod, job_labels
from render.manifests.references import POD
from render.manifests.resource import Path, Resource
from render.workloads.changes import (
    NEXT_RUN,
    RESTARTS,
    Changes,
    Effect,
    manual_restart,
    replacement,
)
from render.workloads.protocol import Workload

_TEMPLATES: dict[tuple[str, str], Path] = {
    ("", "Pod"): (),
    ("apps", "Deployment"): ("spec", "template"),
    ("apps", "StatefulSet"): ("spec", "template"),
    ("apps", "DaemonSet"): ("spec", "template"),
    ("apps", "ReplicaSet"): ("spec", "template"),
    ("batch", "Job"): ("spec", "template"),
    ("batch", "CronJob"): ("spec", "jobTemplate", "spec", "template"),
}


def _pods(resource: Resource) -> list[Pod]:
    template, added = resource.at(_TEMPLATES[resource.group, resource.kind]), None
    if resource.group == "batch":
        added = job_labels((resource.kind == "Job" and resource.name) or None)
    return [Pod(template, added_labels=added, is_immutable=resource.kind == "Job")]


class PlainChanges(Changes):
    """What Kubernetes does when one of its own workloads changes."""

    def claims(self, resource: Resource) -> list[str]:
        spec = resource["spec"]
        if spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"].text != "Delete":
            return []
        names = (each["metadata"].name for each in spec["volumeClaimTemplates"])
        return [f"{name}-{resource.name}-*" for name in names]

    def restart(self, old: Resource, new: Resource) -> Effect | None:
        if _pods(old)[0].template.value == _pods(new)[0].template.value:
            return None
        if new.kind in ("Job", "Pod") and new.name:
            return replacement(new)
        if new.kind in ("Job", "Pod", "CronJob"):
            return NEXT_RUN
        if new.kind == "ReplicaSet" or new["spec"]["updateStrategy"]["type"].text == "OnDelete":
            return manual_restart(new["spec"]["selector"]["matchLabels"].mapping)
        return RESTARTS


class Plain(Workload):
    """Kubernetes' own kinds. We edit them only as clients and as consumers of trust."""

    name = "plain"
    kinds = dict.fromkeys(_TEMPLATES, ())
    references = {kind: POD for _, kind in _TEMPLATES}
    has_pods = True
    changes = PlainChanges()
    pods = staticmethod(_pods)
