"""Workloads annotated as clients of a FeatureStore. They get its config and CAs, never a key."""

from render import marks
from render.feast import repo_config
from render.feast.advice import warn_of_wave
from render.feast.endpoints import Link, copied_anchor, needs_shared_issuer
from render.feast.links import Linked
from render.feast.store import GROUP, KIND, STORES
from render.issuers.base import Issuer
from render.manifests import pods
from render.manifests.resource import Json, Node, Resource
from render.problems import failure, nearest
from render.shapes import LABEL
from render.workspace import Owner, Workspace

Stores = dict[tuple[str, str], Linked]  # by namespace and name


def add_client(
    workload: Resource,
    request: Node,
    stores: Stores,
    work: Workspace,
    issuer: Issuer,
) -> None:
    owner, targets = work.claim(workload), pods.pods_in(workload)
    namespace, _, name = request.text.rpartition("/")
    namespace = namespace or owner.namespace
    if not LABEL.accepts(name) or not LABEL.accepts(namespace):
        raise failure(request, "must be a FeatureStore's name, or namespace/name")
    if not targets:
        raise failure(request, "does nothing: this resource has no pods of its own")
    # What we make for one client is named after it, so that no two apps claim one object.
    prefix = f"{owner.name.rstrip('-.*')}-{owner.kind.lower()}-feast"
    config_map, config = f"feast-{name}-client", ""
    linked = stores.get((namespace, name))
    if linked:
        config, links = repo_config.client_config(linked, work), list(linked.links.values())
        if "registry" not in linked.links:
            message = "that FeatureStore serves no registry, which Feast's Python client needs"
            work.problems.warn(request, message, "Give it services.registry.local.server: {}.")
        if namespace != owner.namespace:
            config_map = f"{prefix}-client"
            work.emit(owner, "feast/client-configmap", name=config_map, config=config)
            links = [
                _carried_over(link, linked, owner, prefix, request, work, issuer) for link in links
            ]
        elif workload.kind != "CronJob":  # it is healthy before any pod has started
            warn_of_wave(request, linked.store, work)
        mounts = [_mount(link, [link.file]) for link in links if link.anchor]
    elif (store := work.find(GROUP, KIND, namespace, name)) and store in work.claimed:
        return  # it has errors of its own
    else:
        _check_outsider(request, namespace, owner, stores, work)
        # Our CA, at every path that the config of a store that is rendered elsewhere may name.
        anchor = issuer.anchor(owner, f"{prefix}-ca")
        links = [Link(role, "", 443, "tls.crt", anchor) for role in STORES]
        mounts = [_mount(link, ["tls.crt", anchor.key]) for link in links]
    revision = marks.digest(config, *(link.anchor.revision for link in links if link.anchor))
    context = {
        "config_map": config_map,
        "mounts": mounts,
        # A Job's template can't change, so a hash would make every new CA fail to apply.
        "revision": None if workload.kind == "Job" else revision,
    }
    for pod in targets:
        containers = pod.users_containers if pods.is_ray(workload) else pod.all_containers
        work.patch(pod, containers, "feast/pod-client", **context)


def _mount(link: Link, files: list[str]) -> Json:
    return link.context | {"files": files}


def _carried_over(
    link: Link, linked: Linked, owner: Owner, prefix: str, at: Node, work: Workspace, issuer: Issuer
) -> Link:
    """A pod mounts only from its own namespace."""
    if not link.anchor:
        return link
    if link.is_ours:
        needs_shared_issuer(at, issuer)
        return link._replace(anchor=issuer.anchor(owner, f"{prefix}-ca"))
    source, name = linked.store.owner.namespace, f"{prefix}-{link.role}-ca"
    return link._replace(anchor=copied_anchor(link.anchor, source, owner, name, at, work))


def _check_outsider(
    request: Node, namespace: str, owner: Owner, stores: Stores, work: Workspace
) -> None:
    known = [name if where == owner.namespace else f"{where}/{name}" for where, name in stores]
    meant = nearest(request.text, known)
    hint = f"Did you mean {meant}?" if meant else ""
    if namespace != owner.namespace:
        raise failure(
            request,
            "names a FeatureStore that is neither in the input nor in this namespace",
            hint or "Render the two together, so that its client config can be copied here.",
        )
    message = "that FeatureStore is not in the input; it must use the same issuer"
    work.problems.warn(request, message, hint)
