"""The callers that a cluster with `enableK8sTokenAuth` refuses."""

from render import annotations, codes
from render.connections.catalog import Container
from render.connections.model import Call, Finding, Login
from render.manifests.resource import Resource
from render.workloads.ray.spec import auth, kinds
from render.workloads.ray.spec.names import ray_names
from render.workloads.ray.spec.rbac import (
    ACCOUNT_TOKEN,
    DEFAULT_ACCOUNT,
    USES_ACCOUNT,
    Account,
    account_of,
    grants_in,
)

_KUBERNETES_TOKEN = "/run/secrets/kubernetes.io/serviceaccount/token"


def with_account(call: Call, cluster: Resource, container: Container) -> Call:
    """Mark a container's call if it sends no account's token, or one that RBAC does not admit."""
    if not _sends_own_token(container):
        return call if _may_hold_a_token(container, cluster) else call._replace(lacks=Login.TOKEN)
    pods = container.catalog.pods_of.get(container.template.resource, ())
    pod = next((each for each in pods if each.template.value is container.template.value), None)
    if not pod:  # an operator makes it, and chooses its account
        return call
    account = Account(container.index.namespace_of(call.client), pod.service_account)
    finding = _refusal(account, cluster, container)
    return call._replace(findings=(*call.findings, finding)) if finding else call


def _sends_own_token(container: Container) -> bool:
    """Say whether Ray's client reads the token of the pod's own account."""
    if auth.TOKEN in container.variables:
        return False
    is_on = container.value_of(USES_ACCOUNT).lower() in ("1", "true")
    path = container.value_of(auth.TOKEN_PATH) or (ACCOUNT_TOKEN if is_on else "")
    if path.endswith(_KUBERNETES_TOKEN):
        return True
    found = container.mounts.holding(path) if path else None
    sources = found[0].volume.node["projected"]["sources"] if found else ()
    return any(each["serviceAccountToken"] for each in sources)


def _may_hold_a_token(container: Container, cluster: Resource) -> bool:
    """Say whether a container may have some account's token. A shared one is no use here."""
    if source := container.secret_of(auth.TOKEN):
        names, holder = ray_names(cluster), container.catalog.holder(source)
        is_shared = source.name in (names.token_secret, auth.kuberay_secret(names))
        return not is_shared and not (holder and annotations.is_ours(holder))
    is_given = {auth.TOKEN, auth.TOKEN_PATH} & container.variables.keys()
    return bool(is_given) or not container.shows_all_variables


def _refusal(account: Account, cluster: Resource, container: Container) -> Finding | None:
    """Find the right that the input lacks. That is never certain: RBAC may be kept elsewhere."""
    index = container.index
    namespace, grants = index.namespace_of(cluster), grants_in(index, with_ours=True)
    head = Account(namespace, account_of(kinds.head_group(cluster)) or DEFAULT_ACCOUNT)
    is_left_to_admin = annotations.recorded_settings(cluster).get("ray.clusterRbac") == "false"
    if not grants.may_run_code(account, namespace, cluster.name):
        message = f"calls {cluster} as {account}, which no binding of the input lets run code there"
        remedy = f"Bind it to a Role with the verb ray:write on that RayCluster, in {namespace}."
        if account.name == DEFAULT_ACCOUNT:
            remedy = (
                "Give these pods a ServiceAccount of their own. tls-render grants nothing to "
                "default, which every pod of the namespace may use."
            )
    elif not grants.may_review(head) and not is_left_to_admin:
        message = f"calls {cluster}, but no binding of the input lets its {head} check a token"
        remedy = "Bind that account to the ClusterRole system:auth-delegator."
    else:
        return None
    return Finding(codes.MISSING_CREDENTIAL, message, remedy, is_certain=False)
