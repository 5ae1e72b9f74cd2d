"""Write a cluster's token, or its refusal of one."""

from render.context import Context
from render.manifests.resource import Json
from render.workloads.ray.plan.cluster import Caller, Plan
from render.workloads.ray.spec.auth import MODE, TOKEN, TOKEN_KEY, TOKEN_PATH
from render.workloads.ray.spec.cluster import Cluster


def write_token(cluster: Cluster, plan: Plan, ctx: Context) -> None:
    """Write `authOptions`, and also the variables that KubeRay would write for it.

    KubeRay's CRDs before 1.5.1 drop `authOptions` in silence. From 1.6 it keeps our variables.
    1.5.1 and 1.5.2 know no `secretName`, and append a token of their own, which wins. Only in the
    autoscaler would ours come last, so there it is a file, and Ray prefers a variable to a file.
    """
    if not (token := plan.token):
        return
    secret = _derive_token(cluster, ctx) if token.is_derived else token.secret
    if token.writes_options:
        options = cluster.spec.ensure("authOptions", {}).value
        options.update({"mode": "token"} | ({"secretName": secret} if token.is_derived else {}))
    if token.ray_version:
        cluster.spec.value["rayVersion"] = token.ray_version
    for pod, group in zip(cluster.pods, plan.groups, strict=True):
        autoscaler = [plan.autoscaler] if plan.autoscaler and pod is cluster.head else []
        callers = [*group.callers, *autoscaler]
        for container, caller in zip(cluster.grpc_containers(pod), callers, strict=True):
            if token.mode == "token":
                as_file = caller is plan.autoscaler
                fragment = ctx.templates.fragment("ray/pod-token", secret=secret, as_file=as_file)
                pod.add(_missing_from(caller, fragment), [container], ctx.problems)
            elif not caller.own_auth:
                pod.add(ctx.templates.fragment("ray/pod-no-auth"), [container], ctx.problems)


def _missing_from(caller: Caller, fragment: Json) -> Json:
    """Return the fragment without the mode or the token, where the container has its own."""
    if {TOKEN, TOKEN_PATH} & set(caller.own_auth):
        fragment = {"env": [entry for entry in fragment["env"] if entry["name"] == MODE]}
    return fragment | {"env": [e for e in fragment["env"] if e["name"] not in caller.own_auth]}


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
