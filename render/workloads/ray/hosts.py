"""The DNS names by which a cluster's nodes are dialled, and that their certificates must hold."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from render import annotations, codes
from render.context import Context
from render.issuers.base import service_names
from render.manifests.index import Index
from render.manifests.resource import Json, Node, Resource
from render.shapes import DOMAIN, LABEL
from render.workloads.ray.cluster import Cluster
from render.workloads.ray.kinds import RayPod, own_head_service, pod_labels, ray_pods
from render.workloads.ray.names import clipped
from render.workloads.ray.services import has_known_serve_service, serve_service
from render.workloads.ray.start import Start

# What create-cert names unasked: the pod's own addresses, and the head's Service by KubeRay's word.
_OWN_ADDRESS = re.compile(
    r"|localhost|127\.0\.0\.1|0\.0\.0\.0|::1?|\$\{status\.podIP\}|\$[({]?\w*POD_?IP[)}]?"
    r"|(\$\(|`)hostname +(-[iI]|--ip-address)\b[^()`]*[)`]"
)
_HOST_IP = "${status.hostIP}"
_HEAD_ADDRESS = re.compile(r"auto|\$[({]?(FQ_RAY_IP|RAY_IP|RAY_ADDRESS)[)}]?")
# Below a Service, or a namespace's `pod` zone, cluster DNS has one label for each pod.
_POD_RECORD = re.compile(r".+?\.((?:[-\w]+\.[-\w]+\.svc|[-\w]+\.pod)(?:\.[-.\w]+)?)")
_NAMESPACE = re.compile(r"\$\{metadata\.namespace\}|\$[({]?RAY_CLUSTER_NAMESPACE\b[)}]?")
_REMEDIES = {
    "address": "Remove it, or give the DNS name of a Service that selects this cluster's head.",
    "node-ip-address": "Use status.podIP, a fixed name, or POD.SERVICE.NAMESPACE.svc.DOMAIN.",
}


class UsersServices:
    """The Services of the input, by what they lead to. Finding a head's does not try each."""

    def __init__(self, index: Index) -> None:
        self._keys: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        self._selecting: dict[tuple[object, ...], list[Resource]] = defaultdict(list)
        self._aliases: dict[str, list[Resource]] = defaultdict(list)
        for service in index.of_kind("", "Service"):
            namespace, spec = index.namespace_of(service), service["spec"]
            if spec["type"].text == "ExternalName":
                self._aliases[spec["externalName"].text.rstrip(".")].append(service)
            elif (selector := spec["selector"].mapping) and not annotations.is_ours(service):
                keys = tuple(sorted(selector))
                self._keys[namespace].add(keys)
                self._selecting[_entry(namespace, keys, selector)].append(service)

    def selecting(self, namespace: str, labels: Json) -> list[Resource]:
        """Those that select a pod with these labels."""
        entries = (_entry(namespace, keys, labels) for keys in self._keys[namespace])
        return sorted((s for each in entries for s in self._selecting.get(each, ())), key=str)

    def aliases_of(self, hosts: Iterable[str]) -> list[Resource]:
        """Those of type ExternalName, in any namespace, that stand for one of these hosts."""
        return sorted((each for host in hosts for each in self._aliases.get(host, ())), key=str)


def _entry(namespace: str, keys: tuple[str, ...], labels: Json) -> tuple[object, ...]:
    return namespace, keys, *(repr(labels.get(key)) for key in keys)


def certificate_names(
    cluster: Cluster, services: UsersServices, external: list[str], ctx: Context
) -> list[list[str]]:
    """Those of each group, the head's first. Warns of each name that only a running pod knows."""
    namespace, domain = cluster.owner.namespace, ctx.settings.cluster_domain
    kuberays = _kuberay_services(cluster)
    head = [name for each in kuberays for name in service_names(each, namespace, domain)]

    groups = [head, *([] for _ in cluster.groups[1:])]
    if ctx.settings.ray.https:
        head += service_names(cluster.names.https_service, namespace, domain)
        for own, names in zip(groups, _serve_names(cluster, services, ctx), strict=False):
            own += names
    selecting = services.selecting(namespace, pod_labels(cluster.groups[0]))
    head += _names_of(selecting, cluster, ctx)
    head += _names_of(services.aliases_of(head), cluster, ctx)
    head += external
    routed = [*kuberays, cluster.names.of("client"), cluster.names.https_service]
    head += ctx.passthrough_hosts(namespace, [*routed, *(each.name for each in selecting)])
    for group, start, own in zip(cluster.groups, cluster.starts, groups, strict=True):
        for parameter, host, field in written_hosts(group, start, namespace):
            name = dns_name(host, parameter)
            service = name.split(".")[:2]
            is_foreign = service[0].endswith("-head-svc") and ".".join(service) not in head
            if not name or (parameter == "address" and is_foreign):
                message = f"has Ray dial {host}, which tls-render can't put in the certificate"
                ctx.problems.add(
                    codes.NAME_NOT_IN_CERTIFICATE, field, message, _REMEDIES[parameter]
                )
            else:
                (head if parameter == "address" else own).append(name)
    return [list(dict.fromkeys(names)) for names in groups]


def written_hosts(group: Node, start: Start, namespace: str) -> Iterator[tuple[str, str, Node]]:
    """The parameter, host and field of each address that create-cert would not name unasked."""
    on_host = group.at("template", "spec", "hostNetwork").value is True
    for parameter, value, field in start.parameters:
        host = _NAMESPACE.sub(namespace, value)
        if parameter == "address" and group.key != "headGroupSpec":
            host = re.sub(r":[^:]+\Z", "", host).strip("\"'")
            is_named = bool(_HEAD_ADDRESS.fullmatch(host))
        elif parameter == "node-ip-address":
            is_named = bool(_OWN_ADDRESS.fullmatch(host)) or (on_host and host == _HOST_IP)
        else:
            continue
        if not is_named:
            yield parameter, host, field


def told_names(group: Node) -> list[str]:
    """The names that a rendered group's create-cert is given."""
    entries = (entry for container in RayPod(group).our_containers for entry in container["env"])
    return next((e["value"].text.split() for e in entries if e.name == "DNS_NAMES"), [])


def has_random_name(cluster: Cluster) -> bool:
    """A RayCronJob's counts: the RayJobs that it makes are named for the minute."""
    return cluster.names.is_generated or cluster.names.kind == "RayCronJob"


def _serve_names(cluster: Cluster, services: UsersServices, ctx: Context) -> Iterator[list[str]]:
    """Those of each group, if KubeRay's Serve Service has callers reach any pod."""
    resource, namespace = cluster.resource, cluster.owner.namespace
    if not has_known_serve_service(resource):
        return
    shared: list[str] = []
    if LABEL.accepts(name := serve_service(resource)):
        shared += service_names(name, namespace, ctx.settings.cluster_domain)
    else:
        _warn_of_unfinished(resource["spec"]["serveService"], cluster, ctx)
    for pod in ray_pods(resource):
        selecting = services.selecting(namespace, pod.labels)
        own = shared + _names_of(selecting, cluster, ctx)
        own += _names_of(services.aliases_of(own), cluster, ctx)
        yield [*own, *ctx.passthrough_hosts(namespace, [name, *(each.name for each in selecting)])]


def _names_of(services: list[Resource], cluster: Cluster, ctx: Context) -> list[str]:
    names: list[str] = []
    for service in services:
        namespace = ctx.index.namespace_of(service)
        if LABEL.accepts(service.name) and LABEL.accepts(namespace):
            names += service_names(service.name, namespace, ctx.settings.cluster_domain)
        else:
            _warn_of_unfinished(service.root, cluster, ctx)
    return names


def _warn_of_unfinished(service: Node, cluster: Cluster, ctx: Context) -> None:
    message = f"is no DNS name yet, so the certificate of {cluster.resource} lacks it"
    at, remedy = service["metadata"]["name"], "Write the Service's final name."
    ctx.problems.add(codes.NAME_NOT_IN_CERTIFICATE, at, message, remedy)


def _kuberay_services(cluster: Cluster) -> list[str]:
    """Those whose names we can know. The pod learns the others when it starts."""
    stable = "" if has_random_name(cluster) else f"{cluster.names.name}-head-svc"
    # Up to 1.3, KubeRay cuts a long name.
    return list(filter(None, (stable, clipped(stable), own_head_service(cluster.resource))))


def dns_name(host: str, parameter: str) -> str:
    """What a certificate can hold for this host. Empty for an IP address or a variable."""
    name = host.lower().removesuffix(".")
    if DOMAIN.accepts(name):
        return "" if re.fullmatch("[0-9.]+", name) else name
    record = _POD_RECORD.fullmatch(name) if parameter == "node-ip-address" else None
    return f"*.{record[1]}" if record and DOMAIN.accepts(record[1]) else ""
