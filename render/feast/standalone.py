"""Replace a FeatureStore with the workloads that the operator would run, with TLS."""

from render import marks
from render.feast import companions, containers, repo_config
from render.feast.limits import check_standalone
from render.feast.links import Linked
from render.feast.plan import MAIN, Plan, plan_pods
from render.feast.sources import Source, batch_engine, sources_of
from render.feast.storage import data_volumes
from render.feast.store import STORES
from render.issuers.base import Issuer
from render.manifests.pods import add_items
from render.manifests.resource import Json, Node, clone
from render.workspace import Workspace

_FOR_LINEAGE = ("securityContext", "tolerations")


def render_standalone(linked: Linked, work: Workspace, issuer: Issuer) -> None:
    store = linked.store
    check_standalone(store, work)
    plans = plan_pods(linked)
    for plan in plans:
        _deployment(plan, work)
        _services(plan, work)
    config = repo_config.client_config(linked, work)
    work.emit(store.owner, "feast/client-configmap", name=f"{store.prefix}-client", config=config)
    companions.add_claims(store, work)
    companions.add_authorization(store, plans, work)
    companions.add_ui_route(linked, work, issuer)
    companions.add_cron_job(store, work)
    companions.add_scaling(store, work)
    companions.add_service_monitor(store, work)
    companions.add_batch_access(store, work)
    work.remove(store.resource)


def _deployment(plan: Plan, work: Workspace) -> None:
    store = plan.store
    sources = sources_of(plan, work)
    config = repo_config.server_config(plan, work)
    shared = _shared_by_containers(plan, sources, work)
    is_scaled = plan.role == MAIN and store.is_scaled
    services = store.services.value
    if plan.role == "lineage":
        services = {key: value for key, value in services.items() if key in _FOR_LINEAGE}
    made = work.emit(
        store.owner,
        "feast/deployment",
        name=plan.name,
        make_account=store.needs_account(plan.name, work),
        selector=plan.selector,
        replicas=_replicas(plan),
        scaled=is_scaled,
        rolling=is_scaled or plan.role == "lineage",
        services=services,
        node_selector=_node_selector(plan),
        config=config,
        revision=_revision(plan, config, work),
        init_containers=containers.init_containers(plan, sources, shared, work),
        containers=[
            containers.server_container(each, plan, shared, work) for each in plan.endpoints
        ],
        volumes=_volumes(plan, shared, work),
    )
    if store.wants_trust:
        for deployment in (each for each in made if each.kind == "Deployment"):
            work.trusting[deployment] = store.owner
            work.servers[deployment] = _as_written(plan)


def _as_written(plan: Plan) -> list[Node]:
    """Copies of the fields that give the pod's containers their variables and mounts."""
    git = plan.store.spec["feastProjectDir"]["git"]
    cloning = [Node(git.resource, git.path, clone(git.value))] if plan.repo.origin == "git" else []
    return [server.written for server in plan.servers] + cloning


def _services(plan: Plan, work: Workspace) -> None:
    for endpoint in plan.endpoints:
        for role in endpoint.services:
            work.emit(
                plan.store.owner,
                "feast/service",
                name=f"{plan.store.prefix}-{role}",
                role=endpoint.server.role,
                selector=plan.selector,
                annotations=endpoint.service_annotations or None,
                tls=bool(endpoint.secret),
                target_port=endpoint.container_port(role),
                grpc=role == "registry",
                metrics=role == "online" and plan.store.has_metrics,
            )


def _shared_by_containers(plan: Plan, sources: list[Source], work: Workspace) -> Json:
    oidc = plan.store.spec["authz"]["oidc"]
    return work.fragment(
        "feast/pod-volumes",
        config_map=f"{plan.name}-config",
        sources=[source.context for source in sources],
        links=[link.context for link in plan.links.values() if link.anchor],
        secrets={each.role: each.secret for each in plan.endpoints if each.secret},
        data=data_volumes(plan, work),
        oidc_ca=oidc["caCertConfigMap"].value if plan.auth == "oidc" else None,
        config_variable=not plan.repo.is_prepared and not plan.repo.has_own_config,
    )


def _volumes(plan: Plan, shared: Json, work: Workspace) -> list[Json]:
    written = plan.store.services
    services = Node(written.resource, written.path, {"volumes": clone(written["volumes"].value)})
    add_items(services, "volumes", shared, work.problems)
    volumes: list[Json] = services["volumes"].value or []
    mounts = [mount["name"] for server in plan.servers for mount in server.written["volumeMounts"]]
    for name in mounts:
        if not any(volume["name"] == name.text for volume in volumes):
            work.problems.error(name, "names no volume", "Add it to services.volumes.")
    if plan.role != "lineage":
        return volumes
    # The main pods' other volumes may be claims that only one node can hold.
    wanted = {name.text for name in mounts} | {each["name"] for each in shared.get("volumes", ())}
    return [volume for volume in volumes if volume["name"] in wanted]


def _replicas(plan: Plan) -> int | None:
    store = plan.store
    if plan.role == "lineage":
        return store.lineage_consumer["lineageServer"]["replicas"].value or 1
    return None if store.services["scaling"]["autoscaling"] else store.spec["replicas"].value or 1


def _node_selector(plan: Plan) -> Json | None:
    merged = dict(plan.store.services["nodeSelector"].mapping)
    by_role = {server.role: server for server in plan.servers}
    for role in (*STORES, "ui", "lineage"):  # the operator's order: the last one wins
        if role in by_role:
            merged |= by_role[role].config["nodeSelector"].mapping
    return merged or None


def _revision(plan: Plan, config: str, work: Workspace) -> str:
    """Of all that servers read once. Secrets are left out: a hash would help to guess them."""
    engine = batch_engine(plan.store, work)
    return marks.digest(
        config,
        *(endpoint.revision for endpoint in plan.endpoints),
        *(link.anchor.revision for link in plan.links.values() if link.anchor),
        *([repr(engine)] if engine else ()),
    )
