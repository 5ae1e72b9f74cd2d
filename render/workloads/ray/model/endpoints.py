"""Ray's part of a survey: the ports of each cluster."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from render.connections.catalog import Catalog, Container
from render.connections.certificates import CertificateFile
from render.connections.model import CommonRole, Endpoint, Login, Role, Security
from render.connections.policies import peer_of
from render.manifests.containers import Ref
from render.manifests.index import Index
from render.manifests.resource import Node, Resource
from render.workloads.ray.spec import kinds
from render.workloads.ray.spec.auth import asks_for_token, guards_metrics
from render.workloads.ray.spec.cluster import read_cluster
from render.workloads.ray.spec.kinds import has_https, port_number
from render.workloads.ray.spec.names import (
    has_known_serve_service,
    head_service,
    ray_names,
    serve_service,
)
from render.workloads.ray.spec.ports import (
    AUTOSCALER_METRICS_PORT,
    DASHBOARD_METRICS_PORT,
    SERVE_GRPC_PORT,
    is_dashboard_on_loopback,
    serve_config,
    serve_http_port,
    unknown_ports,
)
from render.workloads.ray.spec.rbac import takes_accounts
from render.workloads.ray.spec.sidecars import (
    CREATE_CERT,
    DASHBOARD_TLS_PORT,
    HTTPS_PROXY,
    ISSUED_CERTIFICATE,
    SERVE_TLS_PORT,
    ca_file,
    issued_names,
)


class RayRole(Role):
    """The ports of a Ray cluster. Each value is the title that messages use."""

    CLUSTER_TRAFFIC = "gRPC and ray://"
    GCS = "GCS"
    DASHBOARD = "dashboard and jobs"
    DASHBOARD_HTTPS = "dashboard and jobs over HTTPS"
    AGENT = "dashboard agent"
    ENV_AGENT = "runtime env agent"
    AUTOSCALER_METRICS = "autoscaler metrics"
    DASHBOARD_METRICS = "dashboard metrics"
    SERVE = "Ray Serve"
    SERVE_HTTPS = "Ray Serve over HTTPS"
    SERVE_GRPC = "Ray Serve's gRPC"

    @property
    def is_grpc(self) -> bool | None:
        """Whether the port speaks gRPC. Only an application knows what its Serve ports speak."""
        grpc = RayRole.CLUSTER_TRAFFIC, RayRole.GCS, RayRole.SERVE_GRPC
        return None if self is RayRole.SERVE else self in grpc


_HEAD_METRICS = {
    RayRole.AUTOSCALER_METRICS: AUTOSCALER_METRICS_PORT,
    RayRole.DASHBOARD_METRICS: DASHBOARD_METRICS_PORT,
}
_SPEC_IN_TEXT = re.compile(r"""^[ \t-]*+["']?kind["']?: *+["']?Ray[CJS]""", re.MULTILINE)


def ray_container(resource: Resource, group: int, catalog: Catalog) -> Container:
    """Return the container that runs Ray in a group. Group 0 is the head."""
    pod = catalog.pods_of[resource][group]
    return Container(pod.main_container, pod.template, catalog)


def uses_tls(container: Container) -> bool:
    """Say whether a container's variables turn Ray's TLS on, as far as the input shows them."""
    return container.value_of("RAY_USE_TLS").lower() in ("1", "true")


def is_spec(value: dict[str, Any] | str) -> bool:
    """Say whether a mapping has a head that can start, or a text holds a resource with one."""
    if isinstance(value, str):
        return "headGroupSpec" in value and "image" in value and bool(_SPEC_IN_TEXT.search(value))
    match value:
        case {"headGroupSpec": {"template": {"spec": {"containers": [{"image": str()}, *_]}}}}:
            return True
        case {"apiVersion": str(version), "kind": str(kind), "spec": dict()}:
            return version.startswith(f"{kinds.GROUP}/") and kind in kinds.CLUSTER_SPECS
    return False


def endpoints(catalog: Catalog) -> Iterator[Endpoint]:
    """Yield the ports of every cluster, its gRPC first."""
    resources, namespace_of = list(filter(kinds.is_ray, catalog.index)), catalog.index.namespace_of
    selected = {
        ("RayCluster", namespace_of(job), kinds.selected_cluster(job).text)
        for job in filter(kinds.selects_existing_cluster, resources)
    }
    for each in filter(kinds.ray_groups, resources):
        is_selected = (each.kind, namespace_of(each), each.name) in selected
        yield from _endpoints(each, catalog, has_jobs=is_selected or each.kind.endswith("Job"))


def _endpoints(resource: Resource, catalog: Catalog, has_jobs: bool) -> Iterator[Endpoint]:
    cluster = read_cluster(resource, catalog.index)
    groups, starts, listening = cluster.groups, cluster.starts, cluster.ports
    head, container = groups[0], ray_container(resource, 0, catalog)
    pods = tuple(peer_of(pod, catalog.index) for pod in catalog.pods_of[resource][: len(groups)])
    pods = tuple(replace(pod, added_ports=(("metrics", 8080),)) for pod in pods)  # as KubeRay does
    # Every other port is as this one, but for what `on` is told.
    plain = Endpoint(
        resource,
        "",
        None,
        Security.PLAINTEXT,
        service=head_service(resource),
        login=Login.NONE,
        pods=pods[:1],
        has_unseen_policy=bool(cluster.own_policy) or kinds.is_left_to_openshift_ai(resource),
    )

    def on(role: Role, port: int | None, like: Endpoint = plain, **fields: Any) -> Endpoint:
        return like._replace(title=role.value, role=role, port=port, target_port=port, **fields)

    login = Login.TOKEN if asks_for_token(container.node, catalog.index) else Login.NONE
    jobs = plain._replace(login=login, runs_code=True)
    grpc = _secured(jobs, container)
    ports = {parameter: numbers[0] for parameter, numbers in listening[0].items()}

    def on_every_node(role: Role, parameter: str, like: Endpoint) -> Iterator[Endpoint]:
        by_port = defaultdict(list)  # each group may move its own
        for pod, each in zip(pods, listening, strict=True):
            for port in each.get(parameter, [])[:1]:
                by_port[port].append(pod)
        for port, serving in by_port.items():
            service = like.service if serving[0] is pods[0] else ""
            yield on(role, port, like, pods=tuple(serving), service=service)

    def metrics(of: list[Node]) -> Endpoint:
        asks = any(guards_metrics(kinds.main_container(each), catalog.index) for each in of)
        return plain._replace(login=Login.TOKEN) if asks else plain

    yield on(RayRole.CLUSTER_TRAFFIC, ports["ray-client-server-port"], grpc)
    yield on(RayRole.GCS, ports["port"], grpc, is_listed=False)
    dashboard = on(RayRole.DASHBOARD, ports["dashboard-port"], jobs)
    if any(unknown_ports(head, starts[0])):
        dashboard = dashboard._replace(note="the input does not show whether this is its port")
    elif is_dashboard_on_loopback(starts[0]):
        dashboard = dashboard._replace(target_port=None, runs_code=False, note="on loopback only")
    serve = plain._replace(service=serve_service(resource), login=Login.UNKNOWN, pods=pods)
    http = [
        dashboard,
        *on_every_node(RayRole.AGENT, "dashboard-agent-listen-port", jobs._replace(service="")),
        *on_every_node(RayRole.ENV_AGENT, "runtime-env-agent-port", jobs._replace(service="")),
        *on_every_node(CommonRole.METRICS, "metrics-export-port", metrics(groups)),
        *(on(role, port, metrics([head]), is_listed=False) for role, port in _HEAD_METRICS.items()),
        *(on(role, port, each) for role, port, each in _serve(serve, container)),
    ]
    if has_https(resource):
        proxied = _proxied(http, grpc.certificate, _issued(container.template, catalog))
        yield from map(_with_rbac_note, proxied)
        has_jobs = has_jobs or _admits_kuberay(dashboard, catalog)
        http = [_left_plain(each, has_jobs) for each in http]
    yield from map(_with_rbac_note, http)


def _with_rbac_note(endpoint: Endpoint) -> Endpoint:
    """Note on the port that clients call whether it takes ServiceAccount tokens."""
    role = RayRole.DASHBOARD_HTTPS if has_https(endpoint.workload) else RayRole.DASHBOARD
    if endpoint.role is not role or not takes_accounts(endpoint.workload):
        return endpoint
    notes = endpoint.note, "takes the token of any ServiceAccount that RBAC admits"
    return endpoint._replace(note="; ".join(filter(None, notes)))


def _proxied(
    http: list[Endpoint], certificate: CertificateFile | None, issued: CertificateFile | None
) -> Iterator[Endpoint]:
    """Yield the ports of the proxy, each like the plain one that it leads to."""

    def secured(role: Role, behind: Role, **fields: Any) -> Endpoint:
        plain = next(each for each in http if each.role is behind)
        tls = plain._replace(security=Security.TLS, certificate=certificate, is_guess=False)
        tls = tls._replace(title=role.value, role=role, leads_to=behind, note="")
        return tls._replace(named_certificate=issued, **fields)

    resource = http[0].workload
    names = ray_names(resource)
    head: dict[str, Any] = {"service": names.https_service, "pods": http[0].pods}
    if issued:
        head["note"] = f"also at Service {names.api_service}, with the issuer's certificate"
    yield secured(
        RayRole.DASHBOARD_HTTPS,
        RayRole.DASHBOARD,
        port=443,
        target_port=DASHBOARD_TLS_PORT,
        runs_code=True,
        **head,
    )
    where = {} if has_known_serve_service(resource) else head
    yield secured(
        RayRole.SERVE_HTTPS, RayRole.SERVE, port=SERVE_TLS_PORT, target_port=SERVE_TLS_PORT, **where
    )


def _issued(template: Node, catalog: Catalog) -> CertificateFile | None:
    """Return the issuer's certificate in the proxy, with the names that it is presented for."""
    for container in catalog.containers_of(template):
        if container.name == HTTPS_PROXY.name and (found := container.read(ISSUED_CERTIFICATE)):
            return replace(found, asked_names=issued_names(template))
    return None


def _admits_kuberay(dashboard: Endpoint, catalog: Catalog) -> bool:
    """Say whether our policy keeps the plain dashboard open to KubeRay or to its submitters."""
    peers = peers_at(dashboard.workload, dashboard.target_port, catalog.index)
    return any(kinds.selects_kuberay(each.mapping) for each in peers)


def peers_at(resource: Resource, port: int | None, index: Index) -> list[Node]:
    """Return the peers that our policy for a cluster's head admits by a rule for this port."""
    name, namespace = ray_names(resource).of("head"), index.namespace_of(resource)
    policy = index.find("networking.k8s.io", "NetworkPolicy", namespace, name)
    rules = policy["spec"]["ingress"] if policy else ()
    for_port = (rule for rule in rules if any(e["port"].value == port for e in rule["ports"]))
    return [peer for rule in for_port for peer in rule["from"]]


def _left_plain(endpoint: Endpoint, has_jobs: bool) -> Endpoint:
    """Note on a plain port why it stays, and under `ray.https: true` who may still call it."""
    is_service, callers = endpoint.workload.kind == "RayService", "the cluster's pods"
    closes_all = kinds.insists_on_https(endpoint.workload)
    if not endpoint.target_port or not (closes_all or endpoint.role is RayRole.DASHBOARD):
        return endpoint
    if endpoint.role is RayRole.DASHBOARD and (has_jobs or is_service):
        reason = "KubeRay calls it only in plain HTTP, and so sends the token in the clear"
        callers += " and KubeRay" if is_service else ", KubeRay and its submitters"
    elif endpoint.role is RayRole.SERVE and is_service:
        reason, callers = "KubeRay probes it only in plain HTTP", f"{callers} and KubeRay"
    elif endpoint.role in (RayRole.DASHBOARD, RayRole.SERVE):
        reason = "https-proxy leads to it"
    else:
        reason = "Ray has no TLS for it"
    return endpoint._replace(note=reason, meant_for=callers if closes_all else "")


def _secured(plain: Endpoint, head: Container) -> Endpoint:
    """Return the endpoint of a head's gRPC, with whatever TLS it has."""
    mutual = plain._replace(security=Security.MUTUAL_TLS, login=Login.CERTIFICATE)
    if kinds.cluster_spec(plain.workload)["tlsOptions"]["enabled"].value:
        return mutual._replace(note="KubeRay manages it")
    if uses_tls(head):
        ca = _authority(head.template, head.catalog)
        return mutual._replace(certificate=ca, note="" if ca else "you manage it")
    unknown = plain._replace(security=Security.UNKNOWN, login=Login.UNKNOWN)
    if kinds.is_left_to_openshift_ai(plain.workload):
        return unknown._replace(note="left to OpenShift AI")
    if head.hides("RAY_USE_TLS"):
        return unknown
    return plain._replace(is_guess=not head.shows_all_variables)


def _serve(plain: Endpoint, head: Container) -> Iterator[tuple[Role, int, Endpoint]]:
    """Yield Serve's ports. Any cluster can run Serve, on a port that our policy leaves open."""
    resource = plain.workload
    config, http = serve_config(resource), plain
    declared = {p.name: port_number(p["containerPort"]) for p in head.node["ports"]}
    port = serve_http_port(resource)
    named = {number for name, number in declared.items() if name.startswith("serve-") and number}
    is_started = re.search(
        r"\bserve (?:run|deploy|start)", kinds.job_spec(resource)["entrypoint"].text
    )
    if not (plain.service or named or is_started or port in declared.values()):
        http = http._replace(is_listed=False)
    if path := config["http_options"]["ssl_certfile"].text:
        served = head.read(path) or CertificateFile(Ref("file", "", path), "hidden")
        http = http._replace(security=Security.TLS, certificate=served)
    # The application's own code may give it a certificate.
    yield RayRole.SERVE, port, http._replace(is_guess=not config)
    grpc = port_number(config["grpc_options"]["port"]) or SERVE_GRPC_PORT
    others = named | ({grpc} if config["grpc_options"] else set())
    for number in sorted(others - {port} - ({SERVE_TLS_PORT} if has_https(resource) else set())):
        yield RayRole.SERVE_GRPC if number == grpc else RayRole.SERVE, number, plain


def _authority(template: Node, catalog: Catalog) -> CertificateFile | None:
    """Return the CA that create-cert signs with, and the names that it gives the head."""
    for container in catalog.containers_of(template):
        if container.name == CREATE_CERT.name and kinds.has_mtls(template.resource):
            found = container.read(ca_file(container.node))
            names = container.variable("DNS_NAMES")
            listed = tuple(names.text.split()) if names is not None else ()
            return replace(found, asked_names=listed) if found else None
    return None
