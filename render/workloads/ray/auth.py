"""Ray's token authentication, and the versions that don't start without a choice about it."""

from render import annotations, codes
from render.context import Context
from render.managed import Owner
from render.manifests.index import Index
from render.manifests.resource import Json, Node, Resource
from render.problems import Problems, failure
from render.workloads.ray.cluster import Cluster, variables
from render.workloads.ray.images import parse_version, tag_of_ray_image, tagged_version, version_in
from render.workloads.ray.kinds import cluster_spec, head_container
from render.workloads.ray.names import MAX_KUBERAY_NAME, Names, ray_names
from render.workloads.ray.submitter import (
    editable_submitter,
    has_submitter_pod,
    submitter_container,
)

TOKENS_SINCE = (2, 52)
TOKENS_BY_DEFAULT_SINCE = (2, 61)

MODE, _TOKEN, _TOKEN_PATH = "RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"
VARIABLES = {MODE, _TOKEN, _TOKEN_PATH}
_TOKEN_KEY = "auth_token"
_TURN_ON = "Set ray.tokenAuth: true to require a token."
_NO_TOKEN = "tls-render can't tell where clients find the token"
_WONT_START = "on Ray 2.61 and later it won't start without a token or RAY_AUTH_MODE=disabled"


def settle_auth(cluster: Cluster, selecting: list[Node], ctx: Context) -> None:
    """`selecting` holds the specs of the RayJobs that run on this cluster by `clusterSelector`."""
    mode, containers = cluster.spec["authOptions"]["mode"], cluster.ray_containers()
    if mode.text == "token":
        return
    by_hand = [container for container in containers if has_own_auth(container, ctx.index)]
    if by_hand and (selecting or cluster.names.kind != "RayCluster"):
        _warn_of_token_by_hand(cluster, ctx)
    if ctx.settings.ray.token_auth:
        if not by_hand and not mode:
            _turn_on(cluster, ctx)
            return
        at = by_hand[0] if by_hand else mode
        ctx.problems.add(
            codes.TOKEN_UNMANAGED,
            at,
            "decides on authentication itself, so ray.tokenAuth does not apply",
        )
    if not any(_needs_a_choice(cluster.spec, container) for container in containers):
        return

    if _head_declines(cluster) or (mode.text == "disabled" and not by_hand):
        _turn_off(cluster, ctx)
    elif not by_hand:
        if unseen := _unseen_source(containers, ctx.index):
            # A variable of ours would override one from there, and so turn the user's token off.
            message = f"may hold a token, so Ray's authentication is left as it is: {_WONT_START}"
            remedy = f"{_TURN_ON} Or put RAY_AUTH_MODE=disabled in the head's env."
            ctx.problems.add(codes.MAY_NOT_START, unseen, message, remedy)
            return
        _turn_off(cluster, ctx)
        message = "is off, so Ray 2.61 and later, which ask for a token, get RAY_AUTH_MODE=disabled"
        ctx.problems.add(
            codes.TOKEN_AUTH_OFF, ctx.settings.at["ray"]["tokenAuth"], message, _TURN_ON
        )
    _warn_of_gaps(cluster, selecting, ctx)


def has_own_auth(container: Node, index: Index) -> bool:
    """Whether it sets any of Ray's authentication variables."""
    return not variables(container, index).keys().isdisjoint(VARIABLES)


def asks_for_token(head: Node, index: Index) -> bool:
    """Whether the head's Ray container surely does. Its own `env` beats `authOptions`."""
    mode = cluster_spec(head.resource)["authOptions"]["mode"].text
    if mode != "token" or any(entry.name == MODE for entry in head["env"]):
        mode = variables(head, index).get(MODE, "").lower()
    return mode == "token" and not ignores_tokens(head)


def ignores_tokens(container: Node) -> bool:
    """Whether its image is a Ray from before tokens."""
    return (tagged_version(container) or TOKENS_SINCE) < TOKENS_SINCE


def lacks_a_token(cluster: Cluster) -> bool:
    """Whether Ray may ask for a token, and the spec gives the head none."""
    head, *_ = containers = cluster.ray_containers()
    has_token = cluster.spec["authOptions"]["mode"].text == "token" or (
        _in_env(head) and not _head_declines(cluster)
    )
    return not has_token and any(_needs_a_choice(cluster.spec, each) for each in containers)


def is_declined(cluster: Cluster) -> bool:
    """Whether the spec says that there is to be no token."""
    return _head_declines(cluster) or cluster.spec["authOptions"]["mode"].text == "disabled"


def too_old_for_tokens(cluster: Cluster) -> list[Node]:
    """The `rayVersion` and each image that shows a Ray which would ignore a token."""
    declared = cluster.spec["rayVersion"]
    versions = [(declared, parse_version(declared.text) or (0, 0))]
    versions += [(c["image"], tagged_version(c) or TOKENS_SINCE) for c in cluster.ray_containers()]
    return [field for field, version in versions if version < TOKENS_SINCE]


def may_hold_a_token(source: Node) -> bool:
    """Whether the prefix of an entry of `envFrom` lets it set Ray's token."""
    return _TOKEN.startswith(source["prefix"].text)


def client_variables(resource: Resource, index: Index, at: Node, ctx: Context) -> list[Json]:
    """What a client needs in order to authenticate as the cluster's own pods do."""
    options = cluster_spec(resource)["authOptions"]
    if options["mode"].text == "token" and not options["enableK8sTokenAuth"].value:
        secret = options["secretName"].text or _kuberay_secret(ray_names(resource))
        return _token_variables(secret, at, ctx.problems)
    copied = _head_variables(resource)
    given = variables(head_container(resource), index)
    elsewhere = given.keys() - {entry["name"] for entry in copied}
    if options["mode"].text == "token" or not elsewhere.isdisjoint(VARIABLES):
        ctx.problems.add(
            codes.TOKEN_UNMANAGED, at, _NO_TOKEN, "Set the RAY_AUTH_ variables here yourself."
        )
    return copied


def distant_client_variables(
    resource: Resource, index: Index, client: Owner, at: Node, ctx: Context
) -> list[Json]:
    """The same for a client in another namespace, which can't read the cluster's Secret."""
    options, names = cluster_spec(resource)["authOptions"], ray_names(resource)
    holder = index.find("", "Secret", resource.namespace, options["secretName"].text)
    cluster = client._replace(kind=names.kind, namespace=resource.namespace, name=names.name)
    is_derived = holder and annotations.owner_of(holder) == cluster.id
    if options["mode"].text == "token" and is_derived:
        secret = Names(client.kind, client.name).of("ray-token")
        ctx.issuer.password(client, secret, _TOKEN_KEY, of=cluster)
        return _token_variables(secret, at, ctx.problems)
    if options["mode"].text != "token":
        if _head_variables(resource) == [_variable(MODE, "disabled")]:
            return _head_variables(resource)
        if not has_own_auth(head_container(resource), index):
            return []
    message = "that cluster's token is not derived from the seed, and stays in its namespace"
    remedy = "Copy it to this one, and set the RAY_AUTH_ variables here yourself."
    ctx.problems.add(codes.TOKEN_UNMANAGED, at, message, remedy)
    return []


def assumed_client_variables(names: Names, at: Node, ctx: Context) -> list[Json]:
    """The same for a cluster that we can't see, if it is rendered with these settings."""
    if not ctx.settings.ray.token_auth:
        return [_variable(MODE, "disabled")]
    secret = names.token_secret if ctx.issuer.holds_keys else _kuberay_secret(names)
    return _token_variables(secret, at, ctx.problems)


def _head_variables(resource: Resource) -> list[Json]:
    entries = head_container(resource)["env"]
    return [entry.value for entry in entries if entry.name in (MODE, _TOKEN)]


def _head_declines(cluster: Cluster) -> bool:
    return _head_variables(cluster.resource) == [_variable(MODE, "disabled")]


def _kuberay_secret(names: Names) -> str | None:
    """KubeRay names its own Secret after the cluster, which we can know for a RayCluster only."""
    is_known = names.is_plain_cluster and len(names.name) <= MAX_KUBERAY_NAME
    return names.name if is_known else None


def _token_variables(secret: str | None, at: Node, problems: Problems) -> list[Json]:
    if not secret:
        remedy = "Set the cluster's authOptions.secretName, or give clients their token yourself."
        problems.add(codes.TOKEN_UNMANAGED, at, _NO_TOKEN, remedy)
        return []
    token = {"secretKeyRef": {"name": secret, "key": _TOKEN_KEY}}
    return [_variable(MODE, "token"), {"name": _TOKEN, "valueFrom": token}]


def _variable(name: str, value: str) -> Json:
    return {"name": name, "value": value}


def _turn_on(cluster: Cluster, ctx: Context) -> None:
    spec = cluster.spec
    if cluster.resource.version != "v1":
        raise failure(
            codes.WRONG_VERSION, cluster.resource["apiVersion"], "ray.tokenAuth needs ray.io/v1"
        )
    for field in too_old_for_tokens(cluster):
        if field.key == "rayVersion":
            remedy = "Set it to the image's version of Ray."
            raise failure(
                codes.WRONG_VERSION, field, "must be 2.52.0 or later for ray.tokenAuth", remedy
            )
        message = "is older than Ray 2.52, so it would ignore the token"
        raise failure(codes.WRONG_VERSION, field, message, "Upgrade it, or turn ray.tokenAuth off.")
    options = spec.ensure("authOptions", {})
    options.value["mode"] = "token"
    # With no seed, KubeRay makes the token.
    is_given = options["secretName"] or options["enableK8sTokenAuth"].value
    if ctx.issuer.holds_keys and not is_given:
        options.value["secretName"] = _derive_token(cluster, ctx)


def _derive_token(cluster: Cluster, ctx: Context) -> str:
    """Returns the name of the Secret that the cluster reads.

    While a RayService upgrades, KubeRay calls the old cluster with what that cluster's Secret holds
    by then. So each of its tokens has a Secret of its own, and the one before a re-key is kept.
    """
    owner, names = cluster.owner, cluster.names
    secret = names.token_secret
    ctx.issuer.password(owner, secret, _TOKEN_KEY)  # where clients in other apps look
    if names.kind == "RayService":
        latest = ctx.settings.issuer.rekey.get(str(owner), 0)
        for rekeyed in range(max(latest - 1, 0), latest + 1):
            secret = names.of(f"auth-token-{rekeyed}")
            ctx.issuer.password(owner, secret, _TOKEN_KEY, rekeyed)
    return secret


def _turn_off(cluster: Cluster, ctx: Context) -> None:
    fragment = ctx.templates.fragment("ray/pod-no-auth")
    for pod in cluster.pods:
        grpc = cluster.editable_grpc_containers(pod)
        pod.add(fragment, [each for each in grpc if not _in_env(each)], ctx.problems)
    if has_submitter_pod(cluster.job) and not has_own_auth(
        submitter_container(cluster.job), ctx.index
    ):
        submitter = editable_submitter(cluster, ctx)
        submitter.add(fragment, submitter.containers[:1], ctx.problems)


def _warn_of_token_by_hand(cluster: Cluster, ctx: Context) -> None:
    head = cluster.ray_containers()[0]
    given = variables(head, ctx.index)
    is_default = _needs_a_choice(cluster.spec, head) and {_TOKEN, _TOKEN_PATH} & given.keys()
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
    grpc = [each for pod in cluster.pods for each in cluster.grpc_containers(pod)]
    for container in grpc:
        if not has_own_auth(container, ctx.index):
            ctx.problems.add(codes.MAY_NOT_START, container, _WONT_START, remedy)
    for worker in cluster.ray_containers()[1:]:
        if has_own_auth(worker, ctx.index) and not _in_env(worker):
            message = f"KubeRay's wait-gcs-ready gets env but not envFrom, and {_WONT_START}"
            ctx.problems.add(codes.MAY_NOT_START, worker["envFrom"], message, remedy)
    for job in filter(has_submitter_pod, (cluster.job, *selecting)):
        if not has_own_auth(submitter_container(job), ctx.index):
            ctx.problems.add(codes.MAY_NOT_START, job["submitterPodTemplate"], _WONT_START, remedy)
    if (mode := cluster.job["submissionMode"]).text == "SidecarMode":
        message = f"KubeRay's submitter sidecar takes no variables, and {_WONT_START}"
        ctx.problems.add(codes.MAY_NOT_START, mode, message, f"{_TURN_ON} Or use K8sJobMode.")


def _in_env(container: Node) -> bool:
    return any(entry.name in VARIABLES for entry in container["env"])


def _unseen_source(containers: list[Node], index: Index) -> Node | None:
    sources = (source for container in containers for source in container["envFrom"])
    possible = filter(may_hold_a_token, sources)
    return next((source for source in possible if index.variables_from(source) is None), None)


def _needs_a_choice(spec: Node, container: Node) -> bool:
    """Unless the spec shows an older Ray: a tag such as `latest` may be any version."""
    declared = parse_version(spec["rayVersion"].text)
    if declared and declared >= TOKENS_BY_DEFAULT_SINCE:
        return True
    tag = tag_of_ray_image(container)
    shown = declared if tag is None else version_in(tag)
    return not shown or shown >= TOKENS_BY_DEFAULT_SINCE
