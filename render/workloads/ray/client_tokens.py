"""The variables that give a client the token which all callers of its cluster share."""

from render import annotations, codes
from render.context import Context
from render.managed import Owner
from render.manifests.index import Index
from render.manifests.resource import Json, Node, Resource
from render.workloads.ray.spec import auth, kinds
from render.workloads.ray.spec.cluster import variables
from render.workloads.ray.spec.names import Names, ray_names

_NO_TOKEN = "tls-render can't tell where clients find the token"


def token_variables(
    client: Owner, cluster: Owner, resource: Resource | None, index: Index, at: Node, ctx: Context
) -> list[Json]:
    """Return a client's `RAY_AUTH_` variables. `resource` is the cluster, if `index` shows it."""
    if not resource:
        return _assumed_variables(Names(cluster.kind, cluster.name), at, ctx)
    if cluster.namespace != client.namespace:
        return _distant_variables(resource, index, client, at, ctx)
    return _near_variables(resource, index, at, ctx)


def _near_variables(resource: Resource, index: Index, at: Node, ctx: Context) -> list[Json]:
    """Return what a client needs in order to authenticate as the cluster's own pods do."""
    options = kinds.cluster_spec(resource)["authOptions"]
    if options["mode"].text == "token":
        secret = auth.token_secret(resource) or auth.kuberay_secret(ray_names(resource))
        return _from_secret(secret, at, ctx)
    copied = auth.head_variables(resource)
    given = variables(kinds.head_container(resource), index)
    elsewhere = given.keys() - {entry["name"] for entry in copied}
    if not elsewhere.isdisjoint(auth.VARIABLES):
        remedy = "Set the RAY_AUTH_ variables here yourself."
        ctx.problems.add(codes.TOKEN_UNMANAGED, at, _NO_TOKEN, remedy)
    return copied


def _distant_variables(
    resource: Resource, index: Index, client: Owner, at: Node, ctx: Context
) -> list[Json]:
    """Return the variables for a client in another namespace, which needs a copy of the token."""
    names, head = ray_names(resource), kinds.head_container(resource)
    holder = index.find("", "Secret", resource.namespace, auth.token_secret(resource))
    cluster = client._replace(kind=names.kind, namespace=resource.namespace, name=names.name)
    has_token = auth.mode_of(head, index) == "token"
    if has_token and holder and annotations.owner_of(holder) == cluster.id:
        secret = Names(client.kind, client.name).of("ray-token")
        ctx.issuer.password(client, secret, auth.TOKEN_KEY, of=cluster)
        return _from_secret(secret, at, ctx)
    if auth.head_declines(resource):
        return [auth.DISABLED]
    if has_token or auth.has_own_auth(head, index):
        message = "that cluster's token is not derived from the seed, and stays in its namespace"
        remedy = "Copy it to this one, and set the RAY_AUTH_ variables here yourself."
        ctx.problems.add(codes.TOKEN_UNMANAGED, at, message, remedy)
    return []


def _assumed_variables(names: Names, at: Node, ctx: Context) -> list[Json]:
    """Return the variables for a cluster that we can't see, if it has these same settings."""
    if ctx.settings.ray.token_auth is False:
        return [auth.DISABLED]
    secret = names.token_secret if ctx.issuer.holds_keys else auth.kuberay_secret(names)
    # Under `auto` an older Ray has no such Secret, and the client's pod would wait for it for ever.
    return _from_secret(secret, at, ctx, is_optional=ctx.settings.ray.token_auth == "auto")


def _from_secret(secret: str, at: Node, ctx: Context, *, is_optional: bool = False) -> list[Json]:
    if not secret:
        remedy = "Set the cluster's authOptions.secretName, or give clients their token yourself."
        ctx.problems.add(codes.TOKEN_UNMANAGED, at, _NO_TOKEN, remedy)
        return []
    source = {"name": secret, "key": auth.TOKEN_KEY} | ({"optional": True} if is_optional else {})
    return [
        {"name": auth.MODE, "value": "token"},
        {"name": auth.TOKEN, "valueFrom": {"secretKeyRef": source}},
    ]
