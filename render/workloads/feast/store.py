"""A FeatureStore, checked and read once, whatever its layout."""

from typing import NamedTuple

from render import annotations, codes
from render.context import Context
from render.managed import Owner
from render.manifests.index import Index
from render.manifests.resource import Json, Node, Resource, clone, without_nulls
from render.manifests.shapes import LABEL
from render.problems import Problems, failure
from render.workloads.feast import layout
from render.workloads.feast.names import NAME_LABEL, STORES, object_name
from render.workloads.feast.spec import auth_type, stores_in

_NOT_INHERITED = (
    *(annotations.PREFIX, "kubectl.kubernetes.io/", "meta.helm.sh/", "feast.dev/"),
    *("config.kubernetes.io/", "internal.config.kubernetes.io/", "config.k8s.io/"),
    *("kustomize.config.k8s.io/", "argocd.argoproj.io/tracking-id", annotations.SYNC_WAVE),
)


class Server(NamedTuple):
    role: str  # registry, online, offline, ui or lineage
    config: Node  # the nested layout's `server`
    at: Node  # the same place in what the user wrote

    @property
    def written(self) -> Node:
        """A copy of the config, at the place that messages should name."""
        return Node(self.at.resource, self.at.path, clone(self.config.value))

    @property
    def tls_is_off(self) -> bool:
        return bool(self.config["tls"]["disable"].value)

    @property
    def own_secret(self) -> str:
        return "" if self.tls_is_off else self.config["tls"]["secretRef"].name


class Store(NamedTuple):
    owner: Owner
    resource: Resource
    flat: bool
    spec: Node  # nested, and without nulls
    servers: dict[str, Server]
    auth: str  # no_auth, kubernetes or oidc

    @property
    def prefix(self) -> str:
        return object_name(self.owner.name)

    @property
    def services(self) -> Node:
        return self.spec["services"]

    @property
    def labels(self) -> Json:
        return {NAME_LABEL: self.owner.name}

    @property
    def lineage_consumer(self) -> Node:
        return self.spec["openlineage"]["consumer"]

    @property
    def batch_driver(self) -> str:
        return f"{self.prefix}-batch-driver"

    @property
    def is_scaled(self) -> bool:
        return (self.spec["replicas"].value or 1) > 1 or bool(
            self.services["scaling"]["autoscaling"]
        )

    @property
    def wants_trust(self) -> bool:
        return self.resource.annotation(annotations.TRUST).text != "false"

    @property
    def has_metrics(self) -> bool:
        online = self.services["onlineStore"]
        is_on = online["server"]["metrics"].value or online["serving"]["metrics"]["enabled"].value
        return "online" in self.servers and bool(is_on)

    def persistence(self, role: str) -> Node:
        """The `persistence` field of the registry, online or offline store."""
        return stores_in(self.spec)[role]["persistence"]

    def needs_account(self, name: str, index: Index) -> bool:
        """A ServiceAccount of the user's, with a cloud identity or pull Secrets, replaces ours."""
        found = index.find("", "ServiceAccount", self.owner.namespace, name)
        return not found or annotations.is_ours(found)

    def find(self, kind: str, reference: Node, ctx: Context) -> Resource | None:
        """The Secret or ConfigMap that a reference names, if the input has it."""
        namespace, name = self.owner.namespace, reference.name
        found = ctx.index.find_generated(kind, namespace, name) if name else None
        if found and found.name != name:
            message = f"names {name}, which kustomize has renamed to {found.name}"
            remedy = "Add a nameReference for this field, or set disableNameSuffixHash."
            ctx.problems.add(codes.STALE_REFERENCE, reference, message, remedy, severity="error")
        return found


def read_store(resource: Resource, ctx: Context) -> Store:
    """Take ownership of a FeatureStore. Raises every fault of its spec together."""
    problems, flat = Problems(), False
    with problems.collect():
        ctx.managed.take_ownership(resource)
        if not resource.name or not LABEL.accepts(resource.name):
            raise failure(
                codes.INVALID_FIELD, resource["metadata"]["name"], f"must be {LABEL.expects}"
            )
    with problems.collect():
        flat = layout.is_flat(resource, ctx)
    problems.stop_on_error()

    written = resource["spec"]
    value = layout.as_nested(written.value) if flat else without_nulls(written.value)
    spec = Node(resource, written.path, value)
    servers = _servers(spec, flat)
    if not servers.keys() & STORES:
        message = "runs no registry, online or offline server"
        raise failure(codes.NO_SERVER, written["services"], message, "Turn one on.")
    owner = ctx.managed.take_ownership(resource)._replace(
        labels=_inherited(resource.labels) | {NAME_LABEL: resource.name},
        annotations=_inherited(resource.annotations),
    )
    auth = auth_type(spec["authz"], ctx.settings.feast.version)
    return Store(owner, resource, flat, spec, servers, auth)


def _servers(spec: Node, flat: bool) -> dict[str, Server]:
    """Turns on the nested layout's default server by writing it into `spec`."""
    online = spec.ensure("services", {}).ensure("onlineStore", {})
    lineage = spec["openlineage"]["consumer"]["lineageServer"]
    for holder in (online, lineage):
        if holder and not holder["disabled"].value:
            holder.ensure("server", {})
    configs = {role: each["server"] for role, each in stores_in(spec).items()}
    configs |= {"ui": spec["services"]["ui"], "lineage": lineage["server"]}
    servers = {}
    for role, config in configs.items():
        if config and not (role == "online" and online["disabled"].value):
            path = tuple(step for step in config.path if not (flat and step == "server"))
            servers[role] = Server(role, config, spec.resource.at(path))
    return servers


def _inherited(entries: Json) -> Json:
    """Standalone output takes the FeatureStore's place, so it takes its metadata too."""
    kept = (key for key in entries if not key.startswith(_NOT_INHERITED))
    return {key: entries[key] for key in kept if entries[key] is not None}
