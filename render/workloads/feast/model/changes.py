"""What a sync or a restart does to a store's data and callers, read from the manifests.

A store may be a FeatureStore for the operator, or the standalone output of any release.
"""

from collections.abc import Iterator
from typing import NamedTuple

from render import annotations, codes
from render.connections.catalog import Catalog
from render.identity import ResourceId
from render.manifests.containers import Environment
from render.manifests.index import Index
from render.manifests.resource import Node, Resource
from render.problems import Located, Problems
from render.workloads.changes import AppState, Consequence, RestartCost
from render.workloads.feast.model import operated
from render.workloads.feast.spec import versions
from render.workloads.feast.spec.config import read_config
from render.workloads.feast.spec.durability import is_in_pod, is_lost, may_keep_data
from render.workloads.feast.spec.names import CONFIG_FILE, KIND, NAME_LABEL, SECTIONS
from render.workloads.feast.spec.store import APPLY, Spec, has_apply, read_spec

_RELOAD = "With feast.renewal: reload, a renewal keeps the pod."
_AT_START, _ON_SCHEDULE = "at each pod start", "on a schedule"
_APPLIED_TO = ("registry", "online")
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
    backends: frozenset[tuple[str, str]]  # the databases and buckets that an apply changes
    keeps_repository: bool  # whether the repository's folder outlives the pod
    is_operated: bool


def consequences(old: AppState, new: AppState) -> Iterator[Consequence]:
    """Name each store that begins to apply a project, skips its clone, or changes its auth."""
    before = dict(_stores(old.catalog))
    for store, now in dict(_stores(new.catalog)).items():
        was = before.get(store)
        if was and was.auth != now.auth:
            yield _auth_changes(store, was.auth, now.auth)
        if was and _skips_clone(was, now):
            yield _clone_is_skipped(store, was, now)
        if when := _begins_to_apply(was, now):
            yield _apply_begins(store, now, when)


def _begins_to_apply(was: _Behaviour | None, now: _Behaviour) -> tuple[str, ...]:
    """Return when the store applies something that it did not apply to this data before."""
    if not was:  # a new store can harm only data that is there already
        return now.applies if now.keeps_data else ()
    is_same = (was.origin, was.project) == (now.origin, now.project)
    if is_same and was.keeps_data >= now.keeps_data and was.backends >= now.backends:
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


def _skips_clone(was: _Behaviour, now: _Behaviour) -> bool:
    """Say whether the operator will find a folder where it would clone, and use that instead."""
    has_folder = was.keeps_repository and now.keeps_repository and was.project == now.project
    return has_folder and now.is_operated and was.origin != now.origin == "git"


def _clone_is_skipped(store: ResourceId, was: _Behaviour, now: _Behaviour) -> Consequence:
    message = (
        f"won't clone its Git repository, because the offline store's claim still holds "
        f"{_ORIGINS.get(was.origin, 'an empty project')}. Applying that deletes your definitions "
        f"of project {now.project}, with their online rows"
    )
    remedy = f"Just before the sync, move the folder {now.project} on that claim to another name."
    erases = (f"definitions of project {now.project}",) if now.keeps_data and now.applies else ()
    return Consequence(store, message, remedy, erases)


def _auth_changes(store: ResourceId, was: str, now: str) -> Consequence:
    effect = "refuses callers without that kind of token"
    if now == "no_auth":
        effect = "serves whoever reaches it"
    message = f"changes its auth from {_AUTH.get(was, was)} to {_AUTH.get(now, now)}, and {effect}"
    undo = "set spec.authz.noAuth: true" if was == "no_auth" else "name the old kind in spec.authz"
    return Consequence(store, message, f"If that is not meant, {undo}.")


def _stores(catalog: Catalog) -> Iterator[tuple[ResourceId, _Behaviour]]:
    index = catalog.index
    for spec in operated.kept_stores(catalog):
        if (store := spec.resource) not in catalog.used:
            yield ResourceId(KIND, index.namespace_of(store), store.name), _operated(spec, catalog)
    for deployment in index.of_kind("apps", "Deployment"):
        name = deployment["spec"]["selector"]["matchLabels"][NAME_LABEL].text
        store_id = ResourceId(KIND, index.namespace_of(deployment), name)
        # A lineage server, which has no auth, is selected by another name than its store's.
        if annotations.owner_of(deployment) == store_id and deployment not in catalog.used:
            yield store_id, _standalone(deployment, catalog)


def _operated(spec: Spec, catalog: Catalog) -> _Behaviour:
    version, cron = operated.operator_version(spec, catalog), spec["cronJob"]
    is_off = spec.services["runFeastApplyOnInit"].value is False or not spec.has_init_containers
    commands = [each.text for each in spec.job_commands] or [APPLY]
    is_scheduled = cron["schedule"].text and not cron["suspend"].value
    applies = [_AT_START] if version >= versions.APPLY_ON_INIT and not is_off else []
    applies += [_ON_SCHEDULE] if is_scheduled and has_apply(commands) else []
    stores = [(each.role, each.kind, each.path) for each in map(spec.persistence, _APPLIED_TO)]
    return _Behaviour(
        spec.auth(version),
        spec["feastProject"].text,
        spec.origin,
        tuple(applies),
        may_keep_data(spec, catalog.index),
        _backends([*stores, ("registry", "remote", "")] if spec.remote_registry else stores),
        keeps_repository=spec.has_init_containers and bool(spec.persistence("offline").claim),
        is_operated=True,
    )


def _standalone(deployment: Resource, catalog: Catalog) -> _Behaviour:
    pod, namespace = deployment["spec"]["template"]["spec"], deployment.namespace
    config, steps = _config_of(deployment, catalog.index), list(pod["initContainers"])
    variables = [Environment(each, catalog.index) for each in steps]
    origins = (each.value_of("REPO_ORIGIN") for each in variables)
    folders = filter(None, (each.value_of("REPO_FOLDER") for each in variables))
    job = catalog.index.find("batch", "CronJob", namespace, deployment.name)
    applies = [_AT_START] if any(each.name == "feast-apply" for each in steps) else []
    applies += [_ON_SCHEDULE] if job and _runs_apply(job) else []
    sections = {role: config[SECTIONS[role]] for role in _APPLIED_TO}
    stores = [
        (role, (each["registry_type"] or each["type"]).text, each["path"].text)
        for role, each in sections.items()
    ]
    return _Behaviour(
        config["auth"]["type"].text or "no_auth",
        config["project"].text,
        next(filter(None, origins), ""),
        tuple(applies),
        not all(is_lost(path, pod["containers"], pod, catalog.index) for *_, path in stores),
        _backends(stores),
        keeps_repository=not all(is_lost(each, steps, pod, catalog.index) for each in folders),
        is_operated=False,
    )


def _backends(stores: list[tuple[str, str, str]]) -> frozenset[tuple[str, str]]:
    """Name each database by its type and each bucket by its URL, given roles, types and paths."""
    return frozenset(
        (role, path if kind == "file" else kind)
        for role, kind, path in stores
        if kind not in ("file", "sqlite") or "://" in path
    )


def _config_of(deployment: Resource, index: Index) -> Node:
    holder = index.find("", "ConfigMap", deployment.namespace, f"{deployment.name}-config")
    return Node(deployment, (), read_config(holder.file(CONFIG_FILE) if holder else b""))


def _runs_apply(cron_job: Resource) -> bool:
    pod = cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    steps = (*pod["initContainers"], *pod["containers"])
    words = (word.text for each in steps for word in each["command"])
    return not cron_job["spec"]["suspend"].value and has_apply(words)


def restart_cost(resource: Resource, index: Index) -> RestartCost | None:
    """Return the data and uptime that restarting a store's Deployment or FeatureStore costs."""
    if resource.kind == KIND:
        return _with_remedy(_operated_cost(read_spec(resource), index), "")
    if resource.kind != "Deployment":
        return None
    cost = _standalone_cost(resource, index)
    return _with_remedy(cost, "" if cost.reloads else _RELOAD)


def warn_of_renewal(at: Located, resource: Resource, index: Index, problems: Problems) -> None:
    """Warn of the cost of a renewal, for a resource whose pods restart with new certificates."""
    cost = restart_cost(resource, index)
    if cost and cost.words and not cost.reloads:
        pod = "its pod" if resource.kind == KIND else f"the pod of {resource.name}"
        message = f"each certificate renewal replaces {pod}, which {cost.words}"
        problems.add(
            codes.RENEWAL_ERASES if cost.erases else codes.RENEWAL_OUTAGE, at, message, cost.remedy
        )


def _with_remedy(cost: RestartCost, more: str) -> RestartCost:
    remedy = cost.remedy if cost.has_outage else ""
    if cost.erases:
        remedy = "Keep that data in a PVC or a database, with `persistence`."
    return cost._replace(remedy=f"{remedy} {more}".strip())


def _standalone_cost(deployment: Resource, index: Index) -> RestartCost:
    spec, pod = deployment["spec"], deployment["spec"]["template"]["spec"]
    servers = {each.name: each for each in pod["containers"]}
    variables = {name for each in servers.values() for name in Environment(each, index).variables}
    # A packaged repository that nothing prepares has a config of its own.
    is_read = pod["initContainers"] or "FEAST_FS_YAML_FILE_PATH" in variables
    config = _config_of(deployment, index) if is_read else Node(deployment, (), None)
    registry, online = servers.get("registry"), servers.get("online")
    stores = {
        "registry": (config["registry"]["path"].text, registry or online or servers.get("offline")),
        "online store": (config["online_store"]["path"].text, online),
    }
    erases = tuple(
        title
        for title, (path, server) in stores.items()
        if server and is_lost(path, [server], pod, index)
    )
    has_outage = _has_outage(spec["strategy"], spec["replicas"])
    has_claim = any(each["persistentVolumeClaim"] for each in pod["volumes"])
    remedy = _against_outage(spec["strategy"], has_claim=has_claim)
    return RestartCost(erases, has_outage, "RELOAD_COPIES" in variables, remedy)


def _operated_cost(spec: Spec, index: Index) -> RestartCost:
    stores, strategy = spec.stores, spec.services["deploymentStrategy"]
    erases = tuple(
        title
        for role, title in (("registry", "registry"), ("online", "online store"))
        if (role == "registry" or role in spec.servers)
        and is_in_pod(role, spec, [stores[role]["server"] or stores["online"]["server"]], index)
    )
    # The operator's default is Recreate, unless the store scales.
    has_outage = _has_outage(strategy, spec["replicas"]) if strategy else not spec.is_scaled
    has_claim = any(spec.persistence(role).claim for role in stores)
    return RestartCost(erases, has_outage, remedy=_against_outage(strategy, has_claim=has_claim))


def _against_outage(strategy: Node, *, has_claim: bool) -> str:
    """Say how to have the new pod start before the old one stops."""
    edit = "services.deploymentStrategy.type to RollingUpdate"
    if strategy["rollingUpdate"]["maxUnavailable"]:
        edit = "maxUnavailable to 0 in services.deploymentStrategy"
    # Most volumes can't be attached to the old pod's node and the new one's at once.
    return f"Move its data from PVCs to databases, and set {edit}." if has_claim else f"Set {edit}."


def _has_outage(strategy: Node, replicas: Node) -> bool:
    allowed = strategy["rollingUpdate"]["maxUnavailable"].value
    count = replicas.value if type(replicas.value) is int else 1
    stops_all = allowed == "100%" or (type(allowed) is int and allowed >= count)
    return strategy["type"].text == "Recreate" or stops_all
