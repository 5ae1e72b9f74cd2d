"""The stand-in that other tests use makes the same pods and Services as the real KubeRay."""

import json
import re

import pytest

from tests.ray.specs import KINDS, NO_TOKEN, OPENSHIFT, containers, env, ray
from tests.system.harness import kuberay, kuberay_pods

from .ray_specs import HEAD, WORKER

pytestmark = pytest.mark.usefixtures("with_kuberay")

TOKEN = {"ray": {"tokenAuth": True}}
# Variables that bear on no name, address, certificate or token.
LEFT_OUT = re.compile(
    "RAY_USAGE_STATS_.*|RAY_DASHBOARD_ENABLE_K8S_DISK_USAGE|KUBERAY_GEN_.*|PYTHONUNBUFFERED"
    "|RAY_JOB_SUBMISSION_ID|.*(?i:timeout|redis).*|RAY_external_storage_namespace"
)
DRAWN_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")


def with_head(resource, **fields):
    spec = resource["spec"]
    (spec.get("rayClusterSpec") or spec)["headGroupSpec"].update(fields)
    return resource


def labelled():
    resource = ray()
    for group in (resource["spec"]["headGroupSpec"], *resource["spec"]["workerGroupSpecs"]):
        labels = {"app.kubernetes.io/name": "mine", "ray.io/cluster": "other", "team": "a"}
        group["template"]["metadata"] = {"labels": labels}
    return resource


OWN_PORTS = [{"name": "dashboard", "containerPort": 8266}, {"containerPort": 7000}]
OWN_SERVICE = {"metadata": {"name": "own"}}
KUBERNETES_TOKEN = {"mode": "token", "enableK8sTokenAuth": True}
CASES = {
    **{kind: (ray(kind), NO_TOKEN) for kind in KINDS[:3]},
    **{f"{kind} with a token": (ray(kind), TOKEN) for kind in KINDS[:3]},
    "autoscaler": (ray(enableInTreeAutoscaling=True), TOKEN),
    "autoscaler on OpenShift": (ray(enableInTreeAutoscaling=True), OPENSHIFT),
    "KubeRay's token": (ray(authOptions={"mode": "token"}), {}),
    "Kubernetes' token": (ray(authOptions=KUBERNETES_TOKEN), {}),
    "long name": (ray(name="ab-" + "c" * 48, authOptions={"mode": "token"}), {}),
    "labels": (labelled(), {}),
    "ports": (ray("RayJob", head=containers(ports=OWN_PORTS)), {}),
    "GCS port": (with_head(ray(), rayStartParams={"port": "6380"}), {}),
    "headService": (with_head(ray(), headService=OWN_SERVICE), {}),
    "headService of a job": (with_head(ray("RayJob"), headService=OWN_SERVICE), {}),
    "NodePort": (with_head(ray(), serviceType="NodePort"), {}),
    "command": (ray(worker=containers(command=["true"], env=env(RAY_ADDRESS="a:1"))), {}),
}


def own(volumes):
    """Leave out the volume that the API server adds for the ServiceAccount's token."""
    return [each for each in volumes if not each["name"].startswith("kube-api-access-")]


def container_summary(container):
    script = " ".join(container.get("args", []))
    flags = set(re.findall(r"--\S+", script.partition("ray start")[2]))
    small = {f"--{name}={value}" for name, value in kuberay_pods.SMALL.items()}
    return {
        "name": container["name"],
        "image": container["image"],
        "ray start": flags - small,
        "dials": set(re.findall(r"--address (\S+?);?\s", script)),
        "env": {
            each["name"]: each.get("value") or _source(each.get("valueFrom", {}))
            for each in container.get("env", [])
            if not LEFT_OUT.fullmatch(each["name"])
        },
        "mounts": {(m["name"], m["mountPath"]) for m in own(container.get("volumeMounts", []))},
        "ports": {(p.get("name"), p["containerPort"]) for p in container.get("ports", [])},
        "securityContext": container.get("securityContext"),
        "resources": container.get("resources") or {},
    }


def _source(value_from):
    return value_from["fieldRef"]["fieldPath"] if "fieldRef" in value_from else value_from


def pod_summary(pod):
    metadata, spec = pod["metadata"], pod["spec"]
    return {
        "generateName": metadata["generateName"],
        "labels": {k: v for k, v in metadata["labels"].items() if k not in DRAWN_LABELS},
        "serviceAccountName": spec.get("serviceAccountName") or "default",
        "volumes": {each["name"] for each in own(spec.get("volumes", []))},
        "initContainers": [container_summary(each) for each in spec.get("initContainers", [])],
        "containers": [container_summary(each) for each in spec["containers"]],
    }


def service_summary(service):
    spec = service["spec"]
    return {
        "selector": spec["selector"],
        "ports": {(each["name"], each["port"]) for each in spec["ports"]},
        "headless": spec.get("clusterIP") == "None",
        "type": spec.get("type", "ClusterIP"),
    }


@pytest.mark.parametrize("case", CASES)
def test_pods_services_and_secrets(dry_namespace, case):
    def real(kind, labels=None):
        """With the stand-in's suffix in place of the one that KubeRay drew."""
        text = json.dumps(dry_namespace.until(lambda: dry_namespace.list("v1", kind, labels)))
        [cluster] = dry_namespace.list("ray.io/v1", "RayCluster")
        played = kuberay.ray_cluster(resource)
        return json.loads(text.replace(cluster["metadata"]["name"], played["metadata"]["name"]))

    given, settings = CASES[case]
    given = json.loads(json.dumps(given))
    spec = given["spec"]
    cluster = spec.get("rayClusterSpec") or spec.get("rayClusterConfig") or spec
    cluster["workerGroupSpecs"][0]["replicas"] = 1
    objects = dry_namespace.render(given, **settings)
    dry_namespace.apply([each for each in objects if each["kind"] != "Route"])
    resource = objects.one(given["kind"])

    pods = [(HEAD, kuberay.head_pod(resource)), (WORKER, kuberay.worker_pod(resource))]
    if given["kind"] == "RayJob":
        pods.append(({"job-name": "demo"}, kuberay.submitter_pod(resource)))
    for labels, played in pods:
        assert pod_summary(played) == pod_summary(real("Pod", labels)[0])

    if given["kind"] == "RayJob":
        dry_namespace.until(lambda: dry_namespace.get("v1", "Service", "demo-head-svc"))
    ours = {(each["kind"], each["metadata"]["name"]) for each in objects}
    theirs, played = (
        {
            (o["kind"], o["metadata"]["name"]): o["kind"] == "Secret" or service_summary(o)
            for o in group
            if (o["kind"], o["metadata"]["name"]) not in ours
        }
        for group in (real("Service") + real("Secret"), kuberay.supporting_objects(resource))
    )
    if given["kind"] == "RayService":  # KubeRay makes this one only when Serve answers.
        del played["Service", "demo-head-svc"]
    assert played == theirs


def test_the_redis_cleanup_pod(dry_namespace):
    resource = ray(gcsFaultToleranceOptions={"redisAddress": "redis:6379"})
    objects = dry_namespace.render(resource)
    dry_namespace.apply(objects)
    dry_namespace.until(lambda: dry_namespace.list("v1", "Pod", HEAD))
    dry_namespace.api.delete([objects.one("RayCluster")])
    cleanup = {"ray.io/node-type": "redis-cleanup"}
    [pod] = dry_namespace.until(lambda: dry_namespace.list("v1", "Pod", cleanup))
    real, played = map(pod_summary, (pod, kuberay.redis_cleanup_pod(objects.one("RayCluster"))))
    assert played == real


def test_the_job_of_a_cron_job(dry_namespace):
    given = ray("RayCronJob")
    given["spec"]["schedule"] = "* * * * *"
    objects = dry_namespace.render(given)
    dry_namespace.apply(objects)
    head = dry_namespace.until(lambda: dry_namespace.list("v1", "Pod", HEAD))[0]
    played = kuberay.head_pod(objects.one("RayCronJob"))
    name = played["metadata"]["labels"]["ray.io/cluster"]
    real = json.loads(re.sub(r"demo-\d{8}-\w{5}", name, json.dumps(head)))
    assert pod_summary(played) == pod_summary(real)
