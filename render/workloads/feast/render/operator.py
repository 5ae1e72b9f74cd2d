"""Keep a FeatureStore for the operator, and fill in its TLS fields."""

from render import annotations, codes
from render.context import Context
from render.manifests.pods import add_entries, add_items
from render.manifests.resource import Json, Node, clone
from render.problems import Problems, failure
from render.workloads.feast.model import logins
from render.workloads.feast.model.changes import warn_of_renewal
from render.workloads.feast.plan.links import StorePlan
from render.workloads.feast.plan.listeners import Listener
from render.workloads.feast.plan.store import Store
from render.workloads.feast.render.companions import UI_IS_PUBLIC
from render.workloads.feast.render.pods import OperatedPod
from render.workloads.feast.spec import versions
from render.workloads.feast.spec.names import GROUP, HASH_VARIABLE, host_of
from render.workloads.protocol import MadePods, OperatorFields, Result, TrustConsumer


def render_for_operator(plan: StorePlan, ctx: Context) -> list[Result]:
    """Edit the FeatureStore in place, and return it."""
    store = plan.store
    stays_flat = store.spec.is_flat and ctx.settings.feast.version < versions.NESTED_LAYOUT
    if store.spec.is_flat and not stays_flat:
        _convert(store, ctx)
    by_role = {}
    for listener in plan.listeners:
        _warn_of_gaps(listener, ctx)
        if listener.role == "lineage":
            _drop_verify_client(listener.server.at.mapping)
            continue
        server = _ensure(listener.server.at if stays_flat else listener.server.config)
        if not stays_flat or listener.service_annotations:
            _drop_verify_client(server.value)
        # On OpenShift the operator asks service-ca itself, for servers with no `tls`.
        if listener.is_issued and not listener.service_annotations:
            server.ensure("tls", {}).value["secretRef"] = {"name": listener.secret}
        by_role[listener.role] = server
    servers = list(by_role.values())
    _prevent_apply(store, ctx)
    _report_operators_route(store, ctx)
    _warn_of_domain(store, ctx)
    _remote_tls(plan)
    _add_rollout_hash(plan, servers, ctx)
    if any(listener.revision for listener in plan.listeners):
        warn_of_renewal(store.resource, store.resource, ctx.index, ctx.problems)
    return [
        TrustConsumer(store.resource, store.owner, _pod_fields(store, servers, stays_flat)),
        MadePods(store.resource, [OperatedPod(store, by_role, is_flat=stays_flat)]),
    ]


def _pod_fields(store: Store, servers: list[Node], is_flat: bool) -> OperatorFields:
    spec, problems = store.resource["spec"], Problems()
    git = spec["feastProjectDir"]["git"]
    if is_flat:
        remedy = f'Use standalone mode, or annotate it {annotations.TRUST}: "false".'
        problems.add(
            codes.UNSUPPORTED_REQUEST,
            spec,
            "the operator before 0.46 can't mount the CA bundle",
            remedy,
        )
    if git:
        message = "the operator mounts no volumes for the clone, so git gets no CA bundle"
        problems.add(
            codes.SETTING_LOST, git, message, "Use standalone mode if the server has a private CA."
        )
    return OperatorFields(spec["services"], servers, (git,) if git else (), tuple(problems))


def _convert(store: Store, ctx: Context) -> None:
    spec = clone(store.spec.fields.value)
    # Or the operator would apply its sample project, and delete what the registry holds.
    spec["services"]["runFeastApplyOnInit"] = False
    store.resource.body |= {"apiVersion": f"{GROUP}/v1", "spec": spec}
    if ctx.settings.feast.version < versions.OPTIONAL_ONLINE_SERVER:
        message = "is rewritten as v1, with fields that the operator knows from 0.66 on"
        remedy = "Upgrade the operator, or write it as nested."
        ctx.problems.add(codes.WRONG_VERSION, store.spec.fields, message, remedy)


def _ensure(node: Node) -> Node:
    """Return the same field in the resource itself. Only a default server can be missing there."""
    found = node.resource.root
    for step in node.path:
        found = found.ensure(str(step), {})
    return found


def _warn_of_gaps(listener: Listener, ctx: Context) -> None:
    at = listener.server.at
    if listener.role == "lineage" and listener.secret:
        message = "the operator starts the lineage server without its certificate"
        ctx.problems.add(codes.PLAINTEXT, at["tls"], message, "Use standalone mode.")
    if len(listener.services) > 1 and listener.service_annotations:
        message = "service-ca names one Service, so REST clients can't verify this server"
        ctx.problems.add(
            codes.NAME_NOT_IN_CERTIFICATE, at, message, "Use standalone mode, or another issuer."
        )
    has_route = listener.role == "ui" and logins.router_reaches_ui(ctx.settings)
    if has_route and listener.is_issued and not listener.service_annotations:
        message = "the operator's Route trusts only service-ca, so it won't reach this server"
        ctx.problems.add(
            codes.UNTRUSTED_CA, at, message, "Use the openshift issuer, or standalone mode."
        )


def _warn_of_domain(store: Store, ctx: Context) -> None:
    reference = store.spec.remote_registry["feastRef"]
    if reference and (domain := ctx.settings.cluster_domain) != "cluster.local":
        namespace = reference["namespace"].text or store.owner.namespace
        host = host_of(reference.name, namespace, "registry", domain)
        message = f"the operator dials it under cluster.local, not {domain}"
        remedy = f"Use remote.hostname: {host}, with its port."
        ctx.problems.add(codes.NAME_NOT_IN_CERTIFICATE, reference, message, remedy)


def _remote_tls(plan: StorePlan) -> None:
    remote = plan.store.resource["spec"]["services"]["registry"]["remote"]
    anchor = plan.links["registry"].anchor if remote else None
    if not anchor or remote["tls"]:
        return
    if anchor.kind != "ConfigMap":
        raise failure(
            codes.MISSING_FIELD,
            remote["tls"],
            "is needed: the operator reads the CA from a ConfigMap, and ours is in a Secret",
            "Name a ConfigMap with the CA (trust-manager can fill one), or use standalone mode.",
        )
    remote.value["tls"] = {"configMapRef": {"name": anchor.name}, "certName": anchor.key}


def _add_rollout_hash(plan: StorePlan, servers: list[Node], ctx: Context) -> None:
    resource = plan.store.resource
    revision = annotations.digest(
        *(listener.revision for listener in plan.listeners),
        *(link.anchor.revision for link in plan.links.values() if link.anchor),
    )
    if resource.version == "v1" and ctx.settings.feast.version >= versions.POD_ANNOTATIONS:
        services = resource["spec"]["services"]
        add_entries(services, "podAnnotations", {annotations.TLS_HASH: revision}, ctx.problems)
        return
    # Where there is no podAnnotations, a changed variable rolls the pods just as well.
    variable = {"env": [{"name": HASH_VARIABLE, "value": revision}]}
    for server in servers:
        add_items(server, "env", variable, ctx.problems)


def _drop_verify_client(server: Json) -> None:
    """Remove `verifyClient`, which today's CRD refuses, and a `tls` that then says nothing."""
    tls = server.get("tls") or {}
    if tls.pop("verifyClient", None) is not None and not (
        tls.get("disable") or tls.get("secretRef")
    ):
        del server["tls"]


def _prevent_apply(store: Store, ctx: Context) -> None:
    """Write into the FeatureStore what keeps the operator from applying a project unasked."""
    if store.apply.is_safe:
        return
    spec, version = store.resource["spec"], ctx.settings.feast.version
    if version >= versions.CRON_JOB:  # it makes a CronJob for every store
        config = spec.ensure("cronJob", {}).ensure("containerConfigs", {})
        config.value["commands"] = store.apply.job_commands
    if spec["services"]["runFeastApplyOnInit"]:
        return
    if version >= versions.APPLY_ON_INIT:
        spec.ensure("services", {}).value["runFeastApplyOnInit"] = False
    else:
        message = (
            "an operator of 0.62 or later would apply Feast's sample project to this store, "
            "and feast.version is too old for the field that stops it"
        )
        remedy = "Upgrade the CRD, then sync with the new feast.version, then upgrade the operator."
        ctx.problems.add(codes.SAMPLE_APPLIED, spec, message, remedy, severity="note")


def _report_operators_route(store: Store, ctx: Context) -> None:
    """Say what becomes of the Route that the operator gives every UI. No field turns it off."""
    if not (ui := store.spec.servers.get("ui")) or not ctx.settings.openshift:
        return
    if logins.router_reaches_ui(ctx.settings):
        message = f"gets a Route from the operator, {UI_IS_PUBLIC}"
        remedy = (
            "Only the store's NetworkPolicy can close it: "
            f"{' and '.join(logins.edits_that_close_ui(ctx.settings))}. "
            "Or accept this, if only your users reach the router."
        )
        ctx.problems.add(codes.NO_LOGIN, ui.at, message, remedy)
    else:
        message = "has no login, so the store's NetworkPolicy closes the operator's Route to it"
        remedy = "Use kubectl port-forward, or set feast.uiRoute: true to publish it."
        ctx.problems.add(codes.BLOCKED_BY_POLICY, ui.at, message, remedy, severity="note")
