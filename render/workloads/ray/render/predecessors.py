"""Specs that have the wiring of CodeFlare or KubeRay's sample, or will get OpenShift AI's."""

from typing import NamedTuple

from render import codes
from render.context import Context
from render.manifests.resource import Node
from render.problems import failure
from render.workloads.ray.plan.cluster import Plan
from render.workloads.ray.spec.cluster import Cluster, variables
from render.workloads.ray.spec.kinds import OPENSHIFT_AI, names_openshift_ai
from render.workloads.ray.spec.sidecars import CA_VOLUME, CREATE_CERT, OAUTH_PROXY


class _Wiring(NamedTuple):
    source: str
    containers: tuple[str, ...]  # it has one of these,
    volume: str  # and this


_CODEFLARE_TLS = _Wiring("CodeFlare", (CREATE_CERT.name,), CA_VOLUME)
_CODEFLARE_LOGIN = _Wiring("CodeFlare", (OAUTH_PROXY.name,), "proxy-tls-secret")
_SAMPLE = _Wiring("KubeRay's TLS sample", ("ray-head-tls", "ray-worker-tls"), "gen-tls-script")
_GUIDE = "docs/migrating.md says what to remove."
_OPENSHIFT_AI_3_API = "services.platform.opendatahub.io/v1alpha1/GatewayConfig"


def report_openshift_ai(cluster: Cluster, plan: Plan, ctx: Context) -> None:
    """Say what is left to OpenShift AI 3, or that it may add its own wiring on top of ours."""
    at = cluster.resource.annotation(OPENSHIFT_AI)
    clash = "its KubeRay adds its own TLS and login proxy, which clash with tls-render's"
    if plan.is_left_to_platform:
        message = (
            "leaves mutual TLS, NetworkPolicies and the dashboard's login proxy to OpenShift AI 3, "
            "so tls-render adds none of them"
        )
        remedy = "If the cluster runs another KubeRay, nothing adds them: remove this annotation."
        ctx.problems.add(codes.TLS_UNMANAGED, at, message, remedy)
    elif not plan.has_mtls and not plan.oauth:
        return
    elif names_openshift_ai(cluster.resource):
        message = f"is for OpenShift AI 3, but the platform is not openshift. There, {clash}"
        remedy = "Set platform: openshift, or remove this annotation."
        ctx.problems.add(codes.MAY_NOT_START, at, message, remedy)
    elif _OPENSHIFT_AI_3_API in ctx.settings.apis:
        message = f"the cluster serves an API of OpenShift AI 3. If that runs Ray, {clash}"
        remedy = f'Annotate this {OPENSHIFT_AI}: "true", and tls-render leaves those to it.'
        ctx.problems.add(codes.MAY_NOT_START, cluster.resource, message, remedy)


def report(cluster: Cluster, ctx: Context) -> bool:
    """Report a cluster's earlier wiring once. Return whether that keeps mutual TLS as it is.

    Raises where our own wiring would clash with it.
    """
    found = {w: at for w in (_CODEFLARE_TLS, _CODEFLARE_LOGIN, _SAMPLE) if (at := _in(cluster, w))}
    wanted = ctx.settings.ray
    if not found or not (wanted.mtls or wanted.oauth):
        return False
    is_on = any("RAY_USE_TLS" in variables(each, ctx.index) for each in cluster.ray_containers())
    has_tls = bool(found.keys() - {_CODEFLARE_LOGIN})
    wiring, at = next(iter(found.items()))
    message = f"is part of the wiring of {wiring.source}"
    if (wanted.oauth and _CODEFLARE_LOGIN in found) or (wanted.mtls and has_tls and not is_on):
        raise failure(codes.MIGRATION, at, f"{message}, which clashes with tls-render's", _GUIDE)
    outcome = "so tls-render leaves TLS alone" if is_on else "which tls-render does not maintain"
    ctx.problems.add(codes.MIGRATION, at, f"{message}, {outcome}", _GUIDE)
    return is_on


def _in(cluster: Cluster, wiring: _Wiring) -> Node | None:
    """Return the first container of this wiring in the cluster's pods, if there is one."""
    for pod in cluster.pods:
        if any(volume.name == wiring.volume for volume in pod.spec["volumes"]):
            for container in pod.all_containers:
                if container.name in wiring.containers:
                    return container
    return None
