"""The one reader of a Ray resource, for the render and the analysis alike."""

import re
from dataclasses import dataclass

from render import codes
from render.managed import Owner, wave_of
from render.manifests.containers import Environment
from render.manifests.index import Index
from render.manifests.pods import CONTAINER_FIELDS, Pod
from render.manifests.resource import Json, Node, Resource
from render.manifests.shapes import FLAG, LABEL, MAPPING, NAME, TEXT, list_of, partial, require
from render.problems import Problems, failure, nearest
from render.workloads.ray.spec import kinds
from render.workloads.ray.spec.kinds import job_spec
from render.workloads.ray.spec.names import Names, ray_names
from render.workloads.ray.spec.ports import ports_of, report_unknown_ports
from render.workloads.ray.spec.start import Start, start_of

_MAX_NAME = {"RayCluster": 53, "RayJob": 47, "RayService": 47, "RayCronJob": 36}
_RANDOM_SUFFIX = 5  # what the API server adds to a generateName
KUBERAY_CONTAINERS = ("wait-gcs-ready", "autoscaler")  # which some users write out themselves

_GROUP = {"template": MAPPING, "rayStartParams": MAPPING}
_HEAD = {"enableIngress": FLAG, "headService": partial({"metadata": partial({"name": LABEL})})}
_SPEC_FIELDS = {
    "headGroupSpec": partial(_GROUP | _HEAD, "template"),
    "workerGroupSpecs": list_of(partial(_GROUP, "template")),
    "enableInTreeAutoscaling": FLAG,
    "autoscalerOptions": partial(CONTAINER_FIELDS),
    "authOptions": partial({"mode": TEXT, "secretName": NAME, "enableK8sTokenAuth": FLAG}),
    "tlsOptions": partial({"enabled": FLAG}),
    "networkPolicy": MAPPING,
    "rayVersion": TEXT,
}
_SPEC = partial(_SPEC_FIELDS, "headGroupSpec")


@dataclass(frozen=True, slots=True)
class Cluster:
    """A Ray resource with a cluster of its own. Its fields may be missing or mistyped."""

    index: Index
    owner: Owner
    names: Names
    spec: Node
    groups: list[Node]  # the head, then the workers
    pods: list[kinds.RayPod]  # one for each group
    starts: list[Start]  # likewise
    ports: list[dict[str, list[int]]]  # likewise, by parameter of `ray start`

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
        """Return the container that runs Ray in each group."""
        return [pod.main_container for pod in self.pods]

    def ray_programs(self, pod: Pod) -> list[Node]:
        """Return a pod's Ray container, and any of KubeRay's that the user has written out.

        KubeRay's own wait-gcs-ready and Redis cleanup Job copy the Ray container's variables.
        """
        others = [*pod.containers[1:], *pod.spec["initContainers"]]
        return [pod.main_container, *(e for e in others if e.name in KUBERAY_CONTAINERS)]

    def grpc_containers(self, pod: Pod) -> list[Node]:
        """Return a pod's Ray programs, and `autoscalerOptions`: the autoscaler copies nothing."""
        has_autoscaler = pod is self.head and self.is_autoscaled
        return self.ray_programs(pod) + ([self.spec["autoscalerOptions"]] if has_autoscaler else [])

    @property
    def own_tls(self) -> Node | None:
        """The field, if any, by which KubeRay or the user manages TLS."""
        if (enabled := self.spec["tlsOptions"]["enabled"]).value:
            return enabled
        own = (e for e in self.ray_containers() if "RAY_USE_TLS" in variables(e, self.index))
        return next(own, None)

    @property
    def own_policy(self) -> Node | None:
        """The field, if any, by which KubeRay limits ingress. DenyAllEgress does not."""
        policy = self.spec["networkPolicy"]
        return policy if policy and policy["mode"].text != "DenyAllEgress" else None

    @property
    def policy_obstacle(self) -> Node | None:
        """The field, if any, that rules our policies out."""
        on_host = (pod.spec["hostNetwork"] for pod in self.pods)
        return self.own_policy or next((field for field in on_host if field.value is True), None)

    def port(self, parameter: str) -> int:
        """Return where a server of the head likely listens, by its parameter of `ray start`."""
        return self.ports[0][parameter][0]

    @property
    def dashboard_port(self) -> int:
        return self.port("dashboard-port")

    @property
    def client_port(self) -> int:
        return self.port("ray-client-server-port")


def check_spec(resource: Resource, index: Index, problems: Problems) -> None:
    """Report the fields that we refuse. Raises unless the resource can be edited."""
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


def read_cluster(resource: Resource, index: Index) -> Cluster:
    """Read a resource as it stands."""
    spec, groups = kinds.cluster_spec(resource), kinds.ray_groups(resource)
    names = ray_names(resource)
    # The Redis cleanup Job clones the head pod, so Argo CD must delete our objects last.
    annotated = resource.annotation("ray.io/ft-enabled").text.lower() == "true"
    wave = wave_of(resource) - (annotated or bool(spec["gcsFaultToleranceOptions"]))
    labels, namespace = {"ray.openshift.ai/cluster-name": names.stem}, index.namespace_of(resource)
    owner = Owner(names.kind, namespace, names.name, resource.root, labels, {}, wave)
    starts = [start_of(group, index) for group in groups]
    pods, ports = list(map(kinds.RayPod, groups)), list(map(ports_of, groups, starts))
    return Cluster(index, owner, names, spec, groups, pods, starts, ports)


def check_name(resource: Resource, problems: Problems) -> None:
    """Report a name that KubeRay would refuse."""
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
    """Return a container's variables. A value that the input does not show reads as empty."""
    found = Environment(container, index).variables
    return {name: each.revealed or "" for name, each in found.items()}
