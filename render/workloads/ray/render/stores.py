"""What a FeatureStore needs beyond any other client of Ray."""

from render import annotations, codes
from render.context import Context
from render.managed import Owner
from render.manifests.index import Index
from render.manifests.pods import Pod
from render.manifests.resource import Node
from render.workloads.protocol import MadePods
from render.workloads.ray.spec import kinds
from render.workloads.ray.spec.names import CLIENT_LABEL, Names

_CLIENT_HASH = f"{annotations.RAY_CLIENT}-hash"
_CLIENT_VOLUME = "ray-client-tls"


def complete_store(
    store: MadePods, request: Node, cluster: Owner, index: Index | None, ctx: Context
) -> None:
    """Complete pods that are wired as clients. `index` holds the cluster, if we can see it."""
    client = ctx.managed.take_ownership(store.resource)
    is_near = client.namespace == cluster.namespace
    for pod in store.pods:
        if store.reloads:
            revision = _lasting_revision(cluster, index, ctx)
            pod.add({"annotations": {_CLIENT_HASH: revision}}, [], ctx.problems)
        if cluster.kind == "RayCluster":
            _serve_codeflare(pod, client, cluster, ctx)
        if is_near and not pod.takes_labels:  # from further away, ray.peers admits it
            _admit_unlabelled(pod, client, cluster, index, request, ctx)


def _lasting_revision(cluster: Owner, index: Index | None, ctx: Context) -> str:
    """Return a revision that changes with the cluster's CA and token, and not with a renewal.

    Ray's client reads its certificate for each new connection, but its token only once.
    """
    resource = index.find(kinds.GROUP, *cluster.id) if index else None
    path = "template", "metadata", "annotations", annotations.TLS_HASH
    ca = kinds.head_group(resource).at(*path).text if resource else ""
    return annotations.digest(ca, str(ctx.settings.issuer.rekey.get(str(cluster), 0)))


def _serve_codeflare(pod: Pod, client: Owner, cluster: Owner, ctx: Context) -> None:
    """Let CodeFlare's SDK, which Feast uses for a `cluster_name`, connect without the CA's key."""
    if not any(each.name == _CLIENT_VOLUME for each in pod.spec["volumes"]):
        return
    folder, account = f"{cluster.name}-{cluster.namespace}", pod.service_account
    ctx.patch(pod, pod.all_containers, "ray/pod-codeflare", folder=folder)
    if cluster.namespace == client.namespace:  # a right in another is for its owner to grant
        name = Names(client.kind, account).of("ray-reader")
        ctx.managed.emit(
            client, "ray/cluster-reader", name=name, cluster=cluster.name, account=account
        )


def _admit_unlabelled(
    pod: Pod, client: Owner, cluster: Owner, index: Index | None, at: Node, ctx: Context
) -> None:
    """Admit a pod that can't take the client label, by its own, to the ports that clients get."""
    if not index:
        if ctx.settings.ray.network_policy:
            labels = ", ".join(f"{key}: {value}" for key, value in pod.labels.items())
            ctx.problems.add(
                codes.BLOCKED_BY_POLICY,
                at,
                "the operator's pods can't take the label that the cluster's policy admits",
                "List the folder of its app in spec.uses, or add to its ray.peers: "
                f"{{podSelector: {{matchLabels: {{{labels}}}}}}}",
                severity="warning",
            )
        return
    # Without the cluster's own policy, this one would shut everyone else out.
    name = Names(cluster.kind, cluster.name).of("head")
    policy = index.find("networking.k8s.io", "NetworkPolicy", cluster.namespace, name)
    rules = policy["spec"]["ingress"] if policy else ()
    for rule in rules:
        if any(peer.at("podSelector", "matchLabels", CLIENT_LABEL) for peer in rule["from"]):
            ctx.managed.emit(
                client,
                "ray/client-policy",
                name=Names(client.kind, client.name).of("ray-client"),
                head=rule.resource["spec"]["podSelector"].value,
                client=pod.labels,
                ports=rule["ports"].value,
            )
