"""A digest of what we put into each Ray pod, so that `check` can tell if someone edited it."""

import json

from render import marks
from render.issuers.base import Issuer
from render.manifests import pods
from render.manifests.resource import Node, Resource
from render.workspace import Workspace

_CONTAINERS = ("create-cert", "oauth-proxy")
_VOLUMES = ("ca-vol", "server-cert", "proxy-tls-secret", "oauth-cookie")
_VARIABLES = ("RAY_USE_TLS", "RAY_TLS_SERVER_CERT", "RAY_TLS_SERVER_KEY", "RAY_TLS_CA_CERT")
# Overlays rightly swap images and size containers, and the API server fills in defaults.
_WHAT_RUNS = ("name", "command", "args", "env", "envFrom", "volumeMounts", "securityContext")
_canonical = json.JSONEncoder(sort_keys=True, check_circular=False).encode


def has_mtls(resource: Resource) -> bool:
    head = pods.ray_cluster_spec(resource)["headGroupSpec"]
    return bool(head["template"]["metadata"]["annotations"][marks.TLS_HASH])


def wiring(group: Node) -> dict[str, str]:
    spec = group["template"]["spec"].mapping
    containers = [c for key in ("initContainers", "containers") for c in _dicts(spec.get(key))]
    speakers = _dicts(spec.get("containers"))[:1]
    if group.path[-1] == "headGroupSpec":
        speakers.append(pods.ray_cluster_spec(group.resource)["autoscalerOptions"].mapping)
    parts = {
        "containers": [[c.get(key) for key in _WHAT_RUNS] for c in _named(containers, _CONTAINERS)],
        "variables": [entry for c in speakers for entry in _named(c.get("env"), _VARIABLES)],
        "mounts": [
            mount
            for c in containers + speakers
            for mount in _named(c.get("volumeMounts"), _VOLUMES)
        ],
        "volumes": _named(spec.get("volumes"), _VOLUMES),
    }
    return {name: marks.digest(_canonical(part))[:8] for name, part in parts.items()}


def recorded(group: Node) -> dict[str, str]:
    text = group["template"]["metadata"]["annotations"][marks.WIRING].text
    return {name: value for name, _, value in (item.partition("=") for item in text.split())}


def record_wiring(work: Workspace, issuer: Issuer) -> None:
    for resource in filter(pods.is_ray, work.claimed):
        for group in pods.ray_groups(resource):
            annotations = group["template"]["metadata"]["annotations"].mapping
            if marks.TLS_HASH in annotations:
                annotations[marks.WIRING] = " ".join(map("=".join, wiring(group).items()))


def _dicts(items: object) -> list[dict[str, object]]:
    return [item for item in items if type(item) is dict] if type(items) is list else []


def _named(items: object, names: tuple[str, ...]) -> list[dict[str, object]]:
    return [item for item in _dicts(items) if item.get("name") in names]
