"""Workloads annotated as clients of a Ray cluster."""

from render import marks
from render.issuers.base import Issuer
from render.manifests import pods
from render.manifests.resource import Node, Resource
from render.problems import failure, suggest
from render.ray import auth
from render.ray.cluster import selects_existing_cluster
from render.ray.mtls import keep_ca_key_private
from render.ray.names import CLIENT_LABEL, Names
from render.ray.wiring import has_mtls
from render.shapes import LABEL
from render.workspace import Workspace


def add_client(workload: Resource, request: Node, work: Workspace, issuer: Issuer) -> None:
    owner, [pod] = work.claim(workload), pods.pods_in(workload)
    names, target = _target(request, owner.namespace, work)
    secret = revision = None
    if has_mtls(target) if target else work.settings.ray.mtls:
        keep_ca_key_private(pod, names.ca_secret, work)
        secret = Names(owner.kind, owner.name).of("ray-client")
        cluster = owner._replace(kind=names.kind, name=names.name)
        revision = issuer.cluster_client(owner, cluster, names.ca_secret, secret)
    else:
        work.problems.warn(request, "tls-render adds no TLS to that cluster, so none here either")
    if any(auth.has_own_auth(container, work) for container in pod.all_containers):
        variables = []
    elif target:
        variables = auth.client_variables(target, request, work)
    else:
        variables = auth.assumed_client_variables(names, request, work, issuer)
    work.patch(
        pod,
        pod.all_containers,
        "ray/pod-client",
        labels={CLIENT_LABEL: names.of()},
        secret=secret,
        # A Job's template can't be changed, and its pods read the Secret when they start.
        revision=None if workload.kind == "Job" else revision,
        auth=variables,
    )


def _target(request: Node, namespace: str, work: Workspace) -> tuple[Names, Resource | None]:
    kind, _, name = request.text.rpartition("/")
    if kind and kind not in pods.RAY_CLUSTER_SPECS:
        remedy = "Write name or Kind/name, in the same namespace. "
        remedy += suggest(kind, pods.RAY_CLUSTER_SPECS)
        raise failure(request, f"{kind} is not a Ray kind", remedy)
    if not LABEL.accepts(name) or len(name) > 53:
        raise failure(request, "must be the name of a Ray resource")
    kinds = [kind] if kind else pods.RAY_CLUSTER_SPECS
    candidates = (work.find(pods.RAY_GROUP, each, namespace, name) for each in kinds)
    found = [each for each in candidates if each and not selects_existing_cluster(each)]
    if len(found) > 1:
        options = " or ".join(f"{each.kind}/{name}" for each in found)
        raise failure(request, f"more than one Ray resource is named {name}", f"Write {options}.")
    if not found:
        names = Names(kind or "RayCluster", name)
        message = f"{names.kind} {namespace}/{name} is not in the input"
        work.problems.warn(request, f"{message}; it must be rendered with the same config and seed")
        return names, None
    if marks.is_skipped(found[0]):
        raise failure(request, f"{found[0]} has opted out of tls-render", "Remove one annotation.")
    return Names(found[0].kind, name), found[0]
