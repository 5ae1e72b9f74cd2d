"""`ray.https`: a proxy in the pod that serves the dashboard, the job API and Serve over TLS."""

from render import codes
from render.context import Context
from render.manifests.index import Index
from render.problems import Problems
from render.workloads.ray import auth, wiring
from render.workloads.ray.cluster import Cluster
from render.workloads.ray.containers import add_sidecar
from render.workloads.ray.ports import serve_config, serve_http_port
from render.workloads.ray.services import has_known_serve_service
from render.workloads.ray.sidecars import (
    DASHBOARD_TLS_PORT,
    HTTPS_PROXY,
    SERVE_TLS_NAME,
    SERVE_TLS_PORT,
)

_TURN_OFF = "Or turn ray.https off."


def add_https(cluster: Cluster, ctx: Context) -> None:
    """Add the proxy and its Service. Mutual TLS and the token must be settled by now."""
    if not wiring.has_mtls(cluster.resource):
        message = "manages its own TLS, so its pods lack the certificate that ray.https serves"
        ctx.problems.add(
            codes.CONFLICTING_SETTINGS,
            cluster.spec,
            message,
            f"Leave TLS to tls-render. {_TURN_OFF}",
        )
        return
    check(cluster, ctx.index, ctx.problems)
    _warn_of_incremental_upgrade(cluster, ctx.problems)

    dashboard = {"plain": cluster.dashboard_port, "tls": DASHBOARD_TLS_PORT}
    serve = {"plain": serve_http_port(cluster.resource), "tls": SERVE_TLS_PORT}
    if serve["plain"] == dashboard["plain"]:  # Serve's side of the proxy checks for no login
        message = "gives Serve the dashboard's port, which ray.https would open to anyone"
        ctx.problems.add(codes.CLASH, cluster.groups[0], message, "Give Serve a port of its own.")
    add_sidecar(HTTPS_PROXY, cluster.groups[0], [], ctx, dashboard=dashboard, serve=serve)
    if is_balanced := has_known_serve_service(cluster.resource):
        for group in cluster.groups[1:]:
            add_sidecar(HTTPS_PROXY, group, [], ctx, dashboard=None, serve=serve)
        _join_serve_service(cluster, ctx.problems)
    ctx.managed.emit(
        cluster.owner,
        "ray/https-service",
        name=cluster.names.https_service,
        head=cluster.head_selector,
        dashboard_port=DASHBOARD_TLS_PORT,
        serve_port=None if is_balanced else serve["tls"],
    )


def check(cluster: Cluster, index: Index, problems: Problems) -> None:
    """Report what would make the proxy unsafe or useless."""
    head = cluster.head.main_container
    # Where only rayVersion leaves a doubt, the proxy asks Ray itself.
    if auth.mode_of(head, index) != "token" or auth.has_old_tag(head):
        problems.add(
            codes.NO_LOGIN,
            cluster.spec["authOptions"],
            "Ray asks for no token, so anyone could run code through the port of ray.https",
            f"Use Ray 2.52 or later on ray.io/v1, and remove what turns the token off. {_TURN_OFF}",
            severity="error",
        )
    if (config := serve_config(cluster.resource))["http_options"]["ssl_certfile"]:
        message = "has Serve speak TLS itself, and ray.https calls it in plain HTTP"
        problems.add(codes.CLASH, config, message, f"Remove ssl_certfile. {_TURN_OFF}")


def _join_serve_service(cluster: Cluster, problems: Problems) -> None:
    """KubeRay's Serve Service follows an upgrade, and takes the Ray container's `serve-*` ports."""
    ports = cluster.ray_containers()[0].ensure("ports", [])
    if not ports.value:
        # KubeRay gives its Services these only while the container declares none.
        defaults = {
            "gcs-server": cluster.port("port"),
            "dashboard": cluster.dashboard_port,
            "client": cluster.client_port,
            "serve": serve_http_port(cluster.resource),
        }
        ports.value.extend({"name": name, "containerPort": n} for name, n in defaults.items())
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
