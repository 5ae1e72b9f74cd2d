"""What a sync does to a store's definitions and callers, read from the manifests of both sides.

Either side may be a FeatureStore for the operator, or the standalone output of any release.
"""

from collections.abc import Iterator
from typing import NamedTuple

from render import annotations
from render.connections.catalog import Catalog
from render.identity import ResourceId
from render.manifests.resource import Node, Resource
from render.workloads.feast import durability, operated, versions
from render.workloads.feast.connections import read_config
from render.workloads.feast.names import CONFIG_FILE, GROUP, HASH_VARIABLE, KIND, NAME_LABEL
from render.workloads.feast.spec import APPLY, auth_type, has_apply
from render.workloads.protocol import AppState
from render.workloads.restarts import Consequence

_AT_START, _ON_SCHEDULE = "at each pod start", "on a schedule"
_HOW_TO_STOP = {
    _AT_START: "set services.runFeastApplyOnInit: false",
    _ON_SCHEDULE: "list the CronJob's commands without feast apply",
}
_AUTH = {"no_auth": "none", "kubernetes": "Kubernetes", "oidc": "OIDC"}
_ORIGINS = {
    "init": "Feast's sample project",
    "git": "its Git repository",
    "packaged": "its packaged repository",
}


class _Behaviour(NamedTuple):
    """What a running store does."""

    auth: str
    project: str
    origin: str  # of its repository: init, git or packaged
    applies: tuple[str, ...]  # when
    keeps_data: bool


def consequences(old: AppState, new: AppState) -> Iterator[Consequence]:
    """Name each store that begins to apply a project, or changes its kind of auth."""
    before = dict(_stores(old.catalog))
    for store, now in dict(_stores(new.catalog)).items():
        was = before.get(store)
        if was and was.auth != now.auth:
            yield _auth_changes(store, was.auth, now.auth)
        if when := _begins_to_apply(was, now):
            yield _apply_begins(store, now, when)


def _begins_to_apply(was: _Behaviour | None, now: _Behaviour) -> tuple[str, ...]:
    """Return when the store applies something that it did not apply to this data before."""
    if not was:  # a new store can harm only data that is there already
        return now.applies if now.keeps_data else ()
    is_same = (was.origin, was.project) == (now.origin, now.project)
    if is_same and was.keeps_data >= now.keeps_data:
        return tuple(each for each in now.applies if each not in was.applies)
    return now.applies


def _apply_begins(store: ResourceId, now: _Behaviour, when: tuple[str, ...]) -> Consequence:
    message = (
        f"begins to apply {_ORIGINS.get(now.origin, 'its repository')} {' and '.join(when)}, "
        f"which deletes every other definition of project {now.project}, with its online rows"
    )
    steps = ", and ".join(_HOW_TO_STOP[each] for each in when)
    remedy = f"If you apply definitions from elsewhere, {steps}."
    erases = (f"other definitions of project {now.project}",) if now.keeps_data else ()
    return Consequence(store, message, remedy, erases)


def _auth_changes(store: ResourceId, was: str, now: str) -> Consequence:
    effect = "refuses callers without that kind of token"
    if now == "no_auth":
        effect = "serves whoever reaches it"
    message = f"changes its auth from {_AUTH.get(was, was)} to {_AUTH.get(now, now)}, and {effect}"
    return Consequence(store, message, "If that is not meant, name the old kind in spec.authz.")


def _stores(catalog: Catalog) -> Iterator[tuple[ResourceId, _Behaviour]]:
    index = catalog.index
    for store in index.of_kind(GROUP, KIND):
        if store not in catalog.used:
            yield ResourceId(KIND, index.namespace_of(store), store.name), _operated(store, catalog)
    for deployment in index.of_kind("apps", "Deployment"):
        name = deployment["spec"]["selector"]["matchLabels"][NAME_LABEL].text
        store_id = ResourceId(KIND, index.namespace_of(deployment), name)
        # A lineage server, which has no auth, is selected by another name than its store's.
        if annotations.owner_of(deployment) == store_id and deployment not in catalog.used:
            yield store_id, _standalone(deployment, catalog)


def _operated(store: Resource, catalog: Catalog) -> _Behaviour:
    spec, version = store["spec"], _operator_version(store, catalog)
    services, cron = spec["services"], spec["cronJob"]
    is_off = (
        services["runFeastApplyOnInit"].value is False or services["disableInitContainers"].value
    )
    commands = [each.text for each in cron["containerConfigs"]["commands"]] or [APPLY]
    is_scheduled = cron["schedule"].text and not cron["suspend"].value
    applies = [_AT_START] if version >= versions.APPLY_ON_INIT and not is_off else []
    applies += [_ON_SCHEDULE] if is_scheduled and has_apply(commands) else []
    return _Behaviour(
        auth_type(spec["authz"], version),
        spec["feastProject"].text,
        next((key for key, value in spec["feastProjectDir"].entries() if value), "init"),
        tuple(applies),
        durability.may_keep_data(spec),
    )


def _operator_version(store: Resource, catalog: Catalog) -> tuple[int, ...]:
    """Return the newest operator that the store may be for. Earlier output has no config to say."""
    settings = catalog.settings_of(store)
    version = settings.feast.version if settings else versions.FIRST_UNKNOWN
    variables = (
        entry.name for each in operated.servers_of(store).values() for entry in each["env"]
    )
    if operated.is_flat(store):
        return min(version, versions.LAST_FLAT)
    if store.version == "v1" and HASH_VARIABLE in variables:
        return min(version, versions.LAST_WITHOUT_POD_ANNOTATIONS)
    return version


def _standalone(deployment: Resource, catalog: Catalog) -> _Behaviour:
    pod, namespace = deployment["spec"]["template"]["spec"], deployment.namespace
    holder = catalog.index.find("", "ConfigMap", namespace, f"{deployment.name}-config")
    config = Node(deployment, (), read_config(holder.file(CONFIG_FILE) if holder else b""))
    steps = list(pod["initContainers"])
    variables = {entry.name: entry["value"].text for each in steps for entry in each["env"]}
    job = catalog.index.find("batch", "CronJob", namespace, deployment.name)
    applies = [_AT_START] if any(each.name == "feast-apply" for each in steps) else []
    applies += [_ON_SCHEDULE] if job and _runs_apply(job) else []
    mounts = durability.mounts_of(pod["containers"], pod)
    paths = (config[section]["path"].text for section in ("registry", "online_store"))
    return _Behaviour(
        config["auth"]["type"].text or "no_auth",
        config["project"].text,
        variables.get("REPO_ORIGIN", ""),
        tuple(applies),
        not all(durability.is_lost(path, mounts) for path in paths),
    )


def _runs_apply(cron_job: Resource) -> bool:
    pod = cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    steps = (*pod["initContainers"], *pod["containers"])
    words = (word.text for each in steps for word in each["command"])
    return not cron_job["spec"]["suspend"].value and has_apply(words)
