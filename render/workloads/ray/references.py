"""Where KubeRay's kinds name other objects. overlays/references/ray.yaml is made from this."""

from render.manifests.references import CLAIM, CONTAINER, POD, SECRET, VARIABLE, Fields, under
from render.workloads.ray.spec.kinds import CLUSTER_SPECS

_CLUSTER = {
    **under("headGroupSpec/template workerGroupSpecs/template", POD),
    **under("autoscalerOptions", CONTAINER),
    **under("historyServerOptions/collectorOptions/env/valueFrom", VARIABLE),
    **under("gcsFaultToleranceOptions/redisPassword/valueFrom", VARIABLE),
    **under("gcsFaultToleranceOptions/redisUsername/valueFrom", VARIABLE),
    "gcsFaultToleranceOptions/storage/claimName": CLAIM,
    "authOptions/secretName": SECRET,
}
_JOB = under("rayClusterSpec", _CLUSTER) | under("submitterPodTemplate", POD)
_JOB[r"clusterSelector/ray.io\/cluster"] = ("RayCluster",)

REFERENCES: dict[str, Fields] = {  # by the kind that holds them; "" is any kind
    "RayCluster": under("spec", _CLUSTER),
    "RayJob": under("spec", _JOB),
    "RayCronJob": under("spec/jobTemplate", _JOB),
    "RayService": under("spec/rayClusterConfig", _CLUSTER),
    "": {r"metadata/annotations/tls-render.dev\/ray-client": tuple(CLUSTER_SPECS)},
}
