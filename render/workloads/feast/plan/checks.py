"""Findings about specs that the CRD accepts, but that don't do what they seem to."""

from render import annotations, codes
from render.context import Context
from render.manifests.containers import Environment
from render.problems import Problems
from render.words import sentence
from render.workloads.feast.plan.deployments import batch_engine
from render.workloads.feast.plan.store import Store
from render.workloads.feast.spec import versions
from render.workloads.feast.spec.engines import WITHOUT_ENGINES, ray_engines
from render.workloads.feast.spec.names import KIND
from render.workloads.feast.spec.store import has_apply

_USE_OPERATOR = "Or set feast.mode: operator."
_NAME_THE_CLUSTER = "set kuberay_conf.cluster_name and kuberay_conf.namespace in its settings"
_WORKERS_IN_DEFAULT_MEMORY = 4
_HOOKS = ("argocd.argoproj.io/hook", "helm.sh/hook")
_SCALERS = (("autoscaling", "HorizontalPodAutoscaler"), ("keda.sh", "ScaledObject"))


def advise(store: Store, ctx: Context) -> None:
    """Give every warning that needs nothing but this store and the settings."""
    _warn_of_no_effect(store, ctx.problems)
    _warn_of_sample(store, ctx)
    name = store.spec["feastProject"]
    if "-" in name.text and ctx.settings.feast.version >= versions.NO_DASH_IN_PROJECT:
        message = "holds a dash, which Feast refuses at start since 0.58"
        ctx.problems.add(
            codes.MAY_NOT_START, name, message, f"Write {name.text.replace('-', '_')}."
        )
    if ctx.settings.feast.version < versions.NO_CLIENT_CERTIFICATES:
        _warn_of_client_check(store, ctx)
    asked = store.resource.annotation
    has_bundle = ctx.settings.trust.sources and asked(annotations.TRUST).text != "false"
    if has_bundle or asked(annotations.CALLS):
        _warn_of_second_bundle(store, ctx)
    if asked(annotations.RAY_CLIENT):
        _check_ray_engines(store, ctx)


def _warn_of_no_effect(store: Store, problems: Problems) -> None:
    written, servers = store.resource["spec"], store.spec.servers
    services = written["services"]
    for role, holder, key in (
        ("registry", services["registry"]["local"], "server"),
        ("offline", services["offlineStore"], "server"),
        ("offline", services, "offlineStore"),
        ("online", services, "onlineStore"),
        ("ui", services, "ui"),
    ):
        if key in holder.mapping and not holder[key] and role not in servers:
            problems.add(
                codes.NO_EFFECT,
                holder[key],
                "is empty, which leaves it off",
                "To turn it on, write {}.",
            )
    for server in servers.values():
        if verify := server.at["tls"]["verifyClient"]:
            message = "has no effect: no current Feast server verifies clients"
            problems.add(codes.NO_EFFECT, verify, message, "Remove it.")
        for key in ("workerConfigs", "metrics"):
            if server.role != "online" and server.config[key].value:
                message = "has no effect: only the online server reads it"
                problems.add(codes.NO_EFFECT, server.at[key], message, "Remove it.")
    if "lineage" in servers and (url := written["openlineage"]["transportUrl"]):
        problems.add(
            codes.NO_EFFECT, url, "has no effect: events go to the lineageServer", "Remove it."
        )


def _warn_of_client_check(store: Store, ctx: Context) -> None:
    """Warn that Feast 0.42 verifies clients, unless its operator is told to turn that off."""
    server, settings = store.spec.servers.get("offline"), ctx.settings
    if not server or server.tls_is_off:
        return
    keeps_tls = server.own_secret or not ctx.issuer.uses_service_ca
    is_passed = settings.feast.mode == "operator" and keeps_tls
    if not (is_passed and server.config["tls"]["verifyClient"].value is False):
        message = "refuses every client under Feast 0.42, which asks them for a certificate"
        remedy = "Use Feast 0.43 or later, and set feast.version."
        ctx.problems.add(codes.WRONG_VERSION, server.at, message, remedy)


def _warn_of_second_bundle(store: Store, ctx: Context) -> None:
    for server in store.spec.servers.values():
        if found := Environment(server.at, ctx.index).variables.get("FEAST_CA_CERT_FILE_PATH"):
            message = "makes Feast trust that file in place of the CA bundle"
            remedy = "Remove it, and add its CA to trust.sources."
            ctx.problems.add(codes.BUNDLE_IGNORED, found.at, message, remedy)


def _check_ray_engines(store: Store, ctx: Context) -> None:
    """Report the settings with which a client of Ray can't get its work done there."""
    dialling = (each for role, each in store.spec.servers.items() if role not in WITHOUT_ENGINES)
    servers = [Environment(each.at, ctx.index) for each in dialling]
    shows_all = all(each.shows_all_variables for each in servers)
    # Feast sends Ray Data's work to the cluster only for what its Ray offline store reads.
    reads_on_ray = store.spec.persistence("offline").kind == "ray"
    steps = [] if reads_on_ray else ["use an offline store of type ray"]
    for engine in (each for each in ray_engines(store.spec, ctx.index) if each.is_shown):
        modes = {engine.mode(each) for each in servers}
        remedy = sentence(steps if modes == {"kuberay"} else [_NAME_THE_CLUSTER, *steps])
        if "remote" in modes or ("kuberay" in modes and not reads_on_ray):
            message = (
                "runs Ray Data in the store's own pod, over ray://. With Ray 2.61 that fails, "
                "with or without TLS, so Feast can't materialize"
            )
            ctx.problems.add(codes.WRONG_VERSION, engine.at, message, remedy, severity="note")
        elif modes == {"local"} and shows_all and ctx.settings.ray.mtls:
            message = (
                "names no cluster, so Feast starts a Ray of its own, which the certificate of "
                f"{annotations.RAY_CLIENT} keeps from starting"
            )
            ctx.problems.add(codes.MAY_NOT_START, engine.at, message, remedy)


def _warn_of_sample(store: Store, ctx: Context) -> None:
    """Warn of each apply that the user wrote, perhaps not knowing that it applies the sample."""
    if store.spec.project_dir or store.apply.is_safe:
        return
    at_start = store.spec.services["runFeastApplyOnInit"]
    asking = [at_start] if at_start.value else []
    for at in asking + [each for each in store.spec.job_commands if has_apply([each.text])]:
        message = "applies Feast's sample project, which deletes the project's other definitions"
        remedy = (
            "Remove it, or name your repository in feastProjectDir. "
            "If you do want the sample, write feastProjectDir: {init: {}}."
        )
        ctx.problems.add(codes.SAMPLE_APPLIED, at, message, remedy)


def check_standalone(store: Store, ctx: Context) -> None:
    """Report what a standalone store can't honour, mostly since it can't look into the cluster."""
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
        message = "the input does not show this engine's type, which decides the store's RBAC"
        is_given = store.find("ConfigMap", engine, ctx)
        remedy = "Write `type` in its config." if is_given else "Add that ConfigMap to the input."
        remedy += f" {_USE_OPERATOR}"
        ctx.problems.add(codes.NOT_IN_INPUT, engine, message, remedy, severity="error")
    if stale := store.spec.services["podAnnotations"][annotations.TLS_HASH]:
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
    if spec.has_packaged_config:
        message = (
            "the packaged feature_store.yaml is used as it is, not this spec's stores or authz"
        )
        at = store.spec.services["disableInitContainers"]
        remedy = "Remove this field, or put those settings in the image's feature_store.yaml."
        ctx.problems.add(codes.SETTING_LOST, at, message, remedy)


def _check_oidc(store: Store, ctx: Context) -> None:
    oidc = store.spec.oidc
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
    consumer = store.spec.lineage_consumer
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
    in_registry = store.spec.persistence("registry").kind == "sql"
    if not consumer["connectionStringSecretRef"] and not in_registry:
        remedy = "Set connectionStringSecretRef, or keep the registry in a SQL store."
        problems.add(codes.MAY_NOT_START, server, "needs a SQL database", remedy, severity="error")


def _check_workers(store: Store, problems: Problems) -> None:
    """Warn of many workers under our memory limit. With -1, each core of the node gets two."""
    online = store.spec.services["onlineStore"]["server"]
    workers = online["workerConfigs"]["workers"]
    if workers and not 0 <= workers.value <= _WORKERS_IN_DEFAULT_MEMORY and not online["resources"]:
        message = "may need more memory than the default limit allows"
        problems.add(codes.MAY_NOT_START, workers, message, "Set this server's resources.")


def _check_scalers(store: Store, ctx: Context) -> None:
    """Warn of a scaler whose target is the FeatureStore, as in Feast's recipe for KEDA."""
    for scaler in (each for kind in _SCALERS for each in ctx.index.of_kind(*kind)):
        target = scaler["spec"]["scaleTargetRef"]
        named = target["kind"].text, ctx.index.namespace_of(scaler), target.name
        if named == (KIND, store.owner.namespace, store.owner.name):
            message = "scales nothing: standalone mode replaces that FeatureStore"
            instead = "" if store.spec.services["scaling"] else ", and use services.scaling"
            remedy = f"Remove this {scaler.kind}{instead}. {_USE_OPERATOR}"
            ctx.problems.add(codes.NO_EFFECT, target, message, remedy)
