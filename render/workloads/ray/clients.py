"""Workloads annotated as clients of a Ray cluster."""

from render import annotations
from render.context import Context
from render.manifests.pods import Pod
from render.manifests.resource import Json, Node, Resource
from render.problems import failure, suggest
from render.shapes import LABEL
from render.workloads.ray import auth, kinds
from render.workloads.ray.kinds import selects_existing_cluster
from render.workloads.ray.mtls import keep_ca_key_private
from render.workloads.ray.names import CLIENT_LABEL, Names
from render.workloads.ray.wiring import has_mtls


def add_client(workload: Resource, request: Node, ctx: Context) -> None:
    """Give a workload's pods a certificate and token for the cluster that `request` names."""
    owner, pods = ctx.managed.take_ownership(workload), ctx.index.editable_pods(workload)
    names, target = _target(request, owner.namespace, ctx)
    secret = revision = None
    if has_mtls(target) if target else ctx.settings.ray.mtls:
        for pod in pods:
            keep_ca_key_private(pod, names.ca_secret, ctx.problems)
        secret = Names(owner.kind, owner.name).of("ray-client")
        cluster = owner._replace(kind=names.kind, name=names.name)
        revision = ctx.issuer.cluster_client(owner, cluster, names.ca_secret, secret)
    else:
        ctx.problems.warn(
            request, "tls-render adds no TLS to that cluster, so none here either", code="plaintext"
        )
    for pod in pods:
        ctx.patch(
            pod,
            pod.all_containers,
            "ray/pod-client",
            labels={CLIENT_LABEL: names.of()},
            secret=secret,
            revision=None if pod.is_immutable else revision,
            auth=_token_variables(pod, names, target, request, ctx),
        )


def _token_variables(
    pod: Pod, names: Names, target: Resource | None, request: Node, ctx: Context
) -> list[Json]:
    if any(auth.has_own_auth(container, ctx.index) for container in pod.all_containers):
        return []
    if target:
        return auth.client_variables(target, request, ctx)
    return auth.assumed_client_variables(names, request, ctx)


def _target(request: Node, namespace: str, ctx: Context) -> tuple[Names, Resource | None]:
    kind, _, name = request.text.rpartition("/")
    if kind and kind not in kinds.CLUSTER_SPECS:
        remedy = "Write name or Kind/name, in the same namespace. "
        remedy += suggest(kind, kinds.CLUSTER_SPECS)
        raise failure(request, f"{kind} is not a Ray kind", remedy)
    if not LABEL.accepts(name) or len(name) > 53:
        raise failure(request, "must be the name of a Ray resource")
    wanted = [kind] if kind else kinds.CLUSTER_SPECS
    candidates = (ctx.index.find(kinds.GROUP, each, namespace, name) for each in wanted)
    found = [each for each in candidates if each and not selects_existing_cluster(each)]
    if len(found) > 1:
        options = " or ".join(f"{each.kind}/{name}" for each in found)
        raise failure(request, f"more than one Ray resource is named {name}", f"Write {options}.")
    if not found:
        names = Names(kind or "RayCluster", name)
        message = f"{names.kind} {namespace}/{name} is not in the input"
        ctx.problems.warn(
            request,
            f"{message}; it must be rendered with the same config and seed",
            code="not-in-input",
        )
        return names, None
    if annotations.is_skipped(found[0]):
        raise failure(request, f"{found[0]} has opted out of tls-render", "Remove one annotation.")
    return Names(found[0].kind, name), found[0]
