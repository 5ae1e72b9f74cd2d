"""Which pods a standalone store has, and what each one holds."""

import posixpath
from typing import NamedTuple

from render import codes
from render.manifests.resource import Json
from render.problems import failure
from render.workloads.feast.listeners import Link, Listener, ResolvedStore
from render.workloads.feast.names import DATA_PATH, NAME_LABEL, STORES, TYPE_LABEL, is_within
from render.workloads.feast.store import Server, Store

MAIN = "main"  # the nested layout's one pod


class Repo(NamedTuple):
    """Where a pod's feature repository is, and how it gets there."""

    origin: str  # init, git, packaged or empty
    root: str
    project: str
    folder: str
    is_prepared: bool  # by an init container

    @property
    def has_own_config(self) -> bool:
        return self.origin == "packaged" and not self.is_prepared


class DeploymentPlan(NamedTuple):
    """One Deployment."""

    store: Store
    role: str  # MAIN, or that of its only server
    listeners: list[Listener]
    local: tuple[str, ...]  # the stores that it opens itself
    links: dict[str, Link]  # those that it reaches over the network
    repo: Repo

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


def plan_pods(resolved: ResolvedStore) -> list[DeploymentPlan]:
    """One Deployment for a nested store, or one for each server of a flat one."""
    store = resolved.store
    groups: dict[str, list[Listener]] = {}
    for listener in resolved.listeners:
        is_apart = store.flat or listener.role == "lineage"
        groups.setdefault(listener.role if is_apart else MAIN, []).append(listener)
    plans = []
    for role, listeners in groups.items():
        local = _local_stores(role, store)
        links = {key: link for key, link in resolved.links.items() if key not in local}
        repo = _repo(role, store, local)
        plans.append(
            DeploymentPlan(store, role, listeners, local, {} if role == "lineage" else links, repo)
        )
    return plans


def _local_stores(role: str, store: Store) -> tuple[str, ...]:
    if role == MAIN:
        is_remote = store.services["registry"]["remote"]
        return tuple(each for each in STORES if each != "registry" or not is_remote)
    if role == "lineage":  # without a database of its own, it uses the registry's
        return () if store.lineage_consumer["connectionStringSecretRef"] else ("registry",)
    return (role,) if role in STORES else ()


def _repo(role: str, store: Store, local: tuple[str, ...]) -> Repo:
    source = store.spec["feastProjectDir"]
    origin = next(iter(source.mapping), "init") if role == MAIN else "empty"
    is_prepared = not store.services["disableInitContainers"].value
    pvc = store.persistence("offline")["file"]["pvc"]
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
