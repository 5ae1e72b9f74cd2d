"""feature_store.yaml, for clients and for each pod of servers."""

import posixpath

from render.feast.endpoints import Link, host_of
from render.feast.links import Linked
from render.feast.plan import Plan
from render.feast.sources import batch_engine
from render.feast.store import DATA_PATH, Store
from render.manifests import writer
from render.manifests.resource import Json, Node
from render.workspace import Workspace

_EXTENSIBLE = ("materialization", "openlineage", "mlflow")
_BOOLEANS = {"true": True, "false": False}


def client_config(linked: Linked, work: Workspace) -> str:
    store = linked.store
    config = _as_client(store, linked.links, store.auth, work)
    if mlflow := _features(store, work).get("mlflow"):
        config["mlflow"] = mlflow
    return writer.dump(config)


def server_config(plan: Plan, work: Workspace) -> str:
    """Without what Secrets hold: the pod adds that when it starts."""
    store = plan.store
    stores = {role: _store(role, store.persistence(role)) for role in plan.local}
    if "registry" not in (*stores, *plan.links):  # Feast demands one even where it reads none
        stores["registry"] = _store("registry", Node(store.resource, (), None))
    own = work.fragment(
        "feast/server-config",
        stores=stores,
        spec=store.spec.value,
        auth=plan.auth,
        batch_driver=_default_batch_driver(plan, work),
    )
    remote = _as_client(store, plan.links, plan.auth, work)
    return writer.dump(remote | own | _features(store, work))


def _as_client(store: Store, links: dict[str, Link], auth: str, work: Workspace) -> Json:
    return work.fragment(
        "feast/client-config",
        project=store.spec["feastProject"].text,
        links={role: link.context for role, link in links.items()},
        auth=auth,
        token_variable=store.spec["authz"]["oidc"]["tokenEnvVar"].value,
    )


def _default_batch_driver(plan: Plan, work: Workspace) -> str | None:
    engine = batch_engine(plan.store, work) if plan.role != "lineage" else {}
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


def _features(store: Store, work: Workspace) -> Json:
    spec = store.spec
    serving = spec["services"]["onlineStore"]["serving"]
    if not serving and not any(spec[key] for key in (*_EXTENSIBLE, "dataQualityMonitoring")):
        return {}
    lineage_url = None
    if server := store.servers.get("lineage"):
        host = host_of(store.owner.name, store.owner.namespace, "lineage", work)
        lineage_url = f"https://{host}:443" if server.own_secret else f"http://{host}:80"
    # The CRD holds these as text, and Feast refuses text where it wants a boolean.
    extra = {
        section: {
            key: _BOOLEANS.get(text, text)
            for key, text in spec[section]["extraConfig"].mapping.items()
        }
        for section in _EXTENSIBLE
    }
    return work.fragment(
        "feast/features",
        spec=spec.value,
        serving=serving.value,
        extra=extra,
        lineage_url=lineage_url,
    )
