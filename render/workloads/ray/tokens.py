"""`ray.tokenAuth`: give a cluster its token, or say why it has none."""

from render import codes
from render.context import Context
from render.manifests.index import Index
from render.manifests.pods import Pod
from render.manifests.resource import Json, Node
from render.problems import failure
from render.workloads.ray import auth
from render.workloads.ray.auth import MODE, TOKEN, TOKEN_KEY, TOKEN_PATH
from render.workloads.ray.cluster import Cluster, variables
from render.workloads.ray.images import tagged_release
from render.workloads.ray.submitter import (
    editable_submitter,
    has_submitter_pod,
    submitter_container,
)

_TURN_ON = "Set ray.tokenAuth: auto to require a token."
_UPGRADE = "Use Ray 2.52 or later on ray.io/v1, with that version in rayVersion."
_NO_LOGIN = "has no login: whoever reaches its dashboard can run code"
_WONT_START = "on Ray 2.61 and later it won't start without a token or RAY_AUTH_MODE=disabled"


def settle_token(cluster: Cluster, selecting: list[Node], ctx: Context) -> None:
    """Give the cluster a token, unless the config or the spec decides otherwise.

    `selecting` holds the specs of the RayJobs that run on this cluster by `clusterSelector`.
    """
    setting, mode = ctx.settings.ray.token_auth, cluster.spec["authOptions"]["mode"]
    by_hand = [each for each in cluster.ray_containers() if auth.has_own_auth(each, ctx.index)]
    if mode.text == "token":
        _require_token(cluster, selecting, ctx)
    elif mode or by_hand:
        _follow_spec(cluster, by_hand, selecting, ctx)
    elif setting is False:
        _follow_config(cluster, selecting, ctx)
    else:
        if setting is True:
            _insist(cluster)
        if field := auth.obstacle(cluster):
            _do_without_auth_options(cluster, field, selecting, ctx)
        else:
            _write_auth_options(cluster, ctx)
            _require_token(cluster, selecting, ctx)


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


def _remedy(cluster: Cluster, obstacle: Node) -> str:
    release = tagged_release(cluster.head.main_container)
    if obstacle.key == "rayVersion" and release:
        return f"Set it to {release}, the version of the head's image."
    return _UPGRADE


def _write_auth_options(cluster: Cluster, ctx: Context) -> None:
    options = cluster.spec.ensure("authOptions", {})
    options.value["mode"] = "token"
    # With no seed, KubeRay makes the token.
    is_given = options["secretName"] or options["enableK8sTokenAuth"].value
    if ctx.issuer.holds_keys and not is_given:
        options.value["secretName"] = _derive_token(cluster, ctx)


def _derive_token(cluster: Cluster, ctx: Context) -> str:
    """Emit the token, and return the name of the Secret that the cluster reads.

    While a RayService upgrades, KubeRay calls the old cluster with what that cluster's Secret holds
    by then. So each of its tokens has a Secret of its own, and the one before a re-key is kept.
    """
    owner, names = cluster.owner, cluster.names
    secret = names.token_secret
    ctx.issuer.password(owner, secret, TOKEN_KEY)  # where clients in other apps look
    if names.kind == "RayService":
        latest = ctx.settings.issuer.rekey.get(str(owner), 0)
        for rekeyed in range(max(latest - 1, 0), latest + 1):
            secret = names.of(f"auth-token-{rekeyed}")
            ctx.issuer.password(owner, secret, TOKEN_KEY, rekeyed)
    return secret


def _require_token(cluster: Cluster, selecting: list[Node], ctx: Context) -> None:
    """Make a spec that has `authOptions` ask for the token under every version of KubeRay."""
    spec, head = cluster.spec, cluster.head.main_container
    if not spec["rayVersion"].text:
        spec.value["rayVersion"] = tagged_release(head) or auth.ASSUMED_VERSION
    secret = spec["authOptions"]["secretName"].text
    _add_token_variables(cluster, secret, ctx)
    if auth.ignores_tokens(head):
        _warn_of_ignored_token(cluster, ctx)
    _warn_of_old_images(cluster, selecting, ctx)
    if not secret or _is_called_by_kuberay(cluster, selecting):
        _warn_of_old_kuberay(cluster, ctx)


def _add_token_variables(cluster: Cluster, secret: str, ctx: Context) -> None:
    """Write what KubeRay would, since its CRDs before 1.5.1 drop `authOptions` in silence.

    From 1.6 KubeRay keeps these variables. 1.5.1 and 1.5.2 know no `secretName`, and append a token
    of their own, which wins. Only in the autoscaler would ours come last, so there it is a file,
    and Ray prefers a variable to a file.
    """
    for pod in cluster.pods:
        for container in cluster.editable_grpc_containers(pod):
            as_file = container.key == "autoscalerOptions"
            fragment = ctx.templates.fragment("ray/pod-token", secret=secret, as_file=as_file)
            _add_missing(fragment, container, pod, ctx)


def _add_missing(fragment: Json, container: Node, pod: Pod, ctx: Context) -> None:
    """Add a fragment, but for the mode or the token where the container has its own."""
    own, added = {entry.name for entry in container["env"]}, fragment.get("env", [])
    if own & {TOKEN, TOKEN_PATH}:
        fragment, added = {}, [entry for entry in added if entry["name"] == MODE]
    missing = [entry for entry in added if entry["name"] not in own]
    pod.add(fragment | {"env": missing}, [container], ctx.problems)


def _do_without_auth_options(
    cluster: Cluster, obstacle: Node, selecting: list[Node], ctx: Context
) -> None:
    """Leave a Ray that starts with no token as it is, and give any other one by variables alone."""
    head = cluster.head.main_container
    must_choose = auth.needs_a_choice(head) and not auth.has_old_tag(head)
    if must_choose and ctx.issuer.holds_keys and not _is_called_by_kuberay(cluster, selecting):
        secret = cluster.spec["authOptions"]["secretName"].text or _derive_token(cluster, ctx)
        _add_token_variables(cluster, secret, ctx)
        if auth.ignores_tokens(head):
            _warn_of_ignored_token(cluster, ctx)
        return
    reason = {
        "image": "is older than Ray 2.52, which brought tokens",
        "rayVersion": "is not 2.52.0 or later, which a token needs",
        "apiVersion": "has no authOptions, which a token needs",
    }[str(obstacle.key)]
    message = f"{reason}, so this cluster {_NO_LOGIN}"
    remedy = _remedy(cluster, obstacle)
    ctx.problems.add(codes.TOKEN_AUTH_OFF, obstacle, message, remedy)
    if must_choose:
        remedy += " Or, for no login, set ray.tokenAuth: false."
        ctx.problems.add(codes.MAY_NOT_START, head["image"], _WONT_START, remedy)


def _follow_spec(
    cluster: Cluster, by_hand: list[Node], selecting: list[Node], ctx: Context
) -> None:
    """Handle a spec that declines a token, or whose containers `by_hand` set Ray's variables."""
    head, mode = cluster.head.main_container, cluster.spec["authOptions"]["mode"]
    if by_hand and _is_called_by_kuberay(cluster, selecting):
        _warn_of_token_by_hand(cluster, ctx)
    is_undecided = not mode and MODE not in variables(head, ctx.index)
    if ctx.settings.ray.token_auth is True:
        message = "decides on authentication itself, so ray.tokenAuth does not apply"
        ctx.problems.add(codes.TOKEN_UNMANAGED, by_hand[0] if by_hand else mode, message)
    elif ctx.settings.ray.token_auth and is_undecided and not auth.needs_a_choice(head):
        message = f"sets RAY_AUTH_ variables, but the head has no {MODE}, so it {_NO_LOGIN}"
        remedy = "Remove those variables, and tls-render adds a token where Ray has them."
        ctx.problems.add(codes.TOKEN_AUTH_OFF, by_hand[0], message, remedy)
    if any(map(auth.needs_a_choice, cluster.ray_containers())):
        if auth.head_declines(cluster.resource) or (mode.text == "disabled" and not by_hand):
            _turn_off(cluster, ctx)
        _warn_of_gaps(cluster, selecting, ctx)


def _follow_config(cluster: Cluster, selecting: list[Node], ctx: Context) -> None:
    """Handle `ray.tokenAuth: false`, for a spec that says nothing about tokens."""
    containers = cluster.ray_containers()
    if not any(map(auth.needs_a_choice, containers)):
        return
    if unseen := _unseen_source(containers, ctx.index):
        # A variable of ours would override one from there, and so turn the user's token off.
        message = f"may hold a token, so Ray's authentication is left as it is: {_WONT_START}"
        remedy = f"{_TURN_ON} Or put RAY_AUTH_MODE=disabled in the head's env."
        ctx.problems.add(codes.MAY_NOT_START, unseen, message, remedy)
        return
    _turn_off(cluster, ctx)
    message = "is off, so Ray 2.61 and later, which ask for a token, get RAY_AUTH_MODE=disabled"
    ctx.problems.add(codes.TOKEN_AUTH_OFF, ctx.settings.at["ray"]["tokenAuth"], message, _TURN_ON)
    _warn_of_gaps(cluster, selecting, ctx)


def _turn_off(cluster: Cluster, ctx: Context) -> None:
    fragment = ctx.templates.fragment("ray/pod-no-auth")
    for pod in cluster.pods:
        grpc = cluster.editable_grpc_containers(pod)
        pod.add(fragment, [each for each in grpc if not auth.has_auth_in_env(each)], ctx.problems)
    own = submitter_container(cluster.job)
    if has_submitter_pod(cluster.job) and not auth.has_own_auth(own, ctx.index):
        submitter = editable_submitter(cluster, ctx)
        submitter.add(fragment, submitter.containers[:1], ctx.problems)


def _is_called_by_kuberay(cluster: Cluster, selecting: list[Node]) -> bool:
    return bool(selecting) or cluster.names.kind != "RayCluster"


def _warn_of_ignored_token(cluster: Cluster, ctx: Context) -> None:
    head = cluster.head.main_container
    if auth.has_old_tag(head):
        message = f"is older than Ray 2.52, so it ignores the token and {_NO_LOGIN}"
        ctx.problems.add(codes.TOKEN_AUTH_OFF, head["image"], message, _UPGRADE)
        return
    message = (
        "shows no version of Ray, and rayVersion shows none with tokens. It gets a token, but a "
        "Ray from before 2.52 would ignore that and have no login"
    )
    remedy = "Set rayVersion to the version of Ray in this image."
    ctx.problems.add(codes.TOKEN_AUTH_OFF, head["image"], message, remedy)


def _warn_of_old_images(cluster: Cluster, selecting: list[Node], ctx: Context) -> None:
    if auth.has_old_tag(cluster.head.main_container):
        return
    callers = [each for pod in cluster.pods for each in cluster.grpc_containers(pod)]
    callers += map(submitter_container, filter(has_submitter_pod, (cluster.job, *selecting)))
    for container in filter(auth.has_old_tag, callers):
        warn_of_old_caller(container, ctx)


def warn_of_old_caller(container: Node, ctx: Context) -> None:
    """Report a container whose Ray is too old to send the token that its cluster asks for."""
    message = "is older than Ray 2.52, so it can't send the token that the head asks for"
    ctx.problems.add(codes.WRONG_VERSION, container["image"], message, "Use the head's version.")


def _warn_of_old_kuberay(cluster: Cluster, ctx: Context) -> None:
    """RayCronJob came in KubeRay 1.6, and is all that a list of APIs shows of its version."""
    apis = ctx.settings.apis
    if "ray.io/v1/RayCluster" in apis and "ray.io/v1/RayCronJob" not in apis:
        message = (
            "asks for a token, but the cluster's KubeRay is older than 1.6. Before 1.5.1, KubeRay "
            "neither makes a token nor sends one, so this would never become ready"
        )
        remedy = "Upgrade KubeRay and its CRDs. Or, for no login, set ray.tokenAuth: false."
        ctx.problems.add(codes.WRONG_VERSION, cluster.spec, message, remedy)


def _warn_of_token_by_hand(cluster: Cluster, ctx: Context) -> None:
    head = cluster.head.main_container
    given = variables(head, ctx.index)
    is_default = auth.needs_a_choice(head) and {TOKEN, TOKEN_PATH} & given.keys()
    if given.get(MODE, "").lower() == "token" or (is_default and not given.get(MODE)):
        ctx.problems.add(
            codes.TOKEN_UNMANAGED,
            head,
            "sets Ray's token by hand, but KubeRay sends a token only under authOptions, so the "
            "dashboard will refuse its calls for jobs and Serve",
            "Replace the RAY_AUTH_ variables with authOptions: {mode: token, secretName: NAME}.",
        )


def _warn_of_gaps(cluster: Cluster, selecting: list[Node], ctx: Context) -> None:
    """Each Ray program makes its own check, and some are out of our reach."""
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
        ctx.problems.add(codes.MAY_NOT_START, mode, message, f"{_TURN_ON} Or use K8sJobMode.")


def _unseen_source(containers: list[Node], index: Index) -> Node | None:
    sources = (source for container in containers for source in container["envFrom"])
    possible = filter(auth.may_hold_a_token, sources)
    return next((source for source in possible if index.variables_from(source) is None), None)
