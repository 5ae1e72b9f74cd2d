"""The Feast step of the pipeline."""

from render import marks
from render.feast.advice import advise
from render.feast.clients import Stores, add_client
from render.feast.endpoints import settle_tls
from render.feast.links import Directory, Linker, Settled
from render.feast.operator import render_for_operator
from render.feast.standalone import render_standalone
from render.feast.store import GROUP, KIND, read_store
from render.issuers.base import Issuer
from render.problems import failure
from render.workspace import Workspace


def render_feast(work: Workspace, issuer: Issuer) -> None:
    resources = [resource for resource in work.inputs if resource.is_a(GROUP, KIND)]
    mode = work.settings.feast.mode
    if resources and not mode and work.settings.serves(GROUP):
        raise failure(
            work.settings.at["feast"]["mode"],
            "must be set, because the cluster has the Feast operator's API",
            "operator keeps each FeatureStore. standalone replaces it, and pruning one that "
            "the operator runs deletes its volumes.",
        )
    standalone = mode != "operator"

    # First every store's own TLS, since a store may refer to one that comes after it.
    directory: Directory = {}
    for resource in resources:
        with work.problems.collect():
            store = read_store(resource, work)
            advise(store, work)
            endpoints = settle_tls(store, work, issuer, standalone=standalone)
            directory[store.owner.namespace, store.owner.name] = Settled(store, endpoints)

    stores: Stores = {}
    for resource in work.progress([settled.store.resource for settled in directory.values()]):
        key = resource.namespace, resource.name
        with work.problems.collect():
            linker = Linker(directory[key], work, issuer, standalone=standalone)
            stores[key] = linked = linker.link(directory)
            if standalone:
                render_standalone(linked, work, issuer)
            else:
                render_for_operator(linked, work)

    for workload, request in work.requests(marks.FEAST_CLIENT):
        with work.problems.collect():
            add_client(workload, request, stores, work, issuer)
