"""`ray.https`: a proxy in the pod that serves the dashboard, the job API and Serve over TLS."""

from render import codes
from render.config.settings import Settings
from render.context import Context
from render.issuers.base import Request, service_names
from render.managed import wave_of
from render.manifests.resource import Json
from render.manifests.shapes import LABEL
from render.problems import Problems
from render.workloads.ray.https_callers import asks_issuer
from render.workloads.ray.plan.cluster import HttpsPlan, Plan
from render.workloads.ray.render.containers import add_sidecar
from render.workloads.ray.spec import auth
from render.workloads.ray.spec.cluster import Cluster
from render.workloads.ray.spec.ports import serve_config
from render.workloads.ray.spec.sidecars import (
    DASHBOARD_TLS_PORT,
    HTTPS_PROXY,
    SERVE_TLS_NAME,
    SERVE_TLS_PORT,
)

_TURN_OFF = "Or turn ray.https off."


def add_https(cluster: Cluster, plan: Plan, ctx: Context) -> None:
    """Add the proxy and its Services. The token must be written by now."""
    if not (https := plan.https):
        if ctx.settings.ray.https is True:
            message = "manages its own TLS, so its pods lack the certificate that ray.https serves"
            remedy = f"Leave TLS to tls-render. {_TURN_OFF}"
            ctx.problems.add(codes.CONFLICTING_SETTINGS, cluster.spec, message, remedy)
        return
    check(cluster, ctx.problems)
    if ctx.settings.ray.https is True:
        _warn_of_incremental_upgrade(cluster, ctx.problems)
    if https.serve_port == https.dashboard_port:  # Serve's side of the proxy checks for no login
        message = "gives Serve the dashboard's port, which ray.https would open to anyone"
        ctx.problems.add(codes.CLASH, cluster.groups[0], message, "Give Serve a port of its own.")

    dashboard = {"plain": https.dashboard_port, "tls": DASHBOARD_TLS_PORT}
    serve = {"plain": https.serve_port, "tls": SERVE_TLS_PORT}
    issued = _ask_issuer(cluster, https, ctx) if asks_issuer(ctx) else None
    shared = {"serve": serve, "issued": issued, "is_native": _has_native_sidecars(ctx.settings)}
    for number in range(len(cluster.groups) if https.serve_service else 1):
        of_head = None if number else dashboard
        add_sidecar(HTTPS_PROXY, cluster, plan, number, [], ctx, dashboard=of_head, **shared)
        # The proxy needs what create-cert writes, and no init container needs the proxy.
        inits = cluster.pods[number].spec["initContainers"].value
        inits.sort(key=lambda container: container.get("name") == HTTPS_PROXY.name)
    if https.serve_service:
        _join_serve_service(cluster, https, ctx.problems)
    for name in head_services(cluster, ctx):
        ctx.managed.emit(
            cluster.owner,
            "ray/https-service",
            name=name,
            head=cluster.head_selector,
            dashboard_port=DASHBOARD_TLS_PORT,
            serve_port=None if https.serve_service else SERVE_TLS_PORT,
        )


def head_services(cluster: Cluster, ctx: Context) -> list[str]:
    """Name the Services of ours that lead to the head's proxy: one for each of its certificates."""
    names = cluster.names
    return [names.https_service, names.api_service] if asks_issuer(ctx) else [names.https_service]


def _has_native_sidecars(settings: Settings) -> bool:
    """Say whether Kubernetes may be 1.29 or later. Before, no pod would get past the proxy."""
    flow_control = "flowcontrol.apiserver.k8s.io"  # its v1 came in the same release
    return not settings.serves(flow_control) or f"{flow_control}/v1" in settings.apis


def _ask_issuer(cluster: Cluster, https: HttpsPlan, ctx: Context) -> Json:
    """Ask for a certificate with the names that other namespaces dial. Return its context."""
    namespace, domain = cluster.owner.namespace, ctx.settings.cluster_domain
    services = filter(LABEL.accepts, (https.serve_service, cluster.names.api_service))
    # A bare name resolves only in this namespace, whose callers can have the cluster's CA.
    names = tuple(name for each in services for name in service_names(each, namespace, domain)[1:])
    secret = cluster.names.of("https-tls")
    # Never ahead of the cluster: Argo CD would hold it back for as long as the issuer refuses.
    owner = cluster.owner._replace(wave=wave_of(cluster.resource))
    ctx.issuer.serve(owner, Request(secret, names, needs_restart=False))
    return {"secret": secret, "names": names}


def check(cluster: Cluster, problems: Problems) -> None:
    """Report what would make the proxy unsafe or useless."""
    head = cluster.head.main_container
    # Where only rayVersion leaves a doubt, the proxy asks Ray itself.
    if not auth.expects_token(head, cluster.index):
        remedy = "Remove what turns the token off."
        if auth.obstacle(cluster):
            remedy = auth.how_to_upgrade(cluster.resource)
        problems.add(
            codes.NO_LOGIN,
            cluster.spec["authOptions"],
            "Ray asks for no token, so anyone could run code through the port of ray.https",
            f"{remedy} {_TURN_OFF}",
            severity="error",
        )
    if (config := serve_config(cluster.resource))["http_options"]["ssl_certfile"]:
        message = "has Serve speak TLS itself, and ray.https calls it in plain HTTP"
        problems.add(codes.CLASH, config, message, f"Remove ssl_certfile. {_TURN_OFF}")


def _join_serve_service(cluster: Cluster, https: HttpsPlan, problems: Problems) -> None:
    """Declare our port on the Ray container, whose `serve-*` ports KubeRay's Service takes."""
    ports = cluster.head.main_container.ensure("ports", [])
    ports.value.extend({"name": k, "containerPort": n} for k, n in https.declared_ports.items())
    for port in (port for port in ports if port.name == SERVE_TLS_NAME):
        problems.add(codes.CLASH, port, "clashes with tls-render's own port", "Rename yours.")
    ports.value.insert(0, {"name": SERVE_TLS_NAME, "containerPort": SERVE_TLS_PORT})


def _warn_of_incremental_upgrade(cluster: Cluster, problems: Problems) -> None:
    strategy = cluster.resource["spec"]["upgradeStrategy"]["type"]
    if strategy.text == "NewClusterWithIncrementalUpgrade":
        problems.add(
            codes.BLOCKED_BY_POLICY,
            strategy,
            "has KubeRay route a Gateway to Serve's plain port, which ray.https closes",
            f"Use NewCluster, or admit the Gateway in a NetworkPolicy of your own. {_TURN_OFF}",
            severity="warning",
        )
