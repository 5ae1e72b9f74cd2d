"""Ray's part of a survey: each cluster's ports, and the workloads that are its clients."""

from collections.abc import Iterator, Mapping

from render.inspect.catalog import Catalog, Material
from render.inspect.model import Call, Endpoint
from render.inspect.mounts import Container, containers_of
from render.manifests import pods
from render.manifests.resource import Node, Resource
from render.ray.cluster import port_number, ports_of
from render.ray.names import CLIENT_LABEL, names_of

CLUSTER_TRAFFIC = "gRPC and ray://"


def ray_container(group: Node, catalog: Catalog) -> Container:
    template = group["template"]
    return Container(template["spec"]["containers"][0], template, catalog)


def uses_tls(container: Container) -> bool:
    switch = container.variable("RAY_USE_TLS")
    return switch is not None and switch.text.lower() in ("1", "true")


def endpoints(resource: Resource, catalog: Catalog, *, has_policy: bool) -> Iterator[Endpoint]:
    spec, head = pods.ray_cluster_spec(resource), pods.ray_groups(resource)[0]
    container = ray_container(head, catalog)
    service = pods.own_head_service(resource) or f"{names_of(resource).name}-head-svc"
    port = ports_of(head, "ray-client-server-port")[0]
    traffic = Endpoint(resource, CLUSTER_TRAFFIC, port, "mutual TLS", None, service)
    if spec["tlsOptions"]["enabled"].value:
        yield traffic._replace(note="KubeRay manages it")
    elif not uses_tls(container):
        yield traffic._replace(security="plaintext")
    elif ca := _authority(head["template"], catalog):
        yield traffic._replace(certificate=ca)
    else:
        yield traffic._replace(note="you manage it")

    mode = container.variable("RAY_AUTH_MODE")
    has_token = "token" in (spec["authOptions"]["mode"].text, mode is not None and mode.text)
    guards = ["a NetworkPolicy"] * (has_policy or bool(spec["networkPolicy"]))
    guards += ["a token"] * has_token
    note = f"behind {' and '.join(guards)}" if guards else "anyone who reaches it can run code"
    for title, parameter, host, remark in (
        ("dashboard and jobs", "dashboard-port", service, note),
        ("dashboard agent", "dashboard-agent-listen-port", "", note),
        ("metrics", "metrics-export-port", service, ""),
    ):
        yield Endpoint(
            resource, title, ports_of(head, parameter)[0], "plaintext", None, host, remark
        )
    for each in container.node["ports"]:
        if each["name"].text == "serve":
            yield Endpoint(resource, "Ray Serve", port_number(each["containerPort"]), "plaintext")


def client_call(container: Container, clusters: Mapping[str, Endpoint]) -> Call | None:
    """`clusters` are those of its namespace, by the label that their clients carry."""
    label = container.template["metadata"]["labels"][CLIENT_LABEL]
    ca, own = (container.variable(f"RAY_TLS_{name}_CERT") for name in ("CA", "SERVER"))
    if not label or ca is None or own is None:
        return None
    server = clusters.get(label.text)
    host, port = (server.service, server.port) if server else (label.text[:-9] + "-head-svc", None)
    anchors, certificate = container.read(ca.text), container.read(own.text)
    return Call(ca, host, port, uses_tls(container), server, anchors, certificate)


def _authority(template: Node, catalog: Catalog) -> Material | None:
    """The CA that create-cert signs with, and the names that it gives the head."""
    for container in containers_of(template, catalog):
        if container.name == "create-cert":
            found = container.read("/home/ray/workspace/ca/ca.crt")
            names = container.variable("DNS_NAMES")
            listed = tuple(names.text.split()) if names is not None else ()
            return found._replace(names=listed) if found else None
    return None
