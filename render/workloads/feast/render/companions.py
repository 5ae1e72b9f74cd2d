"""The objects that stand beside a standalone store's Deployments and Services."""

from render import annotations, codes
from render.context import Context
from render.managed import ManagedObjects
from render.manifests.shapes import NAME
from render.problems import failure
from render.workloads.feast.plan.deployments import DeploymentPlan, batch_engine, claim_of
from render.workloads.feast.plan.links import StorePlan
from render.workloads.feast.plan.listeners import ui_host
from render.workloads.feast.plan.store import Store
from render.workloads.feast.spec.names import STORES

UI_IS_PUBLIC = "where anyone who reaches the router can browse the registry, with no login"
_RBAC = "rbac.authorization.k8s.io"


def add_claims(store: Store, managed: ManagedObjects) -> None:
    """Add a PersistentVolumeClaim for each `pvc.create`."""
    for role in STORES:
        pvc, name = claim_of(role, store)
        if pvc["create"]:
            managed.emit(store.owner, "feast/pvc", name=name, role=role, create=pvc["create"].value)


def add_authorization(store: Store, plans: list[DeploymentPlan], ctx: Context) -> None:
    """Add the RBAC that servers need to check callers, and the Roles that the spec names."""
    if store.auth == "no_auth":
        return
    namespace = store.owner.namespace
    ctx.managed.emit(
        store.owner,
        "feast/authorization",
        name=store.prefix,
        # Neither part holds a dot, so no two stores can give the same name.
        cluster_name=f"{store.prefix}.{namespace}.auth",
        cluster_rbac=ctx.settings.feast.cluster_rbac,
        kubernetes=store.auth == "kubernetes",
        accounts=[plan.name for plan in plans if plan.auth != "no_auth"],
    )
    for role in store.spec["authz"]["kubernetes"]["roles"]:
        if not ctx.index.find(_RBAC, "Role", namespace, role.text):
            ctx.managed.emit(store.owner, "feast/user-role", shared=True, name=role.text)


def add_cron_job(store: Store, ctx: Context) -> None:
    """Add the CronJob that applies and materializes, if the store has a use for one.

    Its account may exec into any pod of the namespace, so no other store gets it.
    """
    cron = store.spec["cronJob"]
    if not cron and store.spec.origin == "init":
        return
    config = cron["containerConfigs"].mapping | {"commands": store.apply.job_commands}
    made = ctx.managed.emit(
        store.owner,
        "feast/cronjob",
        name=store.prefix,
        cron=cron.mapping | {"containerConfigs": config},
        make_account=store.needs_account(f"{store.prefix}-cronjob", ctx.index),
    )
    # What we make gets the store's wave, which must not replace the user's.
    if wave := cron["annotations"][annotations.SYNC_WAVE]:
        for job in (each for each in made if each.kind == "CronJob"):
            job.annotate({annotations.SYNC_WAVE: wave.text})


def add_scaling(store: Store, ctx: Context) -> None:
    """Add an autoscaler and a disruption budget, if the store has several replicas."""
    budget = store.spec.services["podDisruptionBudgets"]
    if store.spec.is_scaled:
        ctx.managed.emit(
            store.owner,
            "feast/scaling",
            name=store.prefix,
            selector=store.labels,
            autoscaling=store.spec.autoscaling.value,
            budget=budget.value,
        )
    elif budget:
        message = "has no effect on one replica, where it would block node drains"
        ctx.problems.add(codes.NO_EFFECT, budget, message, "Remove it, or run more replicas.")


def add_service_monitor(store: Store, ctx: Context) -> None:
    """Add a ServiceMonitor, if the store has metrics and the cluster has Prometheus's API."""
    if store.spec.has_metrics and ctx.settings.serves("monitoring.coreos.com"):
        name = f"{store.prefix}-online"
        ctx.managed.emit(store.owner, "feast/service-monitor", name=name, selector=store.labels)


def add_batch_access(store: Store, ctx: Context) -> None:
    """Add the RBAC that a Spark batch engine needs."""
    engine = batch_engine(store, ctx)
    if engine.get("type") != "spark_application":
        return
    driver = str(engine.get("service_account") or store.batch_driver)
    if not NAME.accepts(driver):
        raise failure(
            codes.INVALID_FIELD,
            store.spec["batchEngine"],
            f"its service_account must be {NAME.expects}",
        )
    ctx.managed.emit(
        store.owner,
        "feast/spark-access",
        name=store.prefix,
        driver=driver,
        make_account=not ctx.index.find("", "ServiceAccount", store.owner.namespace, driver),
    )


def add_ui_route(plan: StorePlan, ctx: Context) -> None:
    """Give the UI a Route, but only if `feast.uiRoute` asks for one, since it has no login."""
    store, ui = plan.store, plan.listener("ui")
    if not ui or not ctx.settings.openshift or not ctx.settings.feast.ui_route:
        return
    # The router re-encrypts if it knows the CA: service-ca's, or one that we can write down.
    ca = ctx.issuer.injection(store.owner, ui.secret or "").ca_pem if ui.is_issued else None
    reencrypt = bool(ca or ui.service_annotations)
    host = ui_host(store, ctx.settings)
    if ui.is_issued and not reencrypt and not host:
        message = "its certificate lacks the Route's host, so browsers will refuse it"
        remedy = "Set ingressDomain in the config."
        ctx.problems.add(codes.NAME_NOT_IN_CERTIFICATE, ui.server.at, message, remedy)
    remedy = "Remove feast.uiRoute, or accept this if only your users reach the router."
    ctx.problems.add(codes.NO_LOGIN, ui.server.at, f"gets a Route, {UI_IS_PUBLIC}", remedy)
    ctx.managed.emit(
        store.owner,
        "feast/ui-route",
        name=f"{store.prefix}-ui",
        host=host,
        target_port=ui.container_port("ui"),
        termination="reencrypt" if reencrypt else "passthrough" if ui.secret else None,
        ca=ca,
    )
