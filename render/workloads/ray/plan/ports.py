"""Decide which of a cluster's ports each kind of caller may reach."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from render.manifests.pods import Pod
from render.manifests.resource import Json, Node
from render.workloads.ray.plan.options import Options
from render.workloads.ray.plan.tokens import is_called_by_kuberay
from render.workloads.ray.spec.cluster import Cluster
from render.workloads.ray.spec.names import has_known_serve_service
from render.workloads.ray.spec.ports import (
    AUTOSCALER_METRICS_PORT,
    DASHBOARD_METRICS_PORT,
    DRIVER_PORTS,
    INNER_PORTS,
    JOB_PORTS,
    SERVE_OR_METRICS,
    SERVE_PORT,
    serve_http_port,
    serve_ports,
    target,
    worker_range,
)
from render.workloads.ray.spec.sidecars import DASHBOARD_TLS_PORT, OAUTH_PROXY, SERVE_TLS_PORT
from render.workloads.ray.spec.start import Start

_METRICS = "metrics-export-port"
_HEAD_METRICS = {AUTOSCALER_METRICS_PORT, DASHBOARD_METRICS_PORT}
_Ports = set[tuple[int, str]]  # each with its protocol
OpenPorts = list[Json]  # that anyone may reach, as a NetworkPolicy lists them


class PolicyPlan(NamedTuple):
    """The head's ports that run code, and which of them KubeRay and clients may reach."""

    job_ports: list[int]
    driver_ports: list[int]
    client_ports: list[int]
    operator_ports: list[int]
    trusts_label: bool  # whether KubeRay's label is enough in any namespace, as a token allows


def plan_policy(cluster: Cluster, options: Options, has_https: bool, has_login: bool) -> PolicyPlan:
    """Plan the rules of the head's policy that name their callers."""
    jobs = sorted(_listed(cluster.ports[:1], *JOB_PORTS))
    drivers = sorted(_listed(cluster.ports[:1], *DRIVER_PORTS))
    is_closed = has_https and options.insists_on_https
    operator = jobs if is_called_by_kuberay(cluster, options) else []
    if is_closed and cluster.names.kind == "RayService":  # KubeRay probes the head's Serve proxy
        operator = [*operator, serve_http_port(cluster.resource)]
    clients = jobs + drivers
    if has_https:  # under `true`, anyone may reach the proxy
        clients = drivers if is_closed else [DASHBOARD_TLS_PORT, *drivers]
    return PolicyPlan(jobs, drivers, clients, operator, has_login and bool(operator))


def open_ports(
    cluster: Cluster, options: Options, has_mtls: bool, has_https: bool
) -> tuple[OpenPorts, OpenPorts]:
    """Return the ports that anyone may reach on the head, and those on the workers."""
    listening, is_closed = cluster.ports, has_https and options.insists_on_https
    # The inner ports are for the cluster's own pods alone. The kubelet's probes pass any policy.
    unlocked = _listed(listening, *JOB_PORTS, "port", *INNER_PORTS)
    guarded = unlocked | _listed(listening, *DRIVER_PORTS)
    if has_https:
        guarded.add(DASHBOARD_TLS_PORT)
    if is_closed:
        guarded |= _plain_ports(cluster) | _listed(listening, _METRICS)

    serve = _tcp(_serve_ports(cluster))
    of_head, *of_workers = map(_declared, cluster.groups, cluster.pods, cluster.starts, listening)
    head = _without(of_head | serve | _tcp(_HEAD_METRICS), guarded)
    workers = _without(serve.union(*of_workers), guarded)
    # These are encrypted, and ask for a login before they run code.
    head |= _without(_tcp([cluster.client_port] if has_mtls else ()), unlocked)
    head |= _tcp(OAUTH_PROXY.ports if options.oauth else ())
    head |= _tcp([DASHBOARD_TLS_PORT] if is_closed else ())
    head |= _tcp([SERVE_TLS_PORT] if has_https else ())
    if has_https and has_known_serve_service(cluster.resource) and of_workers:
        workers |= _tcp([SERVE_TLS_PORT])
    return _ports(head), _ports(workers)


def _listed(listening: list[dict[str, list[int]]], *parameters: str) -> set[int]:
    return {port for group in listening for each in parameters for port in group.get(each, ())}


def _declared(group: Node, pod: Pod, start: Start, listening: dict[str, list[int]]) -> _Ports:
    """Return the ports that a group declares, but for those of Ray's worker processes."""
    rays = _numbered([*pod.main_container["ports"], *group.at("headService", "spec", "ports")])
    others = (each for each in pod.all_containers if each.value is not pod.main_container.value)
    sidecars = _numbered(port for each in others for port in each["ports"])
    return _without(rays, worker_range(start)) | sidecars | _tcp(listening[_METRICS])


def _numbered(ports: Iterable[Node]) -> _Ports:
    return {(number, port["protocol"].text or "TCP") for port in ports if (number := target(port))}


def _serve_ports(cluster: Cluster) -> set[int]:
    published = map(target, cluster.resource.at(("spec", "serveService", "spec", "ports")))
    configured = (port for port, _ in serve_ports(cluster.resource))
    return {SERVE_PORT, *filter(None, (*published, *configured))}


def _plain_ports(cluster: Cluster) -> set[int]:
    """Return Serve's ports and the metrics', which are open unless `ray.https` is true."""
    declared = (port for container in cluster.ray_containers() for port in container["ports"])
    named = (target(port) for port in declared if SERVE_OR_METRICS.fullmatch(port.name))
    return _serve_ports(cluster) | _HEAD_METRICS | set(filter(None, named))


def _tcp(numbers: Iterable[int]) -> _Ports:
    return {(number, "TCP") for number in numbers}


def _without(ports: _Ports, guarded: Container[int]) -> _Ports:
    return {port for port in ports if port[0] not in guarded}


def _ports(ports: _Ports) -> list[Json]:
    return [{"port": number, "protocol": protocol} for number, protocol in sorted(ports)]
