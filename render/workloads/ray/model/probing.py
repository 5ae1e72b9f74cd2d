"""How `verify` tries a Ray cluster."""

from collections.abc import Iterator

from render import annotations
from render.connections.catalog import Catalog, Container
from render.connections.model import Endpoint
from render.manifests.containers import Ref
from render.manifests.resource import Json, Node, Resource
from render.workloads.probing import ACCOUNT, Credentials, Probing, PythonImage
from render.workloads.ray.model.endpoints import RayRole, ray_container
from render.workloads.ray.spec import auth, kinds
from render.workloads.ray.spec.names import CLIENT_LABEL, ray_names
from render.workloads.ray.spec.rbac import ACCOUNT_TOKEN
from render.workloads.ray.spec.sidecars import HTTPS_PROXY

_USER = 1000  # of Ray's images
_DASHBOARDS = (RayRole.DASHBOARD, RayRole.DASHBOARD_HTTPS)


class RayProbing(Probing):
    """Trials of Ray make a handshake, and ask the dashboard for its version. They run no job."""

    def images(self, catalog: Catalog) -> Iterator[PythonImage]:
        for resource in filter(kinds.is_ray, catalog.index):
            head, pod = kinds.head_container(resource), kinds.head_group(resource)["template"]
            yield PythonImage(head["image"].text, head, pod["spec"], _USER)

    def absence(self, resource: Resource) -> str:
        spec = resource["spec"]
        is_deleted = spec["shutdownAfterJobFinishes"].value or spec["deletionStrategy"]
        if resource.kind == "RayCronJob" or is_deleted or spec["deletionPolicy"]:
            return "its cluster runs only as long as a job does"
        if not resource.name:
            return "its cluster's name is generated"
        return "its cluster is suspended" if spec["suspend"].value else ""

    def is_always_open(self, endpoint: Endpoint) -> bool:
        if endpoint.role is RayRole.SERVE_HTTPS:
            return endpoint.workload.kind == "RayService"
        return endpoint.role in (RayRole.CLUSTER_TRAFFIC, *_DASHBOARDS)

    def replicas(self, endpoint: Endpoint) -> int | None:
        return None if endpoint.pods[1:] else 1  # Only Serve's ports are on the workers too.

    def client_labels(self, endpoint: Endpoint, namespace: str) -> Json:
        return {CLIENT_LABEL: ray_names(endpoint.workload).client_label()}

    def guarded_request(self, endpoint: Endpoint) -> tuple[str, str] | None:
        return ("GET", "/api/version") if endpoint.role in _DASHBOARDS else None

    def has_no_token(self, endpoint: Endpoint, catalog: Catalog) -> bool:
        head = ray_container(endpoint.workload, 0, catalog)
        return head.shows_all_variables and not auth.expects_token(head.node, catalog.index)

    def credentials(self, client: Container) -> Credentials:
        key = client.locate(client.value_of("RAY_TLS_SERVER_KEY")).ref
        return Credentials(key, _token(client))

    def own_token(self, endpoint: Endpoint, catalog: Catalog) -> Ref | None:
        resource = endpoint.workload
        options = kinds.cluster_spec(resource)["authOptions"]
        if options["enableK8sTokenAuth"].value:  # the head's own account is not ours to use
            return None
        name = options["secretName"].text or auth.kuberay_secret(ray_names(resource))
        by_kuberay = Ref("Secret", catalog.index.namespace_of(resource), name, auth.TOKEN_KEY)
        own = _token(ray_container(resource, 0, catalog))
        return own or (by_kuberay if name and options["mode"].text == "token" else None)

    def restart_advice(self, resource: Resource, namespace: str) -> str:
        if resource.kind == "RayJob":
            return f"KubeRay changes no running job's cluster. Delete {resource}, and sync again."
        if resource.kind == "RayService":
            return f"KubeRay replaces the cluster of {resource}: see whether that has stalled."
        return (
            "KubeRay restarts no pod for a change. Delete them all together, which ends their "
            f"jobs: kubectl delete pod -n {namespace} -l ray.io/cluster={resource.name}"
        )

    def kept_pods(self, resource: Resource) -> Json:
        names = ray_names(resource)
        return names.selector if names.is_plain_cluster else {}

    def lacks(self, resource: Resource, pods: list[Node]) -> Iterator[tuple[str, list[str]]]:
        head, *workers = kinds.ray_groups(resource)
        groups = {("worker", each["groupName"].text): each for each in workers}
        # With no seed, the template's own digest of the CA is not the real one.
        by_age = sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"].text)
        cas = [pod.at("metadata", "annotations", annotations.TLS_HASH).text for pod in by_age]
        for pod, ca in zip(by_age, cas, strict=True):
            labels, has = pod["metadata"]["labels"], _protections(pod["spec"])
            role = labels["ray.io/node-type"].text
            group = head if role == "head" else groups.get((role, labels["ray.io/group"].text))
            wanted = _protections(group["template"]["spec"]) if group else []
            old_ca = ["the newest pod's CA"] if ca and cas[-1] not in ("", ca) else []
            yield pod["metadata"].name, [each for each in wanted if each not in has] + old_ca


def _protections(spec: Node) -> list[str]:
    values = {each.name: each["value"].text.lower() for each in spec["containers"][0]["env"]}
    names = {each.name for each in (*spec["initContainers"], *spec["containers"])}
    found = {
        "TLS": values.get("RAY_USE_TLS") in ("1", "true"),
        "the token": values.get(auth.MODE) == "token",
        "the HTTPS proxy": HTTPS_PROXY.name in names,
    }
    return [title for title, is_there in found.items() if is_there]


def _token(container: Container) -> Ref | None:
    """Find a container's token where Ray looks for it, in Ray's order."""
    if auth.TOKEN in container.variables:
        return container.secret_of(auth.TOKEN)
    path = container.value_of(auth.TOKEN_PATH) or ACCOUNT_TOKEN
    if not (found := container.mounts.holding(path)):
        return None
    mount, file = found
    for source in mount.volume.node.at("projected", "sources"):
        if source.at("serviceAccountToken", "path").text == file:
            account = container.pod_spec["serviceAccountName"].text or "default"
            audience = source.at("serviceAccountToken", "audience").text
            return Ref(ACCOUNT, container.peer.namespace or "", account, audience)
    return container.locate(path).ref
