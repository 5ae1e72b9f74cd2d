"""Which Deployments a standalone store has, and what each one holds."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from render import codes
from render.context import Context
from render.manifests.containers import Mounts
from render.manifests.resource import Json, Node
from render.problems import Problems, failure
from render.workloads.feast.plan.links import Link, StorePlan
from render.workloads.feast.plan.listeners import Listener
from render.workloads.feast.plan.store import Store
from render.workloads.feast.spec.config import read_config
from render.workloads.feast.spec.names import (
    DATA_PATH,
    NAME_LABEL,
    SECTIONS,
    STORES,
    TYPE_LABEL,
    is_within,
)
from render.workloads.feast.spec.store import Persistence, Server

MAIN = "main"  # the nested layout's one pod
_WHOLE = "settings.yaml"  # merge-config.py reads this file as a mapping, and others as one value
_OWN_PATHS = ("/feast-config", "/tls")
# A volume over one of these would hide the programs in the image.
_IMAGE_FOLDERS = ("", "bin", "dev", "etc", "lib", "lib64", "opt", "proc", "sbin", "sys", "usr")


class ConfigSource(NamedTuple):
    """A Secret or ConfigMap that a pod merges into one section of its config when it starts."""

    section: str
    at: Node  # the reference
    key: str  # empty for all of them
    file: str = _WHOLE
    kind: str = "Secret"

    @property
    def context(self) -> Json:
        fields = {"section": self.section, "key": self.key, "file": self.file, "kind": self.kind}
        return fields | {"name": self.at.name}


class Repo(NamedTuple):
    """Where a pod's feature repository is, and how it gets there."""

    origin: str  # init, git, packaged or empty
    root: str
    project: str
    folder: str
    is_prepared: bool  # by an init container


class DeploymentPlan(NamedTuple):
    """What one Deployment of a standalone store holds."""

    store: Store
    role: str  # MAIN, or that of its only server
    listeners: list[Listener]
    local: tuple[str, ...]  # the stores that it opens itself
    links: dict[str, Link]  # those that it reaches over the network
    repo: Repo
    sources: list[ConfigSource]
    data: Json  # `claims` gives each volume's claim, or None; `mounts` gives each path's volume
    reloads: bool  # whether its servers load renewed certificates themselves

    @property
    def name(self) -> str:
        return self.store.prefix if self.role == MAIN else f"{self.store.prefix}-{self.role}"

    @property
    def servers(self) -> list[Server]:
        return list({each.server.role: each.server for each in self.listeners}.values())

    @property
    def selector(self) -> Json:
        if self.role == MAIN:
            return self.store.labels
        # The main pods are selected by the store's name alone, so lineage pods can't carry it.
        suffix = "-lineage" if self.role == "lineage" else ""
        return {NAME_LABEL: self.store.owner.name + suffix, TYPE_LABEL: self.role}

    @property
    def auth(self) -> str:
        # Lineage producers have an API key, and no token that Feast's authorization would take.
        return "no_auth" if self.role == "lineage" else self.store.auth

    @property
    def replicas(self) -> int | None:
        spec = self.store.spec
        if self.role == "lineage":
            return spec.lineage_consumer["lineageServer"]["replicas"].value or 1
        return None if spec.autoscaling else spec["replicas"].value or 1

    @property
    def replicas_service(self) -> str | None:
        """The Service by which replicas take turns to reload. The user may scale even one."""
        return f"{self.name}-pods" if self.reloads and not self.store.spec.is_flat else None

    @property
    def node_selector(self) -> Json | None:
        merged = dict(self.store.spec.services["nodeSelector"].mapping)
        by_role = {server.role: server for server in self.servers}
        for role in (*STORES, "ui", "lineage"):  # the operator's order: the last one wins
            if role in by_role:
                merged |= by_role[role].config["nodeSelector"].mapping
        return merged or None


def plan_deployments(plan: StorePlan, ctx: Context) -> list[DeploymentPlan]:
    """Plan one Deployment for a nested store, or one for each server of a flat one."""
    groups: dict[str, list[Listener]] = {}
    for listener in plan.listeners:
        is_apart = plan.store.spec.is_flat or listener.role == "lineage"
        groups.setdefault(listener.role if is_apart else MAIN, []).append(listener)
    return [_deployment(plan, role, listeners, ctx) for role, listeners in groups.items()]


def _deployment(
    plan: StorePlan, role: str, listeners: list[Listener], ctx: Context
) -> DeploymentPlan:
    store = plan.store
    local = _local_stores(role, store)
    links = {key: link for key, link in plan.links.items() if key not in local}
    repo = _repo(role, store, local)
    # A user's own image may have a store's file baked in.
    is_stock = repo.origin != "packaged" and not any(
        each.server.config["image"].text for each in listeners
    )
    return DeploymentPlan(
        store,
        role,
        listeners,
        local,
        {} if role == "lineage" else links,
        repo,
        _sources(store, role, local, ctx),
        _data_volumes(store, local, listeners, ctx.problems, has_stock_image=is_stock),
        ctx.settings.feast.reloads,
    )


def _local_stores(role: str, store: Store) -> tuple[str, ...]:
    if role == MAIN:
        is_remote = store.spec.remote_registry
        return tuple(each for each in STORES if each != "registry" or not is_remote)
    if role == "lineage":  # without a database of its own, it uses the registry's
        return () if store.spec.lineage_consumer["connectionStringSecretRef"] else ("registry",)
    return (role,) if role in STORES else ()


def _repo(role: str, store: Store, local: tuple[str, ...]) -> Repo:
    source = store.spec.project_dir
    origin = store.spec.origin if role == MAIN else "empty"
    is_prepared = store.spec.has_init_containers
    pvc = store.spec.persistence("offline").claim
    root = pvc["mountPath"].text if pvc and "offline" in local else DATA_PATH
    project = posixpath.join(root, store.spec["feastProject"].text)
    path = source[origin]["featureRepoPath"]
    inside = path.text if origin == "git" and path.text else "feature_repo"
    folder = posixpath.normpath(posixpath.join(project, inside))
    if origin == "packaged":
        if not is_prepared:
            folder = path.text
        elif is_within(folder, path.text) or is_within(path.text, folder):
            raise failure(
                codes.CONFLICTING_SETTINGS,
                path,
                f"overlaps {folder}, where the repository is staged",
                "Move it.",
            )
    return Repo(origin, root, project, folder, is_prepared)


def _sources(store: Store, role: str, local: tuple[str, ...], ctx: Context) -> list[ConfigSource]:
    """Return what a pod merges into its config, and report each key that the input lacks."""
    if role == MAIN and store.spec.has_packaged_config:
        return []
    sources = [source for source in _candidates(store, role, local) if source.at]
    for source in sources:
        holder = store.find(source.kind, source.at, ctx)
        if holder and source.key and source.key not in holder.file_names():
            remedy = f"It has: {', '.join(sorted(holder.file_names())) or 'nothing'}."
            ctx.problems.add(
                codes.MISSING_KEY, source.at, f"{holder} has no key {source.key}", remedy
            )
    return sources


def batch_engine(store: Store, ctx: Context) -> Json:
    """Return the batch engine's settings, if the input has them. Do not edit them."""
    source = _engine_source(store)
    holder = store.find(source.kind, source.at, ctx)
    return read_config(holder["data"][source.key].text.encode()) if holder else {}


def _candidates(store: Store, role: str, local: tuple[str, ...]) -> Iterator[ConfigSource]:
    for each in map(store.spec.persistence, local):
        yield ConfigSource(SECTIONS[each.role], each.database["secretRef"], each.secret_key)
    for field, key in (("apiKey", "api_key"), ("connectionString", "connection_string")):
        # The suffix keeps two Secrets for one section in two folders.
        reference = store.spec.lineage_consumer[f"{field}SecretRef"]
        yield ConfigSource(f"openlineage.consumer+{key}", reference, key, key)
    if role != "lineage":
        oidc, lineage = store.spec.oidc, store.spec["openlineage"]
        yield ConfigSource("auth", oidc["secretRef"], oidc["secretKeyName"].text)
        yield ConfigSource("openlineage", lineage["apiKeySecretRef"], "api_key", "api_key")
        yield _engine_source(store)


def _engine_source(store: Store) -> ConfigSource:
    engine = store.spec["batchEngine"]
    key = engine["configMapKey"].text or "config"
    return ConfigSource("batch_engine", engine["configMapRef"], key, kind="ConfigMap")


def claim_of(role: str, store: Store) -> tuple[Node, str]:
    """Return a store's `pvc` field, and the name of its claim."""
    pvc = store.spec.persistence(role).claim
    return pvc, pvc["ref"].name or f"{store.prefix}-{role}"


def _data_volumes(
    store: Store,
    local: tuple[str, ...],
    listeners: list[Listener],
    problems: Problems,
    *,
    has_stock_image: bool,
) -> Json:
    """Return the claims and the emptyDirs that hold the files of a pod's stores."""
    volumes: dict[str, str] = {}  # one for each claim: a pod that lists a claim twice can hang
    mounts: dict[str, str] = {}
    for role in local:
        pvc, claim = claim_of(role, store)
        if pvc:
            volume = volumes.setdefault(claim, f"{store.prefix}-{role}")
            if mounts.setdefault(posixpath.normpath(pvc["mountPath"].text), volume) != volume:
                message = "is also the mountPath of another store's claim"
                problems.add(
                    codes.CONFLICTING_SETTINGS,
                    pvc["mountPath"],
                    message,
                    "Give each claim its own.",
                )
            for own in (each for each in _OWN_PATHS if is_within(pvc["mountPath"].text, each)):
                message = f"clashes with tls-render's own mount at {own}"
                problems.add(codes.CLASH, pvc["mountPath"], message, "Choose another.")
    scratch = {DATA_PATH: "feast-data"} if DATA_PATH not in mounts else {}
    for role in local if has_stock_image else ():
        if folder := _unbacked_folder(store.spec.persistence(role), listeners, [*mounts, *scratch]):
            scratch[folder] = f"feast-{role}-data"
    claims = {volume: claim for claim, volume in volumes.items()}
    return {"claims": dict.fromkeys(scratch.values()) | claims, "mounts": scratch | mounts}


def _unbacked_folder(
    persistence: Persistence, listeners: list[Listener], mounted: list[str]
) -> str | None:
    """Return a store's folder if no volume holds it, since Feast's image can't write there."""
    path = persistence.file["path"].text
    folder = posixpath.dirname(posixpath.normpath(path))
    if not path.startswith("/") or folder.split("/")[1] in _IMAGE_FOLDERS:
        return None
    is_users = any(Mounts(each.server.config, {}).holding(folder) for each in listeners)
    return None if is_users or any(is_within(folder, each) for each in mounted) else folder
