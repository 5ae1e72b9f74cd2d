"""Mutual TLS: a CA for each cluster, and an init container that signs each pod's certificate."""

from render.issuers.base import Issuer, service_names
from render.manifests.pods import Pod, own_head_service, pods_in, secret_references, volume_sources
from render.manifests.resource import Node
from render.ray.cluster import Cluster, variables
from render.workspace import Workspace

CA_VOLUME = "ca-vol"
_CA_KEYS = ("ca.key", "tls.key")
_EXPOSES_KEY = "would give this pod's own code the cluster's CA key"


def wants_mtls(cluster: Cluster, work: Workspace) -> bool:
    if not work.settings.ray.mtls:
        return False
    if (enabled := cluster.spec["tlsOptions"]["enabled"]).value:
        work.problems.warn(enabled, "KubeRay manages TLS here, so tls-render leaves TLS alone")
        return False
    for container in cluster.ray_containers():
        if "RAY_USE_TLS" in variables(container, work):
            work.problems.warn(container, "sets RAY_USE_TLS, so tls-render leaves TLS alone")
            return False
    return True


def add_mtls(cluster: Cluster, external: list[str], work: Workspace, issuer: Issuer) -> None:
    secret, names = cluster.names.ca_secret, cluster.names
    ca = issuer.cluster_ca(cluster.owner, secret)
    head_names = [
        name
        for service in _head_services(cluster)
        for name in service_names(service, cluster.owner.namespace, work.settings.cluster_domain)
    ]
    for pod in pods_in(cluster.resource):
        keep_ca_key_private(pod, secret, work)
    for pod, container in zip(cluster.pods, cluster.ray_containers(), strict=True):
        speakers = cluster.editable_speakers(pod)
        _refuse_ca_mounts([*pod.all_containers, *speakers], work)
        is_head = pod is cluster.head
        own_image = work.settings.images.create_cert
        if not own_image and not container["image"].text:
            work.problems.error(container["image"], "is missing, and create-cert runs the same one")
        fragment = work.fragment(
            "ray/pod-mtls",
            role="head" if is_head else "worker",
            image=own_image or container["image"].text,
            pull_policy=None if own_image else container["imagePullPolicy"].value,
            user=cluster.user(pod, work),
            ca={"secret": secret, **ca._asdict()},
            dns_names=head_names + external if is_head else [],
            random_cluster_name=is_head and not names.is_plain_cluster,
            random_owner_name=is_head and names.kind != "RayCluster" and _has_random_name(cluster),
        )
        pod.add(fragment, speakers, work.problems)


def keep_ca_key_private(pod: Pod, secret: str, work: Workspace) -> None:
    """Whoever holds the key can sign themselves into the cluster for ten years."""
    uses = [
        source
        for volume in pod.spec["volumes"]
        for kind, name, source in volume_sources(volume)
        if (kind, name) == ("Secret", secret)
    ]
    for container in pod.all_containers:
        uses += [each for each in secret_references(container) if each["name"].value == secret]
    for use in uses:
        keys = [each["key"].value for each in (use, *use["items"]) if each["key"]]
        if not keys or any(key in _CA_KEYS for key in keys):
            work.problems.error(use, _EXPOSES_KEY, "Remove it, or take only its key ca.crt.")


def _refuse_ca_mounts(containers: list[Node], work: Workspace) -> None:
    for mount in (mount for container in containers for mount in container["volumeMounts"]):
        if mount["name"].value == CA_VOLUME:
            remedy = "Rename or remove it. The CA's certificate is in the volume server-cert."
            work.problems.error(mount["name"], _EXPOSES_KEY, remedy)


def _has_random_name(cluster: Cluster) -> bool:
    """A RayCronJob's counts: the RayJobs that it makes are named for the minute."""
    return cluster.names.is_generated or cluster.names.kind == "RayCronJob"


def _head_services(cluster: Cluster) -> list[str]:
    """Those whose names we can know. The pod learns the others when it starts."""
    stable = "" if _has_random_name(cluster) else f"{cluster.names.name}-head-svc"
    override = own_head_service(cluster.resource)
    return list(dict.fromkeys(filter(None, (stable, override))))
