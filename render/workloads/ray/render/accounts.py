"""The RBAC of a cluster with `enableK8sTokenAuth`: for its own nodes, and for its clients.

What a binding of the user's already gives is left out.
No `default` ServiceAccount gets any of it, since every pod that names no account runs as that.
"""

from render import codes
from render.context import Context
from render.managed import Owner
from render.manifests.index import Index
from render.manifests.shapes import NAME
from render.workloads.ray.plan.cluster import Plan
from render.workloads.ray.spec.cluster import Cluster
from render.workloads.ray.spec.names import Names
from render.workloads.ray.spec.rbac import (
    DEFAULT_ACCOUNT,
    Account,
    account_of,
    grants_in,
    takes_accounts,
)


def add_rbac(cluster: Cluster, plan: Plan, ctx: Context) -> None:
    """Let the cluster's nodes check their callers and call each other. Call this after oauth."""
    names, namespace = cluster.names, cluster.owner.namespace
    if plan.accounts is None:
        if names.is_generated and takes_accounts(cluster.resource):
            ctx.problems.add(
                codes.TOKEN_UNMANAGED,
                cluster.spec["authOptions"]["enableK8sTokenAuth"],
                "needs a Role that names the cluster, whose name is random, so it gets no RBAC",
                "Give the cluster a name, or write the RBAC yourself.",
            )
        return
    unnamed = [
        pod for pod, g in zip(cluster.pods, cluster.groups, strict=True) if not account_of(g)
    ]
    for pod in unnamed:
        pod.spec.value["serviceAccountName"] = names.of("node")
    _warn_of_idle_nodes(cluster, ctx)
    named = sorted(set(map(account_of, cluster.groups)) - {DEFAULT_ACCOUNT})
    used, grants = [Account(namespace, e) for e in named], grants_in(ctx.index, with_ours=False)
    ctx.managed.emit(
        cluster.owner,
        "ray/rbac",
        cluster=names.name,
        role=names.user_role,
        account=names.of("node") if unnamed else None,
        nodes=[e.subject for e in used if not grants.may_run_code(e, namespace, names.name)],
        reviewers=[each.subject for each in used if not grants.may_review(each)],
        binding=names.of("nodes"),
        cluster_binding=names.of(f"token-review.{namespace}"),
        cluster_rbac=ctx.settings.ray.cluster_rbac,
    )


def _warn_of_idle_nodes(cluster: Cluster, ctx: Context) -> None:
    """Report each group whose pods will lack what they need in order to check a token."""
    namespace, grants = cluster.owner.namespace, grants_in(ctx.index, with_ours=False)
    for pod, group in zip(cluster.pods, cluster.groups, strict=True):
        account = Account(namespace, account_of(group))
        is_granted = grants.may_run_code(account, namespace, cluster.names.name)
        if account.name == DEFAULT_ACCOUNT and not is_granted:
            ctx.problems.add(
                codes.MISSING_CREDENTIAL,
                pod.spec["serviceAccountName"],
                "is the account that every pod of the namespace may have, so it gets no RBAC, and "
                "these Ray nodes can neither join nor check a token",
                "Remove it, and tls-render gives them an account of their own.",
                severity="warning",
            )
        defined = ctx.index.find("", "ServiceAccount", *account)
        mounts = pod.spec["automountServiceAccountToken"]
        mounts = defined["automountServiceAccountToken"] if defined and not mounts else mounts
        if mounts.value is False:
            message = "keeps from Ray the token with which it checks its callers' tokens"
            remedy = (
                "Set automountServiceAccountToken: true in each of the cluster's pod templates."
            )
            ctx.problems.add(codes.MAY_NOT_START, mounts, message, remedy)


def bind_client(
    client: Owner, accounts: set[str], cluster: Owner, used: Index | None, ctx: Context
) -> None:
    """Let a client's accounts run code, by a RoleBinding in the cluster's namespace.

    Only the client's app knows of the client, so that app holds the binding. `used` is the
    cluster's app, if that is another. An account that is admitted already needs none.
    """
    grants = grants_in(used, with_ours=True) if used else grants_in(ctx.index, with_ours=False)
    # A workflow may name its account by a parameter, whose value only each run knows.
    known = filter(NAME.accepts, sorted(accounts - {DEFAULT_ACCOUNT}))
    named = (Account(client.namespace, each) for each in known)
    wanted = [e for e in named if not grants.may_run_code(e, cluster.namespace, cluster.name)]
    if not wanted:
        return
    role = Names(cluster.kind, cluster.name).user_role
    # A binding can't change its role, so one for another cluster has another name.
    name = Names(client.kind, client.name).of(f"ray-user.{client.namespace}.{cluster.name}")
    subjects = [each.subject for each in wanted]
    ctx.managed.emit(
        client,
        "ray/client-binding",
        namespace=cluster.namespace,
        name=name,
        role=role,
        subjects=subjects,
    )
    if used and client.namespace != cluster.namespace:
        ctx.problems.add(
            codes.NOT_CHECKED,
            client.at,
            f"gets a RoleBinding in namespace {cluster.namespace}, so whoever syncs this app must "
            "be allowed to create one there",
            f"If not, bind {wanted[0]} to Role {role} in the cluster's app instead.",
        )
