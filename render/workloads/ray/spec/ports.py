"""The ports that a group's pods listen on, each with the field that says so."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress

from render import codes
from render.manifests import reader
from render.manifests.containers import Environment
from render.manifests.index import Index
from render.manifests.pods import Pod
from render.manifests.resource import Node, Resource
from render.problems import Failure, Problems
from render.workloads.ray.spec.kinds import (
    declared_ports,
    head_container,
    main_container,
    port_number,
)
from render.workloads.ray.spec.sidecars import HTTPS_PROXY, SERVE_TLS_NAME
from render.workloads.ray.spec.start import Parameter, Start

SERVE_PORT, SERVE_GRPC_PORT = 8000, 9000
AUTOSCALER_METRICS_PORT, DASHBOARD_METRICS_PORT = 44217, 44227
SERVE_OR_METRICS = re.compile("serve(-.*)?|(as-|dash-)?metrics")  # as KubeRay names them
# The parameters of `ray start` whose ports let a caller run code, by who needs to call them.
JOB_PORTS, DRIVER_PORTS = ("dashboard-port",), ("port", "ray-client-server-port")
INNER_PORTS = (
    *("dashboard-agent-listen-port", "runtime-env-agent-port", "dashboard-agent-grpc-port"),
    *("node-manager-port", "object-manager-port", "worker-port-list"),
    *("dashboard-grpc-port", "gcs-server-port", "redis-shard-ports"),  # of older releases
)
DEFAULT_PORTS = {
    "port": 6379,
    "dashboard-port": 8265,
    "ray-client-server-port": 10001,
    "dashboard-agent-listen-port": 52365,
    "metrics-export-port": 8080,
}
_DECLARES = {  # the name of a container's port, and the parameter that it stands for
    "gcs-server": "port",
    "gcs": "port",
    "dashboard": "dashboard-port",
    "client": "ray-client-server-port",
    "dashboard-agent": "dashboard-agent-listen-port",
}
_WORKER_RANGE = {"min-worker-port": 10002, "max-worker-port": 19999}  # with their defaults
_VARIABLES = ("AUTOSCALER_METRIC_PORT", "DASHBOARD_METRIC_PORT")


def target(port: Node) -> int | None:
    """Return the pod's port in an entry of a container's or a Service's `ports`."""
    return port_number(port["containerPort"] or port["targetPort"] or port["port"])


def ports_of(group: Node, start: Start) -> dict[str, list[int]]:
    """Return where each server may listen, by its parameter of `ray start`, the likeliest first.

    A port that no parameter gives may be where the Ray container's port of that name says.
    """
    found = {parameter: [default] for parameter, default in DEFAULT_PORTS.items()}
    for name, number in declared_ports(group):
        if name in _DECLARES:
            found[_DECLARES[name]].insert(-1, number)
    for name in (*JOB_PORTS, *DRIVER_PORTS, *INNER_PORTS, "metrics-export-port"):
        each = [_numbers(command.get(name)) for command in start.commands]
        given = [number for numbers in each for number in numbers]
        given += found.get(name, []) if not (each and all(each)) else []
        given += [number for command in start.others for number in _numbers(command.get(name))]
        if given:
            found[name] = list(dict.fromkeys(given))
    return found


def worker_range(start: Start) -> range:
    """Return the ports that the spec sets aside for Ray's worker processes, if it does."""
    bounds = {
        p.name: n for p in start.parameters if p.name in _WORKER_RANGE for n in _numbers(p, 0)
    }
    low, high = (bounds.get(name, default) for name, default in _WORKER_RANGE.items())
    # From 0, the kernel picks each worker's port.
    return range(low, high + 1) if bounds and low else range(0)


def is_dashboard_on_loopback(start: Start) -> bool:
    """Say whether a head's dashboard surely listens only inside its own pod."""
    hosts = {
        each["dashboard-host"].value if "dashboard-host" in each else "" for each in start.commands
    }
    return start.unread is None and hosts <= {"127.0.0.1", "localhost"}


def report_unknown_ports(group: Node, start: Start, problems: Problems) -> None:
    """Report each port that runs code, and that a policy might open because we can't place it."""
    for at, message, remedy in unknown_ports(group, start):
        problems.add(codes.UNKNOWN_PORT, at, message, remedy)
    if start.unread is not None and not _unexplained(group):
        message = "may start Ray in a way that the input does not show, so its ports go by name"
        problems.add(codes.NOT_CHECKED, start.unread, message)


def unknown_ports(group: Node, start: Start) -> Iterator[tuple[Node, str, str]]:
    """Yield the field, message and remedy for each port of a group that can't be placed."""
    named = {_DECLARES[name]: number for name, number in declared_ports(group) if name in _DECLARES}
    # Most specs name the default ports, which says nothing about a parameter that moves one.
    moved = {name for name, number in named.items() if number != DEFAULT_PORTS[name]}
    for name in (*JOB_PORTS, *DRIVER_PORTS, *INNER_PORTS, *_WORKER_RANGE):
        given = [command[name] for command in (*start.commands, *start.others) if name in command]
        lowest = 1 if name in ("port", "dashboard-port") else 0  # from 0, the kernel picks one
        for each in given if name not in moved else ():
            if not _numbers(each, lowest):
                message = f"sets Ray's {name} to a port that the input does not show"
                remedy = "Write the number, or take it from env or from a ConfigMap in the input."
                yield each.field, f"{message}, so tls-render can't guard it", remedy
        values = {command[name].value for command in start.commands if name in command}
        if len(values) > 1 and name in (*JOB_PORTS, *DRIVER_PORTS):
            message = (
                f"has commands that differ in Ray's {name}, so tls-render can't tell which runs"
            )
            yield given[0].field, message, "Give each `ray start` the same port."
    if start.unread is not None and (doubt := _unexplained(group)):
        remedy = (
            "Put the `ray start` and its variables here, or in a ConfigMap in the input. Or name "
            "each port of Ray's container: dashboard, dashboard-agent, client, gcs, metrics or "
            "serve-NAME."
        )
        yield (
            start.unread,
            f"may start Ray in a way that the input does not show, and {doubt}",
            remedy,
        )


def _unexplained(group: Node) -> str:
    """Say why the names of a group's ports can't stand in for its command, if they can't."""
    named = [port for port in main_container(group)["ports"] if _is_named_for_ray(port)]
    containers = group.at("template", "spec", "containers")
    sidecars = [port for each in list(containers)[1:] for port in each["ports"]]
    known = {None, *map(target, named + sidecars), *DEFAULT_PORTS.values(), SERVE_PORT}
    for port in (*main_container(group)["ports"], *group.at("headService", "spec", "ports")):
        if target(port) not in known and port["protocol"].text in ("", "TCP"):
            return f"port {target(port)}, which the policy would open, may be one that runs code"
    if group.key == "headGroupSpec" and not any(port.name == "dashboard" for port in named):
        return "no container port is named dashboard"
    return ""


def _is_named_for_ray(port: Node) -> bool:
    return port.name in _DECLARES or bool(SERVE_OR_METRICS.fullmatch(port.name))


def _numbers(parameter: Parameter | None, lowest: int = 1) -> list[int]:
    """Return a parameter's ports, or none unless every one of them is a port."""
    words = parameter.value.split(",") if parameter else []
    numbers = [int(each) for each in words if re.fullmatch(" *[0-9]{1,5} *", each)]
    is_valid = len(numbers) == len(words) and all(lowest <= each < 2**16 for each in numbers)
    return numbers if is_valid else []


def serve_config(resource: Resource) -> Node:
    """Parse a RayService's Serve config. A broken one, which KubeRay reports, reads as empty."""
    config = resource["spec"]["serveConfigV2"]
    with suppress(Failure):
        for document in reader.documents(config.text, "") if config else ():
            return Node(resource, config.path, document.value)
    return Node(resource, config.path, None)


def serve_ports(resource: Resource) -> Iterator[tuple[int | None, Node]]:
    """Yield the ports that a RayService's Serve config names. Every node may run a Serve proxy."""
    if config := serve_config(resource):
        yield port_number(config["http_options"]["port"]), config
        if config["grpc_options"]:
            yield port_number(config["grpc_options"]["port"]) or SERVE_GRPC_PORT, config


def serve_http_port(resource: Resource) -> int:
    """Return the port of Serve's HTTP, which is on every node that runs its proxy."""
    head = head_container(resource)
    declared = (target(port) for port in head["ports"] if port.name == "serve")
    configured = port_number(serve_config(resource)["http_options"]["port"])
    return configured or next(declared, None) or SERVE_PORT


def taken_ports(
    pod: Pod, start: Start, index: Index
) -> Iterator[tuple[Container[int | None], Node]]:
    """Yield the TCP ports that the user's spec gives to Ray or to another container of the pod."""
    for each in start.parameters:
        if each.name in _WORKER_RANGE:
            yield worker_range(start), each.field
        elif each.name.endswith(("port", "ports", "port-list")):
            yield _numbers(each), each.field
    for port in (port for container in pod.users_containers for port in container["ports"]):
        is_ours = port.name == SERVE_TLS_NAME and HTTPS_PROXY.name in pod.sidecars
        if port["protocol"].text in ("", "TCP") and not is_ours:
            yield [target(port)], port
    variables = Environment(pod.main_container, index).variables
    for variable in filter(None, map(variables.get, _VARIABLES)):
        yield _numbers(Parameter("", variable.value or "", variable.at)), variable.at
    yield from (([port], field) for port, field in serve_ports(pod.template.resource))
