"""Ray's part of a survey: each cluster's ports, and the workloads that are its clients."""

from collections.abc import Iterator

from render.connections.catalog import Catalog, Material
from render.connections.model import Call, Endpoint, Security
from render.connections.mounts import Container, all_containers, containers_of
from render.connections.servers import Servers
from render.manifests.resource import Node, Resource
from render.workloads.ray import kinds
from render.workloads.ray.kinds import port_number, ports_of
from render.workloads.ray.names import CLIENT_LABEL, ray_names
from render.workloads.ray.sidecars import CREATE_CERT, ca_file, sidecars_in

CLUSTER_TRAFFIC = "gRPC and ray://"


def ray_container(group: Node, catalog: Catalog) -> Container:
    """The one that runs Ray, which KubeRay takes to be the first."""
    template = group["template"]
    return Container(template["spec"]["containers"][0], template, catalog)


def uses_tls(container: Container) -> bool:
    """Whether its own `env` turns Ray's TLS on."""
    switch = container.variable("RAY_USE_TLS")
    return switch is not None and switch.text.lower() in ("1", "true")


def endpoints(catalog: Catalog) -> Iterator[Endpoint]:
    """The ports of every cluster, its gRPC first."""
    index = catalog.index
    guarded = {
        pod.template.resource
        for policy in index.of_kind("networking.k8s.io", "NetworkPolicy")
        for pod in catalog.selected(
            index.namespace_of(policy), policy["spec"]["podSelector"]["matchLabels"].mapping
        )
        if "headGroupSpec" in pod.template.path
    }
    for resource in filter(kinds.is_ray, index):
        if kinds.ray_groups(resource):
            yield from _endpoints(resource, catalog, has_policy=resource in guarded)


def _endpoints(resource: Resource, catalog: Catalog, *, has_policy: bool) -> Iterator[Endpoint]:
    spec, head = kinds.cluster_spec(resource), kinds.ray_groups(resource)[0]
    container = ray_container(head, catalog)
    service = kinds.own_head_service(resource) or f"{ray_names(resource).name}-head-svc"
    port = ports_of(head, "ray-client-server-port")[0]
    traffic = Endpoint(resource, CLUSTER_TRAFFIC, port, Security.MUTUAL_TLS, None, service)
    if spec["tlsOptions"]["enabled"].value:
        yield traffic._replace(note="KubeRay manages it")
    elif not uses_tls(container):
        yield traffic._replace(security=Security.PLAINTEXT)
    elif ca := _authority(head["template"], catalog):
        yield traffic._replace(certificate=ca)
    else:
        yield traffic._replace(note="you manage it")

    mode = container.variable("RAY_AUTH_MODE")
    has_token = "token" in (spec["authOptions"]["mode"].text, mode is not None and mode.text)
    found = {"a NetworkPolicy": has_policy or spec["networkPolicy"], "a token": has_token}
    guards = [guard for guard, is_there in found.items() if is_there]
    note = f"behind {' and '.join(guards)}" if guards else "anyone who reaches it can run code"
    for title, parameter, host, remark in (
        ("dashboard and jobs", "dashboard-port", service, note),
        ("dashboard agent", "dashboard-agent-listen-port", "", note),
        ("metrics", "metrics-export-port", service, ""),
    ):
        yield Endpoint(
            resource, title, ports_of(head, parameter)[0], Security.PLAINTEXT, None, host, remark
        )
    for each in container.node["ports"]:
        if each["name"].text == "serve":
            yield Endpoint(
                resource, "Ray Serve", port_number(each["containerPort"]), Security.PLAINTEXT
            )


def calls(catalog: Catalog, servers: Servers) -> Iterator[Call]:
    """Those of the pods that carry our client label."""
    namespace_of = catalog.index.namespace_of
    clusters = {
        (namespace_of(each.workload), ray_names(each.workload).of()): each
        for each in servers.endpoints
        if each.title == CLUSTER_TRAFFIC
    }
    for container in all_containers(catalog):
        label = container.template["metadata"]["labels"][CLIENT_LABEL]
        ca, own = (container.variable(f"RAY_TLS_{name}_CERT") for name in ("CA", "SERVER"))
        if not label or ca is None or own is None:
            continue
        server = clusters.get((namespace_of(label.resource), label.text))
        host, port = (
            (server.service, server.port) if server else (f"{label.text[:-9]}-head-svc", None)
        )
        anchors, certificate = container.read(ca.text), container.read(own.text)
        yield Call(ca, host, port, uses_tls(container), server, anchors, certificate)


def _authority(template: Node, catalog: Catalog) -> Material | None:
    """The CA that create-cert signs with, and the names that it gives the head."""
    for container in containers_of(template, catalog):
        if container.name == CREATE_CERT.name and CREATE_CERT in sidecars_in(template):
            found = container.read(ca_file(container.node))
            names = container.variable("DNS_NAMES")
            listed = tuple(names.text.split()) if names is not None else ()
            return found._replace(names=listed) if found else None
    return None
