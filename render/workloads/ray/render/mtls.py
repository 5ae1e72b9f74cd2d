"""Mutual TLS: a CA for each cluster, and an init container that signs each pod's certificate."""

from render import codes
from render.context import Context
from render.manifests.pods import Pod, secret_references, volume_sources
from render.manifests.resource import Node
from render.problems import Problems
from render.workloads.ray.plan.cluster import Plan
from render.workloads.ray.render.containers import add_sidecar
from render.workloads.ray.render.hosts import has_random_name
from render.workloads.ray.spec.cluster import Cluster
from render.workloads.ray.spec.kinds import submitter_pods
from render.workloads.ray.spec.sidecars import CA_VOLUME, CREATE_CERT

_CA_KEYS = ("ca.key", "tls.key")
_EXPOSES_KEY = "would give this pod's own code the cluster's CA key"


def warn_of_own_tls(cluster: Cluster, ctx: Context) -> None:
    """Say that KubeRay or the user manages TLS, if the config asks for ours."""
    if ctx.settings.ray.mtls and (field := cluster.own_tls):
        reason = "KubeRay manages TLS here" if field.key == "enabled" else "sets RAY_USE_TLS"
        message = f"{reason}, so tls-render leaves TLS alone"
        remedy = "Remove that to have tls-render manage TLS, or accept this finding."
        ctx.problems.add(codes.TLS_UNMANAGED, field, message, remedy)


def add_mtls(cluster: Cluster, plan: Plan, dns_names: list[list[str]], ctx: Context) -> None:
    """Wire every group, with its `dns_names` in its pods' certificates."""
    secret, names = cluster.names.ca_secret, cluster.names
    ca, own_image = ctx.issuer.cluster_ca(cluster.owner, secret), ctx.settings.images.create_cert
    check_ca_key(cluster, ctx.problems)
    for number, pod in enumerate(cluster.pods):
        container, is_head = pod.main_container, pod is cluster.head
        if not own_image and not container["image"].text:
            message = "is missing, and the init container create-cert needs it too"
            ctx.problems.add(codes.MISSING_FIELD, container["image"], message, "Set it.")
        add_sidecar(
            CREATE_CERT,
            cluster,
            plan,
            number,
            cluster.grpc_containers(pod),
            ctx,
            role="head" if is_head else "worker",
            image=own_image or container["image"].text,
            pull_policy=None if own_image else container["imagePullPolicy"].value,
            ca={"secret": secret, **ca._asdict()},
            dns_names=dns_names[number],
            key_algorithm=ctx.issuer.key_type.algorithm,
            random_cluster_name=is_head and not names.is_plain_cluster,
            random_owner_name=is_head and names.kind != "RayCluster" and has_random_name(cluster),
        )


def check_ca_key(cluster: Cluster, problems: Problems) -> None:
    """Report each way by which a container of the user's would get the CA's key."""
    secret = cluster.names.ca_secret
    for pod in (*cluster.pods, *submitter_pods(cluster.resource)):
        keep_ca_key_private(pod, secret, problems)
    for pod in cluster.pods:
        _refuse_ca_mounts([*pod.users_containers, *cluster.grpc_containers(pod)], problems)


def keep_ca_key_private(pod: Pod, secret: str, problems: Problems) -> None:
    """Report a pod's uses of the CA's key, whose holder can join the cluster for ten years."""
    uses = [
        source
        for volume in pod.spec["volumes"]
        for kind, name, source in volume_sources(volume)
        if (kind, name) == ("Secret", secret) and not _is_mounted_by_us(volume, pod)
    ]
    for container in pod.users_containers:
        uses += [each for each in secret_references(container) if each.name == secret]
    for use in uses:
        keys = [each["key"].value for each in (use, *use["items"]) if each["key"]]
        if not keys or any(key in _CA_KEYS for key in keys):
            problems.add(
                codes.KEY_EXPOSED, use, _EXPOSES_KEY, "Remove it, or take only its key ca.crt."
            )


def _is_mounted_by_us(volume: Node, pod: Pod) -> bool:
    return any(each.name == volume.name for c in pod.our_containers for each in c["volumeMounts"])


def _refuse_ca_mounts(containers: list[Node], problems: Problems) -> None:
    for mount in (mount for container in containers for mount in container["volumeMounts"]):
        if mount.name == CA_VOLUME:
            remedy = "Rename or remove it. The CA's certificate is in the volume server-cert."
            problems.add(codes.KEY_EXPOSED, mount["name"], _EXPOSES_KEY, remedy)
