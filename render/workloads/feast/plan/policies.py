"""`feast.networkPolicy`. No Feast server verifies its clients, so the network has to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from render import codes
from render.config.per_resource import settings_for
from render.context import Context
from render.managed import Owner
from render.manifests.resource import Json
from render.workloads.feast.plan.links import StorePlan, Stores
from render.workloads.feast.plan.listeners import Listener
from render.workloads.feast.spec.config import may_ignore_spec
from render.workloads.feast.spec.names import (
    KIND,
    METRICS_PORT,
    NAME_LABEL,
    SERVERS_WITHOUT_AUTH,
    client_labels,
    object_name,
)

StoreKey = tuple[str, str]  # namespace and name
Clients = dict[StoreKey, set[str]]  # the namespaces that a store's clients are in


class PolicyPlan(NamedTuple):
    """Whom one NetworkPolicy admits, and to which ports. This is its template's context."""

    name: str
    selector: Json
    ports: list[int]
    users: list[Json]  # the store's own pods and its clients
    own_namespace: bool
    peers: tuple[Json, ...]
    linked: list[Json]  # the stores that use its registry, and their clients
    registry_port: int | None
    metrics_port: int | None
    dashboard_port: int | None
    router_port: int | None
    open_ports: list[int]


def plan_policies(
    stores: Stores, clients: Clients, ctx: Context
) -> Iterator[tuple[Owner, PolicyPlan]]:
    """Yield a policy for each store's pods, and one for its lineage pods."""
    contexts = {key: ctx.for_resource(each.store.resource) for key, each in stores.items()}
    _warn_of_idle_peers(stores, contexts, ctx)
    registries = {(space, object_name(name, "registry")): (space, name) for space, name in stores}
    linked: dict[StoreKey, list[Json]] = defaultdict(list)
    for key, plan in stores.items():
        remote = plan.store.spec.remote_registry
        if remote and (target := registries.get(_registry_service(plan))):
            # Its clients get the same registry in their config.
            linked[target] += _users(key, clients)
        elif _may_be_shut_out(plan, contexts[key]):
            message = "is rendered elsewhere, so a NetworkPolicy of its own won't know of this link"
            remedy = "List this store's pods and clients in that app's feast.peers."
            ctx.problems.add(
                codes.NOT_IN_INPUT, remote["feastRef"], message, remedy, severity="note"
            )
    for key, plan in stores.items():
        _report_oidc(plan, contexts[key])
        for policy in _policies(plan, list(_users(key, clients)), linked[key], contexts[key]):
            yield plan.store.owner, policy


def has_policy(key: StoreKey, plan: StorePlan | None, ctx: Context) -> bool:
    """Say whether a store's policy, or its registry's, may ask for the label of its clients."""
    settings = plan.app.settings if plan and plan.app else ctx.settings
    called = [key]
    if plan and plan.store.spec.remote_registry:
        namespace, service = _registry_service(plan)
        called.append((namespace, service.removeprefix("feast-").removesuffix("-registry")))
    return any(settings_for(settings, KIND, *each).feast.network_policy for each in called)


def _registry_service(plan: StorePlan) -> tuple[str, str]:
    """Return the namespace and name of the registry's Service, if its host is a Service."""
    service, *rest = plan.links["registry"].host.split(".")
    if rest[1:2] not in ([], ["svc"]):
        return "", ""
    return rest[0] if rest else plan.store.owner.namespace, service


def _users(key: StoreKey, clients: Clients) -> Iterator[Json]:
    """Yield a store's own pods and its clients. Clients in its namespace may be rendered apart."""
    namespace, name = key
    yield {"namespace": namespace, "labels": {NAME_LABEL: name}}
    for each in sorted({namespace, *clients.get(key, ())}):
        yield {"namespace": each, "labels": client_labels(namespace, name)}


def _guarded(plan: StorePlan, ctx: Context) -> list[Listener]:
    """Return the servers whose callers a policy should choose."""
    feast, spec = ctx.settings.feast, plan.store.spec
    if feast.network_policy != "auto" or plan.store.auth != "oidc":
        return plan.listeners if feast.network_policy else []
    return [
        each
        for each in plan.listeners
        if each.role in SERVERS_WITHOUT_AUTH
        or may_ignore_spec(spec, each.server, ctx.index, is_operated=not feast.is_standalone)
    ]


def _report_oidc(plan: StorePlan, ctx: Context) -> None:
    """Say why `auto` leaves servers open, and warn if their OIDC can be got around."""
    guarded, oidc = _guarded(plan, ctx), plan.store.spec.oidc
    left_open = [each for each in plan.listeners if each not in guarded]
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


def _may_be_shut_out(plan: StorePlan, ctx: Context) -> bool:
    """Say whether the store uses a registry whose policy we can't see, and that may refuse it."""
    reference = plan.store.spec.remote_registry["feastRef"]
    if not reference or plan.links["registry"].app:
        return False
    setting = ctx.settings.feast.network_policy
    is_near = reference["namespace"].text in ("", plan.store.owner.namespace)
    return setting is True or (setting == "auto" and not is_near)


def _ports(listeners: Iterable[Listener]) -> list[int]:
    return sorted(each.container_port(role) for each in listeners for role in each.services)


def _policies(
    plan: StorePlan, users: list[Json], linked: list[Json], ctx: Context
) -> Iterator[PolicyPlan]:
    store, feast, guarded = plan.store, ctx.settings.feast, _guarded(plan, ctx)
    is_on_dashboard = store.resource.labels.get("feature-store-ui") == "enabled"
    has_route = ctx.settings.openshift and feast.ui_route
    for is_lineage in (False, True):
        in_pod = [each for each in plan.listeners if (each.role == "lineage") == is_lineage]
        closed = [each for each in in_pod if each in guarded]
        if not closed:
            continue
        ports = {role: each.container_port(role) for each in closed for role in each.services}
        name = f"{store.owner.name}-lineage" if is_lineage else store.owner.name
        yield PolicyPlan(
            name=object_name(name),
            selector={NAME_LABEL: name},
            ports=_ports(closed),
            users=users,
            own_namespace=feast.network_policy == "auto",
            peers=feast.peers,
            linked=linked if "registry" in ports else [],
            registry_port=ports.get("registry"),
            metrics_port=METRICS_PORT if store.spec.has_metrics and not is_lineage else None,
            dashboard_port=ports.get("registry-rest") if is_on_dashboard else None,
            router_port=ports.get("ui") if has_route else None,
            open_ports=_ports(each for each in in_pod if each not in closed),
        )
