"""Say where a cluster has no login, or where its token will not work."""

from render import codes
from render.context import Context
from render.manifests.resource import Node
from render.problems import failure
from render.workloads.ray.plan.cluster import Plan
from render.workloads.ray.plan.https import Obstacle, obstacles, wants_https
from render.workloads.ray.plan.options import Options
from render.workloads.ray.plan.tokens import (
    TokenCase,
    TokenPlan,
    is_called_by_kuberay,
    may_ignore_token,
    must_choose,
    needs_a_choice,
    set_by_hand,
    token_case,
    unseen_source,
)
from render.workloads.ray.spec import auth
from render.workloads.ray.spec.auth import MODE
from render.workloads.ray.spec.cluster import Cluster, variables
from render.workloads.ray.spec.images import tagged_release
from render.workloads.ray.spec.kinds import has_submitter_pod, submitter_container

_TURN_ON = "Set ray.tokenAuth: auto to require a token."
_NAME_THE_VERSION = "Set rayVersion to the version of Ray in the head's image."
_NO_LOGIN = "has no login: whoever reaches its dashboard can run code"
_WONT_START = "on Ray 2.61 and later it won't start without a token or RAY_AUTH_MODE=disabled"


def report_token_case(
    cluster: Cluster, options: Options, token: TokenPlan | None, ctx: Context
) -> None:
    """Report what the plan leaves open. Call this before the token is written."""
    case = token_case(cluster, options)
    if options.insists and case not in (TokenCase.SPEC_ASKS, TokenCase.SPEC_DECIDES):
        _insist(cluster)
    if token and token.mode == "token":
        if auth.head_declines(cluster.resource):
            message = f"sets {MODE}=disabled, which beats authOptions, so the cluster {_NO_LOGIN}"
            head = cluster.head.main_container
            ctx.problems.add(codes.TOKEN_AUTH_OFF, head["env"], message, "Remove one of the two.")
        elif may_ignore_token(cluster, token):
            _warn_of_ignored_token(cluster, ctx)
        is_kuberays = not (token.secret or token.is_derived)
        needs_kuberay = is_kuberays or is_called_by_kuberay(cluster, options)
        if needs_kuberay and case is not TokenCase.VARIABLES_ONLY:
            _warn_of_old_kuberay(cluster, case, ctx)
    elif case is TokenCase.SPEC_DECIDES:
        _warn_of_specs_choice(cluster, options, ctx)
    elif case is TokenCase.CONFIG_DECLINES:
        _warn_of_configs_choice(cluster, token, ctx)
    elif obstacle := auth.obstacle(cluster):
        _warn_of_old_ray(cluster, obstacle, ctx)


def warn_of_plain_token(cluster: Cluster, options: Options, plan: Plan, ctx: Context) -> None:
    """Say why `ray.https: auto` is off for a cluster that has a token. Call this before editing."""
    if plan.https or options.insists_on_https or not wants_https(cluster, options, plan.token):
        return
    no_certificate = "leaves the HTTPS proxy no certificate to serve"
    if not options.mtls:
        found = [Obstacle(ctx.settings.at["ray"]["mtls"], no_certificate, "Remove it.")]
    elif own := cluster.own_tls:
        found = [Obstacle(own, no_certificate, "Leave TLS to tls-render.")]
    else:
        found = list(obstacles(cluster))
    for at, reason, remedy in found:
        message = f"{reason}, so ray.https is off, and Ray's token crosses the network in the clear"
        ctx.problems.add(codes.HTTPS_OFF, at, message, f"{remedy} Or set ray.https: false.")


def may_have_gaps(cluster: Cluster, options: Options, token: TokenPlan | None) -> bool:
    """Say whether some Ray program may get neither a token nor a refusal of one."""
    if token:
        return token.mode == "disabled"
    return token_case(cluster, options) is TokenCase.SPEC_DECIDES and needs_a_choice(cluster)


def _insist(cluster: Cluster) -> None:
    """Raise unless every node surely has tokens."""
    head, declared = cluster.head.main_container, cluster.spec["rayVersion"]
    old = (each["image"] for each in cluster.ray_containers() if auth.has_old_tag(each))
    field = auth.obstacle(cluster) or next(old, None)
    if field is None and (declared.text or tagged_release(head)):
        return
    field = declared if field is None else field
    message = {
        "image": "is older than Ray 2.52, so it would ignore the token",
        "rayVersion": "must be 2.52.0 or later for ray.tokenAuth",
        "apiVersion": "ray.tokenAuth needs ray.io/v1",
    }[str(field.key)]
    entry = f"{{target: {cluster.owner}, ray: {{tokenAuth: false, https: false}}}}"
    remedy = (
        f"{_remedy(cluster, field)} Or do without a login, by adding to spec.overrides: {entry}"
    )
    raise failure(codes.WRONG_VERSION, field, message, remedy)


def _remedy(cluster: Cluster, field: Node) -> str:
    if auth.obstacle(cluster):
        return auth.how_to_upgrade(cluster.resource)
    return "Use the head's version of Ray here." if field.key == "image" else _NAME_THE_VERSION


def _how_to_turn_on(cluster: Cluster, ctx: Context) -> str:
    """Name what keeps the token off, which may be the spec as well as the config."""
    if ctx.settings.ray.token_auth is False:
        return _TURN_ON
    what = "authOptions" if cluster.spec["authOptions"]["mode"] else "the RAY_AUTH_ variables"
    return f"Remove {what}, and tls-render adds a token."


def _warn_of_old_ray(cluster: Cluster, obstacle: Node, ctx: Context) -> None:
    reason = {
        "image": "is older than Ray 2.52, which brought tokens",
        "rayVersion": "is not 2.52.0 or later, which a token needs",
        "apiVersion": "has no authOptions, which a token needs",
    }[str(obstacle.key)]
    message = f"{reason}, so this cluster {_NO_LOGIN}"
    remedy = _remedy(cluster, obstacle)
    ctx.problems.add(codes.TOKEN_AUTH_OFF, obstacle, message, remedy)
    if must_choose(cluster):
        remedy += " Or, for no login, set ray.tokenAuth: false."
        ctx.problems.add(
            codes.MAY_NOT_START, cluster.head.main_container["image"], _WONT_START, remedy
        )


def _warn_of_specs_choice(cluster: Cluster, options: Options, ctx: Context) -> None:
    head, mode = cluster.head.main_container, cluster.spec["authOptions"]["mode"]
    by_hand = set_by_hand(cluster)
    is_undecided = not mode and MODE not in variables(head, ctx.index)
    if options.insists:
        message = "decides on authentication itself, so ray.tokenAuth does not apply"
        remedy = _how_to_turn_on(cluster, ctx)
        ctx.problems.add(codes.TOKEN_UNMANAGED, by_hand[0] if by_hand else mode, message, remedy)
    elif options.token and is_undecided and not auth.needs_a_choice(head):
        message = f"sets RAY_AUTH_ variables, but the head has no {MODE}, so it {_NO_LOGIN}"
        remedy = "Remove those variables, and tls-render adds a token where Ray has them."
        ctx.problems.add(codes.TOKEN_AUTH_OFF, by_hand[0], message, remedy)


def _warn_of_configs_choice(cluster: Cluster, token: TokenPlan | None, ctx: Context) -> None:
    if token:
        at = ctx.settings.at["ray"]["tokenAuth"]
        message = "is off, so Ray 2.61 and later, which ask for a token, get RAY_AUTH_MODE=disabled"
        ctx.problems.add(codes.TOKEN_AUTH_OFF, at, message, _TURN_ON)
    elif needs_a_choice(cluster) and (unseen := unseen_source(cluster)):
        message = f"may hold a token, so Ray's authentication is left as it is: {_WONT_START}"
        remedy = f"{_TURN_ON} Or put RAY_AUTH_MODE=disabled in the head's env."
        ctx.problems.add(codes.MAY_NOT_START, unseen, message, remedy)


def _warn_of_ignored_token(cluster: Cluster, ctx: Context) -> None:
    head = cluster.head.main_container
    if auth.has_old_tag(head):
        message = f"is older than Ray 2.52, so it ignores the token and {_NO_LOGIN}"
        ctx.problems.add(codes.TOKEN_AUTH_OFF, head["image"], message, _remedy(cluster, head))
        return
    message = (
        "shows no version of Ray, and rayVersion shows none with tokens. It gets a token, but a "
        "Ray from before 2.52 would ignore that and have no login"
    )
    if ctx.settings.ray.https == "auto":
        message += ". The HTTPS proxy would shut such a Ray's clients out, so ray.https is off"
    ctx.problems.add(codes.TOKEN_AUTH_OFF, head["image"], message, _NAME_THE_VERSION)


def _warn_of_old_kuberay(cluster: Cluster, case: TokenCase, ctx: Context) -> None:
    # RayCronJob came in KubeRay 1.6, and is all that a list of APIs shows of its version.
    apis = ctx.settings.apis
    if "ray.io/v1/RayCluster" in apis and "ray.io/v1/RayCronJob" not in apis:
        message = (
            "asks for a token, but the cluster's KubeRay is older than 1.6. Before 1.5.1, KubeRay "
            "neither makes a token nor sends one, so this would never become ready"
        )
        edits = ["remove authOptions"] if case is TokenCase.SPEC_ASKS else []
        edits += ["set ray.tokenAuth: false"] if ctx.settings.ray.token_auth else []
        remedy = f"Upgrade KubeRay and its CRDs. Or, for no login, {' and '.join(edits)}."
        ctx.problems.add(codes.WRONG_VERSION, cluster.spec, message, remedy)


def warn_of_gaps(cluster: Cluster, selecting: list[Node], ctx: Context) -> None:
    """Report each Ray program that the output leaves with no choice about a token."""
    remedy = "Use authOptions: {mode: token}. For no token, put RAY_AUTH_MODE=disabled in its env."
    for container in (each for pod in cluster.pods for each in cluster.grpc_containers(pod)):
        if not auth.has_own_auth(container, ctx.index):
            ctx.problems.add(codes.MAY_NOT_START, container, _WONT_START, remedy)
    for worker in cluster.ray_containers()[1:]:
        if auth.has_own_auth(worker, ctx.index) and not auth.has_auth_in_env(worker):
            message = f"KubeRay's wait-gcs-ready gets env but not envFrom, and {_WONT_START}"
            ctx.problems.add(codes.MAY_NOT_START, worker["envFrom"], message, remedy)
    for job in filter(has_submitter_pod, (cluster.job, *selecting)):
        if not auth.has_own_auth(submitter_container(job), ctx.index):
            ctx.problems.add(codes.MAY_NOT_START, job["submitterPodTemplate"], _WONT_START, remedy)
    if (mode := cluster.job["submissionMode"]).text == "SidecarMode":
        message = f"KubeRay's submitter sidecar takes no variables, and {_WONT_START}"
        remedy = f"{_how_to_turn_on(cluster, ctx)} Or use K8sJobMode."
        ctx.problems.add(codes.MAY_NOT_START, mode, message, remedy)
