"""Add our containers to Ray's pods and submitters, and report the user's that clash with them."""

from typing import Any

from render import codes
from render.context import Context
from render.manifests.fitting import fitted
from render.manifests.pods import Pod
from render.manifests.resource import Node
from render.problems import Problems
from render.workloads.ray.plan.cluster import Plan, SubmitterPlan
from render.workloads.ray.spec.auth import MODE
from render.workloads.ray.spec.cluster import Cluster
from render.workloads.ray.spec.kinds import RayPod
from render.workloads.ray.spec.names import SUBMITTER_LABEL
from render.workloads.ray.spec.ports import taken_ports
from render.workloads.ray.spec.sidecars import Sidecar, note_added
from render.workloads.ray.spec.start import start_of


def add_sidecar(
    sidecar: Sidecar,
    cluster: Cluster,
    plan: Plan,
    number: int,
    wired: list[Node],
    ctx: Context,
    /,
    **values: Any,
) -> None:
    """Add a sidecar to the group with this number, and its variables and mounts to `wired`.

    The template gets `user` beside the `values`. The pod keeps its QoS class.
    """
    check_ports(sidecar, cluster, number, ctx.problems)
    pod, (user, _) = RayPod(cluster.groups[number]), plan.groups[number].run_as or (None, None)
    fragment = ctx.templates.fragment(sidecar.template, user=user, **values)
    pod.add(fitted(fragment, pod), wired, ctx.problems)
    note_added(pod.template, sidecar.name)


def check_ports(sidecar: Sidecar, cluster: Cluster, number: int, problems: Problems) -> None:
    """Report each field that takes a port of the sidecar's, which our policy opens to anyone."""
    if not sidecar.ports:
        return
    pod = RayPod(cluster.groups[number])
    for taken, field in taken_ports(pod, cluster.starts[number], cluster.index):
        if any(port in taken for port in sidecar.ports):
            remedy = f"Move it, or set {sidecar.setting}: false."
            problems.add(codes.CLASH, field, f"clashes with {sidecar.name}'s port", remedy)


def check_overrides(cluster: Cluster, plan: Plan, problems: Problems) -> None:
    """Report a command that turns off the TLS or the token that our variables turn on."""
    wanted = {"RAY_USE_TLS": ["1", "true"]} if plan.has_mtls else {}
    if plan.token and plan.token.mode == "token":
        wanted[MODE] = ["token"]
    for group in cluster.groups:  # read again, since a script may test our variables
        for name, value, field in start_of(group, cluster.index).overrides:
            if name in wanted and value.lower() not in wanted[name]:
                message = f"overrides tls-render's own {name} before it starts Ray"
                remedy = "Remove that. To decide for yourself, set the variable in env instead."
                problems.add(codes.CLASH, field, message, remedy)


def write_submitter(cluster: Cluster, plan: SubmitterPlan, ctx: Context) -> None:
    """Edit the job's submitter. KubeRay's default can't be edited, so we write out one like it."""
    if plan.template:
        image = cluster.head.main_container["image"].value
        template = ctx.templates.fragment("ray/submitter", image=image, **plan.template)
        cluster.job.value["submitterPodTemplate"] = template
    pod = Pod(cluster.job["submitterPodTemplate"])
    if plan.declines_token:
        pod.add(ctx.templates.fragment("ray/pod-no-auth"), pod.containers[:1], ctx.problems)
    if plan.gets_label:
        pod.add({"labels": {SUBMITTER_LABEL: cluster.names.of()}}, [], ctx.problems)
