"""The ports that a group's pods listen on, each with the field that says so."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress

from render.manifests import reader
from render.manifests.pods import Pod
from render.manifests.resource import Node, Resource
from render.problems import Failure
from render.workloads.ray.kinds import head_container, port_number
from render.workloads.ray.sidecars import HTTPS_PROXY, SERVE_TLS_NAME
from render.workloads.ray.start import start_parameters

SERVE_PORT, SERVE_GRPC_PORT = 8000, 9000
_WORKER_RANGE = {"min-worker-port": 10002, "max-worker-port": 19999}  # with their defaults
_VARIABLES = ("AUTOSCALER_METRIC_PORT", "DASHBOARD_METRIC_PORT")


def target(port: Node) -> int | None:
    """The pod's port, in an entry of a container's or a Service's `ports`."""
    return port_number(port["containerPort"] or port["targetPort"] or port["port"])


def serve_config(resource: Resource) -> Node:
    """A RayService's Serve config, parsed. Empty if it is broken, which KubeRay reports."""
    config = resource["spec"]["serveConfigV2"]
    with suppress(Failure):
        for document in reader.documents(config.text, "") if config else ():
            return Node(resource, config.path, document.value)
    return Node(resource, config.path, None)


def serve_ports(resource: Resource) -> Iterator[tuple[int | None, Node]]:
    """Those that a RayService's Serve config names. Every node may run a Serve proxy."""
    if config := serve_config(resource):
        yield port_number(config["http_options"]["port"]), config
        if config["grpc_options"]:
            yield port_number(config["grpc_options"]["port"]) or SERVE_GRPC_PORT, config


def serve_http_port(resource: Resource) -> int:
    """Where Serve's HTTP listens, on every node that runs its proxy."""
    head = head_container(resource)
    declared = (target(port) for port in head["ports"] if port.name == "serve")
    configured = port_number(serve_config(resource)["http_options"]["port"])
    return configured or next(declared, None) or SERVE_PORT


def taken_ports(group: Node, pod: Pod) -> Iterator[tuple[Container[int | None], Node]]:
    """The TCP ports that the user's spec gives to Ray or to another container of the pod."""
    bounds = {}
    for name, value, field in start_parameters(group):
        numbers = [int(each) for each in value.split(",") if re.fullmatch(" *[0-9]{1,5} *", each)]
        if name in _WORKER_RANGE and numbers:
            bounds[name] = numbers[0], field
        elif name.endswith(("port", "port-list")):
            yield numbers, field
    if bounds:
        low, high = (bounds.get(name, (port,))[0] for name, port in _WORKER_RANGE.items())
        # From 0, the kernel picks each worker's port.
        yield range(low, high + 1) if low else (), next(iter(bounds.values()))[1]
    for port in (port for container in pod.users_containers for port in container["ports"]):
        is_ours = port.name == SERVE_TLS_NAME and HTTPS_PROXY.name in pod.sidecars
        if port["protocol"].text in ("", "TCP") and not is_ours:
            yield [target(port)], port
    for entry in pod.main_container["env"]:
        if entry.name in _VARIABLES:
            yield [port_number(entry["value"])], entry
    yield from (([port], field) for port, field in serve_ports(group.resource))
