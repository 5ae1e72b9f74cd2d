"""The objects that stand beside a standalone store's Deployments and Services."""

from render import marks
from render.feast.endpoints import ui_host
from render.feast.links import Linked
from render.feast.plan import Plan
from render.feast.sources import batch_engine
from render.feast.storage import claim_of
from render.feast.store import STORES, Store
from render.issuers.base import Issuer
from render.problems import failure
from render.shapes import NAME
from render.workspace import Workspace

_RBAC = "rbac.authorization.k8s.io"


def add_claims(store: Store, work: Workspace) -> None:
    for role in STORES:
        pvc, name = claim_of(role, store)
        if pvc["create"]:
            work.emit(store.owner, "feast/pvc", name=name, role=role, create=pvc["create"].value)


def add_authorization(store: Store, plans: list[Plan], work: Workspace) -> None:
    if store.auth == "no_auth":
        return
    namespace = store.owner.namespace
    work.emit(
        store.owner,
        "feast/authorization",
        name=store.prefix,
        # Neither part holds a dot, so no two stores can give the same name.
        cluster_name=f"{store.prefix}.{namespace}.auth",
        kubernetes=store.auth == "kubernetes",
        accounts=[plan.name for plan in plans if plan.auth != "no_auth"],
    )
    for role in store.spec["authz"]["kubernetes"]["roles"]:
        if not work.find(_RBAC, "Role", namespace, role.text):
            work.emit(store.owner, "feast/user-role", shared=True, name=role.text)


def add_ui_route(linked: Linked, work: Workspace, issuer: Issuer) -> None:
    store = linked.store
    ui = next((endpoint for endpoint in linked.endpoints if endpoint.role == "ui"), None)
    if not ui or not work.settings.openshift:
        return
    # The router re-encrypts if it knows the CA: service-ca's, or one that we can write down.
    ca = issuer.injection(store.owner, ui.secret or "").ca_pem if ui.is_issued else None
    reencrypt = bool(ca or ui.service_annotations)
    host = ui_host(store, work)
    if ui.is_issued and not reencrypt and not host:
        message = "its certificate lacks the Route's host, so browsers will refuse it"
        work.problems.warn(ui.server.at, message, "Set ingressDomain in the config.")
    work.emit(
        store.owner,
        "feast/ui-route",
        name=f"{store.prefix}-ui",
        host=host,
        target_port=ui.container_port("ui"),
        termination="reencrypt" if reencrypt else "passthrough" if ui.secret else None,
        ca=ca,
    )


def add_cron_job(store: Store, work: Workspace) -> None:
    if store.flat:  # it has no repository to apply
        return
    made = work.emit(
        store.owner,
        "feast/cronjob",
        name=store.prefix,
        cron=store.spec["cronJob"].mapping,
        make_account=store.needs_account(f"{store.prefix}-cronjob", work),
    )
    # What we make gets the store's wave, which must not replace the user's.
    if wave := store.spec["cronJob"]["annotations"][marks.SYNC_WAVE]:
        for job in (each for each in made if each.kind == "CronJob"):
            job.annotate({marks.SYNC_WAVE: wave.text})


def add_scaling(store: Store, work: Workspace) -> None:
    budget = store.services["podDisruptionBudgets"]
    if store.is_scaled:
        work.emit(
            store.owner,
            "feast/scaling",
            name=store.prefix,
            selector=store.labels,
            autoscaling=store.services["scaling"]["autoscaling"].value,
            budget=budget.value,
        )
    elif budget:
        work.problems.warn(budget, "has no effect on one replica, where it would block node drains")


def add_service_monitor(store: Store, work: Workspace) -> None:
    if store.has_metrics and work.settings.serves("monitoring.coreos.com"):
        name = f"{store.prefix}-online"
        work.emit(store.owner, "feast/service-monitor", name=name, selector=store.labels)


def add_batch_access(store: Store, work: Workspace) -> None:
    engine = batch_engine(store, work)
    if engine.get("type") != "spark_application":
        return
    driver = str(engine.get("service_account") or store.batch_driver)
    if not NAME.accepts(driver):
        raise failure(store.spec["batchEngine"], f"its service_account must be {NAME.expects}")
    work.emit(
        store.owner,
        "feast/spark-access",
        name=store.prefix,
        driver=driver,
        make_account=not work.find("", "ServiceAccount", store.owner.namespace, driver),
    )
