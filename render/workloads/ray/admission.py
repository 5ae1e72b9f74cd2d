"""Clients in other namespaces. A certificate lets them run code, so the cluster has the say."""

from render import codes
from render.connections.labels import Labels
from render.connections.policies import NAMESPACE_LABEL, Network, Peer
from render.context import Context
from render.managed import Owner
from render.manifests.index import Index
from render.manifests.pods import Pod
from render.manifests.resource import Json, Node
from render.problems import failure


def require_admission(
    at: Node,
    pods: list[Pod],
    labels: Json,
    cluster: Owner,
    index: Index,
    ctx: Context,
    *,
    mtls: bool,
) -> None:
    """Raises unless the cluster's `ray.peers` select every pod, and its issuer can serve them.

    `labels` are those that the pods will get. `index` and the settings of `ctx` are the cluster's.
    """
    if mtls and not ctx.issuer.holds_keys:
        raise failure(
            codes.MISSING_CREDENTIAL,
            at,
            f"cert-manager can't sign for this namespace: the CA of {cluster} is an Issuer of its "
            "own, since anyone could ask a ClusterIssuer for a certificate that runs code there",
            f"Move this workload to {cluster.namespace}, or give that app the local issuer.",
        )
    namespace = at.resource.namespace
    # The cluster's own app is the first to say what labels a namespace has.
    defined = (each.find("", "Namespace", "", namespace) for each in (ctx.index, index))
    network = Network(Index(None, index.pods, filter(None, defined)))
    peers = ctx.settings.at["ray"]["peers"]
    answers = {
        network.is_among(Peer(namespace, Labels(pod.labels | labels)), peers, cluster.namespace)
        for pod in pods
    }
    if answers <= {True}:
        return
    peer = f"{{namespaceSelector: {{matchLabels: {{{NAMESPACE_LABEL}: {namespace}}}}}}}"
    message = f"{cluster} does not admit this workload, which is in another namespace"
    if False not in answers:
        message += ": no input shows that its ray.peers select these pods"
    file = peers.resource.origin.source.name or "its config"
    raise failure(codes.BLOCKED_BY_POLICY, at, message, f"In {file}, add to its ray.peers: {peer}")
