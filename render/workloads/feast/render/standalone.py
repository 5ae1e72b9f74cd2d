"""Replace a FeatureStore with the workloads that the operator would run, with TLS."""

from render import annotations, codes
from render.context import Context
from render.managed import ManagedObjects
from render.manifests.containers import Mounts
from render.manifests.pods import add_items
from render.manifests.resource import Json, Node, clone
from render.problems import Problems
from render.workloads.feast.model.changes import warn_of_renewal
from render.workloads.feast.plan.checks import check_standalone
from render.workloads.feast.plan.deployments import (
    MAIN,
    DeploymentPlan,
    batch_engine,
    plan_deployments,
)
from render.workloads.feast.plan.links import StorePlan
from render.workloads.feast.render import companions, containers
from render.workloads.feast.render.config import server_config
from render.workloads.feast.render.containers import reload_fragment
from render.workloads.feast.render.pods import StandalonePod
from render.workloads.protocol import MadePods, Result, TrustConsumer

_FOR_LINEAGE = ("securityContext", "tolerations")


def render_standalone(plan: StorePlan, ctx: Context) -> list[Result]:
    """Emit the store's objects, drop the FeatureStore, and return its Deployments."""
    store, consumers = plan.store, []
    check_standalone(store, ctx)
    deployments = plan_deployments(plan, ctx)
    for each in deployments:
        consumers += _deployment(each, ctx)
        _services(each, ctx.managed)
    ctx.managed.emit(
        store.owner,
        "feast/client-configmap",
        name=f"{store.prefix}-client",
        config=plan.client_config,
    )
    companions.add_claims(store, ctx.managed)
    companions.add_authorization(store, deployments, ctx)
    companions.add_ui_route(plan, ctx)
    companions.add_cron_job(store, ctx)
    companions.add_scaling(store, ctx)
    companions.add_service_monitor(store, ctx)
    companions.add_batch_access(store, ctx)
    ctx.index.remove(store.resource)
    pods = (StandalonePod(each.resource, store) for each in consumers)
    made = MadePods(store.resource, [e for e in pods if e.containers], ctx.settings.feast.reloads)
    return [*consumers, made]


def _deployment(plan: DeploymentPlan, ctx: Context) -> list[TrustConsumer]:
    store = plan.store
    config = server_config(plan, ctx)
    shared = _shared_by_containers(plan, ctx)
    servers, volumes = [], list(shared.get("volumes", ()))
    for listener in plan.listeners:
        reload = reload_fragment(listener, plan, ctx)
        servers.append(containers.server_container(listener, plan, shared, reload, ctx))
        volumes += reload.get("volumes", ())
    is_scaled = plan.role == MAIN and store.spec.is_scaled
    services = store.spec.services.value
    if plan.role == "lineage":
        services = {key: value for key, value in services.items() if key in _FOR_LINEAGE}
    made = ctx.managed.emit(
        store.owner,
        "feast/deployment",
        name=plan.name,
        make_account=store.needs_account(plan.name, ctx.index),
        selector=plan.selector,
        replicas=plan.replicas,
        scaled=is_scaled,
        rolling=is_scaled or plan.role == "lineage",
        services=services,
        node_selector=plan.node_selector,
        config=config,
        revision=_revision(plan, config, ctx),
        init_containers=containers.init_containers(plan, servers, shared, ctx),
        containers=servers,
        volumes=_volumes(plan, volumes, ctx.problems),
    )
    deployments = [each for each in made if each.kind == "Deployment"]
    for each in deployments if any(listener.revision for listener in plan.listeners) else ():
        warn_of_renewal(store.resource, each, ctx.index, ctx.problems)
    written = _as_written(plan)
    return [TrustConsumer(each, store.owner, None, written, plan.reloads) for each in deployments]


def _as_written(plan: DeploymentPlan) -> tuple[Node, ...]:
    """Return copies of the fields that give the pod's containers their variables and mounts."""
    git = plan.store.spec.project_dir["git"]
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
                metrics=role == "online" and plan.store.spec.has_metrics,
            )
    if name := plan.replicas_service:
        managed.emit(plan.store.owner, "feast/replicas-service", name=name, selector=plan.selector)


def _shared_by_containers(plan: DeploymentPlan, ctx: Context) -> Json:
    oidc = plan.store.spec.oidc
    return ctx.templates.fragment(
        "feast/pod-volumes",
        config_map=f"{plan.name}-config",
        sources=[each.context for each in plan.sources],
        links=[link.context for link in plan.links.values() if link.anchor],
        secrets={each.role: each.secret for each in plan.listeners if each.secret},
        data=plan.data,
        oidc_ca=oidc["caCertConfigMap"].value if plan.auth == "oidc" else None,
        config_variable=not plan.repo.is_prepared and plan.repo.origin != "packaged",
    )


def _volumes(plan: DeploymentPlan, ours: list[Json], problems: Problems) -> list[Json]:
    written = plan.store.spec.services
    services = Node(written.resource, written.path, {"volumes": clone(written["volumes"].value)})
    add_items(services, "volumes", {"volumes": ours}, problems)
    volumes: list[Json] = services["volumes"].value or []
    mounts = [mount.at["name"] for server in plan.servers for mount in Mounts(server.written, {})]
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


def _revision(plan: DeploymentPlan, config: str, ctx: Context) -> str:
    """Hash all that servers read once. Secrets are left out: a hash would help to guess them."""
    engine = batch_engine(plan.store, ctx)
    certificates = [listener.revision for listener in plan.listeners]
    certificates += [link.anchor.revision for link in plan.links.values() if link.anchor]
    return annotations.digest(
        config,
        *(() if plan.reloads else certificates),
        *([repr(engine)] if engine else ()),
    )
