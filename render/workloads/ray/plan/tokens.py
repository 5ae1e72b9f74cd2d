"""Decide whether a cluster gets a token, and from where."""

from enum import Enum, auto
from typing import Literal, NamedTuple

from render.manifests.containers import Environment
from render.manifests.resource import Node
from render.workloads.ray.plan.options import Options
from render.workloads.ray.spec import auth
from render.workloads.ray.spec.cluster import Cluster
from render.workloads.ray.spec.images import tagged_release


class TokenCase(Enum):
    """Who decides on a cluster's token, and what its Ray allows."""

    SPEC_ASKS = auto()  # by `authOptions`
    SPEC_DECIDES = auto()  # it declines, or its containers set Ray's variables
    CONFIG_DECLINES = auto()
    WE_ASK = auto()
    VARIABLES_ONLY = auto()  # Ray needs a token, but KubeRay would refuse `authOptions`
    TOO_OLD = auto()


class TokenPlan(NamedTuple):
    """What we write so that Ray asks for a token, or starts without one."""

    mode: Literal["token", "disabled"]
    writes_options: bool = False
    secret: str = ""  # that the spec names. With none and none derived, KubeRay makes the token.
    is_derived: bool = False
    ray_version: str = ""  # to fill in, since KubeRay takes `authOptions` only with one


def token_case(cluster: Cluster, options: Options) -> TokenCase:
    """Say which case a spec that no render has edited is in."""
    mode = cluster.spec["authOptions"]["mode"]
    if mode.text == "token":
        return TokenCase.SPEC_ASKS
    if mode or set_by_hand(cluster):
        return TokenCase.SPEC_DECIDES
    if not options.token:
        return TokenCase.CONFIG_DECLINES
    if not auth.obstacle(cluster):
        return TokenCase.WE_ASK
    # Without `authOptions`, KubeRay neither makes a token nor sends one.
    if must_choose(cluster) and options.derives and not is_called_by_kuberay(cluster, options):
        return TokenCase.VARIABLES_ONLY
    return TokenCase.TOO_OLD


def plan_token(cluster: Cluster, options: Options) -> TokenPlan | None:
    """Return None where Ray's authentication is left as it is."""
    given, head = cluster.spec["authOptions"], cluster.head.main_container
    secret, case = given["secretName"].text, token_case(cluster, options)
    version = (
        "" if cluster.spec["rayVersion"].text else tagged_release(head) or auth.ASSUMED_VERSION
    )
    if case is TokenCase.SPEC_ASKS:
        return TokenPlan("token", secret=secret, ray_version=version)
    if case is TokenCase.WE_ASK:
        is_given = given["secretName"] or given["enableK8sTokenAuth"].value
        return TokenPlan("token", True, secret, options.derives and not is_given, version)
    if case is TokenCase.VARIABLES_ONLY:
        return TokenPlan("token", secret=secret, is_derived=not secret)
    if case is TokenCase.SPEC_DECIDES:
        by_options = given["mode"].text == "disabled" and not set_by_hand(cluster)
        is_declined = by_options or auth.head_declines(cluster.resource)
    else:
        is_declined = case is TokenCase.CONFIG_DECLINES and not unseen_source(cluster)
    return TokenPlan("disabled") if is_declined and needs_a_choice(cluster) else None


def has_login(cluster: Cluster, token: TokenPlan | None) -> bool:
    """Say whether the head will surely refuse a caller that has no token."""
    head = cluster.head.main_container
    if not token or any(entry.name == auth.MODE for entry in head["env"]):
        is_asked = auth.mode_of(head, cluster.index) == "token"
    else:
        is_asked = token.mode == "token"
    return is_asked and not may_ignore_token(cluster, token)


def may_ignore_token(cluster: Cluster, token: TokenPlan | None) -> bool:
    """Say whether the head's Ray may be from before tokens."""
    head = cluster.head.main_container
    is_unknown = not cluster.spec["rayVersion"].text and not tagged_release(head)
    return (is_unknown and token is not None and token.mode == "token") or auth.ignores_tokens(head)


def set_by_hand(cluster: Cluster) -> list[Node]:
    """Return the Ray containers that set Ray's authentication variables themselves."""
    return [each for each in cluster.ray_containers() if auth.has_own_auth(each, cluster.index)]


def needs_a_choice(cluster: Cluster) -> bool:
    """Say whether any node may refuse to start unless it has a token or declines one."""
    return any(map(auth.needs_a_choice, cluster.ray_containers()))


def must_choose(cluster: Cluster) -> bool:
    """Say whether that holds for the head, and its image shows no Ray from before tokens."""
    head = cluster.head.main_container
    return auth.needs_a_choice(head) and not auth.has_old_tag(head)


def is_called_by_kuberay(cluster: Cluster, options: Options) -> bool:
    """Say whether KubeRay calls the dashboard, which it does for jobs and for Serve."""
    return options.selected or cluster.names.kind != "RayCluster"


def unseen_source(cluster: Cluster) -> Node | None:
    """Return an entry of `envFrom` that may hold a token, which a variable of ours would beat."""
    environments = (Environment(each, cluster.index) for each in cluster.ray_containers())
    unread = (source for each in environments for source in each.unread_sources)
    return next(filter(auth.may_hold_a_token, unread), None)
