"""Workloads annotated as clients of a Ray cluster."""

from dataclasses import dataclass

from render import annotations, codes
from render.config.per_resource import settings_for
from render.config.settings import RaySettings
from render.connections.catalog import Catalog, Container
from render.connections.labels import Labels
from render.connections.policies import NAMESPACE_LABEL, Network, Peer
from render.context import Context
from render.issuers.base import Anchor, service_names
from render.managed import Owner
from render.manifests.index import Index
from render.manifests.pods import Pod
from render.manifests.resource import Json, Node, Resource
from render.manifests.shapes import LABEL
from render.manifests.target import Target
from render.problems import failure, suggest
from render.used import UsedApp, find_used
from render.workloads.protocol import ExtraCA, MadePods
from render.workloads.ray.client_addresses import address_variables
from render.workloads.ray.client_tokens import token_variables
from render.workloads.ray.https_callers import https_anchors, job_service
from render.workloads.ray.render.accounts import bind_client
from render.workloads.ray.render.hosts import told_names
from render.workloads.ray.render.mtls import keep_ca_key_private
from render.workloads.ray.render.stores import complete_store
from render.workloads.ray.spec import auth, kinds
from render.workloads.ray.spec.kinds import has_https, has_mtls, selects_existing_cluster
from render.workloads.ray.spec.names import CLIENT_LABEL, Names
from render.workloads.ray.spec.rbac import takes_accounts

_CANT_CROSS = (
    "ray:// can't cross namespaces under cert-manager: the CA of {} is an Issuer of its own, "
    "since anyone could ask a ClusterIssuer for a certificate that runs code"
)
_IF_PLAIN = (
    "List the folder of its app in spec.uses. Or, if that cluster gets no HTTPS, set "
    "ray.https: false for it here."
)


@dataclass(frozen=True, slots=True)
class _Server:
    """The cluster that a client names."""

    names: Names
    namespace: str
    resource: Resource | None  # unless it is rendered where we can't see it
    index: Index  # of its app
    app: UsedApp | None = None  # unless that is this one


def add_clients(ctx: Context) -> list[ExtraCA]:
    """Wire each annotated workload, and return the CAs that its HTTPS calls need."""
    requests, needed = list(ctx.requests(annotations.RAY_CLIENT)), list[ExtraCA]()
    if not requests:
        return needed
    catalog = Catalog(ctx.index)
    for workload, request in requests:
        with ctx.problems.collect():
            if pods := ctx.index.editable_pods(workload):  # a store has none yet
                owner = ctx.managed.take_ownership(workload)
                server = _server(request, owner.namespace, ctx)
                needed += _add_client(owner, request, server, pods, catalog, ctx)
    return needed


def add_store(store: MadePods, request: Node, ctx: Context) -> None:
    """Wire the pods of a FeatureStore, which dial `ray://` and never the job API."""
    owner = ctx.managed.take_ownership(store.resource)
    server = _server(request, owner.namespace, ctx)
    for pod in store.pods:
        pod.make_editable()
        pod.is_immutable = store.reloads  # so that it gets no hash of the certificate
    _add_client(owner, request, server, store.pods, None, ctx)
    cluster = owner._replace(
        kind=server.names.kind, namespace=server.namespace, name=server.names.name
    )
    index = server.index if server.resource else None
    complete_store(store, request, cluster, index, ctx.for_client(owner, cluster, server.app))


def _add_client(
    owner: Owner,
    request: Node,
    server: _Server,
    pods: list[Pod],
    catalog: Catalog | None,
    ctx: Context,
) -> list[ExtraCA]:
    """Give pods a certificate and token. With a `catalog` they get the job API's address too."""
    names, target, is_near = server.names, server.resource, server.namespace == owner.namespace
    cluster = owner._replace(kind=names.kind, namespace=server.namespace, name=names.name)
    ctx = ctx.for_client(owner, cluster, server.app)
    labels = {CLIENT_LABEL: names.client_label("" if is_near else server.namespace)}
    if not is_near:
        _require_admission(request, pods, labels, cluster, server.index, ctx)
    secret = revision = None
    anchors: list[Anchor] = []
    with_https = has_https(target) if target else _assumes_https(ctx.settings.ray)
    if not (has_mtls(target) if target else ctx.settings.ray.mtls):
        ctx.problems.add(
            codes.PLAINTEXT, request, "tls-render adds no TLS to that cluster, so none here either"
        )
    elif target and not is_near and not ctx.issuer.holds_keys:
        if not catalog:
            remedy = f"Feast dials only ray://, so move this store to {server.namespace}."
            raise failure(codes.MISSING_CREDENTIAL, request, _CANT_CROSS.format(target), remedy)
        anchors = _wire_for_jobs_only(pods, owner, target, request, ctx)
    else:
        for pod in pods:
            keep_ca_key_private(pod, names.ca_secret, ctx.problems)
        secret = Names(owner.kind, owner.name).of("ray-client")
        revision = ctx.issuer.cluster_client(owner, cluster, names.ca_secret, secret)
        anchors = [Anchor("Secret", secret, "ca.crt")] if with_https else []

    service = job_service(target, owner.namespace) if target else names.https_service
    address, hosts = f"https://{service}.{server.namespace}.svc", _hosts(server, is_near, ctx)
    accounts = set()
    for pod in pods:
        token: list[Json] = []
        has_own = any(auth.has_own_auth(each, ctx.index) for each in pod.all_containers)
        if not has_own and target and takes_accounts(target):
            ctx.patch(pod, pod.all_containers, "ray/pod-account")
            accounts.add(pod.service_account)
        elif not has_own:
            token = token_variables(owner, cluster, target, server.index, request, ctx)
        for node in pod.all_containers:
            addresses: Json = {"job_address": None, "serve_address": None}
            if with_https and catalog:
                container = Container(node, pod.template, catalog)
                addresses = address_variables(container, address, hosts, ctx.problems)
            ctx.patch(
                pod,
                [node],
                "ray/pod-client",
                labels=labels,
                secret=secret,
                revision=None if pod.is_immutable else revision,
                auth=token,
                **addresses,
            )
    if accounts:
        bind_client(owner, accounts, cluster, server.app.index if server.app else None, ctx)
    return [ExtraCA(request.resource, each) for each in anchors]


def _wire_for_jobs_only(
    pods: list[Pod], client: Owner, cluster: Resource, at: Node, ctx: Context
) -> list[Anchor]:
    """Give the job API's CA to a client that cert-manager can't sign for, and return that CA."""
    if not takes_accounts(cluster):
        remedy = (
            "To submit jobs from here as this workload's ServiceAccount, set authOptions: {mode: "
            "token, enableK8sTokenAuth: true} on the cluster."
        )
        if cluster.kind != "RayCluster":
            remedy = (
                "Only a RayCluster with enableK8sTokenAuth takes jobs from other namespaces. To "
                f"call Serve, use {annotations.CALLS} instead."
            )
        remedy += f" For ray://, move this workload to {cluster.namespace}."
        raise failure(codes.MISSING_CREDENTIAL, at, _CANT_CROSS.format(cluster), remedy)
    if not has_https(cluster):
        message = "sends its ServiceAccount's token in the clear, since that cluster has no HTTPS"
        remedy = "Turn ray.https on for that cluster."
        if ctx.settings.ray.https:
            remedy = "Fix what keeps ray.https off there, which that cluster's own findings name."
        ctx.problems.add(codes.PLAINTEXT, at, message, remedy)
        return []
    service, name = job_service(cluster, client.namespace), Names(client.kind, client.name)
    [anchor] = https_anchors(cluster, service, client, name.of("ray-ca"), at, ctx)
    for pod in pods:
        ctx.patch(pod, pod.all_containers, "ray/pod-job-ca", ca=anchor.context)
    return [anchor]


def _assumes_https(ray: RaySettings) -> bool:
    """Say whether a cluster that we can't see has HTTPS, if its Ray has tokens."""
    return ray.https is True or (ray.https == "auto" and ray.mtls and ray.token_auth is not False)


def _hosts(server: _Server, is_near: bool, ctx: Context) -> set[str]:
    """Return the names by which a client dials its cluster."""
    services = f"{server.names.name}-head-svc", server.names.https_service
    domain = ctx.settings.cluster_domain
    hosts = {name for each in services for name in service_names(each, server.namespace, domain)}
    if server.resource:
        hosts.update(told_names(kinds.head_group(server.resource), server.index))
    return {host for host in hosts if is_near or "." in host}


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
        remedy = ""
        if (ray := settings_for(ctx.settings, names.kind, namespace, name).ray).https == "auto":
            remedy = _IF_PLAIN if _assumes_https(ray) else ""
        message += "; it must be rendered with the same config and seed"
        ctx.problems.add(codes.NOT_IN_INPUT, request, message, remedy)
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
    at: Node, pods: list[Pod], labels: Json, cluster: Owner, index: Index, ctx: Context
) -> None:
    """Raise unless the cluster's `ray.peers` select every pod.

    A certificate or a RoleBinding lets such a client run code, so the cluster has the say.

    `labels` are those that the pods will get. `index` and the settings of `ctx` are the cluster's.
    """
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
    remedy = f"In {file}, add to its ray.peers: {peer}"
    if cluster.kind == "RayService":
        remedy += f"\n  To call only Serve, use {annotations.CALLS} instead."
    raise failure(codes.BLOCKED_BY_POLICY, at, message, remedy)
