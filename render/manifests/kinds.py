"""What we know of Kubernetes kinds, such as an order in which they can be applied."""

import json

from render.manifests.resource import Resource

HASH_SUFFIX = "-[245-9bcdfghkmt]{10}"  # what kustomize adds to a generated ConfigMap or Secret

_FIRST = (
    "Namespace CustomResourceDefinition ResourceQuota LimitRange PriorityClass StorageClass "
    "ServiceAccount ClusterRole ClusterRoleBinding Role RoleBinding NetworkPolicy "
    "ConfigMap Secret SealedSecret ClusterIssuer Issuer Certificate "
    "PersistentVolume PersistentVolumeClaim Service Deployment StatefulSet DaemonSet"
)
# A webhook that is registered before its server runs would refuse everything after it.
_LAST = "APIService MutatingWebhookConfiguration ValidatingWebhookConfiguration"
_RANK = {kind: rank - 100 for rank, kind in enumerate(_FIRST.split())} | {
    kind: rank + 1 for rank, kind in enumerate(_LAST.split())
}

# The pods of these kinds end, and each new one reads its Secrets anew.
BATCH_KINDS = ("Job", "CronJob", "Workflow", "WorkflowTemplate", "CronWorkflow")


def apply_order(resource: Resource) -> tuple[int, str, str, str, str, str]:
    """Return a sort key that puts each object after what it needs, whatever the input's order."""
    kind = resource.kind
    # Objects with generateName can tie on everything else.
    name = resource.name or f"{resource.generate_name} {_canonical(resource)}"
    return _RANK.get(kind, 0), kind, resource.namespace, name, resource.group, resource.version


def _canonical(resource: Resource) -> str:
    return json.dumps(resource.body, sort_keys=True)
