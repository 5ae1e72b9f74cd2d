"""Feast's Ray offline store and Ray batch engine, and where their settings send them."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from render.manifests.containers import Environment
from render.manifests.index import Index
from render.manifests.resource import Json, Node
from render.workloads.feast.spec.config import read_config
from render.workloads.feast.spec.store import Spec

# The containers and servers that never load the offline store or the batch engine.
WITHOUT_ENGINES = ("init-registry", "feast-config", "feast-init", "ui", "lineage")
# Feast's own words: it starts a Ray of its own, dials an address, or asks CodeFlare's SDK.
Mode = Literal["local", "remote", "kuberay"]
_MODES: tuple[Mode, ...] = ("local", "remote", "kuberay")


class Engine(NamedTuple):
    """The settings of an offline store or a batch engine."""

    at: Node  # a field that stands for them
    values: Json
    is_shown: bool = True  # whether the input has the Secret or ConfigMap that holds them

    @property
    def is_ray(self) -> bool:
        return self.values.get("type") in ("ray", "ray.engine")

    def mode(self, server: Environment) -> Mode:
        """Say how a server finds Ray. A variable beats a setting, and a name an address."""
        forced = server.value_of("FEAST_RAY_EXECUTION_MODE").lower()
        if mode := next((each for each in _MODES if each == forced), None):
            return mode
        is_on = self.values.get("use_kuberay") or server.value_of("FEAST_USE_KUBERAY") == "true"
        if is_on or self.cluster(server)[1]:
            return "kuberay"
        return "remote" if self.address or "RAY_ADDRESS" in server.variables else "local"

    @property
    def address(self) -> str:
        return (self._settings["ray_conf"]["address"] or self._settings["ray_address"]).text

    def cluster(self, server: Environment) -> tuple[str, str]:
        """Return the namespace and the name of the RayCluster that CodeFlare's SDK looks up."""
        given = self._settings["kuberay_conf"]
        namespace = server.value_of("FEAST_RAY_NAMESPACE") or given["namespace"].text or "default"
        return namespace, server.value_of("FEAST_RAY_CLUSTER_NAME") or given["cluster_name"].text

    @property
    def _settings(self) -> Node:
        return Node(self.at.resource, (), self.values)


def ray_engines(spec: Spec, index: Index) -> Iterator[Engine]:
    """Yield a FeatureStore's offline store and batch engine, if they run on Ray."""
    batch, offline = spec["batchEngine"], spec.persistence("offline")
    for at, kind, reference, key in (
        (batch, "ConfigMap", "configMapRef", batch["configMapKey"].text or "config"),
        (offline.database, "Secret", "secretRef", offline.secret_key),
    ):
        holder = index.find_generated(kind, index.namespace_of(spec.resource), at[reference].name)
        values = read_config(holder.file(key)) if holder else {}
        if (engine := Engine(at, values | at.mapping, bool(holder))).is_ray:
            yield engine
