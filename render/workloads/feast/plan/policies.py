"""`feast.networkPolicy`. No Feast server verifies its clients, so the network has to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from render import annotations, codes
from render.config.per_resource import settings_for
from render.connections.called import ServiceName, called_services
from render.context import Context
from render.managed import Owner
from render.manifests.resource import Json
from render.problems import Failure
from render.workloads.feast.plan.links import StorePlan, Stores
from render.workloads.feast.plan.listeners import Listener
from render.workloads.feast.spec.config import may_ignore_spec
from render.workloads.feast.spec.names import (
    KIND,
    METRICS_PORT,
    NAME_LABEL,
    SERVERS_THAT_RUN_CODE,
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
    callers: list[Json]  # for each Service: the pods that `calls` labels, and its port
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
    called = _called_from(ctx)
    for key, plan in stores.items():
        _report_oidc(plan, contexts[key])
        users = list(_users(key, clients))
        for policy in _policies(plan, users, linked[key], called, contexts[key]):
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


def _called_from(ctx: Context) -> dict[ServiceName, set[str]]:
    """Return the namespaces of this app's workloads that name each Service in `calls`."""
    found = defaultdict(set)
    for caller, request in ctx.requests(annotations.CALLS):
        namespace = ctx.index.namespace_of(caller)
        with suppress(Failure):  # the trust step reports it
            for service in called_services(request, namespace):
                found[service].add(namespace)
    return found


def _callers(
    plan: StorePlan, listener: Listener, called: Mapping[ServiceName, set[str]], ctx: Context
) -> Iterator[Json]:
    """Yield the rule that admits the label of `calls` to each Service of a server.

    Any pod can label itself, so only the store's own app says from which namespaces it counts.
    """
    feast, owner = ctx.settings.feast, plan.store.owner
    for role in listener.services:
        if role in SERVERS_THAT_RUN_CODE and not _checks_oidc(plan, listener, ctx):
            if listed := ctx.settings.at["feast"]["callers"][role]:
                message = f"does nothing: the registry of {owner.id} runs code with no login"
                remedy = "Give the store OIDC, or list those who may run code in feast.peers."
                ctx.problems.add(codes.NO_EFFECT, listed, message, remedy)
            continue
        service = ServiceName(owner.namespace, object_name(owner.name, role))
        namespaces = {owner.namespace, *called.get(service, ()), *(feast.callers.get(role) or ())}
        if feast.network_policy == "auto":  # which admits every pod there
            namespaces.remove(owner.namespace)
        if namespaces:
            pods = [{"namespace": e, "labels": {service.label: "true"}} for e in sorted(namespaces)]
            yield {"pods": pods, "port": listener.container_port(role)}


def _checks_oidc(plan: StorePlan, listener: Listener, ctx: Context) -> bool:
    if plan.store.auth != "oidc" or listener.role in SERVERS_WITHOUT_AUTH:
        return False
    is_operated = not ctx.settings.feast.is_standalone
    return not may_ignore_spec(plan.store.spec, listener.server, ctx.index, is_operated=is_operated)


def _guarded(plan: StorePlan, ctx: Context) -> list[Listener]:
    """Return the servers whose callers a policy should choose."""
    if (setting := ctx.settings.feast.network_policy) != "auto":
        return plan.listeners if setting else []
    return [each for each in plan.listeners if not _checks_oidc(plan, each, ctx)]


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
    for setting in ("peers", "callers"):
        given = {key: own.settings.at["feast"][setting] for key, own in contexts.items()}
        applied = {given[key].path for key, each in stores.items() if _guarded(each, contexts[key])}
        for at in given.values():
            if at and at.path not in applied:
                message = "does nothing, since no store gets a NetworkPolicy"
                ctx.problems.add(codes.NO_EFFECT, at, message, "Set feast.networkPolicy: true.")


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
    plan: StorePlan,
    users: list[Json],
    linked: list[Json],
    called: Mapping[ServiceName, set[str]],
    ctx: Context,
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
            callers=[rule for each in closed for rule in _callers(plan, each, called, ctx)],
            registry_port=ports.get("registry"),
            metrics_port=METRICS_PORT if store.spec.has_metrics and not is_lineage else None,
            dashboard_port=ports.get("registry-rest") if is_on_dashboard else None,
            router_port=ports.get("ui") if has_route else None,
            open_ports=_ports(each for each in in_pod if each not in closed),
        )
