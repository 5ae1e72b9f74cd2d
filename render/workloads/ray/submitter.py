"""The pod that KubeRay starts to submit a RayJob to its cluster's dashboard."""

from render.context import Context
from render.manifests.pods import Pod
from render.manifests.resource import Json, Node
from render.workloads.ray.cluster import Cluster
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
        cluster.job.value["submitterPodTemplate"] = ctx.templates.fragment(
            "ray/submitter",
            image=cluster.ray_containers()[0]["image"].value,
            user=cluster.user(cluster.head, ctx.settings),
        )
    return Pod(cluster.job["submitterPodTemplate"])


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
        ctx.problems.warn(
            job,
            f"its submitter's name is random, so {cluster.resource} refuses it",
            f"Label its submitterPodTemplate {SUBMITTER_LABEL}: {labels[SUBMITTER_LABEL]}",
            code="blocked-by-policy",
        )
    return [labels]
