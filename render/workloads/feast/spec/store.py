"""The one reader of a FeatureStore, for the render and for the analysis.

It takes any spec. A field of the wrong type reads as empty, so check a spec before rendering it.
"""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from render import annotations
from render.manifests.resource import Node, Resource, clone, without_nulls
from render.workloads.feast.spec import versions
from render.workloads.feast.spec.names import DATA_PATH

APPLY = "feast apply"


class Server(NamedTuple):
    """A server that the spec turns on."""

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

    @property
    def certificate_key(self) -> str:
        return self.config["tls"]["secretKeyNames"]["tlsCrt"].text or "tls.crt"

    @property
    def services(self) -> tuple[str, ...]:
        """The roles of the server's Services. Only the registry can have two."""
        if self.role != "registry":
            return (self.role,)
        grpc = () if self.config["grpc"].value is False else ("registry",)
        return (*grpc, "registry-rest") if self.config["restAPI"].value else grpc


class Persistence(NamedTuple):
    """Where the registry, the online store or the offline store keeps its data."""

    role: str
    at: Node  # the field `persistence`, set or not

    @property
    def database(self) -> Node:
        return self.at["store"]

    @property
    def secret_key(self) -> str:
        """The key of the database's settings in their Secret."""
        return self.database["secretKeyName"].text or self.database["type"].text

    @property
    def file(self) -> Node:
        return self.at["file"]

    @property
    def claim(self) -> Node:
        return self.file["pvc"]

    @property
    def kind(self) -> str:
        """The store's type, as feature_store.yaml names it."""
        if self.database:
            return self.database["type"].text
        fixed = {"registry": "file", "online": "sqlite"}.get(self.role)
        return fixed or self.file["type"].text or "dask"

    @property
    def path(self) -> str:
        """The store's file or its URL in a bucket. A database has neither."""
        if self.database:
            return ""
        written = self.file["path"].text
        folder = self.claim["mountPath"].text or ("" if written else DATA_PATH)
        default = "registry.db" if self.role == "registry" else "online_store.db"
        return posixpath.join(folder, written or default)


@dataclass(frozen=True, slots=True)
class Spec:
    """A FeatureStore's spec, whatever its layout."""

    resource: Resource
    is_flat: bool
    fields: Node  # a copy in the nested layout, with its default server and without nulls
    servers: dict[str, Server]  # by role

    def __getitem__(self, key: str) -> Node:
        return self.fields[key]

    @property
    def services(self) -> Node:
        return self["services"]

    @property
    def stores(self) -> dict[str, Node]:
        """The field of each local store, set or not, by role."""
        return _stores_in(self.fields)

    @property
    def remote_registry(self) -> Node:
        return self.services["registry"]["remote"]

    @property
    def oidc(self) -> Node:
        return self["authz"]["oidc"]

    @property
    def lineage_consumer(self) -> Node:
        return self["openlineage"]["consumer"]

    @property
    def project_dir(self) -> Node:
        return self["feastProjectDir"]

    @property
    def origin(self) -> str:
        """Where the feature repository comes from: init, git or packaged."""
        return next(iter(self.project_dir.mapping), "init")

    @property
    def has_init_containers(self) -> bool:
        return not self.services["disableInitContainers"].value

    @property
    def has_packaged_config(self) -> bool:
        """Whether the servers read the feature_store.yaml in their image, and not this spec's."""
        return self.origin == "packaged" and not self.has_init_containers

    @property
    def job_commands(self) -> Node:
        return self["cronJob"]["containerConfigs"]["commands"]

    @property
    def autoscaling(self) -> Node:
        return self.services["scaling"]["autoscaling"]

    @property
    def is_scaled(self) -> bool:
        return self["replicas"].value not in (None, 1) or bool(self.autoscaling)

    @property
    def has_metrics(self) -> bool:
        online = self.services["onlineStore"]
        is_on = online["server"]["metrics"].value or online["serving"]["metrics"]["enabled"].value
        return "online" in self.servers and bool(is_on)

    def persistence(self, role: str) -> Persistence:
        """Return where the registry, the online store or the offline store keeps its data."""
        return Persistence(role, self.stores[role]["persistence"])

    def auth(self, version: tuple[int, ...]) -> str:
        """Return no_auth, kubernetes or oidc. The version counts only if `authz` is not set."""
        if self.oidc:
            return "oidc"
        if not self["authz"]:
            return "kubernetes" if version >= versions.KUBERNETES_AUTH_BY_DEFAULT else "no_auth"
        return "no_auth" if self["authz"]["noAuth"].value else "kubernetes"


def read_spec(resource: Resource, *, is_flat: bool | None = None) -> Spec:
    """Read a FeatureStore. Unless the caller knows its layout, the fields that it has tell."""
    is_flat = _looks_flat(resource) if is_flat is None else is_flat
    fields = Node(resource, ("spec",), without_nulls(resource["spec"].mapping))
    if is_flat:
        _nest(fields)
    online = _mapping(_mapping(fields, "services"), "onlineStore")
    lineage = fields["openlineage"]["consumer"]["lineageServer"]
    for holder in (online, lineage):  # these two servers need no `server` key
        if type(holder.value) is dict and not holder["disabled"].value:
            holder.ensure("server", {})
    configs = {role: each["server"] for role, each in _stores_in(fields).items()}
    configs |= {"ui": fields["services"]["ui"], "lineage": lineage["server"]}
    servers = {}
    for role, config in configs.items():
        if config and not (role == "online" and online["disabled"].value):
            path = tuple(step for step in config.path if not (is_flat and step == "server"))
            servers[role] = Server(role, config, resource.at(path))
    return Spec(resource, is_flat, fields, servers)


def has_apply(commands: Iterable[str]) -> bool:
    """Say whether one of these shell commands runs `feast apply`, with or without options."""
    return any(re.search(r"\bfeast\s", each) and re.search(r"\sapply\b", each) for each in commands)


def _stores_in(spec: Node) -> dict[str, Node]:
    services = spec["services"]
    return {
        "registry": services["registry"]["local"],
        "online": services["onlineStore"],
        "offline": services["offlineStore"],
    }


def _looks_flat(resource: Resource) -> bool:
    registry, *stores = _stores_in(resource["spec"]).values()
    keys = {key for each in (registry, *stores) for key in each.mapping}
    if resource.version == "v1" or "server" in keys:
        return False
    has_own_fields = keys - {"persistence", "disabled"} or any(each.value == {} for each in stores)
    # A render gives every nested spec a `server` key.
    return bool(has_own_fields) or annotations.is_rendered(resource)


def _nest(fields: Node) -> None:
    """Rewrite a flat spec as the v1 spec with the same servers and authorization."""
    services = _mapping(fields, "services")
    if not (registry := _mapping(services, "registry"))["remote"]:
        _mapping(registry, "local")
    for holder, key in ((services, "offlineStore"), (services, "onlineStore"), (registry, "local")):
        if holder[key]:
            server = holder[key].mapping
            kept = {k: server.pop(k) for k in ("persistence", "disabled") if k in server}
            holder.value[key] = kept | {"server": server}
    services.ensure("onlineStore", {"disabled": True})
    fields.ensure("authz", {"noAuth": True})


def _mapping(holder: Node, key: str) -> Node:
    """Return a field of our copy, made an empty mapping if it is missing or of another type."""
    holder.value[key] = holder[key].mapping
    return holder[key]
