"""A Ray resource, checked and read once."""

import re
from typing import NamedTuple

from render import codes
from render.context import Context
from render.managed import Owner, wave_of
from render.manifests import pods
from render.manifests.index import Index
from render.manifests.pods import Pod
from render.manifests.resource import Json, Node, Resource
from render.problems import Problems, failure, nearest
from render.shapes import FLAG, LABEL, MAPPING, NAME, TEXT, list_of, partial, require
from render.workloads.ray import kinds
from render.workloads.ray.kinds import job_spec
from render.workloads.ray.names import Names, ray_names
from render.workloads.ray.ports import ports_of, report_unknown_ports
from render.workloads.ray.start import Start, start_of

_MAX_NAME = {"RayCluster": 53, "RayJob": 47, "RayService": 47, "RayCronJob": 36}
_RANDOM_SUFFIX = 5  # what the API server adds to a generateName
_KUBERAY_CONTAINERS = (
    "wait-gcs-ready",
    "autoscaler",
)  # KubeRay's, which some users write themselves

_GROUP = {"template": MAPPING, "rayStartParams": MAPPING}
_HEAD = {"enableIngress": FLAG, "headService": partial({"metadata": partial({"name": LABEL})})}
_SPEC_FIELDS = {
    "headGroupSpec": partial(_GROUP | _HEAD, "template"),
    "workerGroupSpecs": list_of(partial(_GROUP, "template")),
    "enableInTreeAutoscaling": FLAG,
    "autoscalerOptions": partial(pods.CONTAINER_FIELDS),
    "authOptions": partial({"mode": TEXT, "secretName": NAME}),
    "tlsOptions": partial({"enabled": FLAG}),
    "networkPolicy": MAPPING,
    "rayVersion": TEXT,
}
_SPEC = partial(_SPEC_FIELDS, "headGroupSpec")


class Cluster(NamedTuple):
    owner: Owner
    names: Names
    spec: Node
    groups: list[Node]  # the head, then the workers
    pods: list[Pod]  # one for each group
    starts: list[Start]  # likewise

    @property
    def resource(self) -> Resource:
        return self.spec.resource

    @property
    def head(self) -> Pod:
        return self.pods[0]

    @property
    def job(self) -> Node:
        return job_spec(self.resource)

    @property
    def is_autoscaled(self) -> bool:
        return self.spec["enableInTreeAutoscaling"].value is True

    @property
    def head_selector(self) -> Json:
        return self.names.selector | {"ray.io/node-type": "head"}

    def ray_containers(self) -> list[Node]:
        """The container that runs Ray in each group."""
        return [pod.main_container for pod in self.pods]

    def grpc_containers(self, pod: Pod) -> list[Node]:
        """The pod's containers that call the cluster over gRPC.

        KubeRay's wait-gcs-ready and Redis cleanup Job copy the Ray container's variables and
        mounts. Its autoscaler copies nothing, but takes both from `autoscalerOptions`.
        """
        ray, *others = [*pod.spec["containers"], *pod.spec["initContainers"]]
        found = [ray, *(each for each in others if each.name in _KUBERAY_CONTAINERS)]
        if pod is self.head and self.is_autoscaled:
            found.append(self.spec["autoscalerOptions"])
        return found

    def editable_grpc_containers(self, pod: Pod) -> list[Node]:
        """The same, once `autoscalerOptions` is there to be edited."""
        if self.is_autoscaled:
            self.spec.ensure("autoscalerOptions", {})
        return self.grpc_containers(pod)

    def port(self, parameter: str) -> int:
        """Where a server of the head likely listens, by its parameter of `ray start`."""
        return ports_of(self.groups[0], self.starts[0])[parameter][0]

    @property
    def dashboard_port(self) -> int:
        return self.port("dashboard-port")

    @property
    def client_port(self) -> int:
        return self.port("ray-client-server-port")


def read_cluster(resource: Resource, ctx: Context) -> Cluster:
    """Raises only for a spec that can't be edited, so that other problems come with the clashes."""
    blocking = Problems()
    with blocking.collect():
        ctx.managed.take_ownership(resource)
        _check_name(resource, ctx.problems)
    with blocking.collect():
        check_spec(resource, ctx.index, ctx.problems)
    blocking.stop_on_error()
    cluster = cluster_of(resource, ctx.index)
    check_ports_are_known(cluster, ctx.problems)
    ctx.managed.owners[resource] = cluster.owner
    return cluster


def check_spec(resource: Resource, index: Index, problems: Problems) -> None:
    """Report the fields that we refuse. Raises unless `cluster_of` can read the resource."""
    spec = kinds.cluster_spec(resource)
    for key in sorted(spec.mapping.keys() - _SPEC_FIELDS.keys()):
        if meant := nearest(key, _SPEC_FIELDS, cutoff=0.9):
            problems.add(codes.INVALID_FIELD, spec[key], "unknown field", f"Did you mean {meant}?")
    if (ingress := spec["headGroupSpec"]["enableIngress"]).value is True:
        message = "would expose the dashboard, where anyone can run code"
        remedy = "Remove it. Use ray.oauth on OpenShift, or kubectl port-forward."
        problems.add(codes.NO_LOGIN, ingress, message, remedy, severity="error")
    if not spec:
        raise failure(
            codes.MISSING_FIELD,
            spec,
            "is missing",
            "Add the cluster's spec, or correct its spelling.",
        )
    require(_SPEC, spec)
    index.editable_pods(resource)


def check_ports_are_known(cluster: Cluster, problems: Problems) -> None:
    """Report each port that runs code, and that the input does not show."""
    for group, start in zip(cluster.groups, cluster.starts, strict=True):
        report_unknown_ports(group, start, problems)


def cluster_of(resource: Resource, index: Index) -> Cluster:
    """Its parts, as they stand. Nothing is edited."""
    spec, groups = kinds.cluster_spec(resource), kinds.ray_groups(resource)
    names = ray_names(resource)
    # The Redis cleanup Job clones the head pod, so Argo CD must delete our objects last.
    annotated = resource.annotation("ray.io/ft-enabled").text.lower() == "true"
    wave = wave_of(resource) - (annotated or bool(spec["gcsFaultToleranceOptions"]))
    labels, namespace = {"ray.openshift.ai/cluster-name": names.stem}, index.namespace_of(resource)
    owner = Owner(names.kind, namespace, names.name, resource.root, labels, {}, wave)
    starts = [start_of(group, index) for group in groups]
    return Cluster(owner, names, spec, groups, list(map(kinds.RayPod, groups)), starts)


def _check_name(resource: Resource, problems: Problems) -> None:
    length = len(resource.name) or len(resource.generate_name) + _RANDOM_SUFFIX
    at = resource["metadata"]["name" if resource.name else "generateName"]
    if (excess := length - _MAX_NAME[resource.kind]) > 0:
        limit = f"KubeRay allows a {resource.kind} {_MAX_NAME[resource.kind]} characters"
        problems.add(codes.NAME_TOO_LONG, at, f"is too long: {limit}", f"Shorten it by {excess}.")
    if not re.fullmatch("[a-z][-a-z0-9]*", at.text):
        problems.add(
            codes.INVALID_FIELD,
            at,
            "must start with a letter and have no dots, as it names a Service",
        )


def variables(container: Node, index: Index) -> dict[str, str]:
    """What it sets, with the `envFrom` sources in the input. A `valueFrom` reads as empty."""
    found = {
        name: value.decode(errors="replace")
        for source in container["envFrom"]
        for name, value in (index.variables_from(source) or {}).items()
    }
    return found | {entry.name: entry["value"].text for entry in container["env"]}
