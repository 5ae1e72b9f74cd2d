"""A cluster's Services, for workloads that name them in the annotation `calls`.

The policies need no rule for such callers. The proxy's port for Serve is open to anyone, since
Serve runs none of its callers' code. The job API is for clients and `ray.peers`.
"""

from collections.abc import Iterator, Mapping
from functools import partial

from render import annotations, codes
from render.connections.called import ServiceName
from render.issuers.base import Anchor
from render.manifests.index import Index
from render.manifests.resource import Resource
from render.problems import failure
from render.used import UsedApp
from render.workloads.callers import CallableService, Caller
from render.workloads.ray.https_callers import https_anchors, https_services
from render.workloads.ray.render.hosts import told_names
from render.workloads.ray.spec import kinds
from render.workloads.ray.spec.names import head_service, ray_names, serve_service
from render.workloads.ray.spec.sidecars import HTTPS_PROXY, SERVE_TLS_NAME


def callable_services(index: Index, plans: Mapping[Resource, object]) -> Iterator[CallableService]:
    """Yield the Services of each cluster. Those that lead to no proxy refuse their callers."""
    for cluster in filter(kinds.ray_groups, index.of_kind(kinds.GROUP, *kinds.CLUSTER_SPECS)):
        namespace, proxied = index.namespace_of(cluster), https_services(cluster)
        for service in filter(None, (head_service(cluster), serve_service(cluster))):
            if service not in proxied:
                name = ServiceName(namespace, service)
                yield CallableService(
                    name, cluster, partial(_refuse, name, cluster), is_usable=False
                )
        for service in (*proxied, *_users_services(cluster, index)):
            name = ServiceName(namespace, service)
            yield CallableService(name, cluster, partial(_anchors, name, cluster))


def _users_services(cluster: Resource, index: Index) -> Iterator[str]:
    """Name the user's Services that the head's certificate names, with a port of its proxy."""
    namespace, ports = index.namespace_of(cluster), (*HTTPS_PROXY.ports, SERVE_TLS_NAME)
    hosts = told_names(kinds.head_group(cluster), index) if kinds.has_https(cluster) else []
    for name in (host.partition(".")[0] for host in hosts if host.endswith(f".{namespace}.svc")):
        service = index.find("", "Service", namespace, name)
        if service and not annotations.is_ours(service):
            targets = (each["targetPort"] or each["port"] for each in service["spec"]["ports"])
            if any(each.value in ports for each in targets):
                yield name


def _anchors(
    name: ServiceName, cluster: Resource, caller: Caller, app: UsedApp | None
) -> list[Anchor]:
    owner, names = caller.owner, ray_names(cluster)
    server = owner._replace(kind=names.kind, namespace=name.namespace, name=names.name)
    ctx = caller.ctx.for_client(owner, server, app)
    return https_anchors(cluster, name.name, owner, caller.name_for(name), caller.request, ctx)


def _refuse(
    name: ServiceName, cluster: Resource, caller: Caller, app: UsedApp | None
) -> list[Anchor]:
    """Say why a Service that leads to no proxy has no CA to give."""
    at, offered = caller.request, https_services(cluster)
    if name.name != head_service(cluster):
        message = f"{name} serves plaintext, so this gets no CA for it"
        remedy = (
            f"Setting ray.https: true for {cluster} adds a port with TLS, or says what it lacks."
        )
        caller.ctx.problems.add(codes.PLAINTEXT, at, message, remedy)
        return []
    remedy = f"Use {annotations.RAY_CLIENT} to run code there."
    if offered:
        remedy = f"Name Service {offered[0]} instead. {remedy}"
    message = f"{name} leads to Ray's own ports, which a CA alone does not open"
    raise failure(codes.WRONG_ANNOTATION, at, message, remedy)
