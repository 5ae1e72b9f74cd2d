"""Replace a FeatureStore with the workloads that the operator would run, with TLS."""

from render import annotations, codes
from render.context import Context
from render.managed import ManagedObjects
from render.manifests.pods import add_items
from render.manifests.resource import Json, Node, clone
from render.problems import Problems
from render.workloads.feast import companions, containers, reloading, repo_config, ui
from render.workloads.feast.limits import check_standalone
from render.workloads.feast.listeners import ResolvedStore
from render.workloads.feast.names import STORES
from render.workloads.feast.plan import MAIN, DeploymentPlan, plan_pods
from render.workloads.feast.restarts import warn_of_renewal
from render.workloads.feast.sources import batch_engine, sources_of
from render.workloads.feast.storage import data_volumes
from render.workloads.protocol import TrustConsumer

_FOR_LINEAGE = ("securityContext", "tolerations")


def render_standalone(resolved: ResolvedStore, ctx: Context) -> list[TrustConsumer]:
    """Emit the store's objects and drop the FeatureStore. Returns its Deployments."""
    store, consumers = resolved.store, []
    check_standalone(store, ctx)
    plans = plan_pods(resolved)
    for plan in plans:
        consumers += _deployment(plan, ctx)
        _services(plan, ctx.managed)
        reloading.add_replicas_service(plan, ctx)
    config = repo_config.client_config(resolved, ctx)
    ctx.managed.emit(
        store.owner, "feast/client-configmap", name=f"{store.prefix}-client", config=config
    )
    companions.add_claims(store, ctx.managed)
    companions.add_authorization(store, plans, ctx)
    ui.add_route(resolved, ctx)
    companions.add_cron_job(store, ctx)
    companions.add_scaling(store, ctx)
    companions.add_service_monitor(store, ctx)
    companions.add_batch_access(store, ctx)
    ctx.index.remove(store.resource)
    return consumers


def _deployment(plan: DeploymentPlan, ctx: Context) -> list[TrustConsumer]:
    store = plan.store
    sources = sources_of(plan, ctx)
    config = repo_config.server_config(plan, ctx)
    shared = _shared_by_containers(plan, sources, ctx)
    servers, volumes = [], list(shared.get("volumes", ()))
    for listener in plan.listeners:
        reload = reloading.reload_fragment(listener, plan, ctx)
        servers.append(containers.server_container(listener, plan, shared, reload, ctx))
        volumes += reload.get("volumes", ())
    is_scaled = plan.role == MAIN and store.is_scaled
    services = store.services.value
    if plan.role == "lineage":
        services = {key: value for key, value in services.items() if key in _FOR_LINEAGE}
    made = ctx.managed.emit(
        store.owner,
        "feast/deployment",
        name=plan.name,
        make_account=store.needs_account(plan.name, ctx.index),
        selector=plan.selector,
        replicas=_replicas(plan),
        scaled=is_scaled,
        rolling=is_scaled or plan.role == "lineage",
        services=services,
        node_selector=_node_selector(plan),
        config=config,
        revision=_revision(plan, config, ctx),
        init_containers=containers.init_containers(plan, sources, servers, shared, ctx),
        containers=servers,
        volumes=_volumes(plan, volumes, ctx.problems),
    )
    deployments = [each for each in made if each.kind == "Deployment"]
    for each in deployments if any(listener.revision for listener in plan.listeners) else ():
        warn_of_renewal(store.resource, each, ctx.index, ctx.problems)
    written, reloads = _as_written(plan), ctx.settings.feast.reloads
    return [TrustConsumer(each, store.owner, None, written, reloads) for each in deployments]


def _as_written(plan: DeploymentPlan) -> tuple[Node, ...]:
    """Copies of the fields that give the pod's containers their variables and mounts."""
    git = plan.store.spec["feastProjectDir"]["git"]
    cloning = [Node(git.resource, git.path, clone(git.value))] if plan.repo.origin == "git" else []
    return (*(server.written for server in plan.servers), *cloning)


def _services(plan: DeploymentPlan, managed: ManagedObjects) -> None:
    for listener in plan.listeners:
        for role in listener.services:
            managed.emit(
                plan.store.owner,
                "feast/service",
                name=f"{plan.store.prefix}-{role}",
                role=listener.server.role,
                selector=plan.selector,
                annotations=listener.service_annotations or None,
                tls=bool(listener.secret),
                target_port=listener.container_port(role),
                grpc=role == "registry",
                metrics=role == "online" and plan.store.has_metrics,
            )


def _shared_by_containers(plan: DeploymentPlan, sources: list[Json], ctx: Context) -> Json:
    oidc = plan.store.spec["authz"]["oidc"]
    return ctx.templates.fragment(
        "feast/pod-volumes",
        config_map=f"{plan.name}-config",
        sources=sources,
        links=[link.context for link in plan.links.values() if link.anchor],
        secrets={each.role: each.secret for each in plan.listeners if each.secret},
        data=data_volumes(plan, ctx.problems),
        oidc_ca=oidc["caCertConfigMap"].value if plan.auth == "oidc" else None,
        config_variable=not plan.repo.is_prepared and not plan.repo.has_own_config,
    )


def _volumes(plan: DeploymentPlan, ours: list[Json], problems: Problems) -> list[Json]:
    written = plan.store.services
    services = Node(written.resource, written.path, {"volumes": clone(written["volumes"].value)})
    add_items(services, "volumes", {"volumes": ours}, problems)
    volumes: list[Json] = services["volumes"].value or []
    mounts = [mount["name"] for server in plan.servers for mount in server.written["volumeMounts"]]
    for name in mounts:
        if not any(volume["name"] == name.text for volume in volumes):
            problems.add(
                codes.INVALID_FIELD, name, "names no volume", "Add it to services.volumes."
            )
    if plan.role != "lineage":
        return volumes
    # The main pods' other volumes may be claims that only one node can hold.
    wanted = {name.text for name in mounts} | {each["name"] for each in ours}
    return [volume for volume in volumes if volume["name"] in wanted]


def _replicas(plan: DeploymentPlan) -> int | None:
    store = plan.store
    if plan.role == "lineage":
        return store.lineage_consumer["lineageServer"]["replicas"].value or 1
    return None if store.services["scaling"]["autoscaling"] else store.spec["replicas"].value or 1


def _node_selector(plan: DeploymentPlan) -> Json | None:
    merged = dict(plan.store.services["nodeSelector"].mapping)
    by_role = {server.role: server for server in plan.servers}
    for role in (*STORES, "ui", "lineage"):  # the operator's order: the last one wins
        if role in by_role:
            merged |= by_role[role].config["nodeSelector"].mapping
    return merged or None


def _revision(plan: DeploymentPlan, config: str, ctx: Context) -> str:
    """Of all that servers read once. Secrets are left out: a hash would help to guess them."""
    engine = batch_engine(plan.store, ctx)
    certificates = [listener.revision for listener in plan.listeners]
    certificates += [link.anchor.revision for link in plan.links.values() if link.anchor]
    return annotations.digest(
        config,
        *(() if ctx.settings.feast.reloads else certificates),
        *([repr(engine)] if engine else ()),
    )
