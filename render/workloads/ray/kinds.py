"""KubeRay's kinds, and where each keeps its cluster, its pods and its ports."""

import re

from render.manifests.pods import Pod, job_labels
from render.manifests.resource import Json, Node, Path, Resource
from render.workloads.ray.sidecars import added_containers

GROUP = "ray.io"
CLUSTER_SPECS: dict[str, Path] = {
    "RayCluster": ("spec",),
    "RayJob": ("spec", "rayClusterSpec"),
    "RayService": ("spec", "rayClusterConfig"),
    "RayCronJob": ("spec", "jobTemplate", "rayClusterSpec"),
}
_PORT = re.compile("[1-9][0-9]{0,4}")
# For each parameter of `ray start`: its default, and the names of container ports that declare it.
_PORTS = {
    "port": (6379, ("gcs-server", "gcs")),
    "dashboard-port": (8265, ("dashboard",)),
    "ray-client-server-port": (10001, ("client",)),
    "dashboard-agent-listen-port": (52365, ("dashboard-agent",)),
    "metrics-export-port": (8080, ()),
}


def is_ray(resource: Resource) -> bool:
    """Whether it is one of KubeRay's kinds, as every function below assumes."""
    return resource.is_a(GROUP, *CLUSTER_SPECS)


def cluster_spec(resource: Resource) -> Node:
    """The RayCluster spec in any kind. Empty in a job that selects an existing cluster."""
    return resource.at(CLUSTER_SPECS[resource.kind])


def job_spec(resource: Resource) -> Node:
    """The RayJob spec in a RayJob or RayCronJob."""
    return resource.at(CLUSTER_SPECS[resource.kind][:-1])


def own_head_service(resource: Resource) -> str:
    """The name that the user gave the head's Service, if any."""
    return cluster_spec(resource)["headGroupSpec"]["headService"]["metadata"].name


def ray_groups(resource: Resource) -> list[Node]:
    """The head group, then the worker groups."""
    spec = cluster_spec(resource)
    return [spec["headGroupSpec"], *spec["workerGroupSpecs"]] if spec else []


def pod_of(group: Node, added_labels: Json | None = None) -> Pod:
    """A group's pod, which knows the containers that we have added so far."""
    template = group["template"]
    return Pod(template, added_containers(template), added_labels)


def ray_pods(resource: Resource) -> list[Pod]:
    """Each group's, with the labels that KubeRay adds and selectors use; then the submitter's."""
    found = [pod_of(group, _labels_for(group)) for group in ray_groups(resource)]
    submitter = submitter_pod(resource)
    return [*found, submitter] if submitter.template else found


def submitter_pod(resource: Resource) -> Pod:
    """The pod that would submit a job. Its template is empty if it is KubeRay's default."""
    name = (resource.kind == "RayJob" and resource.name) or None
    origin = {"ray.io/originated-from-crd": "RayJob", "ray.io/originated-from-cr-name": name}
    return Pod(job_spec(resource)["submitterPodTemplate"], added_labels=origin | job_labels(name))


def _labels_for(group: Node) -> Json:
    """A value of None has a random part."""
    resource, role = group.resource, "head" if group.path[-1] == "headGroupSpec" else "worker"
    cluster = (resource.kind == "RayCluster" and resource.name) or None
    defaults = {
        "ray.io/is-ray-node": "yes",
        "ray.io/identifier": cluster and f"{cluster}-{role}",
        "app.kubernetes.io/name": "kuberay",
        "app.kubernetes.io/created-by": "kuberay-operator",
    }
    fixed = {"ray.io/cluster": cluster, "ray.io/node-type": role}
    fixed["ray.io/group"] = "headgroup" if role == "head" else group["groupName"].text
    serves = {"ray.io/serve": "true"} if resource.kind == "RayService" else {}
    return defaults | group["template"]["metadata"]["labels"].mapping | fixed | serves


def ports_of(group: Node, *parameters: str) -> list[int]:
    """Where each server may listen, likeliest first: a user's own command can move it."""
    written = group["rayStartParams"]
    found = []
    for parameter in parameters:
        if parameter in written.mapping and (given := port_number(written[parameter])):
            found.append(given)
        elif parameter in _PORTS:
            default, names = _PORTS[parameter]
            ports = group["template"]["spec"]["containers"][0]["ports"] if names else ()
            named = (port["containerPort"] for port in ports if port.name in names)
            found += [*filter(None, map(port_number, named)), default]
    return found


def port_number(node: Node) -> int | None:
    """A valid port, written as a number or as text."""
    value = int(node.text) if _PORT.fullmatch(node.text) else node.value
    return value if type(value) is int and 0 < value < 2**16 else None


def selects_existing_cluster(resource: Resource) -> bool:
    """Whether it is a job that has no cluster of its own."""
    return resource.kind.endswith("Job") and bool(job_spec(resource)["clusterSelector"].mapping)
