"""`renewal: reload`: each server runs under a script that watches its mounted certificates."""

from render.context import Context
from render.manifests.resource import Json
from render.workloads.feast.listeners import Listener
from render.workloads.feast.plan import DeploymentPlan

_OIDC_CA = "/etc/pki/tls/oidc-ca/ca.crt"


def reload_fragment(listener: Listener, plan: DeploymentPlan, ctx: Context) -> Json:
    """The `command` that goes before a server's own, with its variables, mounts and volumes."""
    if not ctx.settings.feast.reloads:
        return {}
    cas = [link.context["cert"] for link in plan.links.values() if link.anchor]
    if plan.auth == "oidc" and plan.store.spec["authz"]["oidc"]["caCertConfigMap"]:
        cas.append(_OIDC_CA)
    return ctx.templates.fragment(
        "feast/reload",
        name=listener.role,
        tls=bool(listener.secret),
        cas=cas,
        replicas_service=_replicas_service(plan),
    )


def add_replicas_service(plan: DeploymentPlan, ctx: Context) -> None:
    """Even for one replica: an autoscaler of the user's may add more."""
    if ctx.settings.feast.reloads and (name := _replicas_service(plan)):
        ctx.managed.emit(
            plan.store.owner, "feast/replicas-service", name=name, selector=plan.selector
        )


def _replicas_service(plan: DeploymentPlan) -> str | None:
    return None if plan.store.flat else f"{plan.name}-pods"
