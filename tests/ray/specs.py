"""Small Ray resources and clients, and ways into what was rendered from them."""

from tests.system.ray_support import IMAGE, ray_cluster

KINDS = ("RayCluster", "RayJob", "RayService", "RayCronJob")
OPENSHIFT = {"platform": "openshift", "ingressDomain": "apps.example.com"}
NO_TOKEN = {"ray": {"tokenAuth": False}}
CERT_MANAGER = {"issuer": {"type": "cert-manager"}}


def ray(kind="RayCluster", name="demo", *, job=None, **cluster):
    """A name that ends in a dash is a generateName. `job` adds fields beside the cluster's spec."""
    resource = ray_cluster(name, **cluster)
    spec, job = resource["spec"], job or {}
    if name.endswith("-"):
        resource["metadata"]["generateName"] = resource["metadata"].pop("name")
    job_spec = {"entrypoint": "true", "rayClusterSpec": spec, **job}
    specs = {
        "RayCluster": spec,
        "RayJob": job_spec,
        "RayService": {"rayClusterConfig": spec, **job},
        "RayCronJob": {"schedule": "0 * * * *", "jobTemplate": job_spec},
    }
    return resource | {"kind": kind, "spec": specs[kind]}


def selecting_job(name="guest", cluster="demo", **spec):
    return {
        "apiVersion": "ray.io/v1",
        "kind": "RayJob",
        "metadata": {"name": name, "namespace": "ml"},
        "spec": {"entrypoint": "true", "clusterSelector": {"ray.io/cluster": cluster}, **spec},
    }


def containers(*others, **fields):
    """For `head=` or `worker=`: the Ray container with more fields, then sidecars."""
    return {"containers": [{"name": "ray", "image": IMAGE, **fields}, *others]}


def client(target="demo", name="notebook", kind="Deployment", **container):
    labels = {"app": name}
    main = {"name": "main", "image": IMAGE, "command": ["sleep", "infinity"], **container}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [main]}}
    spec = {"selector": {"matchLabels": dict(labels)}} if kind == "Deployment" else {}
    return {
        "apiVersion": "apps/v1" if kind == "Deployment" else "batch/v1",
        "kind": kind,
        "metadata": {"name": name, "annotations": {"tls-render.dev/ray-client": target}},
        "spec": {**spec, "template": template},
    }


def core(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def ca_secret(objects):
    """The Secret of the one Ray resource's CA."""
    [secret] = [each for each in objects.all("Secret") if "ca.key" in each["data"]]
    return secret


def env(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def variables(container):
    return {e["name"]: e.get("value", e.get("valueFrom")) for e in container.get("env", [])}


def by_name(pod):
    """A pod's containers, init containers first."""
    spec = pod["spec"]
    return {each["name"]: each for each in [*spec.get("initContainers", []), *spec["containers"]]}
