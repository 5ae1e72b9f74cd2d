"""The pod that KubeRay starts to submit a RayJob to its cluster's dashboard."""

from render import codes
from render.context import Context
from render.manifests.fitting import run_as
from render.manifests.pods import Pod
from render.manifests.resource import Json, Node
from render.workloads.ray.cluster import Cluster
from render.workloads.ray.containers import user_for
from render.workloads.ray.images import RAY_UID, tag_of_ray_image
from render.workloads.ray.names import SUBMITTER_LABEL


def has_submitter_pod(job: Node) -> bool:
    """Whether KubeRay submits this job from a pod of its own."""
    return job.resource.kind.endswith("Job") and job["submissionMode"].text in ("", "K8sJobMode")


def submitter_container(job: Node) -> Node:
    """Its container in the user's template. Empty if there is no template."""
    return job["submitterPodTemplate"]["spec"]["containers"][0]


def editable_submitter(cluster: Cluster, ctx: Context) -> Pod:
    """KubeRay's default submitter can't be edited, so we write out one like it."""
    if not cluster.job["submitterPodTemplate"]:
        head = cluster.head
        cluster.job.value["submitterPodTemplate"] = ctx.templates.fragment(
            "ray/submitter",
            image=head.main_container["image"].value,
            user=user_for(head, ctx),
            identity=identity_of(head, openshift=ctx.settings.openshift),
        )
    return Pod(cluster.job["submitterPodTemplate"])


def identity_of(head: Pod, *, openshift: bool) -> Json:
    """Who the Ray container runs as, as fields of a securityContext. None leaves it to the image.

    An image may let no other user or group run Ray.
    """
    user = run_as(head, "runAsUser").value
    is_assigned = openshift and user is None
    if not user and not is_assigned and tag_of_ray_image(head.main_container) is not None:
        user = RAY_UID
    pod = head.spec["securityContext"]
    return {
        "runAsUser": user,
        "runAsNonRoot": bool(user or is_assigned or run_as(head, "runAsNonRoot").value),
        "runAsGroup": run_as(head, "runAsGroup").value,
        "fsGroup": pod["fsGroup"].value,
        "supplementalGroups": pod["supplementalGroups"].value,
    }


def submitter_selectors(job: Node, cluster: Cluster, ctx: Context) -> list[Json]:
    """Label sets, any of which marks the pod that submits this job to the cluster."""
    resource = job.resource
    if resource.kind == "RayJob" and resource.name:
        origin = {"ray.io/originated-from-crd": "RayJob"}
        # Before 1.7, KubeRay leaves the pod only the label that Kubernetes gives it.
        return [
            origin | {"ray.io/originated-from-cr-name": resource.name},
            {"job-name": resource.name},
        ]
    # The job's name is random, so its submitter needs a label of ours.
    labels = {SUBMITTER_LABEL: cluster.names.of()}
    if resource is cluster.resource:
        editable_submitter(cluster, ctx).add({"labels": labels}, [], ctx.problems)
    elif not job["submitterPodTemplate"]["metadata"]["labels"][SUBMITTER_LABEL]:
        ctx.problems.add(
            codes.BLOCKED_BY_POLICY,
            job,
            f"its submitter's name is random, so {cluster.resource} refuses it",
            f"Label its submitterPodTemplate {SUBMITTER_LABEL}: {labels[SUBMITTER_LABEL]}",
            severity="warning",
        )
    return [labels]
