"""NetworkPolicies. Ray's job ports are plain HTTP, and whoever reaches them can run code."""

from render import codes
from render.context import Context
from render.manifests.resource import Json, Node
from render.workloads.ray.plan.cluster import Plan
from render.workloads.ray.plan.ports import PolicyPlan
from render.workloads.ray.spec import kinds
from render.workloads.ray.spec.cluster import Cluster
from render.workloads.ray.spec.names import CLIENT_LABEL, SUBMITTER_LABEL

# Not `default`, where KubeRay's quick start puts it: anyone's pods end up there.
_USUAL_NAMESPACES = ("kuberay", "kuberay-operator", "kuberay-system", "ray-system")


def add_policies(
    cluster: Cluster, plan: Plan, selecting: list[Node], installed: list[str], ctx: Context
) -> None:
    """Add the head's and the workers' policies, or say why the cluster gets none.

    `selecting` holds the specs of the RayJobs that run on this cluster by `clusterSelector`, and
    `installed` the namespaces in which the input deploys KubeRay.
    """
    if not (policy := plan.policy):
        if ctx.settings.ray.network_policy and (obstacle := cluster.policy_obstacle):
            _warn_of_obstacle(obstacle, ctx)
        return
    jobs = filter(kinds.has_submitter_pod, (cluster.job, *selecting))
    submitters = {
        tuple(labels.items()) for job in jobs for labels in _submitter_labels(job, cluster, ctx)
    }
    namespaces = _operator_namespaces(cluster, policy, installed, ctx)
    ctx.managed.emit(
        cluster.owner,
        "ray/network-policies",
        head_policy=cluster.names.of("head"),
        worker_policy=cluster.names.of("workers"),
        cluster=cluster.names.selector,
        operator_namespace=namespaces[0] if len(namespaces) == 1 else None,
        operator_namespaces=namespaces,
        submitters=[dict(labels) for labels in sorted(submitters)],
        clients={CLIENT_LABEL: cluster.names.of()},
        peers=ctx.settings.ray.peers,
        plain_peers=_plain_peers(plan, policy, ctx),
        job_ports=policy.job_ports,
        driver_ports=policy.driver_ports,
        client_ports=policy.client_ports,
        operator_ports=policy.operator_ports,
        open_head_ports=plan.groups[0].open_ports,
        open_worker_ports=plan.worker_ports,
    )


def _plain_peers(plan: Plan, policy: PolicyPlan, ctx: Context) -> list[Json]:
    """Return the peers to which `ray.https: auto` leaves the plain dashboard.

    KubeRay and its submitters speak no TLS. An address range may be the API server, through which
    KubeRay calls under --use-kubernetes-proxy.
    """
    if not plan.https or ctx.settings.ray.https is True:
        return []
    return [
        peer
        for peer in ctx.settings.ray.peers
        if kinds.selects_kuberay(peer) or (peer.get("ipBlock") and policy.operator_ports)
    ]


def _warn_of_obstacle(field: Node, ctx: Context) -> None:
    if field.key == "networkPolicy":
        message = "KubeRay manages NetworkPolicies here, so tls-render adds none"
    else:
        message = "NetworkPolicies can't select these pods, so tls-render adds none"
    remedy = f"Remove {field.key} to get tls-render's policies, or accept this finding."
    ctx.problems.add(codes.NO_NETWORK_POLICY, field, message, remedy)


def _submitter_labels(job: Node, cluster: Cluster, ctx: Context) -> list[Json]:
    """Return sets of labels, any of which marks the pod that submits a job to the cluster."""
    resource = job.resource
    if kinds.has_named_submitter(resource):
        origin = {"ray.io/originated-from-crd": "RayJob"}
        # Before 1.7, KubeRay leaves the pod only the label that Kubernetes gives it.
        return [
            origin | {"ray.io/originated-from-cr-name": resource.name},
            {"job-name": resource.name},
        ]
    label = cluster.names.of()
    if not job["submitterPodTemplate"]["metadata"]["labels"][SUBMITTER_LABEL]:
        ctx.problems.add(
            codes.BLOCKED_BY_POLICY,
            job,
            f"its submitter's name is random, so {cluster.resource} refuses it",
            f"Label its submitterPodTemplate {SUBMITTER_LABEL}: {label}",
            severity="warning",
        )
    return [{SUBMITTER_LABEL: label}]


def installed_in(ctx: Context) -> list[str]:
    """Return the namespaces in which this app, or one that it uses, deploys KubeRay."""
    found = {
        index.namespace_of(deployment)
        for index in (ctx.index, *(app.index for app in ctx.used))
        for deployment in index.of_kind("apps", "Deployment")
        if any(map(kinds.is_operator, index.pods(deployment)))
    }
    return sorted(found - {""})


def _operator_namespaces(
    cluster: Cluster, policy: PolicyPlan, installed: list[str], ctx: Context
) -> list[str]:
    """Return the namespaces whose pods may call the job port under KubeRay's label.

    An empty list stands for all of them, which only a port that asks for a token can afford.
    """
    if not policy.operator_ports:
        return []
    if given := ctx.settings.ray.operator_namespace:
        return [given]
    if policy.trusts_label:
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
