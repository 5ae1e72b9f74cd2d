"""What a change to a Ray resource does to its running pods, its token and Serve's callers.

A NetworkPolicy acts at once, on the pods that run. The proxy of `ray.https` comes only with new
pods, and a RayService's Serve Service gains its port only when the new cluster takes over.
"""

from collections.abc import Iterator

from render import annotations
from render.connections.model import Endpoint, Opening, Role
from render.connections.survey import Connections
from render.identity import ResourceId
from render.manifests.resource import Json, Node, Resource
from render.workloads.changes import (
    NEXT_RUN,
    RESTARTS,
    AppState,
    Consequence,
    Effect,
    manual_restart,
)
from render.workloads.ray.model.endpoints import RayRole, peers_at
from render.workloads.ray.spec import kinds
from render.workloads.ray.spec.kinds import has_https, insists_on_https
from render.workloads.ray.spec.names import CLIENT_LABEL, ray_names
from render.workloads.ray.spec.ports import serve_http_port
from render.workloads.ray.spec.rbac import takes_accounts
from render.workloads.ray.spec.sidecars import SERVE_TLS_PORT

# KubeRay applies these to a running cluster.
_SCALING = ("replicas", "minReplicas", "maxReplicas", "scaleStrategy", "suspend")
_SERVE_ROLES = (RayRole.SERVE, RayRole.SERVE_GRPC)
_TOO_EARLY: dict[Role, str] = {  # the remedy for a call to a proxy that no running pod has yet
    RayRole.SERVE_HTTPS: (
        "Leave the caller on the plain port in this sync, with a NetworkPolicy of your own that "
        "admits it there. Move it in a later sync."
    ),
    RayRole.DASHBOARD_HTTPS: (
        "Sync when it can do without the job API for that long. Until then, set ray.https: false."
    ),
}


def consequences(old: AppState, new: AppState) -> Iterator[Consequence]:
    """Name the ports that close or change their CA, and callers that move too early."""
    yield from _other_certificates(old, new)
    yield from _closed_dashboards(old, new)
    yield from _other_tokens(old, new)
    before, index = _plain_ports(old), new.connections.catalog.index
    for key, plain in _plain_ports(new).items():
        earlier = before.get(key)
        if not earlier or not earlier.is_listed or not insists_on_https(plain.workload):
            continue
        if _closes(earlier, old.connections, plain, new.connections):
            yield _closed(key[0], plain, has_proxy=has_https(earlier.workload))
    early: dict[Consequence, None] = {}  # each container of a client makes the call
    for call in new.calls:
        server = call.server
        if server and server.role in _TOO_EARLY:
            running = old.connections.catalog.index.find(*index.key(server.workload))
            if running and not has_https(running) and _is_outage(server):
                message = f"calls {server}, which answers only {_when_served(server)}"
                remedy = _TOO_EARLY[server.role]
                early[Consequence(index.id_of(call.client), message, remedy, cuts_off=True)] = None
    yield from early


def _is_outage(proxy: Endpoint) -> bool:
    """Say whether a new proxy's callers wait for longer than the restart that `diff` names."""
    return proxy.role is RayRole.SERVE_HTTPS or not _is_recreated(proxy.workload)


def _other_tokens(old: AppState, new: AppState) -> Iterator[Consequence]:
    """Name each client that changes its kind of token before its cluster's pods do."""
    index = new.connections.catalog.index
    clients = (call for call in new.calls if call.client.annotation(annotations.RAY_CLIENT))
    for client, cluster in {(c.client, c.server.workload): None for c in clients if c.server}:
        running = old.connections.catalog.index.find(*index.key(cluster))
        if not running or not kinds.is_ray(cluster) or _is_recreated(cluster):
            continue
        if (is_own := takes_accounts(cluster)) != takes_accounts(running):
            token = "its ServiceAccount's token" if is_own else "no ServiceAccount's token"
            yield Consequence(
                index.id_of(client),
                f"sends {token}, so {cluster} refuses it until the cluster's pods are replaced",
                "Delete those pods right after the sync.",
                cuts_off=True,
            )


def _is_recreated(resource: Resource) -> bool:
    return resource["spec"]["upgradeStrategy"]["type"].text == "Recreate"


def _closed_dashboards(old: AppState, new: AppState) -> Iterator[Consequence]:
    """Name each plain dashboard that closes to `ray.peers`, whose callers no input need show."""
    earlier, index = old.catalog.index, new.catalog.index
    for plain in (each for each in new.endpoints if each.role is RayRole.DASHBOARD):
        running = earlier.find(*index.key(plain.workload))
        if not running or has_https(running) or not has_https(plain.workload):
            continue
        kept = [each.value for each in peers_at(plain.workload, plain.target_port, index)]
        lost = (e for e in peers_at(running, plain.target_port, earlier) if e.value not in kept)
        if any(map(_is_of_ray_peers, lost)):
            service = ray_names(plain.workload).https_service
            yield Consequence(
                index.id_of(plain.workload),
                f"port {plain.port} closes at once to ray.peers, and HTTPS on port 443 of Service "
                f"{service} answers only {_when_served(plain)}",
                f"First admit them to port {plain.port} in a NetworkPolicy of your own. When HTTPS "
                "answers, move them to it, and remove that policy. Or set ray.https: false.",
                cuts_off=True,
            )


def _is_of_ray_peers(peer: Node) -> bool:
    """Say whether a peer of our policy came from `ray.peers`, which share the clients' rule."""
    beside = peer.resource.at(peer.path[:-1])
    clients = [each.path for each in beside if each["podSelector"]["matchLabels"][CLIENT_LABEL]]
    return bool(clients) and peer.path not in clients


def _other_certificates(old: AppState, new: AppState) -> Iterator[Consequence]:
    """Name each Serve Service that changes between the pod's certificate and the issuer's."""
    before = _presents_issued(old)
    for (owner, host), is_issued in _presents_issued(new).items():
        if before.get((owner, host), is_issued) != is_issued:
            was, now = ("cluster's", "issuer's") if is_issued else ("issuer's", "cluster's")
            message = (
                f"its new pods answer for {host} under the {now} CA, so a caller that trusts only "
                f"the {was} is refused"
            )
            remedy = "First have those callers trust both CAs."
            if is_issued:
                remedy += " Or keep the pod's certificate, with ray.httpsCertificate: pod."
            yield Consequence(owner, message, remedy, cuts_off=True)


def _presents_issued(side: AppState) -> dict[tuple[ResourceId, str], bool]:
    found, id_of = {}, side.connections.catalog.index.id_of
    for each in (each for each in side.endpoints if each.role is RayRole.SERVE_HTTPS):
        owner = id_of(each.workload)
        host = f"{each.service}.{owner.namespace}.svc"
        found[owner, host] = each.certificate_for(host) is not each.certificate
    return found


def _plain_ports(side: AppState) -> dict[tuple[ResourceId, int | None], Endpoint]:
    id_of = side.connections.catalog.index.id_of
    found = (each for each in side.endpoints if each.role in _SERVE_ROLES)
    return {(id_of(each.workload), each.target_port): each for each in found}


def _closes(earlier: Endpoint, old: Connections, plain: Endpoint, new: Connections) -> bool:
    """Say whether a port that was open to anyone closes, with no rule of the user's for it."""
    if old.exposure(earlier).policies or not new.exposure(plain).policies:
        return False
    exposures = (new.exposure(plain._replace(pods=(pod,))) for pod in plain.pods)
    return not all(any(map(_is_for_the_port, each.openings)) for each in exposures)


def _is_for_the_port(opening: Opening) -> bool:
    """Say whether the user wrote a rule for this port. One for every port has another purpose."""
    policy = opening.at.resource
    rule = policy.at(opening.at.path[:3])  # spec.ingress[N]
    return not annotations.is_ours(policy) and bool(rule["ports"].value)


def _closed(owner: ResourceId, plain: Endpoint, *, has_proxy: bool) -> Consequence:
    closes = f"port {plain.port} closes at once to the callers of {plain.title}"
    admit = (
        f"First admit them to port {plain.port} in a NetworkPolicy of your own. Then turn "
        "ray.https on."
    )
    if plain.port != serve_http_port(plain.workload):
        message = f"{closes}, for good: ray.https has no TLS port for it"
        remedy = f"{admit} Keep that policy for as long as they call."
    elif has_proxy:
        message = closes
        remedy = f"First move them to HTTPS on port {SERVE_TLS_PORT}, in a sync of its own."
    else:
        message = f"{closes}, and HTTPS on port {SERVE_TLS_PORT} answers only {_when_served(plain)}"
        remedy = (
            f"{admit} When port {SERVE_TLS_PORT} answers, move the callers to it. Last, take port "
            f"{plain.port} out of your policy."
        )
    return Consequence(owner, message, remedy, cuts_off=True)


def _when_served(endpoint: Endpoint) -> str:
    resource = endpoint.workload
    if resource.kind == "RayService" and resource["spec"]["upgradeStrategy"]["type"].text != "None":
        return "once the new cluster takes over"
    if resource.kind.endswith("Job"):
        return "from the job's next run"
    return "once the cluster's pods are replaced"


def effect_of(old: Resource, new: Resource) -> Effect | None:
    """Say what happens to running pods. KubeRay replaces none unless `upgradeStrategy` asks."""
    if _pods_of(old) == _pods_of(new):
        return None
    if new.kind.endswith("Job"):
        return NEXT_RUN
    strategy = new["spec"]["upgradeStrategy"]["type"].text
    if new.kind == "RayService" and strategy != "None":
        return Effect("rolls out a new cluster", restarts=True)
    if strategy == "Recreate":
        return RESTARTS
    if new.kind == "RayCluster" and _only_gains_groups(old, new):
        return None
    return manual_restart(ray_names(new).selector)


def _only_gains_groups(old: Resource, new: Resource) -> bool:
    """Say whether a change only adds groups, whose pods KubeRay starts beside those that run."""
    (before, shared), (after, still) = _pods_of(old), _pods_of(new)
    return shared == still and all(group in after for group in before)


def _pods_of(resource: Resource) -> tuple[list[Json], list[object]]:
    spec: Json = kinds.cluster_spec(resource).mapping
    groups = [group.mapping | dict.fromkeys(_SCALING) for group in kinds.ray_groups(resource)]
    return groups, [spec.get(key) for key in ("autoscalerOptions", "authOptions")]


def rekey_commands(resource: Resource) -> list[str]:
    """Return the commands that delete KubeRay's token Secret, which KubeRay then makes anew."""
    options = kinds.cluster_spec(resource)["authOptions"]
    is_users_own = options["secretName"].text or options["enableK8sTokenAuth"].value
    if not options or options["mode"].text == "disabled" or is_users_own:
        return []
    if resource.kind == "RayCronJob" or not resource.name:
        return []  # each run gets a new cluster, with a new token
    kubectl = f"kubectl -n {resource.namespace}"
    if resource.kind == "RayCluster":
        return [f"{kubectl} delete secret -l ray.io/cluster={resource.name}"]
    origin = f"ray.io/originated-from-crd={resource.kind},ray.io/originated-from-cr-name"
    return [
        f"{kubectl} get rayclusters -l {origin}={resource.name} -o name | cut -d/ -f2"
        f" | xargs -r -I NAME {kubectl} delete secret -l ray.io/cluster=NAME"
    ]
