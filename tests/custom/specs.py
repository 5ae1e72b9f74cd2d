"""One resource of each of the other projects' kinds, and its pod templates."""

from tests.trust.support import TRUST

RAY_CLIENT, FEAST_CLIENT = "tls-render.dev/ray-client", "tls-render.dev/feast-client"
EVERYTHING = {RAY_CLIENT: "demo", FEAST_CLIENT: "demo", TRUST: "true"}
TRAINING = {
    "JAXJob": "jax",
    "MPIJob": "mpi",
    "PaddleJob": "paddle",
    "PyTorchJob": "pytorch",
    "TFJob": "tf",
    "XGBoostJob": "xgb",
}


def template():
    return {"spec": {"containers": [{"name": "main", "image": "registry.example/app"}]}}


def job_set():
    jobs = ({"name": name, "template": {"spec": {"template": template()}}} for name in "ab")
    return {"replicatedJobs": list(jobs)}


def replicas(framework):
    roles = {role: {"template": template()} for role in ("Master", "Worker")}
    return {f"{framework}ReplicaSpecs": roles}


def specs():
    return {
        "Notebook": ("kubeflow.org/v1", {"template": template()}),
        "Rollout": ("argoproj.io/v1alpha1", {"template": template()}),
        "Service": ("serving.knative.dev/v1", {"template": template()}),
        "JobSet": ("jobset.x-k8s.io/v1alpha2", job_set()),
        "TrainingRuntime": ("trainer.kubeflow.org/v1alpha1", {"template": {"spec": job_set()}}),
    } | {kind: ("kubeflow.org/v1", replicas(framework)) for kind, framework in TRAINING.items()}


def custom(kind, annotations=EVERYTHING, version=None, spec=None):
    version, spec = (version, spec) if version else specs()[kind]
    metadata = {"name": "app", "annotations": annotations}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}


def templates_in(value):
    """Found by their shape, and not by the paths that are under test."""
    if isinstance(value, dict) and "containers" in value.get("spec", {}):
        return [value]
    children = value.values() if isinstance(value, dict) else value
    return [t for each in children if isinstance(each, dict | list) for t in templates_in(each)]
