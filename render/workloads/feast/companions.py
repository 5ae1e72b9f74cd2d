"""The objects that stand beside a standalone store's Deployments and Services."""

from render import annotations, codes
from render.context import Context
from render.managed import ManagedObjects
from render.manifests.shapes import NAME
from render.problems import failure
from render.workloads.feast import project
from render.workloads.feast.names import STORES
from render.workloads.feast.plan import DeploymentPlan
from render.workloads.feast.sources import batch_engine
from render.workloads.feast.storage import claim_of
from render.workloads.feast.store import Store

_RBAC = "rbac.authorization.k8s.io"


def add_claims(store: Store, managed: ManagedObjects) -> None:
    """A PersistentVolumeClaim for each `pvc.create`."""
    for role in STORES:
        pvc, name = claim_of(role, store)
        if pvc["create"]:
            managed.emit(store.owner, "feast/pvc", name=name, role=role, create=pvc["create"].value)


def add_authorization(store: Store, plans: list[DeploymentPlan], ctx: Context) -> None:
    """The RBAC that servers need to check callers, and the Roles that the spec names."""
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
    if not cron and not project.is_own(store.spec):
        return
    config = cron["containerConfigs"].mapping | {"commands": project.job_commands(store.spec)}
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
    """An autoscaler and a disruption budget, if the store has several replicas."""
    budget = store.services["podDisruptionBudgets"]
    if store.is_scaled:
        ctx.managed.emit(
            store.owner,
            "feast/scaling",
            name=store.prefix,
            selector=store.labels,
            autoscaling=store.services["scaling"]["autoscaling"].value,
            budget=budget.value,
        )
    elif budget:
        message = "has no effect on one replica, where it would block node drains"
        ctx.problems.add(codes.NO_EFFECT, budget, message)


def add_service_monitor(store: Store, ctx: Context) -> None:
    """If the store has metrics, and the cluster is known to have Prometheus's API."""
    if store.has_metrics and ctx.settings.serves("monitoring.coreos.com"):
        name = f"{store.prefix}-online"
        ctx.managed.emit(store.owner, "feast/service-monitor", name=name, selector=store.labels)


def add_batch_access(store: Store, ctx: Context) -> None:
    """The RBAC that a Spark batch engine needs."""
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
