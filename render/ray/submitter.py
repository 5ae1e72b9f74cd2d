"""The pod that KubeRay starts to submit a RayJob to its cluster's dashboard."""

from render.manifests.pods import Pod
from render.manifests.resource import Json, Node
from render.ray.cluster import Cluster
from render.ray.names import SUBMITTER_LABEL
from render.workspace import Workspace


def has_submitter_pod(job: Node) -> bool:
    return job.resource.kind.endswith("Job") and job["submissionMode"].text in ("", "K8sJobMode")


def submitter_container(job: Node) -> Node:
    return job["submitterPodTemplate"]["spec"]["containers"][0]


def editable_submitter(cluster: Cluster, work: Workspace) -> Pod:
    """KubeRay's default submitter can't be edited, so we write out one like it."""
    if not cluster.job["submitterPodTemplate"]:
        cluster.job.value["submitterPodTemplate"] = work.fragment(
            "ray/submitter",
            image=cluster.ray_containers()[0]["image"].value,
            user=cluster.user(cluster.head, work),
        )
    return Pod(cluster.job["submitterPodTemplate"])


def submitter_selectors(job: Node, cluster: Cluster, work: Workspace) -> list[Json]:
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
        editable_submitter(cluster, work).add({"labels": labels}, [], work.problems)
    elif not job["submitterPodTemplate"]["metadata"]["labels"][SUBMITTER_LABEL]:
        work.problems.warn(
            job,
            f"its submitter's name is random, so {cluster.resource} refuses it",
            f"Label its submitterPodTemplate {SUBMITTER_LABEL}: {labels[SUBMITTER_LABEL]}",
        )
    return [labels]
