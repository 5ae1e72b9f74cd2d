"""The Feast step of the pipeline."""

from collections import defaultdict

from render import annotations, codes
from render.config.settings import Settings
from render.context import Context
from render.problems import failure
from render.workloads.feast.clients import add_client
from render.workloads.feast.plan.checks import advise
from render.workloads.feast.plan.links import Linker, StorePlan, Stores
from render.workloads.feast.plan.listeners import plan_listeners
from render.workloads.feast.plan.policies import Clients, plan_policies
from render.workloads.feast.plan.store import take_store
from render.workloads.feast.render.config import client_config
from render.workloads.feast.render.operator import render_for_operator
from render.workloads.feast.render.standalone import render_standalone
from render.workloads.feast.spec.names import GROUP, KIND
from render.workloads.protocol import Planned, Result


def render_feast(ctx: Context) -> list[Result]:
    """Plan and write every FeatureStore of the input, and then its clients and policies."""
    contexts = {each: ctx.for_resource(each) for each in ctx.inputs if each.is_a(GROUP, KIND)}
    for own in contexts.values():
        _check_mode(own.settings)

    # First every store's own TLS, since a store may refer to one that comes after it.
    unlinked: Stores = {}
    for resource, own in contexts.items():
        with ctx.problems.collect():
            store = take_store(resource, own)
            advise(store, own)
            listeners = plan_listeners(store, own)
            unlinked[store.owner.namespace, store.owner.name] = StorePlan(store, listeners, {})

    stores: Stores = {}
    results: list[Result] = []
    for resource in ctx.progress([each.store.resource for each in unlinked.values()]):
        key, own = (resource.namespace, resource.name), contexts[resource]
        render = render_standalone if own.settings.feast.is_standalone else render_for_operator
        with ctx.problems.collect():
            plan = Linker(unlinked[key], own).link(unlinked)
            stores[key] = plan = plan._replace(client_config=client_config(plan, own))
            results += [*render(plan, own), Planned(resource, plan)]

    clients: Clients = defaultdict(set)
    for workload, request in ctx.requests(annotations.FEAST_CLIENT):
        with ctx.problems.collect():
            clients[add_client(workload, request, stores, ctx)].add(workload.namespace)
    with ctx.problems.collect():
        for owner, policy in plan_policies(stores, clients, ctx):
            ctx.managed.emit(owner, "feast/network-policy", **policy._asdict())
    return results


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
