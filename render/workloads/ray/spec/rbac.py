"""What RBAC lets an account do on a cluster with `enableK8sTokenAuth`.

Each Ray node sends a caller's token to a TokenReview, and then asks by a SubjectAccessReview
whether its user has the verb `ray:write` on the RayCluster. Nodes call each other in the same way.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from render import annotations
from render.manifests.index import Index
from render.manifests.resource import Json, Node, Resource
from render.manifests.shapes import NAME
from render.workloads.ray.spec import kinds
from render.workloads.ray.spec.names import clipped

RBAC = "rbac.authorization.k8s.io"
DEFAULT_ACCOUNT = "default"
USES_ACCOUNT = "RAY_ENABLE_K8S_TOKEN_AUTH"
ACCOUNT_TOKEN = "/var/run/secrets/ray.io/serviceaccount/token"  # where Ray then looks
_RUN = "ray.io", "rayclusters", "ray:write"
_REVIEWS = (
    ("authentication.k8s.io", "tokenreviews", "create"),
    ("authorization.k8s.io", "subjectaccessreviews", "create"),
)
_BUILT_IN = {"system:auth-delegator": _REVIEWS, "cluster-admin": (_RUN, *_REVIEWS)}
_Right = tuple[str, str, str]  # an API group, a resource and a verb


class Account(NamedTuple):
    """A ServiceAccount."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"ServiceAccount {self.namespace}/{self.name}"

    @property
    def user(self) -> str:
        return f"system:serviceaccount:{self.namespace}:{self.name}"

    @property
    def subject(self) -> Json:
        """The account in a binding. Only as a user may its name hold a placeholder."""
        if NAME.accepts(self.name):
            return {"kind": "ServiceAccount", "name": self.name, "namespace": self.namespace}
        return {"apiGroup": RBAC, "kind": "User", "name": self.user}


def takes_accounts(resource: Resource) -> bool:
    """Say whether a cluster takes ServiceAccount tokens, in place of one token that all share."""
    options = kinds.cluster_spec(resource)["authOptions"]
    return options["mode"].text == "token" and options["enableK8sTokenAuth"].value is True


def account_of(group: Node) -> str:
    """Name the account that a group's pods run as. Return nothing if nobody chose one."""
    spec, cluster = group["template"]["spec"], kinds.cluster_spec(group.resource)
    named = spec["serviceAccountName"].text
    if group.key == "headGroupSpec" and cluster["enableInTreeAutoscaling"].value is True:
        return clipped(named or group.resource.name)  # KubeRay makes one for the autoscaler
    return named or spec["serviceAccount"].text


class Grants:
    """The rights that Ray needs, as far as some bindings and their roles show them."""

    def __init__(self, bindings: Iterable[Resource], index: Index) -> None:
        # Each entry has a subject, a right, a namespace and an object. "" stands for any.
        self._given = {
            (subject, right, index.namespace_of(binding), name)
            for binding in bindings
            for right, name in _rights(binding, index)
            for subject in _subjects(binding, index)
        }

    def may_run_code(self, account: Account, namespace: str, cluster: str) -> bool:
        """Say whether the cluster accepts the account's token."""
        scopes = ((namespace, cluster), (namespace, ""), ("", cluster), ("", ""))
        return any((who, _RUN, *at) in self._given for who in _known_as(account) for at in scopes)

    def may_review(self, account: Account) -> bool:
        """Say whether a Ray node that runs as the account can check its callers."""
        names = _known_as(account)
        return all(any((who, each, "", "") in self._given for who in names) for each in _REVIEWS)


_GRANTS: WeakKeyDictionary[Index, dict[bool, Grants]] = WeakKeyDictionary()


def grants_in(index: Index, *, with_ours: bool) -> Grants:
    """Read an index's bindings once. A render, which still adds ours, must leave those out."""
    known = _GRANTS.setdefault(index, {})
    if with_ours not in known:
        bindings = index.of_kind(RBAC, "RoleBinding", "ClusterRoleBinding")
        read = (each for each in bindings if with_ours or not annotations.is_ours(each))
        known[with_ours] = Grants(read, index)
    return known[with_ours]


def _known_as(account: Account) -> tuple[tuple[str, str], ...]:
    accounts = "system:serviceaccounts"
    groups = "system:authenticated", accounts, f"{accounts}:{account.namespace}"
    return ("User", account.user), *(("Group", each) for each in groups)


def _subjects(binding: Resource, index: Index) -> Iterator[tuple[str, str]]:
    for each in binding["subjects"]:
        if each["kind"].text == "ServiceAccount":
            namespace = each["namespace"].text or index.namespace_of(binding)
            yield "User", Account(namespace, each.name).user
        else:
            yield each["kind"].text, each.name


def _rights(binding: Resource, index: Index) -> Iterator[tuple[_Right, str]]:
    """Yield each of Ray's rights that a binding's role has, with the object that it is for."""
    kind, name = binding["roleRef"]["kind"].text, binding["roleRef"].name
    role = index.find(RBAC, kind, index.namespace_of(binding) if kind == "Role" else "", name)
    if not role and kind == "ClusterRole":
        yield from ((right, "") for right in _BUILT_IN.get(name, ()))
    for rule in role["rules"] if role else ():
        listed = [{each.text for each in rule[key]} for key in ("apiGroups", "resources", "verbs")]
        for right in (_RUN, *_REVIEWS):
            if all(given & {wanted, "*"} for given, wanted in zip(listed, right, strict=True)):
                names = [each.text for each in rule["resourceNames"]]
                yield from ((right, each) for each in names or [""])
