"""A digest of what we put into each Ray pod, so that `check` can tell if someone edited it."""

import json

from render import annotations
from render.manifests.pods import Pod
from render.manifests.resource import Node, Resource
from render.workloads.ray import kinds
from render.workloads.ray.sidecars import HTTPS_PROXY, added_containers, note_added, sidecars_in

VARIABLES = ("RAY_USE_TLS", "RAY_TLS_SERVER_CERT", "RAY_TLS_SERVER_KEY", "RAY_TLS_CA_CERT")
FORK_SUPPORT = "GRPC_ENABLE_FORK_SUPPORT"  # only the head gets it
# Overlays rightly swap images and size containers, and the API server fills in defaults.
_WHAT_RUNS = ("name", "command", "args", "env", "envFrom", "volumeMounts", "securityContext")
canonical = json.JSONEncoder(sort_keys=True, check_circular=False).encode


def has_mtls(resource: Resource) -> bool:
    """Whether a render gave its head our TLS."""
    return bool(_annotations(kinds.head_group(resource))[annotations.TLS_HASH])


def has_https(resource: Resource) -> bool:
    """Whether a render gave its head the proxy of `ray.https`."""
    return HTTPS_PROXY.name in added_containers(kinds.head_group(resource)["template"])


def wiring(group: Node) -> dict[str, str]:
    """A digest of each part that we add to a group, as it stands now."""
    spec = group.at("template", "spec").mapping
    containers = [c for key in ("initContainers", "containers") for c in _dicts(spec.get(key))]
    grpc = _dicts(spec.get("containers"))[:1]
    if group.key == "headGroupSpec":
        grpc.append(kinds.cluster_spec(group.resource)["autoscalerOptions"].mapping)
    sidecars = sidecars_in(group["template"])
    names = tuple(each.name for each in sidecars)
    volumes = tuple(name for each in sidecars for name in each.volumes)
    parts = {
        "containers": [[c.get(key) for key in _WHAT_RUNS] for c in _named(containers, names)],
        "variables": [entry for c in grpc for entry in _named(c.get("env"), VARIABLES)],
        "mounts": [
            mount for c in containers + grpc for mount in _named(c.get("volumeMounts"), volumes)
        ],
        "volumes": _named(spec.get("volumes"), volumes),
    }
    return {name: annotations.digest(canonical(part))[:8] for name, part in parts.items()}


def recorded(group: Node) -> dict[str, str]:
    """The same, as it stood when it was rendered."""
    text = _annotations(group)[annotations.WIRING].text
    return {name: value for name, _, value in (item.partition("=") for item in text.split())}


def record_wiring(resource: Resource, originals: list[Pod]) -> None:
    """Note each container that the user's pods lacked, and the digests where we added TLS."""
    for group, original in zip(kinds.ray_groups(resource), originals, strict=True):
        own = [each.name for each in original.all_containers]
        for container in kinds.RayPod(group).users_containers:
            if container.name not in own:
                note_added(group["template"], container.name)
        written = _annotations(group).mapping
        if annotations.TLS_HASH in written:
            written[annotations.WIRING] = " ".join(map("=".join, wiring(group).items()))


def _annotations(group: Node) -> Node:
    return group.at("template", "metadata", "annotations")


def _dicts(items: object) -> list[dict[str, object]]:
    return [item for item in items if type(item) is dict] if type(items) is list else []


def _named(items: object, names: tuple[str, ...]) -> list[dict[str, object]]:
    return [item for item in _dicts(items) if item.get("name") in names]
