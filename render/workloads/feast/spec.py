"""What both a render and a survey read from a FeatureStore's spec."""

import re
from collections.abc import Iterable

from render.manifests.resource import Node
from render.workloads.feast import versions

APPLY = "feast apply"


def stores_in(spec: Node) -> dict[str, Node]:
    """The field of each local store, set or not, by role."""
    services = spec["services"]
    return {
        "registry": services["registry"]["local"],
        "online": services["onlineStore"],
        "offline": services["offlineStore"],
    }


def auth_type(authz: Node, version: tuple[int, ...]) -> str:
    """no_auth, kubernetes or oidc. The version counts only if `authz` is not set."""
    if authz["oidc"]:
        return "oidc"
    if not authz:
        return "kubernetes" if version >= versions.KUBERNETES_AUTH_BY_DEFAULT else "no_auth"
    return "no_auth" if authz["noAuth"].value else "kubernetes"


def has_apply(commands: Iterable[str]) -> bool:
    """Say whether one of these shell commands runs `feast apply`, with or without options."""
    return any(re.search(r"\bfeast\s", each) and re.search(r"\sapply\b", each) for each in commands)
