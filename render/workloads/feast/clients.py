"""Workloads annotated as clients of a FeatureStore. They get its config and CAs, never a key."""

from render import annotations, codes
from render.context import Context
from render.managed import Owner
from render.manifests.resource import Node, Resource
from render.manifests.shapes import LABEL
from render.problems import failure, nearest
from render.workloads.feast.plan.links import (
    Link,
    StorePlan,
    Stores,
    copied_anchor,
    how_to_serve_registry,
    issuer_of,
    used_store,
    warn_of_wave,
)
from render.workloads.feast.plan.policies import has_policy
from render.workloads.feast.spec.names import GROUP, KIND, STORES, client_labels, object_name


def add_client(workload: Resource, request: Node, stores: Stores, ctx: Context) -> tuple[str, str]:
    """Give a workload's pods the config and CAs of the store that `request` names.

    Return that store's namespace and name.
    """
    owner, targets = ctx.managed.take_ownership(workload), ctx.index.editable_pods(workload)
    namespace, _, name = request.text.rpartition("/")
    namespace = namespace or owner.namespace
    if not LABEL.accepts(name) or not LABEL.accepts(namespace):
        raise failure(
            codes.INVALID_FIELD, request, "must be a FeatureStore's name, or namespace/name"
        )
    # What we make for one client is named after it, so that no two apps claim one object.
    prefix = f"{owner.stem}-feast"
    config_map, config = object_name(name, "client"), ""
    plan = stores.get((namespace, name)) or used_store(request, namespace, name, ctx)
    if plan:
        config = plan.client_config
        links = list(plan.links.values())
        is_apart = namespace != owner.namespace or plan.app
        if "registry" not in plan.links:
            message = "that FeatureStore serves no registry, which Feast's Python client needs"
            ctx.problems.add(codes.NO_REGISTRY, request, message, how_to_serve_registry(plan.store))
        # The operator's config ignores clusterDomain, and may name a CA that we don't mount.
        if is_apart or not ctx.for_resource(plan.store.resource).settings.feast.is_standalone:
            config_map = f"{prefix}-client"
            ctx.managed.emit(owner, "feast/client-configmap", name=config_map, config=config)
        if is_apart:
            links = [_with_local_anchor(link, plan, owner, prefix, request, ctx) for link in links]
        elif workload.kind != "CronJob":  # it is healthy before any pod has started
            warn_of_wave(request, plan.store, ctx.problems)
        mounts = [link.context | {"files": [link.file]} for link in links if link.anchor]
    elif (store := ctx.index.find(GROUP, KIND, namespace, name)) and store in ctx.managed.owners:
        return namespace, name  # it has errors of its own
    else:
        _report_missing_store(request, namespace, owner, stores, ctx)
        # Our CA, at every path that the config of a store that is rendered elsewhere may name.
        anchor = ctx.issuer.anchor(owner, f"{prefix}-ca")
        links = [Link(role, "", 443, "tls.crt", anchor) for role in STORES]
        mounts = [link.context | {"files": ["tls.crt", anchor.key]} for link in links]
    revision = annotations.digest(config, *(link.anchor.revision for link in links if link.anchor))
    for pod in targets:
        ctx.patch(
            pod,
            pod.users_containers,
            "feast/pod-client",
            config_map=config_map,
            mounts=mounts,
            revision=None if pod.is_immutable else revision,
        )
        if has_policy((namespace, name), plan, ctx):
            pod.add({"labels": client_labels(namespace, name)}, [], ctx.problems)
    return namespace, name


def _with_local_anchor(
    link: Link, plan: StorePlan, owner: Owner, prefix: str, at: Node, ctx: Context
) -> Link:
    """Give a link an anchor in the client's own namespace and app, where its pods can mount it."""
    source, app = plan.store.owner.namespace, link.app or plan.app
    name, is_near = f"{prefix}-{link.role}-ca", source == owner.namespace
    if not link.anchor or (is_near and not link.is_ours):
        return link
    if not link.is_ours:
        return link._replace(anchor=copied_anchor(link.anchor, source, app, owner, name, at, ctx))
    issuer = issuer_of(source, app, owner, at, ctx)
    return link._replace(anchor=issuer.anchor(owner, name if link.app else f"{prefix}-ca"))


def _report_missing_store(
    request: Node, namespace: str, owner: Owner, stores: Stores, ctx: Context
) -> None:
    used = [(each.namespace, each.name) for a in ctx.used for each in a.specs.of_kind(GROUP, KIND)]
    known = [
        name if where == owner.namespace else f"{where}/{name}" for where, name in (*stores, *used)
    ]
    meant = nearest(request.text, set(known) - {request.text})
    hint = f"Did you mean {meant}?" if meant else ""
    if namespace != owner.namespace:
        message = "names a FeatureStore that is neither in the input nor in this namespace"
        remedy = hint or "List the folder of its app in spec.uses, or render the two together."
        raise failure(codes.NOT_IN_INPUT, request, message, remedy)
    message = "that FeatureStore is not in the input, so it is assumed to have the same issuer"
    remedy = hint or "To have that checked, list the folder of its app in spec.uses."
    ctx.problems.add(codes.NOT_IN_INPUT, request, message, remedy)
