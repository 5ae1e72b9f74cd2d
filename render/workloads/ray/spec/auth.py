"""What a Ray spec says about tokens: whether its Ray has them, asks for one, or declines it."""

from render.manifests.index import Index
from render.manifests.resource import Json, Node, Resource
from render.words import sentence
from render.workloads.ray.spec.cluster import Cluster, variables
from render.workloads.ray.spec.images import (
    parse_version,
    tag_of_ray_image,
    tagged_release,
    tagged_version,
)
from render.workloads.ray.spec.kinds import cluster_spec, head_container
from render.workloads.ray.spec.names import MAX_KUBERAY_NAME, Names

TOKENS_SINCE = (2, 52)
# From here on Ray won't start without a token or a refusal of one, and its metrics ask for it too.
TOKENS_BY_DEFAULT_SINCE = (2, 61)
# KubeRay takes authOptions only with a rayVersion. This one promises it no more than tokens need.
ASSUMED_VERSION = "2.52.0+assumed"

MODE, TOKEN, TOKEN_PATH = "RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"
VARIABLES = {MODE, TOKEN, TOKEN_PATH}
DISABLED: Json = {"name": MODE, "value": "disabled"}
TOKEN_KEY = "auth_token"
METRICS_REMEDY = (
    "From Ray 2.61, metrics ask for the token. To open them as before, set RAY_AUTH_SKIP_METRICS=1 "
    "in each Ray container. Or have the scraper send the token, which also lets it run code."
)


def asks_for_token(head: Node, index: Index) -> bool:
    """Return whether the head's Ray container surely refuses a caller that has no token."""
    return mode_of(head, index) == "token" and not ignores_tokens(head)


def expects_token(head: Node, index: Index) -> bool:
    """Return whether the head is told to ask for a token, and shows no Ray that would ignore it."""
    return mode_of(head, index) == "token" and not has_old_tag(head)


def mode_of(head: Node, index: Index) -> str:
    """Return the mode that the head's Ray container is given. Its own `env` beats `authOptions`."""
    mode = cluster_spec(head.resource)["authOptions"]["mode"].text
    if mode == "token" and all(entry.name != MODE for entry in head["env"]):
        return mode
    return variables(head, index).get(MODE, "").lower()


def ignores_tokens(container: Node) -> bool:
    """Return whether a Ray container may be from before tokens, by its tag or else `rayVersion`."""
    if tagged_version(container):
        return has_old_tag(container)
    declared = cluster_spec(container.resource)["rayVersion"].text
    return declared == ASSUMED_VERSION or (bool(declared) and not is_new_enough(declared))


def has_old_tag(container: Node) -> bool:
    """Return whether the image's tag shows a Ray from before tokens."""
    return (tagged_version(container) or TOKENS_SINCE) < TOKENS_SINCE


def is_new_enough(version: str) -> bool:
    """Return whether KubeRay takes `authOptions` with this `rayVersion`."""
    return (parse_version(version) or (0, 0)) >= TOKENS_SINCE


def obstacle(cluster: Cluster) -> Node | None:
    """Return the field, if any, that rules `authOptions` out. Of the images, the head's decides."""
    head, declared = cluster.head.main_container, cluster.spec["rayVersion"]
    if has_old_tag(head):
        return head["image"]
    if declared.text and not is_new_enough(declared.text):
        return declared
    return None if cluster.resource.version == "v1" else cluster.resource["apiVersion"]


def how_to_upgrade(resource: Resource, since: tuple[int, int] = TOKENS_SINCE) -> str:
    """Name the edits that take a cluster to a version of Ray, less those that it already has."""
    head, declared = head_container(resource), cluster_spec(resource)["rayVersion"].text
    wanted, tagged = f"{since[0]}.{since[1]} or later", tagged_version(head)
    edits = [f"use an image with Ray {wanted}"] if tagged and tagged < since else []
    if declared and (parse_version(declared) or (0, 0)) < since:
        if tagged and tagged >= since:
            edits.append(f"set rayVersion to {tagged_release(head)}, as in the head's image")
        else:
            edits += [] if tagged else [f"use an image with Ray {wanted}"]
            edits.append("set rayVersion to that version")
    if resource.version != "v1":
        edits.append("set apiVersion to ray.io/v1")
    return sentence(edits)


def needs_a_choice(container: Node) -> bool:
    """Return whether a Ray container may refuse to start unless it has a token or declines one."""
    declared = parse_version(cluster_spec(container.resource)["rayVersion"].text)
    if declared and declared >= TOKENS_BY_DEFAULT_SINCE:
        return True
    # A tag such as `latest` may be any version.
    shown = declared if tag_of_ray_image(container) is None else tagged_version(container)
    return not shown or shown >= TOKENS_BY_DEFAULT_SINCE


def guards_metrics(container: Node, index: Index) -> bool:
    """Return whether a Ray container asks for the token on its metrics ports too."""
    declared = cluster_spec(container.resource)["rayVersion"].text
    version = tagged_version(container) or parse_version(declared) or TOKENS_SINCE
    if version < TOKENS_BY_DEFAULT_SINCE:
        return False
    skips = variables(container, index).get("RAY_AUTH_SKIP_METRICS", "0").lower()
    return skips in ("0", "false") and mode_of(container, index) == "token"


def has_own_auth(container: Node, index: Index) -> bool:
    """Return whether a container sets any of Ray's authentication variables."""
    return not variables(container, index).keys().isdisjoint(VARIABLES)


def has_auth_in_env(container: Node) -> bool:
    """Return whether a container sets one of those variables in `env`, which KubeRay copies."""
    return any(entry.name in VARIABLES for entry in container["env"])


def head_declines(resource: Resource) -> bool:
    """Return whether the head's own variables turn tokens off."""
    return head_variables(resource) == [DISABLED]


def head_variables(resource: Resource) -> list[Json]:
    """Return the entries of the head's `env` that give the mode and the token."""
    entries = head_container(resource)["env"]
    return [entry.value for entry in entries if entry.name in (MODE, TOKEN)]


def may_hold_a_token(source: Node) -> bool:
    """Return whether the prefix of an entry of `envFrom` lets it set Ray's token."""
    return TOKEN.startswith(source["prefix"].text)


def token_secret(resource: Resource) -> str:
    """Return the name of the Secret whose key `auth_token` the spec names as the token, if any."""
    given = (entry for entry in head_container(resource)["env"] if entry.name == TOKEN)
    sources = (entry["valueFrom"]["secretKeyRef"] for entry in given)
    in_env = next((each.name for each in sources if each["key"].text == TOKEN_KEY), "")
    return in_env or cluster_spec(resource)["authOptions"]["secretName"].text


def kuberay_secret(names: Names) -> str:
    """Return the name of KubeRay's own token Secret, which is known for a RayCluster only."""
    return names.name if names.is_plain_cluster and len(names.name) <= MAX_KUBERAY_NAME else ""
