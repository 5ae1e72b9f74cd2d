"""Ways in from outside the cluster: ray://, and the dashboard behind a login."""

import json

from render import annotations, codes
from render.context import Context
from render.managed import set_wave, wave_of
from render.manifests.pods import Pod, add_entries
from render.manifests.resource import Json
from render.manifests.routes import GATEWAY
from render.manifests.shapes import NAME
from render.problems import Problems
from render.workloads.ray.plan.cluster import Plan
from render.workloads.ray.render.containers import add_sidecar
from render.workloads.ray.spec.cluster import Cluster
from render.workloads.ray.spec.names import MAX_KUBERAY_NAME
from render.workloads.ray.spec.sidecars import OAUTH_PROXY

_REDIRECT = "serviceaccounts.openshift.io/oauth-redirectreference."


def expose_client_port(cluster: Cluster, port: int, ctx: Context) -> list[str]:
    """Pass ray:// through to the head. Return the host that its certificate must name."""
    settings, route = ctx.settings, cluster.names.client_route
    if settings.gateway.parent_refs:
        service, head = cluster.names.of("client"), cluster.head_selector
        return _attach_to_gateway(cluster, route, service, port, ctx, head)
    host = _host(route, cluster, ctx)
    if not host:
        ctx.problems.add(
            codes.NAME_NOT_IN_CERTIFICATE,
            settings.at["ingressDomain"],
            "is not set, so Ray's head certificates can't name the hosts of their ray:// Routes",
            "Set it to the cluster's apps domain if clients connect from outside.",
        )
    ctx.managed.emit(
        # Never ahead of the cluster: Argo CD would hold it back until the Ingress has an address.
        cluster.owner._replace(wave=wave_of(cluster.resource)),
        "ray/client-route",
        name=route,
        host=host,
        service=cluster.names.of("client"),
        port=port,
        head=cluster.head_selector,
    )
    return [host] if host else []


def expose_https_dashboard(cluster: Cluster, ctx: Context) -> list[str]:
    """Pass the dashboard through too, under `ray.https: true`. No default publishes it."""
    settings, names = ctx.settings, cluster.names
    # With oauth-proxy, its Route has the dashboard's host.
    if not settings.gateway.parent_refs or settings.ray.https is not True or settings.ray.oauth:
        return []
    return _attach_to_gateway(cluster, names.dashboard_route, names.https_service, 443, ctx)


def _attach_to_gateway(
    cluster: Cluster, route: str, service: str, port: int, ctx: Context, head: Json | None = None
) -> list[str]:
    """Add a TLSRoute, and with `head` its Service too. Return its host."""
    if not (host := _host(route, cluster, ctx)):
        remedy = "Set it to a domain whose hosts resolve to the Gateway."
        ctx.problems.add(
            codes.MISSING_FIELD,
            ctx.settings.at["ingressDomain"],
            "is not set, and a TLSRoute needs a host",
            remedy,
        )
        return []
    defaults = {"group": GATEWAY, "kind": "Gateway"}
    ctx.managed.emit(
        cluster.owner._replace(wave=wave_of(cluster.resource)),
        "ray/tls-route",
        name=route,
        host=host,
        parent_refs=[defaults | each for each in ctx.settings.gateway.parent_refs],
        service=service,
        port=port,
        head=head,
    )
    return [host]


def protect_dashboard(cluster: Cluster, plan: Plan, ctx: Context) -> None:
    """Put oauth-proxy in front of the dashboard, with its Route and ServiceAccount."""
    if not (oauth := plan.oauth):
        return
    names, owner, head = cluster.names, cluster.owner, cluster.head
    check_token_is_mounted(head, ctx.problems)
    chosen = oauth.account
    account = chosen or _account_name(cluster)
    route = {"kind": "Route", "name": names.dashboard_route}
    redirect = json.dumps(
        {"kind": "OAuthRedirectReference", "apiVersion": "v1", "reference": route}
    )
    if chosen:
        # One account may serve several clusters, and a key has room for 63 characters.
        key = _REDIRECT + annotations.digest(names.dashboard_route)
        _redirect_users_account(chosen, {key: redirect}, cluster, ctx)
    if oauth.binds_autoscaler:
        ctx.managed.emit(
            owner, "ray/autoscaler-access", name=names.of("autoscaler"), account=account
        )
    head.spec.value["serviceAccountName"] = account
    cookie, tls_secret = names.of("oauth-config"), names.of("proxy-tls-secret")
    made = ctx.managed.emit(
        owner,
        "ray/dashboard",
        account=account,
        create_account=not chosen,
        account_is_placeholder=not NAME.accepts(account),
        redirect=redirect,
        binding=names.of(f"{owner.namespace}-auth"),
        service=names.of("oauth"),
        tls_secret=tls_secret,
        route=names.dashboard_route,
        host=_host(names.dashboard_route, cluster, ctx),
        head=cluster.head_selector,
    )
    # As with the Ingress: the cluster must not wait for a router to admit it.
    for each in (each for each in made if each.kind == "Route"):
        set_wave(each, wave_of(cluster.resource))
    access = {"resource": "pods", "namespace": owner.namespace, "verb": "get"}
    add_sidecar(
        OAUTH_PROXY,
        cluster,
        plan,
        0,
        [],
        ctx,
        account=account,
        dashboard_port=oauth.dashboard_port,
        tls_secret=tls_secret,
        cookie={"secret": cookie, "key": ctx.issuer.password(owner, cookie, "cookie_secret")},
        browser_access=json.dumps(access),
        token_access=json.dumps({"/": access}),
    )


def _account_name(cluster: Cluster) -> str:
    name = cluster.names.of("oauth-proxy")
    # KubeRay would cut the name in the pod, which then finds no account.
    if cluster.is_autoscaled and len(name) > MAX_KUBERAY_NAME:
        return name[: MAX_KUBERAY_NAME - 9] + name[-9:]
    return name


def _redirect_users_account(name: str, annotation: Json, cluster: Cluster, ctx: Context) -> None:
    account = ctx.index.find("", "ServiceAccount", cluster.owner.namespace, name)
    if account and not annotations.is_skipped(account):
        add_entries(account["metadata"], "annotations", annotation, ctx.problems)
        return
    [(key, value)] = annotation.items()
    if account and account.annotation(key).text == value:
        return
    state, remedy = "is not in the input", "Add it to the input"
    if account:
        state, remedy = "is skipped", f"Remove its {annotations.SKIP}"
    ctx.problems.add(
        codes.NOT_IN_INPUT,
        cluster.head.spec["serviceAccountName"],
        f"ServiceAccount {name} {state}, so browsers can't log in to the dashboard",
        f"{remedy}, or annotate it {key}='{value}'",
    )


def check_token_is_mounted(head: Pod, problems: Problems) -> None:
    """Report a head without its ServiceAccount's token, which oauth-proxy reviews callers with."""
    if (automount := head.spec["automountServiceAccountToken"]).value is False:
        remedy = "Remove it, or set ray.oauth: false."
        problems.add(codes.CONFLICTING_SETTINGS, automount, "oauth-proxy needs the token", remedy)


def _host(route: str, cluster: Cluster, ctx: Context) -> str | None:
    """Return a route's host. With none, OpenShift builds the same label under the same limit."""
    label, domain = f"{route}-{cluster.owner.namespace}", ctx.settings.ingress_domain
    host = f"{label}.{domain}" if domain else None
    if (excess := max(len(label) - 63, len(host or "") - 253)) > 0:
        ctx.problems.add(
            codes.NAME_TOO_LONG,
            cluster.resource["metadata"]["generateName" if cluster.names.is_generated else "name"],
            f"is too long for the host {host or label}",
            f"Shorten the name or the namespace by {excess}.",
        )
    return host
