"""NetworkPolicies. Ray's job ports are plain HTTP, and whoever reaches them can run code."""

from collections.abc import Container, Iterable

from render import codes
from render.context import Context
from render.manifests.pods import Pod
from render.manifests.resource import Json, Node
from render.workloads.ray.cluster import Cluster
from render.workloads.ray.names import CLIENT_LABEL
from render.workloads.ray.operator import admitted_namespaces
from render.workloads.ray.ports import (
    DRIVER_PORTS,
    INNER_PORTS,
    JOB_PORTS,
    SERVE_OR_METRICS,
    SERVE_PORT,
    ports_of,
    serve_http_port,
    serve_ports,
    target,
    worker_range,
)
from render.workloads.ray.sidecars import HTTPS_PROXY, SERVE_TLS_PORT, sidecars_in
from render.workloads.ray.start import Start
from render.workloads.ray.submitter import has_submitter_pod, submitter_selectors
from render.workloads.ray.wiring import has_https

_METRICS = "metrics-export-port"
_HEAD_METRICS = {44217, 44227}  # of the autoscaler and the dashboard
_Ports = set[tuple[int, str]]  # each with its protocol


def wants_policies(cluster: Cluster, ctx: Context) -> bool:
    """False, with a warning, where ours would clash or shut the cluster's pods out."""
    if not ctx.settings.ray.network_policy:
        return False
    if (field := obstacle(cluster)) is None:
        return True
    if field.key == "networkPolicy":
        message, remedy = "KubeRay manages NetworkPolicies here, so tls-render adds none", ""
    else:
        message = "NetworkPolicies can't select these pods and would shut them out; none added"
        remedy = "Protect the job ports with ray.tokenAuth."
    ctx.problems.add(codes.NO_NETWORK_POLICY, field, message, remedy)
    return False


def obstacle(cluster: Cluster) -> Node | None:
    """The field, if any, that rules our policies out. KubeRay's DenyAllEgress limits no ingress."""
    if (own := cluster.spec["networkPolicy"]) and own["mode"].text != "DenyAllEgress":
        return own
    on_host = (pod.spec["hostNetwork"] for pod in cluster.pods)
    return next((field for field in on_host if field.value is True), None)


def policy_ports(cluster: Cluster, *, mtls: bool) -> Json:
    """The ports that each kind of caller may reach, as the template takes them."""
    listening = list(map(ports_of, cluster.groups, cluster.starts))
    job_ports = _listed(listening[:1], *JOB_PORTS)
    driver_ports = _listed(listening[:1], *DRIVER_PORTS)
    # The inner ports are for the cluster's own pods alone. The kubelet's probes pass any policy.
    unlocked = _listed(listening, *JOB_PORTS, "port", *INNER_PORTS)
    guarded = unlocked | _listed(listening, *DRIVER_PORTS)
    if has_https(cluster.resource):
        guarded |= _plain_ports(cluster) | _listed(listening, _METRICS)

    serve = _tcp(_serve_ports(cluster))
    of_head, *of_workers = map(_declared, cluster.groups, cluster.pods, cluster.starts, listening)
    head = _without(of_head | serve | _tcp(_HEAD_METRICS), guarded)
    workers = _without(serve.union(*of_workers), guarded)
    # These are encrypted, and ask for a login before they run code.
    head |= _without(_tcp([cluster.client_port] if mtls else ()), unlocked)
    head |= _tcp(port for each in sidecars_in(cluster.head.template) for port in each.ports)
    if any(HTTPS_PROXY in sidecars_in(pod.template) for pod in cluster.pods[1:]):
        workers |= _tcp([SERVE_TLS_PORT])
    return {
        "job_ports": sorted(job_ports),
        "driver_ports": sorted(driver_ports),
        "open_head_ports": _ports(head),
        "open_worker_ports": _ports(workers),
    }


def add_policies(
    cluster: Cluster, selecting: list[Node], installed: list[str], ctx: Context, *, mtls: bool
) -> None:
    """Add the head's and the workers' policies.

    `selecting` holds the specs of the RayJobs that run on this cluster by `clusterSelector`, and
    `installed` the namespaces in which the input deploys KubeRay.
    """
    settings = ctx.settings.ray
    jobs = filter(has_submitter_pod, (cluster.job, *selecting))
    submitters = {
        tuple(labels.items()) for job in jobs for labels in submitter_selectors(job, cluster, ctx)
    }
    ports = policy_ports(cluster, mtls=mtls)
    client_ports, operator_ports = ports["job_ports"] + ports["driver_ports"], ports["job_ports"]
    if has_https(cluster.resource):
        client_ports = ports["driver_ports"]
        if cluster.names.kind == "RayService":  # KubeRay probes the head's Serve proxy
            operator_ports = [*operator_ports, serve_http_port(cluster.resource)]
    if cluster.names.kind == "RayCluster" and not selecting:  # KubeRay never calls it
        operator_ports = []
    namespaces = admitted_namespaces(cluster, installed, ctx) if operator_ports else []
    ctx.managed.emit(
        cluster.owner,
        "ray/network-policies",
        head_policy=cluster.names.of("head"),
        worker_policy=cluster.names.of("workers"),
        cluster=cluster.names.selector,
        operator_namespace=namespaces[0] if len(namespaces) == 1 else None,
        operator_namespaces=namespaces,
        submitters=[dict(labels) for labels in sorted(submitters)],
        clients={CLIENT_LABEL: cluster.names.of()},
        peers=settings.peers,
        client_ports=client_ports,
        operator_ports=operator_ports,
        **ports,
    )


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
    """Serve's and the metrics', which are open to anyone unless `ray.https` is on."""
    declared = (port for container in cluster.ray_containers() for port in container["ports"])
    named = (target(port) for port in declared if SERVE_OR_METRICS.fullmatch(port.name))
    return _serve_ports(cluster) | _HEAD_METRICS | set(filter(None, named))


def _tcp(numbers: Iterable[int]) -> _Ports:
    return {(number, "TCP") for number in numbers}


def _without(ports: _Ports, guarded: Container[int]) -> _Ports:
    return {port for port in ports if port[0] not in guarded}


def _ports(ports: _Ports) -> list[Json]:
    return [{"port": number, "protocol": protocol} for number, protocol in sorted(ports)]
