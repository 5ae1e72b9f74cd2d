"""Keep a FeatureStore for the operator, and fill in its TLS fields."""

from render import marks
from render.feast import layout, versions
from render.feast.endpoints import Endpoint
from render.feast.links import Linked
from render.feast.store import GROUP, Store
from render.manifests.pods import add_entries, add_items
from render.manifests.resource import Node, clone
from render.problems import failure
from render.workspace import Workspace


def render_for_operator(linked: Linked, work: Workspace) -> None:
    store = linked.store
    stays_flat = store.flat and work.settings.feast.version < versions.NESTED_LAYOUT
    if store.flat and not stays_flat:
        _convert(store, work)
    servers = []
    for endpoint in linked.endpoints:
        _warn_of_gaps(endpoint, work)
        if endpoint.role == "lineage":
            layout.drop_verify_client(endpoint.server.at.mapping)
            continue
        server = _ensure(endpoint.server.at if stays_flat else endpoint.server.config, store)
        if not stays_flat or endpoint.service_annotations:
            layout.drop_verify_client(server.value)
        # On OpenShift the operator asks service-ca itself, for servers with no `tls`.
        if endpoint.is_issued and not endpoint.service_annotations:
            server.ensure("tls", {}).value["secretRef"] = {"name": endpoint.secret}
        servers.append(server)
    _remote_tls(linked, work)
    _add_rollout_hash(linked, servers, work)
    work.servers[store.resource] = servers
    work.trusting[store.resource] = store.owner


def _convert(store: Store, work: Workspace) -> None:
    spec = clone(store.spec.value)
    # Or the operator would apply its sample project, and delete what the registry holds.
    spec["services"]["runFeastApplyOnInit"] = False
    store.resource.body |= {"apiVersion": f"{GROUP}/v1", "spec": spec}
    if work.settings.feast.version < versions.OPTIONAL_ONLINE_SERVER:
        message = "is rewritten as v1, with fields that the operator knows from 0.66 on"
        work.problems.warn(store.spec, message, "Upgrade the operator, or write it as nested.")


def _ensure(node: Node, store: Store) -> Node:
    """The same place in the resource itself. Only a default server can be missing there."""
    found = store.resource.root
    for step in node.path:
        found = found.ensure(str(step), {})
    return found


def _warn_of_gaps(endpoint: Endpoint, work: Workspace) -> None:
    at = endpoint.server.at
    if endpoint.role == "lineage" and endpoint.secret:
        message = "the operator starts the lineage server without its certificate"
        work.problems.warn(at["tls"], message, "Use standalone mode.")
    if len(endpoint.services) > 1 and endpoint.service_annotations:
        message = "service-ca names one Service, so REST clients can't verify this server"
        work.problems.warn(at, message, "Use standalone mode, or another issuer.")
    has_route = endpoint.role == "ui" and work.settings.openshift
    if has_route and endpoint.is_issued and not endpoint.service_annotations:
        message = "the operator's Route trusts only service-ca, so it won't reach this server"
        work.problems.warn(at, message, "Use the openshift issuer, or standalone mode.")


def _remote_tls(linked: Linked, work: Workspace) -> None:
    remote = linked.store.resource["spec"]["services"]["registry"]["remote"]
    anchor = linked.links["registry"].anchor if remote else None
    if not anchor or remote["tls"]:
        return
    if anchor.kind != "ConfigMap":
        raise failure(
            remote["tls"],
            "is needed: the operator reads the CA from a ConfigMap, and ours is in a Secret",
            "Name a ConfigMap with the CA (trust-manager can fill one), or use standalone mode.",
        )
    remote.value["tls"] = {"configMapRef": {"name": anchor.name}, "certName": anchor.key}


def _add_rollout_hash(linked: Linked, servers: list[Node], work: Workspace) -> None:
    resource = linked.store.resource
    revision = marks.digest(
        *(endpoint.revision for endpoint in linked.endpoints),
        *(link.anchor.revision for link in linked.links.values() if link.anchor),
    )
    if resource.version == "v1" and work.settings.feast.version >= versions.POD_ANNOTATIONS:
        services = resource["spec"]["services"]
        add_entries(services, "podAnnotations", {marks.TLS_HASH: revision}, work.problems)
        return
    # Where there is no podAnnotations, a changed variable rolls the pods just as well.
    variable = {"env": [{"name": "TLS_RENDER_TLS_HASH", "value": revision}]}
    for server in servers:
        add_items(server, "env", variable, work.problems)
