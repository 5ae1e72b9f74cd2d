"""feature_store.yaml, for clients and for each pod of servers."""

from render.context import Context
from render.manifests import writer
from render.manifests.resource import Json, Node
from render.templating import Templates
from render.workloads.feast.plan.deployments import DeploymentPlan, batch_engine
from render.workloads.feast.plan.links import Link, StorePlan
from render.workloads.feast.plan.store import Store
from render.workloads.feast.spec.names import host_of
from render.workloads.feast.spec.store import Persistence

_EXTENSIBLE = ("materialization", "openlineage", "mlflow")
_BOOLEANS = {"true": True, "false": False}


def client_config(plan: StorePlan, ctx: Context) -> str:
    """Return the config with which a client reaches every server."""
    store = plan.store
    config = _as_client(store, plan.links, store.auth, ctx.templates)
    if mlflow := _features(store, ctx).get("mlflow"):
        config["mlflow"] = mlflow
    return writer.dump(config)


def server_config(plan: DeploymentPlan, ctx: Context) -> str:
    """Return a pod's config, without what Secrets hold. The pod adds that when it starts."""
    store = plan.store
    stores = {role: _store(store.spec.persistence(role)) for role in plan.local}
    if "registry" not in (*stores, *plan.links):  # Feast demands one even where it reads none
        stores["registry"] = _store(Persistence("registry", Node(store.resource, (), None)))
    own = ctx.templates.fragment(
        "feast/server-config",
        stores=stores,
        spec=store.spec.fields.value,
        auth=plan.auth,
        batch_driver=_default_batch_driver(plan, ctx),
    )
    remote = _as_client(store, plan.links, plan.auth, ctx.templates)
    return writer.dump(remote | own | _features(store, ctx))


def _as_client(store: Store, links: dict[str, Link], auth: str, templates: Templates) -> Json:
    return templates.fragment(
        "feast/client-config",
        project=store.spec["feastProject"].text,
        links={role: link.context for role, link in links.items()},
        auth=auth,
        token_variable=store.spec.oidc["tokenEnvVar"].value,
    )


def _default_batch_driver(plan: DeploymentPlan, ctx: Context) -> str | None:
    engine = batch_engine(plan.store, ctx) if plan.role != "lineage" else {}
    is_needed = engine.get("type") == "spark_application" and not engine.get("service_account")
    return plan.store.batch_driver if is_needed else None


def _store(persistence: Persistence) -> Json:
    path = persistence.path or None
    return {"type": persistence.kind, "path": path, "file": persistence.file.mapping}


def _features(store: Store, ctx: Context) -> Json:
    spec = store.spec
    serving = spec["services"]["onlineStore"]["serving"]
    if not serving and not any(spec[key] for key in (*_EXTENSIBLE, "dataQualityMonitoring")):
        return {}
    lineage_url = None
    if server := store.spec.servers.get("lineage"):
        host = host_of(
            store.owner.name, store.owner.namespace, "lineage", ctx.settings.cluster_domain
        )
        lineage_url = f"https://{host}:443" if server.own_secret else f"http://{host}:80"
    # The CRD holds these as text, and Feast refuses text where it wants a boolean.
    extra = {
        section: {
            key: _BOOLEANS.get(text, text)
            for key, text in spec[section]["extraConfig"].mapping.items()
        }
        for section in _EXTENSIBLE
    }
    return ctx.templates.fragment(
        "feast/features",
        spec=spec.fields.value,
        serving=serving.value,
        extra=extra,
        lineage_url=lineage_url,
    )
