"""feature_store.yaml, for clients and for each pod of servers."""

import posixpath

from render.context import Context
from render.manifests import writer
from render.manifests.resource import Json, Node
from render.templating import Templates
from render.workloads.feast.listeners import Link, ResolvedStore
from render.workloads.feast.names import DATA_PATH, host_of
from render.workloads.feast.plan import DeploymentPlan
from render.workloads.feast.sources import batch_engine
from render.workloads.feast.store import Store

_EXTENSIBLE = ("materialization", "openlineage", "mlflow")
_BOOLEANS = {"true": True, "false": False}


def client_config(resolved: ResolvedStore, ctx: Context) -> str:
    """The config with which a client reaches every server."""
    store = resolved.store
    config = _as_client(store, resolved.links, store.auth, ctx.templates)
    if mlflow := _features(store, ctx).get("mlflow"):
        config["mlflow"] = mlflow
    return writer.dump(config)


def server_config(plan: DeploymentPlan, ctx: Context) -> str:
    """Without what Secrets hold: the pod adds that when it starts."""
    store = plan.store
    stores = {role: _store(role, store.persistence(role)) for role in plan.local}
    if "registry" not in (*stores, *plan.links):  # Feast demands one even where it reads none
        stores["registry"] = _store("registry", Node(store.resource, (), None))
    own = ctx.templates.fragment(
        "feast/server-config",
        stores=stores,
        spec=store.spec.value,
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
        token_variable=store.spec["authz"]["oidc"]["tokenEnvVar"].value,
    )


def _default_batch_driver(plan: DeploymentPlan, ctx: Context) -> str | None:
    engine = batch_engine(plan.store, ctx) if plan.role != "lineage" else {}
    is_needed = engine.get("type") == "spark_application" and not engine.get("service_account")
    return plan.store.batch_driver if is_needed else None


def _store(role: str, persistence: Node) -> Json:
    if persistence["store"]:
        return {"type": persistence["store"]["type"].text, "path": None, "file": {}}
    file = persistence["file"]
    kind = {"registry": "file", "online": "sqlite"}.get(role) or file["type"].text or "dask"
    name = file["path"].text or ("registry.db" if role == "registry" else "online_store.db")
    folder = file["pvc"]["mountPath"].text or ("" if file["path"].text else DATA_PATH)
    return {"type": kind, "path": posixpath.join(folder, name), "file": file.mapping}


def _features(store: Store, ctx: Context) -> Json:
    spec = store.spec
    serving = spec["services"]["onlineStore"]["serving"]
    if not serving and not any(spec[key] for key in (*_EXTENSIBLE, "dataQualityMonitoring")):
        return {}
    lineage_url = None
    if server := store.servers.get("lineage"):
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
        spec=spec.value,
        serving=serving.value,
        extra=extra,
        lineage_url=lineage_url,
    )
