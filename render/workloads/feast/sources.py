"""The Secrets and ConfigMaps that a pod merges into its feature_store.yaml when it starts."""

from collections.abc import Iterator
from typing import NamedTuple

from render import codes
from render.context import Context
from render.manifests.resource import Json, Node
from render.workloads.feast.connections import read_config
from render.workloads.feast.plan import DeploymentPlan
from render.workloads.feast.store import Store

_SECTIONS = {"registry": "registry", "offline": "offline_store", "online": "online_store"}
_WHOLE = "settings.yaml"  # merge-config.py reads this file as a mapping, and others as one value


class ConfigSource(NamedTuple):
    """Mounted at /feast-secrets/<section>, and merged into that section."""

    section: str
    at: Node  # the reference
    key: str  # empty for all of them
    file: str = _WHOLE
    kind: str = "Secret"

    @property
    def context(self) -> Json:
        fields = {"section": self.section, "key": self.key, "file": self.file, "kind": self.kind}
        return fields | {"name": self.at.name}


def sources_of(plan: DeploymentPlan, ctx: Context) -> list[Json]:
    """The context of each that it mounts. A key that the input shows to be missing is an error."""
    if plan.repo.has_own_config:
        return []
    sources = [source for source in _candidates(plan) if source.at]
    for source in sources:
        holder = plan.store.find(source.kind, source.at, ctx)
        if holder and source.key and source.key not in holder.file_names():
            remedy = f"It has: {', '.join(sorted(holder.file_names())) or 'nothing'}."
            ctx.problems.add(
                codes.MISSING_KEY, source.at, f"{holder} has no key {source.key}", remedy
            )
    return [source.context for source in sources]


def batch_engine(store: Store, ctx: Context) -> Json:
    """The engine's settings, not to be edited. Empty unless the input has them."""
    source = _engine_source(store)
    holder = store.find(source.kind, source.at, ctx)
    return read_config(holder["data"][source.key].text.encode()) if holder else {}


def _candidates(plan: DeploymentPlan) -> Iterator[ConfigSource]:
    store = plan.store
    for role in plan.local:
        database = store.persistence(role)["store"]
        key = database["secretKeyName"].text or database["type"].text
        yield ConfigSource(_SECTIONS[role], database["secretRef"], key)
    for field, key in (("apiKey", "api_key"), ("connectionString", "connection_string")):
        # The suffix keeps two Secrets for one section in two folders.
        reference = store.lineage_consumer[f"{field}SecretRef"]
        yield ConfigSource(f"openlineage.consumer+{key}", reference, key, key)
    if plan.role != "lineage":
        oidc, lineage = store.spec["authz"]["oidc"], store.spec["openlineage"]
        yield ConfigSource("auth", oidc["secretRef"], oidc["secretKeyName"].text)
        yield ConfigSource("openlineage", lineage["apiKeySecretRef"], "api_key", "api_key")
        yield _engine_source(store)


def _engine_source(store: Store) -> ConfigSource:
    engine = store.spec["batchEngine"]
    key = engine["configMapKey"].text or "config"
    return ConfigSource("batch_engine", engine["configMapRef"], key, kind="ConfigMap")
