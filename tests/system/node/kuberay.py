"""Stands in for KubeRay: makes the pods and Services that are missing for each Ray resource.

As under KubeRay, a changed template restarts nothing, and a deleted pod is made anew. The stand-in
removes no worker, writes no status, and deploys no Serve application.
"""

from tests.system.harness import kuberay

from .pod import is_ready

RBAC = "rbac.authorization.k8s.io"
_KINDS = "RayCluster", "RayJob", "RayService"
_AUTOSCALER_RULES = [
    {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch", "patch"]},
    {"apiGroups": ["ray.io"], "resources": ["rayclusters"], "verbs": ["get", "patch"]},
]


class KubeRay:
    WATCHES = {("v1", "Pod"), ("v1", "ServiceAccount"), *(("ray.io/v1", kind) for kind in _KINDS)}

    def __init__(self, api):
        self._api = api

    def reconcile(self):
        for kind in _KINDS:
            for resource in self._api.list("ray.io/v1", kind):
                if not resource["spec"].get("suspend"):
                    self._create(resource, self._missing(resource))

    def _missing(self, resource):
        cluster = kuberay.ray_cluster(resource)
        name, namespace = cluster["metadata"]["name"], cluster["metadata"]["namespace"]
        pods = self._api.list("v1", "Pod", namespace)

        def having(labels):
            return [p for p in pods if labels.items() <= p["metadata"].get("labels", {}).items()]

        heads = having({"ray.io/cluster": name, "ray.io/node-type": "head"})
        if not heads:
            head = _for_a_busy_machine(kuberay.head_pod(resource))
            objects = kuberay.supporting_objects(resource)
            if resource["kind"] == "RayService":
                objects.append(kuberay.serve_service(resource))
            if cluster["spec"].get("enableInTreeAutoscaling"):
                objects += _autoscalers_rights(name, head["spec"]["serviceAccountName"], namespace)
            yield from (each for each in objects if not self._api.get(each))
            yield head
        for index, group in enumerate(cluster["spec"].get("workerGroupSpecs") or []):
            wanted = max(group.get("replicas", 0), group.get("minReplicas", 0))
            present = having({"ray.io/cluster": name, "ray.io/group": group["groupName"]})
            for _ in range(wanted - len(present)):
                yield _for_a_busy_machine(kuberay.worker_pod(resource, index))
        mode = resource["spec"].get("submissionMode", "K8sJobMode")
        if resource["kind"] == "RayJob" and mode == "K8sJobMode" and any(map(is_ready, heads)):
            submitter = kuberay.submitter_pod(resource)
            submitter["spec"].setdefault("restartPolicy", "Never")
            if not having(submitter["metadata"]["labels"]):
                yield submitter

    def _create(self, resource, objects):
        owner = {key: resource[key] for key in ("apiVersion", "kind")}
        owner |= {key: resource["metadata"][key] for key in ("name", "uid")}
        for each in objects:
            each["metadata"]["ownerReferences"] = [owner]
            # A refusal may pass, as when the namespace has no default ServiceAccount yet.
            for refusal in self._api.apply([each], dry_run=False):
                print(f"KubeRay's stand-in: {refusal}")


def _for_a_busy_machine(pod):
    probe = pod["spec"]["containers"][0]["readinessProbe"]
    probe |= {"periodSeconds": 2, "timeoutSeconds": 10, "failureThreshold": 30}
    return pod


def _autoscalers_rights(name, account, namespace):
    def made(api_version, kind, name, **fields):
        metadata = {"name": name, "namespace": namespace}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}

    role = {"apiGroup": RBAC, "kind": "Role", "name": name}
    subject = {"kind": "ServiceAccount", "name": account, "namespace": namespace}
    return [
        made("v1", "ServiceAccount", account),
        made(f"{RBAC}/v1", "Role", name, rules=_AUTOSCALER_RULES),
        made(f"{RBAC}/v1", "RoleBinding", name, roleRef=role, subjects=[subject]),
    ]
