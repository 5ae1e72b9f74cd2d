"""The Feast step of the pipeline."""

from collections import defaultdict

from render import annotations, codes
from render.config.settings import Settings
from render.context import Context
from render.problems import failure
from render.workloads.feast.advice import advise
from render.workloads.feast.clients import add_client
from render.workloads.feast.links import Linker
from render.workloads.feast.listeners import ResolvedStore, Stores, settle_tls
from render.workloads.feast.names import GROUP, KIND
from render.workloads.feast.operator import render_for_operator
from render.workloads.feast.policies import Clients, add_policies
from render.workloads.feast.repo_config import client_config
from render.workloads.feast.standalone import render_standalone
from render.workloads.feast.store import read_store
from render.workloads.protocol import TrustConsumer


def render_feast(ctx: Context) -> list[TrustConsumer]:
    """Wire every FeatureStore of the input, and then its clients."""
    contexts = {each: ctx.for_resource(each) for each in ctx.inputs if each.is_a(GROUP, KIND)}
    for own in contexts.values():
        _check_mode(own.settings)

    # First every store's own TLS, since a store may refer to one that comes after it.
    settled: Stores = {}
    for resource, own in contexts.items():
        with ctx.problems.collect():
            store = read_store(resource, own)
            advise(store, own)
            listeners = settle_tls(store, own)
            settled[store.owner.namespace, store.owner.name] = ResolvedStore(store, listeners, {})

    stores: Stores = {}
    consumers: list[TrustConsumer] = []
    for resource in ctx.progress([each.store.resource for each in settled.values()]):
        key, own = (resource.namespace, resource.name), contexts[resource]
        render = render_standalone if own.settings.feast.is_standalone else render_for_operator
        with ctx.problems.collect():
            stores[key] = resolved = Linker(settled[key], own).link(settled)
            made = render(resolved, own)
            consumers += made if resolved.store.wants_trust else ()
            if ctx.offers is not None:
                ctx.offers[resource] = resolved._replace(config=client_config(resolved, own))

    clients: Clients = defaultdict(set)
    for workload, request in ctx.requests(annotations.FEAST_CLIENT):
        with ctx.problems.collect():
            clients[add_client(workload, request, stores, ctx)].add(workload.namespace)
    add_policies(stores, clients, ctx)
    return consumers


def _check_mode(settings: Settings) -> None:
    if not settings.feast.mode and settings.serves(GROUP):
        raise failure(
            codes.MISSING_FIELD,
            settings.at["feast"]["mode"],
            "must be set, because the cluster has the Feast operator's API",
            "operator keeps each FeatureStore. standalone replaces it, and pruning one that "
            "the operator runs deletes its volumes.",
        )
    if not settings.feast.is_standalone and settings.feast.renewal == "reload":
        message = "can't be reload in operator mode: the operator decides how its servers start"
        remedy = "Use restart, or standalone mode."
        raise failure(codes.CONFLICTING_SETTINGS, settings.at["feast"]["renewal"], message, remedy)
