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


KSERVE, ARGO = "serving.kserve.io/v1beta1", "argoproj.io/v1alpha1"
WORKFLOWS = ("Workflow", "WorkflowTemplate", "CronWorkflow")
FRAMEWORKS = [
    *("sklearn", "xgboost", "tensorflow", "pytorch", "triton", "onnx", "huggingface"),
    *("pmml", "lightgbm", "paddle"),
]
OWN = {"name": "OWN", "value": "kept"}
DATA = {"name": "data", "mountPath": "/data"}


def container(name=None, **fields):
    return ({"name": name} if name else {}) | {"image": "registry.example/app"} | fields


def model(**fields):
    return {"modelFormat": {"name": "sklearn"}, "storageUri": "pvc://models/a"} | fields


def inference_service(annotations=EVERYTHING, **spec):
    return custom("InferenceService", annotations, KSERVE, {"predictor": {"model": model()}} | spec)


def inference_specs():
    """Each way in which an InferenceService describes a pod."""
    stable = {"model": model(env=[OWN], volumeMounts=[DATA])}
    stable["volumes"] = [{"name": "data", "emptyDir": {}}]
    own = {"name": "own", "model": model(name="", env=[OWN | {"value": "new"}])}
    own["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "new"}}]
    canaries = ({"name": "bare", "model": model(name="", storageUri="pvc://models/b")}, own)
    return {
        "all": {
            "predictor": {
                "model": model(),
                "containers": [container("transformer-container")],
                "initContainers": [container("warm")],
            },
            "transformer": {"containers": [container("kserve-container"), container("log")]},
            "explainer": {"art": {"type": "SquareAttack"}},
        },
        "containers": {
            key: {"containers": [container("kserve-container")]}
            for key in ("predictor", "explainer")
        },
        "canary": {
            "predictor": stable,
            "canary": [{"trafficPercent": 10, "predictor": each} for each in canaries],
        },
        "workers": {"predictor": {"model": model(), "workerSpec": {"pipelineParallelSize": 2}}},
    } | {each: {"predictor": {each: {"storageUri": "pvc://models/a"}}} for each in FRAMEWORKS}


def workflow(kind="WorkflowTemplate", annotations=EVERYTHING, name="app", **spec):
    if kind == "CronWorkflow":
        spec = {"schedules": ["@daily"], "workflowSpec": spec}
    made = custom(kind, annotations, ARGO, spec)
    made["metadata"]["name"] = name
    return made


def workflow_specs():
    """Each way in which a workflow describes a pod."""
    helpers = {
        key: [container(f"{prefix}-a"), container(f"{prefix}-b", mirrorVolumeMounts=True)]
        for key, prefix in (("initContainers", "init"), ("sidecars", "side"))
    }
    script = container(command=["sh"], source="true")
    pair = [container("main"), container("other")]
    leaves = [
        {"name": "one", "container": container(volumeMounts=[DATA]), **helpers},
        {"name": "script", "script": script},
        {"name": "set", "containerSet": {"containers": pair, "volumeMounts": [DATA]}, **helpers},
        {"name": "no-main", "containerSet": {"containers": pair[1:]}, **helpers},
    ]
    nested = {"dag": {"tasks": [{"name": "deep", "inline": {"script": script}}]}}
    others = [
        {"name": "steps", "steps": [[{"name": "step", "inline": {"container": container()}}]]},
        {"name": "dag", "dag": {"tasks": [{"name": "task", "inline": nested}]}},
        {"name": "wait", "suspend": {}},
        {"name": "make", "resource": {"action": "get", "manifest": "kind: Pod"}},
    ]
    volumes = [{"name": "data", "emptyDir": {}}]
    defaults = {"container": container(env=[OWN]), "metadata": {"labels": {"a": "b"}}} | helpers
    more = {"name": "more", "script": script, "sidecars": [{"name": "side-b", "env": [OWN]}]}
    return {
        "all": {"templates": leaves + others, "volumes": volumes, "entrypoint": "one"},
        "defaults": {
            "templates": [{"name": "one", "container": {"args": ["a"]}}, more],
            "templateDefaults": defaults,
            "podMetadata": {"labels": {"team": "a"}},
            "entrypoint": "one",
        },
    }
