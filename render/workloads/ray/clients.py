"""Workloads annotated as clients of a Ray cluster."""

from dataclasses import dataclass

from render import annotations, codes
from render.connections.labels import Labels
from render.connections.policies import NAMESPACE_LABEL, Network, Peer
from render.context import Context
from render.managed import Owner
from render.manifests.index import Index
from render.manifests.pods import Pod
from render.manifests.resource import Json, Node, Resource
from render.manifests.shapes import LABEL
from render.manifests.target import Target
from render.problems import failure, suggest
from render.used import UsedApp, find_used
from render.workloads.ray.render.mtls import keep_ca_key_private
from render.workloads.ray.spec import auth, kinds
from render.workloads.ray.spec.cluster import variables
from render.workloads.ray.spec.kinds import has_https, has_mtls, selects_existing_cluster
from render.workloads.ray.spec.names import CLIENT_LABEL, JOB_ADDRESS, Names, ray_names

_NO_TOKEN = "tls-render can't tell where clients find the token"


@dataclass(frozen=True, slots=True)
class _Server:
    """The cluster that a client names."""

    names: Names
    namespace: str
    resource: Resource | None  # unless it is rendered where we can't see it
    index: Index  # of its app
    app: UsedApp | None = None  # unless that is this one


def add_client(workload: Resource, request: Node, ctx: Context) -> None:
    """Give a workload's pods a certificate and token for the cluster that `request` names."""
    owner, pods = ctx.managed.take_ownership(workload), ctx.index.editable_pods(workload)
    server = _server(request, owner.namespace, ctx)
    names, target, is_near = server.names, server.resource, server.namespace == owner.namespace
    cluster = owner._replace(kind=names.kind, namespace=server.namespace, name=names.name)
    ctx = ctx.for_client(owner, cluster, server.app)
    labels = {CLIENT_LABEL: names.client_label("" if is_near else server.namespace)}
    with_mtls = has_mtls(target) if target else ctx.settings.ray.mtls
    if not is_near:
        _require_admission(request, pods, labels, cluster, server.index, ctx, mtls=with_mtls)
    secret = revision = None
    if with_mtls:
        for pod in pods:
            keep_ca_key_private(pod, names.ca_secret, ctx.problems)
        secret = Names(owner.kind, owner.name).of("ray-client")
        revision = ctx.issuer.cluster_client(owner, cluster, names.ca_secret, secret)
    else:
        ctx.problems.add(
            codes.PLAINTEXT, request, "tls-render adds no TLS to that cluster, so none here either"
        )
    address = None
    if has_https(target) if target else ctx.settings.ray.https:
        address = f"https://{names.https_service}.{server.namespace}.svc"
    for pod in pods:
        ctx.patch(
            pod,
            pod.all_containers,
            "ray/pod-client",
            labels=labels,
            secret=secret,
            revision=None if pod.is_immutable else revision,
            auth=_token_variables(pod, owner, server, request, ctx),
            job_address=None if _has_own_address(pod, ctx) else address,
        )


def _has_own_address(pod: Pod, ctx: Context) -> bool:
    return any(JOB_ADDRESS in variables(container, ctx.index) for container in pod.all_containers)


def _token_variables(
    pod: Pod, owner: Owner, server: _Server, request: Node, ctx: Context
) -> list[Json]:
    if any(auth.has_own_auth(container, ctx.index) for container in pod.all_containers):
        return []
    if not server.resource:
        return _assumed_variables(server.names, request, ctx)
    if server.namespace != owner.namespace:
        return _distant_variables(server.resource, server.index, owner, request, ctx)
    return _near_variables(server.resource, server.index, request, ctx)


def _near_variables(resource: Resource, index: Index, at: Node, ctx: Context) -> list[Json]:
    """Return what a client needs in order to authenticate as the cluster's own pods do."""
    options = kinds.cluster_spec(resource)["authOptions"]
    if options["mode"].text == "token" and not options["enableK8sTokenAuth"].value:
        secret = auth.token_secret(resource) or auth.kuberay_secret(ray_names(resource))
        return _from_secret(secret, at, ctx)
    copied = auth.head_variables(resource)
    given = variables(kinds.head_container(resource), index)
    elsewhere = given.keys() - {entry["name"] for entry in copied}
    if options["mode"].text == "token" or not elsewhere.isdisjoint(auth.VARIABLES):
        remedy = "Set the RAY_AUTH_ variables here yourself."
        ctx.problems.add(codes.TOKEN_UNMANAGED, at, _NO_TOKEN, remedy)
    return copied


def _distant_variables(
    resource: Resource, index: Index, client: Owner, at: Node, ctx: Context
) -> list[Json]:
    """Return the variables for a client in another namespace, which needs a copy of the token."""
    names, head = ray_names(resource), kinds.head_container(resource)
    holder = index.find("", "Secret", resource.namespace, auth.token_secret(resource))
    cluster = client._replace(kind=names.kind, namespace=resource.namespace, name=names.name)
    has_token = auth.mode_of(head, index) == "token"
    if has_token and holder and annotations.owner_of(holder) == cluster.id:
        secret = Names(client.kind, client.name).of("ray-token")
        ctx.issuer.password(client, secret, auth.TOKEN_KEY, of=cluster)
        return _from_secret(secret, at, ctx)
    if auth.head_declines(resource):
        return [auth.DISABLED]
    if has_token or auth.has_own_auth(head, index):
        message = "that cluster's token is not derived from the seed, and stays in its namespace"
        remedy = "Copy it to this one, and set the RAY_AUTH_ variables here yourself."
        ctx.problems.add(codes.TOKEN_UNMANAGED, at, message, remedy)
    return []


def _assumed_variables(names: Names, at: Node, ctx: Context) -> list[Json]:
    """Return the variables for a cluster that we can't see, if it has these same settings."""
    if ctx.settings.ray.token_auth is False:
        return [auth.DISABLED]
    secret = names.token_secret if ctx.issuer.holds_keys else auth.kuberay_secret(names)
    # Under `auto` an older Ray has no such Secret, and the client's pod would wait for it for ever.
    return _from_secret(secret, at, ctx, is_optional=ctx.settings.ray.token_auth == "auto")


def _from_secret(secret: str, at: Node, ctx: Context, *, is_optional: bool = False) -> list[Json]:
    if not secret:
        remedy = "Set the cluster's authOptions.secretName, or give clients their token yourself."
        ctx.problems.add(codes.TOKEN_UNMANAGED, at, _NO_TOKEN, remedy)
        return []
    source = {"name": secret, "key": auth.TOKEN_KEY} | ({"optional": True} if is_optional else {})
    return [
        {"name": auth.MODE, "value": "token"},
        {"name": auth.TOKEN, "valueFrom": {"secretKeyRef": source}},
    ]


def _server(request: Node, own_namespace: str, ctx: Context) -> _Server:
    kind, namespace, name = _parsed(request)
    namespace, wanted = namespace or own_namespace, [kind] if kind else list(kinds.CLUSTER_SPECS)
    candidates = (ctx.index.find(kinds.GROUP, each, namespace, name) for each in wanted)
    found: list[tuple[UsedApp | None, Resource]] = [
        (None, each) for each in candidates if each and not selects_existing_cluster(each)
    ]
    if not found:
        used = find_used(ctx.used, request, kinds.GROUP, wanted, namespace, name)
        found += (each for each in used if not selects_existing_cluster(each.resource))
    if len(found) > 1:
        rest = name if namespace == own_namespace else f"{namespace}/{name}"
        options = " or ".join(f"{each.kind}/{rest}" for _, each in found)
        raise failure(
            codes.AMBIGUOUS_NAME,
            request,
            f"more than one Ray resource is named {name}",
            f"Write {options}.",
        )
    if not found:
        names = Names(kind or "RayCluster", name)
        message = f"{names.kind} {namespace}/{name} is not in the input"
        if namespace != own_namespace:
            message += " or in an app that this one uses, and only its own settings can admit this"
            remedy = "Check the name, and list the folder of its app in spec.uses."
            raise failure(codes.NOT_IN_INPUT, request, message, remedy)
        ctx.problems.add(
            codes.NOT_IN_INPUT,
            request,
            f"{message}; it must be rendered with the same config and seed",
        )
        return _Server(names, namespace, None, ctx.index)
    [(app, resource)] = found
    if annotations.is_skipped(resource):
        raise failure(
            codes.WRONG_ANNOTATION,
            request,
            f"{resource} has opted out of tls-render",
            "Remove one annotation.",
        )
    # Its keys may have been derived with other settings than those that we see.
    if namespace != own_namespace and resource not in ctx.inputs and not app:
        message = f"{resource} is already rendered, so nothing shows whom it admits"
        raise failure(codes.STALE_OUTPUT, request, message, annotations.OUTERMOST)
    return _Server(Names(resource.kind, name), namespace, resource, (app or ctx).index, app)


def _parsed(request: Node) -> Target:
    target = Target.parse(request.text)
    if target.kind and target.kind not in kinds.CLUSTER_SPECS:
        remedy = suggest(target.kind, kinds.CLUSTER_SPECS)
        raise failure(codes.INVALID_FIELD, request, f"{target.kind} is not a Ray kind", remedy)
    if not LABEL.accepts(target.name) or len(target.name) > 53:
        remedy = "Write [Kind/][namespace/]name."
        raise failure(codes.INVALID_FIELD, request, "must be the name of a Ray resource", remedy)
    return target


def _require_admission(
    at: Node,
    pods: list[Pod],
    labels: Json,
    cluster: Owner,
    index: Index,
    ctx: Context,
    *,
    mtls: bool,
) -> None:
    """Raise unless the cluster's `ray.peers` select every pod, and its issuer can serve them.

    A certificate lets a client in another namespace run code, so the cluster has the say.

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
