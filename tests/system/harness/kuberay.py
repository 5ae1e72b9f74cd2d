"""What KubeRay 1.7 would make of a Ray resource, as far as TLS and network policy can tell.

Pure functions from dicts to dicts. Each takes a RayCluster, RayJob, RayService or RayCronJob.
"""

import copy
import hashlib

from . import kuberay_pods

SUFFIX = "x7k2p"  # KubeRay draws five random characters.
GENERATED = "b4n9q"  # So does the API server, for generateName.
SCHEDULED_MINUTE = 29_000_000
APP_NAME = "app.kubernetes.io/name"
DEFAULT_PORTS = {"client": 10001, "gcs-server": 6379, "dashboard": 8265, "serve": 8000}


def ray_cluster(resource):
    """The RayCluster that the resource leads to."""
    resource = _created(resource)
    metadata, kind = resource["metadata"], resource["kind"]
    if kind == "RayCluster":
        return resource
    origin = {
        "ray.io/originated-from-crd": kind,
        "ray.io/originated-from-cr-name": metadata["name"],
    }
    metadata["labels"] = {**(metadata.get("labels") or {}), **origin}
    metadata["name"] += f"-{SUFFIX}"
    spec = resource["spec"]["rayClusterSpec" if kind == "RayJob" else "rayClusterConfig"]
    return {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": metadata, "spec": spec}


def before_tokens(cluster):
    """A RayCluster as the CRD of KubeRay 1.5.0 stores it, which has no authOptions."""
    spec = {key: value for key, value in cluster["spec"].items() if key != "authOptions"}
    return cluster | {"spec": spec}


def head_address(resource, domain="cluster.local"):
    """The head Service's full name, which workers dial."""
    metadata = services(resource)[0]["metadata"]
    return f"{metadata['name']}.{metadata['namespace']}.svc.{domain}"


def head_pod(resource, domain="cluster.local"):
    return kuberay_pods.head(ray_cluster(resource), head_address(resource, domain))


def worker_pod(resource, group=0, domain="cluster.local"):
    """A pod of the worker group with this index. Start it twice for two replicas."""
    cluster = ray_cluster(resource)
    group_spec = cluster["spec"]["workerGroupSpecs"][group]
    return kuberay_pods.worker(cluster, group_spec, head_address(resource, domain))


def worker_pods(resource, domain="cluster.local"):
    """One pod per worker group, whatever its replica count."""
    groups = ray_cluster(resource)["spec"].get("workerGroupSpecs") or []
    return [worker_pod(resource, index, domain) for index in range(len(groups))]


def redis_cleanup_pod(resource):
    """The head pod cut down to its Ray container. Here it only exits."""
    pod = head_pod(resource)
    job = f"{ray_cluster(resource)['metadata']['name']}-redis-cleanup"
    labels = {"job-name": job, "batch.kubernetes.io/job-name": job}
    pod["metadata"]["labels"] |= labels | {"ray.io/node-type": "redis-cleanup"}
    pod["metadata"]["generateName"] = f"{job}-"
    container = pod["spec"]["containers"][0]
    container.update(command=list(kuberay_pods.SHELL), args=["true"])
    container["resources"] = kuberay_pods.guaranteed("200m", "256Mi")
    for probe in ("livenessProbe", "readinessProbe"):
        container.pop(probe, None)
    pod["spec"].update(containers=[container], restartPolicy="Never")
    return pod


def services(resource):
    """The cluster's head Service, then the stable one of a RayJob or RayService."""
    cluster = ray_cluster(resource)
    head, stable = _head_service(cluster), _head_service(cluster)
    # Only the cluster's own Service follows this label, and only from the template.
    template = cluster["spec"]["headGroupSpec"]["template"]
    if name := ((template.get("metadata") or {}).get("labels") or {}).get(APP_NAME):
        head["spec"]["selector"][APP_NAME] = name
    if resource["kind"] == "RayCluster":
        return [head]
    stable["metadata"]["name"] = f"{_created(resource)['metadata']['name']}-head-svc"
    return [head] if stable["metadata"] == head["metadata"] else [head, stable]


def serve_service(resource):
    """A RayService's: the head's ports that are named for Serve, on each pod that serves."""
    cluster, name = ray_cluster(resource), resource["metadata"]["name"]
    ports = [
        p for p in _head_service(cluster)["spec"]["ports"] if p["name"].split("-")[0] == "serve"
    ]
    selector = {"ray.io/cluster": cluster["metadata"]["name"], "ray.io/serve": "true"}
    metadata = {"name": f"{name}-serve-svc", "namespace": cluster["metadata"]["namespace"]}
    spec = {"selector": selector, "ports": ports}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}


def supporting_objects(resource):
    """What the operator makes besides pods: Services, and a token Secret if one is due."""
    cluster = ray_cluster(resource)
    auth = cluster["spec"].get("authOptions") or {}
    if auth.get("mode") != "token" or auth.get("secretName") or auth.get("enableK8sTokenAuth"):
        return services(resource)
    metadata = {
        "name": kuberay_pods.token_secret_name(cluster),
        "namespace": cluster["metadata"]["namespace"],
    }
    token = hashlib.sha256(repr(metadata).encode()).hexdigest()
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
    return [*services(resource), {**secret, "stringData": {"auth_token": token}}]


def submitter_pod(resource, cluster=None, domain="cluster.local"):
    """The pod that submits a job to its own cluster, or to the `cluster` that it selects."""
    target = cluster or resource
    return kuberay_pods.submitter(
        _created(resource), ray_cluster(target), head_address(target, domain)
    )


def operator_labels():
    """As KubeRay's own kustomization installs it."""
    return {"app.kubernetes.io/name": "kuberay", "app.kubernetes.io/component": "kuberay-operator"}


def _created(resource):
    """A copy with its final name. A RayCronJob gives a RayJob, which inherits no metadata."""
    resource = copy.deepcopy(resource)
    metadata = resource["metadata"]
    name = metadata.setdefault("name", metadata.get("generateName", "") + GENERATED)
    namespace = metadata.setdefault("namespace", "default")
    if resource["kind"] != "RayCronJob":
        return resource
    metadata = {
        "name": f"{name}-{SCHEDULED_MINUTE}",
        "namespace": namespace,
        "labels": {"ray.io/cronjob-name": name},
    }
    return {"kind": "RayJob", "metadata": metadata, "spec": resource["spec"]["jobTemplate"]}


def _head_service(cluster):
    group = cluster["spec"]["headGroupSpec"]
    declared = group["template"]["spec"]["containers"][0].get("ports") or []
    ports = {p.get("name", f"{p['containerPort']}-port"): p["containerPort"] for p in declared}
    ports = {"metrics": 8080, **(ports or DEFAULT_PORTS)}
    custom = group.get("headService")
    metadata, spec = (dict((custom or {}).get(part) or {}) for part in ("metadata", "spec"))
    metadata.setdefault("name", f"{cluster['metadata']['name']}-head-svc")
    metadata["namespace"] = cluster["metadata"]["namespace"]
    spec["selector"] = {
        APP_NAME: "kuberay",
        "app.kubernetes.io/created-by": "kuberay-operator",
        "ray.io/cluster": cluster["metadata"]["name"],
        "ray.io/identifier": f"{cluster['metadata']['name']}-head",
        "ray.io/node-type": "head",
    }
    if "serviceType" in group:
        spec.setdefault("type", group["serviceType"])
    spec["ports"] = [*spec.get("ports", []), *({"name": n, "port": p} for n, p in ports.items())]
    # A Service that the user describes gets a ClusterIP.
    if custom is None and group.get("serviceType", "ClusterIP") == "ClusterIP":
        spec.update(clusterIP="None", publishNotReadyAddresses=True)
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}
