"""The containers of a standalone Feast pod."""

import json
import shlex

from render import codes
from render.config.settings import Settings
from render.context import Context
from render.manifests.fitting import QoS, qos_class
from render.manifests.injection import inject_env_and_mounts
from render.manifests.resource import Json, Node, clone
from render.problems import Problems
from render.workloads.feast.plan.deployments import DeploymentPlan
from render.workloads.feast.plan.listeners import Listener
from render.workloads.feast.plan.store import Store
from render.workloads.feast.spec import versions
from render.workloads.feast.spec.names import STORES

_OIDC_CA = "/etc/pki/tls/oidc-ca/ca.crt"


def server_container(
    listener: Listener, plan: DeploymentPlan, shared: Json, reload: Json, ctx: Context
) -> Json:
    """Return a server's container, with its pod's `shared` fields, `reload` and the user's."""
    store, config = plan.store, listener.server.config
    container = ctx.templates.fragment(
        "feast/server",
        name=listener.role,
        role=listener.server.role,
        image=config["image"].text or _default_image(store, ctx.settings),
        server=config.value,
        ports={service: listener.container_port(service) for service in listener.services},
        tls=listener.secret and {"cert": listener.cert, "key": listener.key},
        metrics=listener.role == "online" and store.spec.has_metrics,
        grpc_flag=not store.spec.is_flat and ctx.settings.feast.version >= versions.GRPC_FLAG,
        folder=plan.repo.folder,
        mlflow=store.spec["mlflow"].mapping,
        protected=store.resource.annotation("feast.dev/protected-project").text == "true",
    )
    if reload:
        container["command"] = reload["command"] + container.get("command", [])
        for key in ("env", "volumeMounts"):
            container[key] = container.get(key, []) + reload.get(key, [])
    _add_env_and_mounts(container, [listener.server.written], shared, ctx)
    return container


def init_containers(
    plan: DeploymentPlan, servers: list[Json], shared: Json, ctx: Context
) -> list[Json]:
    """Return the containers that wait for the registry, merge the config and apply the repo.

    They leave the pod in the QoS class that its `servers` give it.
    """
    store, repo = plan.store, plan.repo
    source = store.spec.project_dir[repo.origin]
    registry = plan.links.get("registry")
    core = [server.written for server in plan.servers if server.role in STORES]
    image = _init_image(plan, ctx.settings)
    containers: list[Json] = ctx.templates.fragment(
        "feast/init-containers",
        image=image,
        pull_policy=_pull_policy(image, plan, ctx.settings),
        registry=registry.context if registry and repo.is_prepared else None,
        sources=[each.context for each in plan.sources],
        repo=repo._asdict(),
        source=source.mapping,
        git_configs=json.dumps([_git_config(*each) for each in source["configs"].mapping.items()]),
        apply=store.apply.at_start and repo.origin != "empty",
        # Applying loads the user's code, which needs what a server of theirs is allowed.
        apply_resources=next(
            (n["resources"].value for n in core if n["resources"]["limits"]), None
        ),
    ).get("initContainers", [])
    qos = qos_class(Node(store.resource, (), server) for server in servers)
    for container in containers:
        # They run alone, so with a server's size they add nothing to the pod's.
        if qos not in (QoS.BURSTABLE, qos_class([Node(store.resource, (), container)])):
            container["resources"] = clone(servers[0].get("resources", {}))
        match container.get("name"):
            case "feast-config":
                _add_env_and_mounts(container, _variables_for_merge(plan, ctx.problems), {}, ctx)
            case "feast-init":
                _add_env_and_mounts(
                    container, [source] if repo.origin == "git" else [], shared, ctx
                )
            case "feast-apply":
                _add_env_and_mounts(container, core, shared, ctx)
    return containers


def _default_image(store: Store, settings: Settings) -> str:
    return store.spec.project_dir["packaged"]["image"].text or settings.images.feast


def _init_image(plan: DeploymentPlan, settings: Settings) -> str:
    # With no repository to make, any image of Feast will do, so the pod pulls no second one.
    makes_repo = plan.repo.is_prepared and plan.repo.origin != "empty"
    servers = "" if makes_repo else plan.servers[0].config["image"].text
    return (
        plan.store.spec.services["initImage"].text
        or servers
        or _default_image(plan.store, settings)
    )


def _pull_policy(image: str, plan: DeploymentPlan, settings: Settings) -> str | None:
    """Return the pull policy of a server with this image, which may exist on the node only."""
    for server in plan.servers:
        if (server.config["image"].text or _default_image(plan.store, settings)) == image:
            return server.config["imagePullPolicy"].text or None
    return None


def _git_config(key: str, value: str) -> str:
    """Return a Git setting without its quotes: the operator passes it through a shell."""
    setting = f"{key}={value}"
    try:
        [word] = shlex.split(setting)
    except ValueError:
        return setting
    return word


def _variables_for_merge(plan: DeploymentPlan, problems: Problems) -> list[Node]:
    """Return the servers whose variables a Secret's settings may name."""
    servers = plan.servers
    if plan.role == "lineage" and plan.local:
        servers = [
            each for each in plan.store.spec.servers.values() if each.role in STORES
        ] + servers
    holders = [server.written for server in servers]
    seen: Json = {}
    for written in holders:
        for entry in written["env"]:
            if seen.setdefault(entry.name, entry.value) != entry.value:
                message = "differs between servers, and settings from a Secret get the last value"
                remedy = "If a Secret names it, give each its own name."
                problems.add(codes.SETTING_LOST, entry, message, remedy)
        written.value.pop("volumeMounts", None)
    return holders


def _add_env_and_mounts(container: Json, holders: list[Node], shared: Json, ctx: Context) -> None:
    """Add the pod's `shared` variables and mounts, and those that the user gave `holders`."""
    ours = {key: container.pop(key, []) + shared.get(key, []) for key in ("env", "volumeMounts")}
    env: Json = {}
    mounts: Json = {}
    for holder in holders:
        # Ours go into a copy of the user's, so that a clash is reported at the user's field.
        inject_env_and_mounts(
            [Node(holder.resource, holder.path, clone(holder.value))], ours, ctx.index, ctx.problems
        )
        env |= {entry.name: entry.value for entry in holder["env"]}
        for mount in holder["volumeMounts"]:
            mounts.setdefault(mount["mountPath"].text, mount.value)
        for source in holder["envFrom"]:
            if source.value not in container.setdefault("envFrom", []):
                container["envFrom"].append(clone(source.value))
    for key, theirs in (("env", list(env.values())), ("volumeMounts", list(mounts.values()))):
        if merged := theirs + [item for item in ours[key] if item not in theirs]:
            container[key] = clone(merged)


def reload_fragment(listener: Listener, plan: DeploymentPlan, ctx: Context) -> Json:
    """Return the command, variables and volumes that make a server watch its certificates."""
    if not plan.reloads:
        return {}
    cas = [link.context["cert"] for link in plan.links.values() if link.anchor]
    if plan.auth == "oidc" and plan.store.spec.oidc["caCertConfigMap"]:
        cas.append(_OIDC_CA)
    return ctx.templates.fragment(
        "feast/reload",
        name=listener.role,
        tls=bool(listener.secret),
        cas=cas,
        replicas_service=plan.replicas_service,
    )
