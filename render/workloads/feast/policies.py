"""`feast.networkPolicy`. No Feast server verifies its clients, so the network has to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from render import codes
from render.config.per_resource import settings_for
from render.context import Context
from render.manifests.resource import Json
from render.workloads.feast import logins
from render.workloads.feast.listeners import Listener, ResolvedStore, Stores
from render.workloads.feast.names import KIND, METRICS_PORT, NAME_LABEL, client_labels, object_name

StoreKey = tuple[str, str]  # namespace and name
Clients = dict[StoreKey, set[str]]  # the namespaces that a store's clients are in


def add_policies(stores: Stores, clients: Clients, ctx: Context) -> None:
    """One for each store's pods, and one for its lineage pods."""
    contexts = {key: ctx.for_resource(each.store.resource) for key, each in stores.items()}
    _warn_of_idle_peers(stores, contexts, ctx)
    registries = {(space, object_name(name, "registry")): (space, name) for space, name in stores}
    linked: dict[StoreKey, list[Json]] = defaultdict(list)
    for key, resolved in stores.items():
        remote = resolved.store.services["registry"]["remote"]
        if remote and (target := registries.get(_registry_service(resolved))):
            # Its clients get the same registry in their config.
            linked[target] += _users(key, clients)
        elif _may_be_shut_out(resolved, contexts[key]):
            message = "is rendered elsewhere, so a NetworkPolicy of its own won't know of this link"
            remedy = "List this store's pods and clients in that app's feast.peers."
            ctx.problems.add(
                codes.NOT_IN_INPUT, remote["feastRef"], message, remedy, severity="note"
            )
    for key, resolved in stores.items():
        _report_oidc(resolved, contexts[key])
        _emit(resolved, list(_users(key, clients)), linked[key], contexts[key])


def has_policy(key: StoreKey, resolved: ResolvedStore | None, ctx: Context) -> bool:
    """Say whether a store's policy, or its registry's, may ask for the label of its clients."""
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


def _guarded(resolved: ResolvedStore, ctx: Context) -> list[Listener]:
    """Return the servers whose callers a policy should choose."""
    setting, store = ctx.settings.feast.network_policy, resolved.store
    # A packaged repository that nothing prepares has a config of its own, without our `auth`.
    has_own_config = (
        store.spec["feastProjectDir"]["packaged"] and store.services["disableInitContainers"].value
    )
    if setting == "auto" and store.auth == "oidc" and not has_own_config:
        return [each for each in resolved.listeners if not logins.checks_callers(each.role)]
    return resolved.listeners if setting else []


def _report_oidc(resolved: ResolvedStore, ctx: Context) -> None:
    """Say why `auto` leaves servers open, and warn if their OIDC can be got around."""
    guarded, oidc = _guarded(resolved, ctx), resolved.store.spec["authz"]["oidc"]
    left_open = [each for each in resolved.listeners if each not in guarded]
    if not left_open or not ctx.settings.feast.network_policy:
        return
    flaws = [
        f"its {each.role} server takes tokens in plaintext" for each in left_open if not each.secret
    ]
    if oidc["verifySSL"].value is False:
        flaws.append("it takes the provider's keys from a server that it does not verify")
    message = (
        "keeps strangers out, so no NetworkPolicy limits who reaches the servers that check it"
    )
    if flaws:
        message = f"takes the place of a NetworkPolicy, but {', and '.join(flaws)}"
    remedy = "Set feast.networkPolicy: true to have both."
    severity: codes.Severity = "warning" if flaws else "note"
    ctx.problems.add(codes.NO_NETWORK_POLICY, oidc, message, remedy, severity=severity)


def _warn_of_idle_peers(stores: Stores, contexts: dict[StoreKey, Context], ctx: Context) -> None:
    given = {key: own.settings.at["feast"]["peers"] for key, own in contexts.items()}
    applied = {given[key].path for key, each in stores.items() if _guarded(each, contexts[key])}
    for peers in given.values():
        if peers and peers.path not in applied:
            message = "does nothing, since no store gets a NetworkPolicy"
            ctx.problems.add(codes.NO_EFFECT, peers, message, "Set feast.networkPolicy: true.")


def _may_be_shut_out(resolved: ResolvedStore, ctx: Context) -> bool:
    """Say whether the store uses a registry whose policy we can't see, and that may refuse it."""
    reference = resolved.store.services["registry"]["remote"]["feastRef"]
    if not reference or resolved.links["registry"].app:
        return False
    setting = ctx.settings.feast.network_policy
    is_near = reference["namespace"].text in ("", resolved.store.owner.namespace)
    return setting is True or (setting == "auto" and not is_near)


def _ports(listeners: Iterable[Listener]) -> list[int]:
    return sorted(each.container_port(role) for each in listeners for role in each.services)


def _emit(resolved: ResolvedStore, users: list[Json], linked: list[Json], ctx: Context) -> None:
    store, feast, guarded = resolved.store, ctx.settings.feast, _guarded(resolved, ctx)
    is_on_dashboard = store.resource.labels.get("feature-store-ui") == "enabled"
    has_route = ctx.settings.openshift and feast.ui_route
    for is_lineage in (False, True):
        in_pod = [each for each in resolved.listeners if (each.role == "lineage") == is_lineage]
        closed = [each for each in in_pod if each in guarded]
        if not closed:
            continue
        ports = {role: each.container_port(role) for each in closed for role in each.services}
        name = f"{store.owner.name}-lineage" if is_lineage else store.owner.name
        ctx.managed.emit(
            store.owner,
            "feast/network-policy",
            name=object_name(name),
            selector={NAME_LABEL: name},
            ports=_ports(closed),
            users=users,
            own_namespace=feast.network_policy == "auto",
            peers=feast.peers,
            linked=linked if "registry" in ports else [],
            registry_port=ports.get("registry"),
            metrics_port=METRICS_PORT if store.has_metrics and not is_lineage else None,
            dashboard_port=ports.get("registry-rest") if is_on_dashboard else None,
            router_port=ports.get("ui") if has_route else None,
            open_ports=_ports(each for each in in_pod if each not in closed),
        )
