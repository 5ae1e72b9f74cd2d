"""Where KubeRay's operator runs, so that a policy can admit it and no pod that copies its label."""

import re

from render import codes
from render.context import Context
from render.manifests.pods import Pod
from render.workloads.ray import auth
from render.workloads.ray.cluster import Cluster

_IMAGE = re.compile(r"kuberay[/-]operator")
# Not `default`, where KubeRay's quick start puts it: anyone's pods end up there.
_USUAL_NAMESPACES = ("kuberay", "kuberay-operator", "kuberay-system", "ray-system")


def is_operator(pod: Pod) -> bool:
    """Whether a pod runs KubeRay's image."""
    return bool(_IMAGE.search(pod.main_container["image"].text))


def installed_in(ctx: Context) -> list[str]:
    """Return the namespaces in which this app, or one that it uses, deploys KubeRay."""
    found = {
        index.namespace_of(deployment)
        for index in (ctx.index, *(app.index for app in ctx.used))
        for deployment in index.of_kind("apps", "Deployment")
        if any(map(is_operator, index.pods(deployment)))
    }
    return sorted(found - {""})


def admitted_namespaces(cluster: Cluster, installed: list[str], ctx: Context) -> list[str]:
    """Return the namespaces whose pods may call the job port under KubeRay's label.

    An empty list stands for all of them, which only a port that asks for a token can afford.
    """
    if given := ctx.settings.ray.operator_namespace:
        return [given]
    if auth.asks_for_token(cluster.head.main_container, ctx.index):
        return []
    if installed:
        return installed
    # On OpenShift any user can make a project, with any name that is free.
    usual = () if ctx.settings.openshift else _USUAL_NAMESPACES
    namespaces = sorted({cluster.owner.namespace, *usual})
    ctx.problems.add(
        codes.OPERATOR_NOT_FOUND,
        cluster.spec,
        f"has no token, so its job port admits KubeRay only from {', '.join(namespaces)}. "
        "If KubeRay runs elsewhere, it can't start jobs or Serve here",
        "Set ray.operatorNamespace to the namespace that `kubectl get pods -A -l "
        "app.kubernetes.io/component=kuberay-operator` shows.",
    )
    return namespaces
