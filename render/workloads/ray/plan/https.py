"""Decide whether a cluster gets the proxy of `ray.https`."""

from collections.abc import Iterator
from typing import NamedTuple

from render.manifests.resource import Node
from render.workloads.ray.plan.options import Options
from render.workloads.ray.plan.tokens import TokenPlan, has_login
from render.workloads.ray.spec.cluster import Cluster
from render.workloads.ray.spec.names import has_known_serve_service
from render.workloads.ray.spec.ports import (
    is_dashboard_on_loopback,
    serve_config,
    serve_http_port,
    taken_ports,
)
from render.workloads.ray.spec.sidecars import DASHBOARD_TLS_PORT, HTTPS_PROXY, SERVE_TLS_NAME


class Obstacle(NamedTuple):
    """A field of the spec that keeps the proxy from working."""

    at: Node
    reason: str  # follows the field's name
    remedy: str


def gets_https(cluster: Cluster, options: Options, token: TokenPlan | None, has_mtls: bool) -> bool:
    """Say whether the proxy is added. Under `true`, what keeps it from working is an error."""
    if options.insists_on_https:
        return has_mtls
    return has_mtls and wants_https(cluster, options, token) and not any(obstacles(cluster))


def wants_https(cluster: Cluster, options: Options, token: TokenPlan | None) -> bool:
    """Say whether `auto` has a token to protect.

    A dashboard on loopback takes no token from the network, and the proxy would open it.
    """
    is_private = is_dashboard_on_loopback(cluster.starts[0])
    return options.https and has_login(cluster, token) and not is_private


def obstacles(cluster: Cluster) -> Iterator[Obstacle]:
    """Yield what stands in the way of the proxy in a spec that has not got it yet."""
    resource = cluster.resource
    serving = len(cluster.pods) if has_known_serve_service(resource) else 1
    for pod, start in zip(cluster.pods[:serving], cluster.starts, strict=False):
        for each in (*pod.all_containers, *pod.spec["volumes"]):
            if each.name == HTTPS_PROXY.name:
                yield Obstacle(each["name"], "is the name of the HTTPS proxy", "Rename it.")
        for taken, field in taken_ports(pod, start, cluster.index):
            if number := next((each for each in HTTPS_PROXY.ports if each in taken), None):
                yield Obstacle(
                    field, f"takes port {number}, which the HTTPS proxy needs", "Move it."
                )
    for port in cluster.head.main_container["ports"] if has_known_serve_service(resource) else ():
        if port.name == SERVE_TLS_NAME:
            yield Obstacle(port["name"], "is the name of the HTTPS proxy's port", "Rename it.")
    if (config := serve_config(resource))["http_options"]["ssl_certfile"]:
        reason = "has Serve speak TLS itself, and the HTTPS proxy calls it in plain HTTP"
        yield Obstacle(config, reason, "Remove ssl_certfile.")
    if serve_http_port(resource) == cluster.dashboard_port:
        yield Obstacle(cluster.groups[0], "gives Serve the dashboard's port", "Move one of them.")
    if (policy := cluster.own_policy) and not any(map(_may_admit, policy["head"]["ingressRules"])):
        reason = f"admits nobody to port {DASHBOARD_TLS_PORT} of the HTTPS proxy"
        yield Obstacle(policy, reason, "Admit the clients to that port in head.ingressRules.")


def _may_admit(rule: Node) -> bool:
    """Say whether a rule of KubeRay's NetworkPolicy covers the proxy's port for the dashboard."""
    ranges = (
        (each["port"].value, (each["endPort"] or each["port"]).value) for each in rule["ports"]
    )
    return not rule["ports"].value or any(
        low is None or (type(low) is type(high) is int and low <= DASHBOARD_TLS_PORT <= high)
        for low, high in ranges
    )
