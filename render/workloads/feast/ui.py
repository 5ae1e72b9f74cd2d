"""The Route to Feast's UI on OpenShift. The UI has no login, so only `feast.uiRoute` opens it."""

from render import codes
from render.context import Context
from render.workloads.feast import logins
from render.workloads.feast.listeners import ResolvedStore, ui_host
from render.workloads.feast.store import Store

_ANYONE = "where anyone who reaches the router can browse the registry, with no login"


def add_route(resolved: ResolvedStore, ctx: Context) -> None:
    """Give a standalone store's UI a Route, if the config asks for one."""
    store, ui = resolved.store, resolved.listener("ui")
    if not ui or not ctx.settings.openshift or not ctx.settings.feast.ui_route:
        return
    # The router re-encrypts if it knows the CA: service-ca's, or one that we can write down.
    ca = ctx.issuer.injection(store.owner, ui.secret or "").ca_pem if ui.is_issued else None
    reencrypt = bool(ca or ui.service_annotations)
    host = ui_host(store, ctx.settings)
    if ui.is_issued and not reencrypt and not host:
        message = "its certificate lacks the Route's host, so browsers will refuse it"
        remedy = "Set ingressDomain in the config."
        ctx.problems.add(codes.NAME_NOT_IN_CERTIFICATE, ui.server.at, message, remedy)
    remedy = "Remove feast.uiRoute, or accept this if only your users reach the router."
    ctx.problems.add(codes.NO_LOGIN, ui.server.at, f"gets a Route, {_ANYONE}", remedy)
    ctx.managed.emit(
        store.owner,
        "feast/ui-route",
        name=f"{store.prefix}-ui",
        host=host,
        target_port=ui.container_port("ui"),
        termination="reencrypt" if reencrypt else "passthrough" if ui.secret else None,
        ca=ca,
    )


def report_operators_route(store: Store, ctx: Context) -> None:
    """Say what becomes of the Route that the operator gives every UI. No field turns it off."""
    if not (ui := store.servers.get("ui")) or not ctx.settings.openshift:
        return
    if logins.router_reaches_ui(ctx.settings):
        message = f"gets a Route from the operator, {_ANYONE}"
        remedy = (
            "Only the store's NetworkPolicy can close it. Check feast.uiRoute, feast.networkPolicy "
            "and feast.peers, or accept this if only your users reach the router."
        )
        ctx.problems.add(codes.NO_LOGIN, ui.at, message, remedy)
    else:
        message = "has no login, so the store's NetworkPolicy closes the operator's Route to it"
        remedy = "Use kubectl port-forward, or set feast.uiRoute: true to publish it."
        ctx.problems.add(codes.BLOCKED_BY_POLICY, ui.at, message, remedy, severity="note")
