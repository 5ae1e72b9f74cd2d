"""KubeRay's kinds, and where each keeps its cluster, its pods and its ports."""

import re

from render.annotations import SETTINGS, TLS_HASH, is_rendered, recorded_settings
from render.manifests.pods import Pod, job_labels
from render.manifests.resource import Json, Node, Path, Resource
from render.workloads.ray.spec.sidecars import HTTPS_PROXY, added_containers

GROUP = "ray.io"
CLUSTER_SPECS: dict[str, Path] = {
    "RayCluster": ("spec",),
    "RayJob": ("spec", "rayClusterSpec"),
    "RayService": ("spec", "rayClusterConfig"),
    "RayCronJob": ("spec", "jobTemplate", "rayClusterSpec"),
}
OPENSHIFT_AI = "odh.ray.io/secure-trusted-network"  # its KubeRay sets this on every RayCluster
_KUBERAYS_LABEL = re.compile(r"kuberay-operator|ray\.io/originated-from|job-name|ray-submitter-of")
_PORT = re.compile("[1-9][0-9]{0,4}")


def is_ray(resource: Resource) -> bool:
    """Say whether a resource has one of KubeRay's kinds, as every function below assumes."""
    return resource.is_a(GROUP, *CLUSTER_SPECS)


def cluster_spec(resource: Resource) -> Node:
    """Return the RayCluster spec of any kind. It is empty in a job that selects a cluster."""
    return resource.at(CLUSTER_SPECS[resource.kind])


def job_spec(resource: Resource) -> Node:
    """Return the RayJob spec of a RayJob or RayCronJob."""
    return resource.at(CLUSTER_SPECS[resource.kind][:-1])


def head_group(resource: Resource) -> Node:
    """Return a resource's headGroupSpec, which is empty if it has no cluster."""
    return resource.at((*CLUSTER_SPECS[resource.kind], "headGroupSpec"))


def main_container(group: Node) -> Node:
    """Return the container that runs Ray in a group, which KubeRay takes to be the first."""
    return group.at("template", "spec", "containers", 0)


def head_container(resource: Resource) -> Node:
    """Return the container that runs Ray in a resource's head."""
    return main_container(head_group(resource))


def own_head_service(resource: Resource) -> str:
    """Return the name that the user gave the head's Service, if any."""
    return head_group(resource).at("headService", "metadata").name


def ray_groups(resource: Resource) -> list[Node]:
    """Return the head group, then the worker groups."""
    spec = cluster_spec(resource)
    return [spec["headGroupSpec"], *spec["workerGroupSpecs"]] if spec else []


class RayPod(Pod):
    """A group's pod, which knows the containers that we have added so far."""

    def __init__(self, group: Node) -> None:
        template, self._group = group["template"], group
        super().__init__(template, added_containers(template))

    @property
    def labels(self) -> Json:
        serves = {"ray.io/serve": "true"} if self._group.resource.kind == "RayService" else {}
        return pod_labels(self._group) | serves


def ray_pods(resource: Resource) -> list[Pod]:
    """Return each group's pod, then the submitter's."""
    return [*map(RayPod, ray_groups(resource)), *submitter_pods(resource)]


def has_submitter_pod(job: Node) -> bool:
    """Say whether KubeRay submits this job from a pod of its own."""
    return job.resource.kind.endswith("Job") and job["submissionMode"].text in ("", "K8sJobMode")


def has_named_submitter(resource: Resource) -> bool:
    """Say whether the labels that KubeRay gives a job's submitter are known beforehand."""
    return resource.kind == "RayJob" and bool(resource.name)


def submitter_container(job: Node) -> Node:
    """Return the submitter's container in the user's template, which is empty if there is none."""
    return job["submitterPodTemplate"]["spec"]["containers"][0]


def submitter_pods(resource: Resource) -> list[Pod]:
    """Return the pod that would submit a job, if the resource has a template for it."""
    return [submitter_pod(resource)] if job_spec(resource)["submitterPodTemplate"] else []


def submitter_pod(resource: Resource) -> Pod:
    """Return the pod that would submit a job. KubeRay's default has an empty template."""
    name = resource.name if has_named_submitter(resource) else None
    origin = {"ray.io/originated-from-crd": "RayJob", "ray.io/originated-from-cr-name": name}
    return Pod(job_spec(resource)["submitterPodTemplate"], added_labels=origin | job_labels(name))


def pod_labels(group: Node) -> Json:
    """Return the labels that KubeRay gives a group's pods. A value of None has a random part."""
    resource, role = group.resource, "head" if group.key == "headGroupSpec" else "worker"
    cluster = (resource.kind == "RayCluster" and resource.name) or None
    defaults = {
        "ray.io/is-ray-node": "yes",
        "ray.io/identifier": cluster and f"{cluster}-{role}",
        "app.kubernetes.io/name": "kuberay",
        "app.kubernetes.io/created-by": "kuberay-operator",
    }
    fixed = {"ray.io/cluster": cluster, "ray.io/node-type": role}
    fixed["ray.io/group"] = "headgroup" if role == "head" else group["groupName"].text
    own = group.at("template", "metadata", "labels").mapping | group["labels"].mapping
    return defaults | own | fixed


def declared_ports(group: Node) -> list[tuple[str, int]]:
    """Return the name and number of each port of a group's Ray container."""
    ports = main_container(group)["ports"]
    return [(port.name, number) for port in ports if (number := port_number(port["containerPort"]))]


def port_number(node: Node) -> int | None:
    """Return the port that a field gives as a number or as text, if it is valid."""
    value = node.value
    if type(value) is str and _PORT.fullmatch(value):
        value = int(value)
    return value if type(value) is int and 0 < value < 2**16 else None


def is_operator(pod: Pod) -> bool:
    """Say whether a pod runs KubeRay's image."""
    return bool(re.search(r"kuberay[/-]operator", pod.main_container["image"].text))


def selects_kuberay(peer: Json) -> bool:
    """Say whether a NetworkPolicy's peer names the label of KubeRay or of a job's submitter."""
    return bool(_KUBERAYS_LABEL.search(str(peer.get("podSelector"))))


def selects_existing_cluster(resource: Resource) -> bool:
    """Say whether a resource is a job that has no cluster of its own."""
    return resource.kind.endswith("Job") and bool(job_spec(resource)["clusterSelector"].mapping)


def selected_cluster(resource: Resource) -> Node:
    """Return the field that names the RayCluster on which a job runs, if it selects one."""
    return job_spec(resource)["clusterSelector"]["ray.io/cluster"]


def names_openshift_ai(resource: Resource) -> bool:
    """Say whether the resource asks for OpenShift AI's TLS, policies and login proxy."""
    return resource.annotation(OPENSHIFT_AI).text.lower() in ("true", "1", "yes", "on")


def is_left_to_openshift_ai(resource: Resource) -> bool:
    """Say whether the resource asks for those, and no render for another platform overruled it."""
    if not names_openshift_ai(resource) or has_mtls(resource):
        return False
    return not is_rendered(resource) or recorded_settings(resource).get("platform") == "openshift"


def has_mtls(resource: Resource) -> bool:
    """Say whether a render gave the resource's head our TLS."""
    return bool(head_group(resource).at("template", "metadata", "annotations", TLS_HASH))


def has_https(resource: Resource) -> bool:
    """Say whether a render gave the resource's head the proxy of `ray.https`."""
    return HTTPS_PROXY.name in added_containers(head_group(resource)["template"])


def insists_on_https(resource: Resource) -> bool:
    """Say whether the resource has the proxy by `ray.https: true`, which closes every plain port.

    Release 0.1.0 recorded no settings, and had no `auto`.
    """
    is_auto = SETTINGS in resource.annotations and "ray.https" not in recorded_settings(resource)
    return has_https(resource) and not is_auto
