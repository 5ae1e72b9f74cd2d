"""The DNS names by which a cluster's nodes are dialled, and that their certificates must hold."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from render import annotations, codes
from render.context import Context
from render.issuers.base import service_names
from render.manifests.containers import Environment
from render.manifests.index import Index
from render.manifests.resource import Json, Node, Resource
from render.manifests.shapes import LABEL
from render.workloads.ray.plan.cluster import Plan
from render.workloads.ray.plan.hosts import dns_name, written_hosts
from render.workloads.ray.render.https import head_services
from render.workloads.ray.spec.cluster import Cluster
from render.workloads.ray.spec.kinds import RayPod, pod_labels, ray_pods
from render.workloads.ray.spec.names import clipped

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
        """Return the Services that select a pod with these labels."""
        entries = (_entry(namespace, keys, labels) for keys in self._keys[namespace])
        return sorted((s for each in entries for s in self._selecting.get(each, ())), key=str)

    def aliases_of(self, hosts: Iterable[str]) -> list[Resource]:
        """Return the ExternalName Services, in any namespace, that stand for these hosts."""
        return sorted((each for host in hosts for each in self._aliases.get(host, ())), key=str)


def _entry(namespace: str, keys: tuple[str, ...], labels: Json) -> tuple[object, ...]:
    return namespace, keys, *(repr(labels.get(key)) for key in keys)


def certificate_names(
    cluster: Cluster, plan: Plan, services: UsersServices, external: list[str], ctx: Context
) -> list[list[str]]:
    """List the names in each group's certificate, the head's first."""
    namespace, domain = cluster.owner.namespace, ctx.settings.cluster_domain
    kuberays = _kuberay_services(cluster, plan)
    head = [name for each in kuberays for name in service_names(each, namespace, domain)]

    proxied = head_services(cluster, ctx)
    groups = [head, *([] for _ in cluster.groups[1:])]
    if plan.https:
        head += (name for each in proxied for name in service_names(each, namespace, domain))
        served = _serve_names(cluster, plan.https.serve_service, services, ctx)
        for own, names in zip(groups, served, strict=False):
            own += names
    selecting = services.selecting(namespace, pod_labels(cluster.groups[0]))
    head += _names_of(selecting, cluster, ctx)
    head += _names_of(services.aliases_of(head), cluster, ctx)
    head += external
    routed = [*kuberays, cluster.names.of("client"), cluster.names.https_service]
    head += ctx.passthrough_hosts(namespace, [*routed, *(each.name for each in selecting)])
    for group, own in zip(plan.groups, groups, strict=True):
        for parameter, name in group.hosts:
            if parameter != "address":
                own.append(name)
            elif not _is_another_head(name, head):
                head.append(name)
    _warn_of_missing_hosts(cluster, head, ctx)
    return [list(dict.fromkeys(names)) for names in groups]


def _is_another_head(name: str, head: list[str]) -> bool:
    service = name.split(".")[:2]
    return service[0].endswith("-head-svc") and ".".join(service) not in head


def _warn_of_missing_hosts(cluster: Cluster, head: list[str], ctx: Context) -> None:
    for group, start in zip(cluster.groups, cluster.starts, strict=True):
        for parameter, host, field in written_hosts(group, start, cluster.owner.namespace):
            name = dns_name(host, parameter)
            if not name or (parameter == "address" and name not in head):
                message = f"has Ray dial {host}, which tls-render can't put in the certificate"
                remedy = _REMEDIES[parameter]
                ctx.problems.add(codes.NAME_NOT_IN_CERTIFICATE, field, message, remedy)


def told_names(group: Node, index: Index) -> list[str]:
    """Return the names that a rendered group's create-cert is given."""
    given = (
        Environment(each, index).value_of("DNS_NAMES") for each in RayPod(group).our_containers
    )
    return " ".join(given).split()


def has_random_name(cluster: Cluster) -> bool:
    """Say whether the name is not known yet. A RayCronJob names each RayJob for its minute."""
    return cluster.names.is_generated or cluster.names.kind == "RayCronJob"


def _serve_names(
    cluster: Cluster, name: str, services: UsersServices, ctx: Context
) -> Iterator[list[str]]:
    """Yield each group's names, if KubeRay's Serve Service `name` leads callers to any pod."""
    resource, namespace = cluster.resource, cluster.owner.namespace
    if not name:
        return
    shared: list[str] = []
    if LABEL.accepts(name):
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


def _kuberay_services(cluster: Cluster, plan: Plan) -> list[str]:
    """List the head's Services whose names we can know. The pod learns the others at start."""
    stable = "" if has_random_name(cluster) else f"{cluster.names.name}-head-svc"
    # Up to 1.3, KubeRay cuts a long name.
    return list(filter(None, (stable, clipped(stable), plan.head_service)))
