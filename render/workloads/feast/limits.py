"""What a standalone store can't honour, and what it honours in a way that may surprise."""

from render import annotations, codes
from render.context import Context
from render.problems import Problems
from render.workloads.feast.names import KIND
from render.workloads.feast.sources import batch_engine
from render.workloads.feast.store import Store

_USE_OPERATOR = "Or set feast.mode: operator."
_WORKERS_IN_DEFAULT_MEMORY = 4
_HOOKS = ("argocd.argoproj.io/hook", "helm.sh/hook")
_SCALERS = (("autoscaling", "HorizontalPodAutoscaler"), ("keda.sh", "ScaledObject"))


def check_standalone(store: Store, ctx: Context) -> None:
    """An operator can look into the cluster for these."""
    spec = store.spec
    mlflow, engine = spec["mlflow"], spec["batchEngine"]["configMapRef"]
    if mlflow["enabled"].value and not mlflow["trackingUri"].text:
        ctx.problems.add(
            codes.MISSING_FIELD,
            mlflow["trackingUri"],
            "can't be discovered offline",
            f"Set it. {_USE_OPERATOR}",
        )
    if engine and not batch_engine(store, ctx).get("type"):
        message = "must name a ConfigMap in the input whose config has a type, which decides RBAC"
        ctx.problems.add(
            codes.NOT_IN_INPUT, engine, message, f"Add it. {_USE_OPERATOR}", severity="error"
        )
    if stale := store.services["podAnnotations"][annotations.TLS_HASH]:
        ctx.problems.add(codes.CONFLICTING_SETTINGS, stale, "is set by tls-render", "Remove it.")
    # A hook is deleted after, or before, each run. Argo CD reads Helm's annotation too.
    for hook in map(store.resource.annotation, _HOOKS):
        if hook.text not in ("", "Skip"):
            ctx.problems.add(
                codes.CONFLICTING_SETTINGS,
                hook,
                "would pass to the volume claims, and get them deleted",
                "Use a sync wave.",
            )
    _check_oidc(store, ctx)
    _check_lineage(store, ctx.problems)
    _check_workers(store, ctx.problems)
    _check_scalers(store, ctx)
    if spec["feastProjectDir"]["packaged"] and store.services["disableInitContainers"].value:
        message = (
            "the packaged feature_store.yaml is used as it is, not this spec's stores or authz"
        )
        ctx.problems.add(codes.SETTING_LOST, store.services["disableInitContainers"], message)


def _check_oidc(store: Store, ctx: Context) -> None:
    oidc = store.spec["authz"]["oidc"]
    if not oidc or oidc["issuerUrl"]:
        return
    if not oidc["secretRef"]:
        message = "needs issuerUrl or secretRef: only an operator has a default issuer"
        ctx.problems.add(codes.MISSING_FIELD, oidc, message, f"Set one. {_USE_OPERATOR}")
    secret = store.find("Secret", oidc["secretRef"], ctx)
    reads_all_keys = not oidc["secretKeyName"].text
    if secret and reads_all_keys and "auth_discovery_url" not in secret.file_names():
        remedy = f"Add it, or set issuerUrl. {_USE_OPERATOR}"
        ctx.problems.add(
            codes.MISSING_KEY, oidc["secretRef"], f"{secret} has no auth_discovery_url", remedy
        )


def _check_lineage(store: Store, problems: Problems) -> None:
    consumer = store.lineage_consumer
    if not (server := consumer["lineageServer"]):
        return
    if not consumer["enabled"].value:
        problems.add(
            codes.MAY_NOT_START,
            server,
            "would exit at start",
            "Set consumer.enabled: true.",
            severity="error",
        )
    in_registry = store.persistence("registry")["store"]["type"].text == "sql"
    if not consumer["connectionStringSecretRef"] and not in_registry:
        remedy = "Set connectionStringSecretRef, or keep the registry in a SQL store."
        problems.add(codes.MAY_NOT_START, server, "needs a SQL database", remedy, severity="error")


def _check_workers(store: Store, problems: Problems) -> None:
    """The operator sets no limit, and -1 starts two processes for each of the node's cores."""
    online = store.services["onlineStore"]["server"]
    workers = online["workerConfigs"]["workers"]
    if workers and not 0 <= workers.value <= _WORKERS_IN_DEFAULT_MEMORY and not online["resources"]:
        message = "may need more memory than the default limit allows"
        problems.add(codes.MAY_NOT_START, workers, message, "Set this server's resources.")


def _check_scalers(store: Store, ctx: Context) -> None:
    """Upstream's recipe for KEDA scales the FeatureStore itself, which is not in our output."""
    for scaler in (each for kind in _SCALERS for each in ctx.index.of_kind(*kind)):
        target = scaler["spec"]["scaleTargetRef"]
        named = target["kind"].text, ctx.index.namespace_of(scaler), target.name
        if named == (KIND, store.owner.namespace, store.owner.name):
            message = "scales nothing: standalone mode replaces that FeatureStore"
            ctx.problems.add(
                codes.NO_EFFECT, target, message, f"Use services.scaling. {_USE_OPERATOR}"
            )
