"""How a user replaces the token that KubeRay makes for a cluster when there is no seed."""

from render.manifests.resource import Resource
from render.workloads.ray.spec.kinds import cluster_spec


def commands(resource: Resource) -> list[str]:
    """Return the commands that delete KubeRay's token Secret, which KubeRay then makes anew."""
    options = cluster_spec(resource)["authOptions"]
    is_users_own = options["secretName"].text or options["enableK8sTokenAuth"].value
    if not options or options["mode"].text == "disabled" or is_users_own:
        return []
    if resource.kind == "RayCronJob" or not resource.name:
        return []  # each run gets a new cluster, with a new token
    kubectl = f"kubectl -n {resource.namespace}"
    if resource.kind == "RayCluster":
        return [f"{kubectl} delete secret -l ray.io/cluster={resource.name}"]
    origin = f"ray.io/originated-from-crd={resource.kind},ray.io/originated-from-cr-name"
    return [
        f"{kubectl} get rayclusters -l {origin}={resource.name} -o name | cut -d/ -f2"
        f" | xargs -r -I NAME {kubectl} delete secret -l ray.io/cluster=NAME"
    ]
