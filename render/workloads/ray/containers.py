"""Add a container of ours to one of Ray's pods."""

from typing import Any

from render import codes
from render.context import Context
from render.manifests.fitting import fitted, run_as
from render.manifests.index import Index
from render.manifests.pods import Pod
from render.manifests.resource import Node
from render.problems import Problems
from render.workloads.ray.images import RAY_UID
from render.workloads.ray.kinds import RayPod
from render.workloads.ray.ports import taken_ports
from render.workloads.ray.sidecars import Sidecar, note_added
from render.workloads.ray.start import start_of


def add_sidecar(
    sidecar: Sidecar, group: Node, wired: list[Node], ctx: Context, /, **values: Any
) -> None:
    """Add its template to the group's pod, and the template's variables and mounts to `wired`.

    The template gets `user` beside the `values`. The pod keeps its QoS class.
    """
    pod = RayPod(group)
    check_ports(sidecar, group, ctx.index, ctx.problems)
    fragment = ctx.templates.fragment(sidecar.template, user=user_for(pod, ctx), **values)
    pod.add(fitted(fragment, pod), wired, ctx.problems)
    note_added(pod.template, sidecar.name)


def check_ports(sidecar: Sidecar, group: Node, index: Index, problems: Problems) -> None:
    """Report each field that takes a port of the sidecar's, which our policy opens to anyone."""
    for taken, field in taken_ports(RayPod(group), start_of(group, index)) if sidecar.ports else ():
        if any(port in taken for port in sidecar.ports):
            remedy = f"Move it, or set {sidecar.setting}: false."
            problems.add(codes.CLASH, field, f"clashes with {sidecar.name}'s port", remedy)


def user_for(pod: Pod, ctx: Context) -> int | None:
    """A UID for our containers: the Ray container's, but never root."""
    chosen = run_as(pod, "runAsUser")
    # OpenShift assigns a UID, unless the pod is one of those that may choose.
    return None if ctx.settings.openshift and not chosen else chosen.value or RAY_UID
