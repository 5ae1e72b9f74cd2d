"""`feast.networkPolicy`. No Feast server verifies its clients, so the network has to."""

from collections import defaultdict
from collections.abc import Iterator

from render import codes
from render.config.per_resource import settings_for
from render.context import Context
from render.manifests.resource import Json
from render.workloads.feast.listeners import ResolvedStore, Stores
from render.workloads.feast.names import KIND, METRICS_PORT, NAME_LABEL, client_labels, object_name

StoreKey = tuple[str, str]  # namespace and name
Clients = dict[StoreKey, set[str]]  # the namespaces that a store's clients are in


def add_policies(stores: Stores, clients: Clients, ctx: Context) -> None:
    """One for each store's pods, and one for its lineage pods."""
    contexts = {key: ctx.for_resource(each.store.resource) for key, each in stores.items()}
    guarded = {key: own for key, own in contexts.items() if own.settings.feast.network_policy}
    given = {key: own.settings.at["feast"]["peers"] for key, own in contexts.items()}
    applied = {given[key].path for key in guarded}
    for peers in given.values():
        if peers and peers.path not in applied:
            message = "does nothing without feast.networkPolicy"
            ctx.problems.add(codes.NO_EFFECT, peers, message, "Set that to true.")
    registries = {(space, object_name(name, "registry")): (space, name) for space, name in stores}
    linked: dict[StoreKey, list[Json]] = defaultdict(list)
    for key, resolved in stores.items():
        remote = resolved.store.services["registry"]["remote"]
        if remote and (target := registries.get(_registry_service(resolved))):
            # Its clients get the same registry in their config.
            linked[target] += _users(key, clients)
        elif remote["feastRef"] and key in guarded and not resolved.links["registry"].app:
            message = "is rendered elsewhere, so a NetworkPolicy of its own won't know of this link"
            remedy = "List this store's pods and clients in that app's feast.peers."
            ctx.problems.add(
                codes.NOT_IN_INPUT, remote["feastRef"], message, remedy, severity="note"
            )
    for key, own in guarded.items():
        _emit(stores[key], list(_users(key, clients)), linked[key], own)


def has_policy(key: StoreKey, resolved: ResolvedStore | None, ctx: Context) -> bool:
    """Whether a policy asks for the label of a store's clients: its own, or its registry's."""
    settings = resolved.app.settings if resolved and resolved.app else ctx.settings
    called = [key]
    if resolved and resolved.store.services["registry"]["remote"]:
        namespace, service = _registry_service(resolved)
        called.append((namespace, service.removeprefix("feast-").removesuffix("-registry")))
    return any(settings_for(settings, KIND, *each).feast.network_policy for each in called)


def _registry_service(resolved: ResolvedStore) -> tuple[str, str]:
    """The namespace and name of the Service that it dials, if its host is one."""
    service, *rest = resolved.links["registry"].host.split(".")
    if rest[1:2] not in ([], ["svc"]):
        return "", ""
    return rest[0] if rest else resolved.store.owner.namespace, service


def _users(key: StoreKey, clients: Clients) -> Iterator[Json]:
    """A store's own pods and its clients. Those in its namespace may be rendered apart."""
    namespace, name = key
    yield {"namespace": namespace, "labels": {NAME_LABEL: name}}
    for each in sorted({namespace, *clients.get(key, ())}):
        yield {"namespace": each, "labels": client_labels(namespace, name)}


def _emit(resolved: ResolvedStore, users: list[Json], linked: list[Json], ctx: Context) -> None:
    store, registry = resolved.store, resolved.listener("registry")
    for is_lineage in (False, True):
        listeners = [each for each in resolved.listeners if (each.role == "lineage") == is_lineage]
        if not listeners:
            continue
        name = f"{store.owner.name}-lineage" if is_lineage else store.owner.name
        ctx.managed.emit(
            store.owner,
            "feast/network-policy",
            name=object_name(name),
            selector={NAME_LABEL: name},
            ports=sorted(each.container_port(role) for each in listeners for role in each.services),
            users=users,
            peers=ctx.settings.feast.peers,
            linked=linked if registry in listeners else [],
            registry_port=registry and registry.container_port("registry"),
            metrics_port=METRICS_PORT if store.has_metrics and not is_lineage else None,
        )
