"""Specs that still carry the TLS wiring of CodeFlare, or of KubeRay's sample."""

from typing import NamedTuple

from render import codes
from render.context import Context
from render.manifests.resource import Node
from render.problems import failure
from render.workloads.ray.spec.cluster import Cluster, variables
from render.workloads.ray.spec.sidecars import CA_VOLUME, CREATE_CERT, OAUTH_PROXY


class _Wiring(NamedTuple):
    source: str
    containers: tuple[str, ...]  # it has one of these,
    volume: str  # and this


_CODEFLARE_TLS = _Wiring("CodeFlare", (CREATE_CERT.name,), CA_VOLUME)
_CODEFLARE_LOGIN = _Wiring("CodeFlare", (OAUTH_PROXY.name,), OAUTH_PROXY.volumes[0])
_SAMPLE = _Wiring("KubeRay's TLS sample", ("ray-head-tls", "ray-worker-tls"), "gen-tls-script")
_GUIDE = "docs/migrating.md says what to remove."


def report(cluster: Cluster, ctx: Context) -> bool:
    """Give one message if it has such wiring, and return whether that keeps mutual TLS as it is.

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
    """Its first container in the cluster's pods."""
    for pod in cluster.pods:
        if any(volume.name == wiring.volume for volume in pod.spec["volumes"]):
            for container in pod.all_containers:
                if container.name in wiring.containers:
                    return container
    return None
