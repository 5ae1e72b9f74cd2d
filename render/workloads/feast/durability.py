"""Whether a store's registry and online rows outlive its pod."""

import posixpath
from collections.abc import Iterable

from render.manifests.resource import Node
from render.workloads.feast.names import DATA_PATH, is_within
from render.workloads.feast.spec import stores_in

Mounts = dict[str, bool]  # whether the volume at each path outlives the pod

_OTHER_CONFIG = ("FEAST_FS_YAML_FILE_PATH", "FEATURE_STORE_YAML_BASE64")


def mounts_of(containers: Iterable[Node], pod: Node) -> Mounts:
    """Return the mounts of these containers together. `pod` holds their `volumes`."""
    lasting = {
        volume.name
        for volume in pod["volumes"]
        if volume.mapping.keys() - {"name", "emptyDir", "ephemeral"}
    }
    mounts: Mounts = {}
    for mount in (mount for each in containers for mount in each["volumeMounts"]):
        path = posixpath.normpath(mount["mountPath"].text)
        mounts[path] = mounts.get(path, False) or mount.name in lasting
    return mounts


def is_lost(path: str, mounts: Mounts) -> bool:
    """Say whether a file goes with its pod. A path that is not absolute is a server or a bucket."""
    above = [each for each in mounts if is_within(posixpath.normpath(path), each)]
    return path.startswith("/") and not (above and mounts[max(above, key=len)])


def is_in_pod(role: str, spec: Node, servers: Iterable[Node]) -> bool:
    """Say whether the registry or the online store, as these servers see it, goes with the pod."""
    services, stores = spec["services"], stores_in(spec)
    persistence = stores[role]["persistence"]
    is_remote = role == "registry" and services["registry"]["remote"]
    if is_remote or persistence["store"] or persistence["file"]["pvc"]:
        return False
    claims = (each["persistence"]["file"]["pvc"] for each in stores.values())
    mounts = {posixpath.normpath(claim["mountPath"].text): True for claim in claims if claim}
    path = persistence["file"]["path"].text or f"{DATA_PATH}/file"
    return is_lost(path, mounts | mounts_of(servers, services))


def may_keep_data(spec: Node) -> bool:
    """Say whether `feast apply` in this store's pod may change data that outlives the pod.

    It runs with the mounts and variables of every server, and a variable can lead it anywhere.
    """
    stores = stores_in(spec)
    servers = [each["server"] for each in stores.values()]
    if any(entry.name in _OTHER_CONFIG for server in servers for entry in server["env"]):
        return True
    return any(
        "$" in stores[role]["persistence"]["file"]["path"].text
        or not is_in_pod(role, spec, servers)
        for role in ("registry", "online")
    )
