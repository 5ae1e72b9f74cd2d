"""The Feast step of the pipeline."""

from collections import defaultdict

from render import annotations
from render.context import Context
from render.problems import failure
from render.workloads.feast.advice import advise
from render.workloads.feast.clients import add_client
from render.workloads.feast.links import Linker
from render.workloads.feast.listeners import ResolvedStore, Stores, settle_tls
from render.workloads.feast.names import GROUP, KIND
from render.workloads.feast.operator import render_for_operator
from render.workloads.feast.policies import Clients, add_policies
from render.workloads.feast.standalone import render_standalone
from render.workloads.feast.store import read_store
from render.workloads.protocol import TrustConsumer


def render_feast(ctx: Context) -> list[TrustConsumer]:
    """Wire every FeatureStore of the input, and then its clients."""
    resources = [resource for resource in ctx.inputs if resource.is_a(GROUP, KIND)]
    mode = ctx.settings.feast.mode
    if resources and not mode and ctx.settings.serves(GROUP):
        raise failure(
            ctx.settings.at["feast"]["mode"],
            "must be set, because the cluster has the Feast operator's API",
            "operator keeps each FeatureStore. standalone replaces it, and pruning one that "
            "the operator runs deletes its volumes.",
        )
    standalone = mode != "operator"
    if resources and not standalone and ctx.settings.feast.reloads:
        raise failure(
            ctx.settings.at["feast"]["renewal"],
            "can't be reload in operator mode: the operator decides how its servers start",
            "Use restart, or standalone mode.",
        )

    # First every store's own TLS, since a store may refer to one that comes after it.
    settled: Stores = {}
    for resource in resources:
        with ctx.problems.collect():
            store = read_store(resource, ctx)
            advise(store, ctx)
            listeners = settle_tls(store, ctx, standalone=standalone)
            settled[store.owner.namespace, store.owner.name] = ResolvedStore(store, listeners, {})

    stores: Stores = {}
    consumers: list[TrustConsumer] = []
    for resource in ctx.progress([each.store.resource for each in settled.values()]):
        key = resource.namespace, resource.name
        with ctx.problems.collect():
            linker = Linker(settled[key], ctx, standalone=standalone)
            stores[key] = resolved = linker.link(settled)
            made = (render_standalone if standalone else render_for_operator)(resolved, ctx)
            consumers += made if resolved.store.wants_trust else ()

    clients: Clients = defaultdict(set)
    for workload, request in ctx.requests(annotations.FEAST_CLIENT):
        with ctx.problems.collect():
            clients[add_client(workload, request, stores, ctx)].add(workload.namespace)
    add_policies(stores, clients, ctx)
    return consumers
