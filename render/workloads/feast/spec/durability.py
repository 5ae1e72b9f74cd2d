"""Whether a store's registry and online rows outlive its pod."""

import posixpath
from collections.abc import Iterable

from render.manifests.containers import Mounts, volumes_of
from render.manifests.index import Index
from render.manifests.resource import Node
from render.workloads.feast.spec.config import names_other_config
from render.workloads.feast.spec.names import STORES, is_within
from render.workloads.feast.spec.store import Spec


def is_lost(
    path: str, containers: Iterable[Node], pod: Node, index: Index, claims: Iterable[str] = ()
) -> bool:
    """Say whether a file goes with its pod. A path that is not absolute is a server or a bucket.

    The mounts of all `containers` count. `pod` holds their `volumes`, and `claims` are the paths
    of further mounts that last.
    """
    if not path.startswith("/"):
        return False
    path, volumes = posixpath.normpath(path), volumes_of(pod, index)
    around = [(each, True) for each in map(posixpath.normpath, claims) if is_within(path, each)]
    for mount, _ in filter(None, (Mounts(each, volumes).holding(path) for each in containers)):
        lasts = mount.volume.node.mapping.keys() - {"name", "emptyDir", "ephemeral"}
        around.append((posixpath.normpath(mount.at["mountPath"].text), bool(lasts)))
    # Each of these folders is inside the shorter ones, so the innermost sorts last.
    return not (around and max(around)[1])


def is_in_pod(role: str, spec: Spec, servers: Iterable[Node], index: Index) -> bool:
    """Say whether the registry or the online store, as these servers see it, goes with the pod."""
    persistence = spec.persistence(role)
    if persistence.claim or (role == "registry" and spec.remote_registry):
        return False
    claims = [each.claim["mountPath"].text for each in map(spec.persistence, STORES) if each.claim]
    return is_lost(persistence.path, servers, spec.services, index, claims)


def may_keep_data(spec: Spec, index: Index) -> bool:
    """Say whether `feast apply` in this store's pod may change data that outlives the pod.

    It runs with the mounts and variables of every server, and a variable can lead it anywhere.
    """
    servers = [each["server"] for each in spec.stores.values()]
    return any(names_other_config(each, index) for each in servers) or any(
        "$" in spec.persistence(role).path or not is_in_pod(role, spec, servers, index)
        for role in ("registry", "online")
    )
