"""Who calls a Ray cluster: its clients, its own workers, KubeRay, and whoever has its address."""

import re
from collections.abc import Iterator

from render import annotations
from render.connections.addresses import Address
from render.connections.catalog import Catalog, Container
from render.connections.labels import Labels
from render.connections.model import Call, Endpoint, Login, Via
from render.connections.policies import Peer, peer_of
from render.connections.servers import Servers
from render.manifests.containers import Ref
from render.manifests.pods import Pod
from render.manifests.resource import Node, Resource
from render.manifests.target import Target
from render.workloads.ray.model import accounts, client_commands, token_callers, token_senders
from render.workloads.ray.model.endpoints import RayRole, ray_container, uses_tls
from render.workloads.ray.spec import kinds
from render.workloads.ray.spec.auth import (
    TOKEN,
    TOKEN_KEY,
    TOKEN_PATH,
    asks_for_token,
)
from render.workloads.ray.spec.cluster import KUBERAY_CONTAINERS
from render.workloads.ray.spec.commands import SERVE_ADDRESS, yields_to_job_address
from render.workloads.ray.spec.kinds import (
    has_submitter_pod,
    is_operator,
)
from render.workloads.ray.spec.names import (
    CLIENT_LABEL,
    JOB_ADDRESS,
    ray_names,
)
from render.workloads.ray.spec.rbac import takes_accounts

COMPONENT = "app.kubernetes.io/component"
_OPERATOR_LABEL = f"{COMPONENT}=kuberay-operator"
OWN_LABELS = ("ray.io/", annotations.PREFIX, "job-name=", _OPERATOR_LABEL)
_RUNS_RAY = re.compile(r"RAY_\w*ADDRESS$|\bray (?:start|status|health-check)\b|\bray\.init\b")
_DIALS_AS_TOLD = re.compile(
    rf"^(?:curl|wget|serve) |requests\.|httpx\.|urlopen|{SERVE_ADDRESS}|{JOB_ADDRESS}"
)
_USUAL_OPERATOR = Peer(
    None, Labels({COMPONENT: "kuberay-operator"}, is_partial=True, never=OWN_LABELS)
)


def calls(catalog: Catalog, servers: Servers) -> Iterator[Call]:
    """Yield the calls to Ray that no Service's address in the input shows."""
    yield from _of_clients(catalog, servers)
    resources = catalog.index.of_kind(kinds.GROUP, *kinds.CLUSTER_SPECS)
    operators = list(filter(is_operator, catalog.pods)) if resources else []
    for resource in resources:
        yield from _of_workers(resource, servers)
        yield from token_callers.within_pods(resource, servers)
        if resource.kind != "RayCluster" and (dashboard := _dashboard_for(resource, servers)):
            for call in _of_operators(resource, dashboard, operators, catalog):
                yield token_senders.of_kuberay(call, resource, catalog)
            yield from _of_submitter(resource, dashboard, catalog)


def settings_of(container: Container) -> list[Node]:
    """Return a head's entrypoint and Serve config, whose programs are taken to run there."""
    resource = container.node.resource
    is_head = container.node.path[-5:] == ("headGroupSpec", "template", "spec", "containers", 0)
    if not is_head or not kinds.is_ray(resource):
        return []
    job = kinds.job_spec(resource)
    return [job["entrypoint"], job["runtimeEnvYAML"], resource["spec"]["serveConfigV2"]]


def overrides(address: Address, container: Container) -> bool:
    """Say whether RAY_API_SERVER_ADDRESS stands in for an address, or repeats it."""
    if not (chosen := container.value_of(JOB_ADDRESS)):
        return False
    if address.purpose == SERVE_ADDRESS:
        return container.value_of(SERVE_ADDRESS) == chosen
    # ray.init() still follows RAY_ADDRESS, but takes no URL.
    return yields_to_job_address(address) and address.uses_tls is not None


def with_client_settings(call: Call, address: Address, container: Container) -> Call:
    """Complete a call with the TLS and the token that Ray's clients take from variables."""
    if not (server := call.server):
        return call
    if server.role in (RayRole.CLUSTER_TRAFFIC, RayRole.GCS):
        is_own = server.workload is call.client and server.is_encrypted and not server.certificate
        if uses_tls(container) or is_own:
            return _with_certificates(call._replace(uses_tls=True), container)
        # A bare address may be for a script that only waits for the port to open.
        if address.scheme == "ray" or _RUNS_RAY.search(address.purpose):
            is_sure = container.shows_all_variables and not container.hides("RAY_USE_TLS")
            lacks = Login.CERTIFICATE if server.login == Login.CERTIFICATE else None
            call = call._replace(uses_tls=False if is_sure else None, lacks=lacks)
    if server.role is RayRole.DASHBOARD_HTTPS and address.purpose == JOB_ADDRESS:
        call = client_commands.with_ca(call, container)
    if server.role is RayRole.DASHBOARD and container.value_of(JOB_ADDRESS).startswith("https:"):
        # The program may hand this address to Ray's client, which then takes the HTTPS one.
        is_dialled = (
            address.only_connects or address.uses_tls or _DIALS_AS_TOLD.search(address.purpose)
        )
        call = call._replace(is_guess=call.is_guess or not is_dialled)
    if not _asks_for_token(call, server, container.catalog) or token_callers.is_public(
        address.path
    ):
        return call
    if server.workload is call.client:
        return token_callers.of_sidecar(call, address, container)
    if takes_accounts(server.workload) and not _is_submitter(container):
        return accounts.with_account(call, server.workload, container)
    is_given = _is_submitter(container) and token_senders.has_auth_options(server.workload)
    if not is_given and _lacks_token(container, server):
        call = call._replace(lacks=Login.TOKEN)
    return call


def _asks_for_token(call: Call, server: Endpoint, catalog: Catalog) -> bool:
    """Say whether a call needs the token. Ray's gRPC asks for it once the handshake is done."""
    if server.login == Login.CERTIFICATE and call.uses_tls and server.workload is not call.client:
        return asks_for_token(ray_container(server.workload, 0, catalog).node, catalog.index)
    return server.login == Login.TOKEN


def _is_submitter(container: Container) -> bool:
    """Say whether a container submits a job to a cluster that the job selects."""
    resource = container.node.resource
    if not kinds.is_ray(resource) or not kinds.selects_existing_cluster(resource):
        return False
    return container.node.path == kinds.submitter_container(kinds.job_spec(resource)).path


def _lacks_token(container: Container, server: Endpoint) -> bool:
    """Say whether a container surely has no token, or another than the server's."""
    variables, catalog = container.variables, container.catalog
    if TOKEN not in variables and TOKEN_PATH not in variables:
        return container.shows_all_variables
    head = ray_container(server.workload, 0, catalog)
    secret = kinds.cluster_spec(server.workload)["authOptions"]["secretName"].text
    wanted = Ref("Secret", catalog.index.namespace_of(server.workload), secret, TOKEN_KEY)
    tokens = {_token(container.secret_of(TOKEN), catalog)}
    tokens.add(_token(head.secret_of(TOKEN) or wanted, catalog))
    return len(tokens - {b""}) > 1


def _token(ref: Ref | None, catalog: Catalog) -> bytes:
    holder = catalog.holder(ref) if ref else None
    return holder.file(ref.key).strip() if ref and holder else b""


def _with_certificates(call: Call, container: Container) -> Call:
    ca, own = (container.value_of(f"RAY_TLS_{name}_CERT") for name in ("CA", "SERVER"))
    return call._replace(anchors=container.read(ca), certificate=container.read(own))


def _of_clients(catalog: Catalog, servers: Servers) -> Iterator[Call]:
    """Yield the calls of the pods that carry our client label."""
    namespace_of = catalog.index.namespace_of
    labelled = [
        (container, label)
        for pod in catalog.pods
        if (label := pod.label(CLIENT_LABEL))
        for container in catalog.containers_of(pod.template)
    ]
    near, far = {}, {}
    for each in servers.endpoints if labelled else ():
        if each.role is RayRole.CLUSTER_TRAFFIC:
            namespace, names = namespace_of(each.workload), ray_names(each.workload)
            near[namespace, names.client_label()] = far[names.client_label(namespace)] = each
    for container, label in labelled:
        yield from client_commands.calls_by_lookup(container, servers)
        server = near.get((namespace_of(label.resource), label.text)) or far.get(label.text)
        target = Target.parse(label.resource.annotation(annotations.RAY_CLIENT).text)
        host = server.service if server else f"{target.name or label.text[:-9]}-head-svc"
        if target.namespace not in ("", namespace_of(label.resource)):
            host += f".{target.namespace}.svc"
        ca, port = container.variable("RAY_TLS_CA_CERT"), server.port if server else None
        call = Call(ca or label, host, port, uses_tls(container), server, source=container.peer)
        call = _with_certificates(call._replace(server_name=""), container)
        # Each of a client's containers is wired, whether or not it calls Ray.
        call = token_senders.of_program(call, container.node, catalog, is_sure=False)
        if container.variable("RAY_USE_TLS") is None and container.value_of("RAY_TLS_CA_CERT"):
            continue  # it has that CA for the job API alone
        if server and call.uses_tls and takes_accounts(server.workload):
            call = accounts.with_account(call, server.workload, container)
        if ca is not None or call.findings:
            yield call


def _endpoint(resource: Resource | None, role: RayRole, servers: Servers) -> Endpoint | None:
    return next((e for e in servers.of(resource) if e.role is role), None) if resource else None


def _unasked(at: Node, caller: str, source: Peer, server: Endpoint) -> Call:
    call = Call(at, server.service, server.port, server.is_encrypted, server, via=Via.OPERATOR)
    return call._replace(source=source, caller=caller, server_name="")


def _of_workers(resource: Resource, servers: Servers) -> Iterator[Call]:
    """Yield each worker group's call to the GCS, and those of helpers that the GCS refuses."""
    if not (gcs := _endpoint(resource, RayRole.GCS, servers)):
        return
    catalog, spec = servers.catalog, kinds.cluster_spec(resource)
    for group, pod in zip(kinds.ray_groups(resource), catalog.pods_of[resource], strict=False):
        call = _unasked(group, "each worker", peer_of(pod, catalog.index), gcs)
        helpers = [each for each in pod.all_containers if each.name in KUBERAY_CONTAINERS]
        if group.key != "headGroupSpec":
            yield token_senders.of_program(call, pod.main_container, catalog)
        elif spec["enableInTreeAutoscaling"].value is True:
            helpers.append(spec["autoscalerOptions"])
        for helper in helpers:
            caller = helper.name or "the autoscaler"
            own = call._replace(caller=caller, server=gcs._replace(pods=()))
            if (marked := token_senders.of_program(own, helper, catalog)).findings:
                yield marked


def _dashboard_for(resource: Resource, servers: Servers) -> Endpoint | None:
    """Return the dashboard of a resource's own cluster, or of the one that it selects."""
    if not kinds.selects_existing_cluster(resource):
        return _endpoint(resource, RayRole.DASHBOARD, servers)
    index, name = servers.catalog.index, kinds.selected_cluster(resource)
    cluster = index.find(kinds.GROUP, "RayCluster", index.namespace_of(resource), name.text)
    return _endpoint(cluster, RayRole.DASHBOARD, servers)


def _of_operators(
    resource: Resource, dashboard: Endpoint, operators: list[Pod], catalog: Catalog
) -> Iterator[Call]:
    if not operators:
        yield _unasked(resource["spec"], "KubeRay's operator", _USUAL_OPERATOR, dashboard)
    for pod in operators:
        line = " ".join(str(word.value) for word in pod.main_container["args"])
        watched = re.search(r"-watch-namespace[ =]([a-z0-9,-]+)", line)
        is_watched = not watched or catalog.index.namespace_of(resource) in watched[1].split(",")
        # With this flag it calls through the API server.
        if is_watched and not re.search(r"-use-kubernetes-proxy(?!=false)", line):
            labels = pod.template["metadata"]["labels"]
            yield _unasked(labels, "KubeRay's operator", peer_of(pod, catalog.index), dashboard)


def _of_submitter(resource: Resource, dashboard: Endpoint, catalog: Catalog) -> Iterator[Call]:
    job = kinds.job_spec(resource)
    # A policy can't know another job's submitter by a random name, as its render has said.
    if has_submitter_pod(job):
        pod = kinds.submitter_pod(resource)
        if not kinds.has_named_submitter(resource) and dashboard.workload is not resource:
            dashboard = dashboard._replace(pods=())
        call = _unasked(job, "its submitter", peer_of(pod, catalog.index), dashboard)
        call = token_senders.of_submitter(call, job, catalog)
        if dashboard.pods or call.findings:
            yield call
