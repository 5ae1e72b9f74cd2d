"""The Ray step of the pipeline."""

from collections import defaultdict
from typing import NamedTuple

from render import annotations, codes
from render.annotations import OUTERMOST
from render.config.backends import SECRET_WRITERS
from render.config.per_resource import settings_for
from render.context import Context
from render.manifests.pods import Pod
from render.manifests.resource import Node, Resource
from render.problems import Problems
from render.workloads.protocol import ExtraCA, TrustConsumer
from render.workloads.ray.clients import add_clients
from render.workloads.ray.plan import record
from render.workloads.ray.plan.cluster import Plan, plan_cluster
from render.workloads.ray.plan.options import Options
from render.workloads.ray.render import accounts, exposure, https, mtls, policies, predecessors
from render.workloads.ray.render.containers import check_overrides, write_submitter
from render.workloads.ray.render.edits import report_edits
from render.workloads.ray.render.hosts import UsersServices, certificate_names, told_names
from render.workloads.ray.render.token_findings import (
    may_have_gaps,
    report_token_case,
    warn_of_gaps,
    warn_of_plain_token,
)
from render.workloads.ray.render.tokens import write_token
from render.workloads.ray.spec import kinds
from render.workloads.ray.spec.cluster import (
    Cluster,
    check_name,
    check_ports_are_known,
    check_spec,
    read_cluster,
)
from render.workloads.ray.spec.kinds import selects_existing_cluster
from render.workloads.ray.spec.refusals import report_refusals
from render.workloads.ray.spec.sidecars import note_added

_MULTIKUEUE = "kueue.x-k8s.io/multikueue"


class _Surroundings(NamedTuple):
    """What the rest of the app holds for its Ray resources."""

    jobs: dict[tuple[str, str], list[Node]]  # that select a cluster, by its namespace and name
    services: UsersServices
    operator_namespaces: list[str]


def render_ray(ctx: Context) -> list[TrustConsumer | ExtraCA]:
    """Read, plan and wire every Ray resource of the input, and then its clients."""
    resources, consumers = list(filter(kinds.is_ray, ctx.inputs)), []
    services = UsersServices(ctx.index)
    around = _Surroundings(_jobs_by_cluster(resources, ctx), services, policies.installed_in(ctx))
    _warn_of_unseen_clusters(around.jobs, ctx)
    for resource in ctx.progress(resources):
        if selects_existing_cluster(resource):
            report_refusals(resource, ctx.problems)
        else:
            with ctx.problems.collect():
                own = ctx.for_resource(resource)
                cluster = _take_on(resource, own)
                consumers.append(TrustConsumer(resource, cluster.owner))
                options = _options(resource, around.jobs, own)
                _apply(cluster, options, plan_cluster(cluster, options), around, own)
    _warn_of_shared_prefixes(ctx)
    _warn_of_multikueue(ctx)
    results: list[TrustConsumer | ExtraCA] = [*consumers, *add_clients(ctx)]
    _check_rendered_before(services, ctx)
    return results


def record_plans(ctx: Context) -> None:
    """Record the plan of each Ray resource that this render wired, once every step has run."""
    jobs = _jobs_by_cluster(list(filter(kinds.is_ray, ctx.inputs)), ctx)
    for resource, original in ctx.managed.originals.items():
        if kinds.is_ray(resource) and not selects_existing_cluster(resource):
            for group, own in zip(
                kinds.ray_groups(resource), kinds.ray_pods(original), strict=False
            ):
                _note_later_containers(group, own)
            options = _options(resource, jobs, ctx.for_resource(resource))
            record.record_plan(resource, original, options, ctx.index)


def _note_later_containers(group: Node, original: Pod) -> None:
    own = [each.name for each in original.all_containers]
    for container in kinds.RayPod(group).users_containers:
        if container.name not in own:
            note_added(group["template"], container.name)


def _take_on(resource: Resource, ctx: Context) -> Cluster:
    """Raise only for a spec that can't be edited, so that other problems come with the clashes."""
    blocking = Problems()
    with blocking.collect():
        ctx.managed.take_ownership(resource)
        check_name(resource, ctx.problems)
    with blocking.collect():
        check_spec(resource, ctx.index, ctx.problems)
    blocking.stop_on_error()
    cluster = read_cluster(resource, ctx.index)
    check_ports_are_known(cluster, ctx.problems)
    ctx.managed.owners[resource] = cluster.owner
    return cluster


def _options(resource: Resource, jobs: dict[tuple[str, str], list[Node]], ctx: Context) -> Options:
    is_selected = bool(_selecting(resource, jobs))
    options = Options.of(ctx.settings, derives=ctx.issuer.holds_keys, selected=is_selected)
    opts_out = resource.annotation(annotations.TRUST).text == "false"
    return options._replace(proxy=False) if opts_out else options


def _selecting(resource: Resource, jobs: dict[tuple[str, str], list[Node]]) -> list[Node]:
    return (
        jobs.get((resource.namespace, resource.name), []) if resource.kind == "RayCluster" else []
    )


def _apply(
    cluster: Cluster, options: Options, plan: Plan, around: _Surroundings, ctx: Context
) -> None:
    """Report what the plan leaves open, and have the templates write it."""
    selecting = _selecting(cluster.resource, around.jobs)
    predecessors.report_openshift_ai(cluster, plan, ctx)
    if not plan.is_left_to_platform and not predecessors.report(cluster, ctx):
        mtls.warn_of_own_tls(cluster, ctx)
        warn_of_plain_token(cluster, options, plan, ctx)
    has_gaps, is_token_refused = may_have_gaps(cluster, options, plan.token), True
    with ctx.problems.collect():
        report_token_case(cluster, options, plan.token, ctx)
        is_token_refused = False

    if not cluster.names.is_plain_cluster:
        for pod in cluster.pods:
            pod.add({"labels": cluster.names.selector}, [], ctx.problems)
    if plan.autoscaler:
        cluster.spec.ensure("autoscalerOptions", {})
    if plan.has_mtls:
        port = plan.client_port
        external = exposure.expose_client_port(cluster, port, ctx) if port else []
        external += exposure.expose_https_dashboard(cluster, ctx)
        names = certificate_names(cluster, plan, around.services, external, ctx)
        mtls.add_mtls(cluster, plan, names, ctx)
    write_token(cluster, plan, ctx)
    if plan.submitter:
        write_submitter(cluster, plan.submitter, ctx)
    if not is_token_refused:  # or else the proxy would say again that there is no token
        https.add_https(cluster, plan, ctx)
    if plan.steadies_head:
        fragment = ctx.templates.fragment("ray/pod-head")
        cluster.head.add(fragment, [cluster.head.main_container], ctx.problems)

    if has_gaps:
        warn_of_gaps(cluster, selecting, ctx)
    report_refusals(cluster.resource, ctx.problems)
    check_overrides(cluster, plan, ctx.problems)
    exposure.protect_dashboard(cluster, plan, ctx)
    accounts.add_rbac(cluster, plan, ctx)
    policies.add_policies(cluster, plan, selecting, around.operator_namespaces, ctx)


def _jobs_by_cluster(resources: list[Resource], ctx: Context) -> dict[tuple[str, str], list[Node]]:
    """Group the specs of jobs that select an existing cluster by its namespace and name."""
    found = defaultdict(list)
    for job in map(kinds.job_spec, filter(selects_existing_cluster, resources)):
        name = kinds.selected_cluster(job.resource).text
        found[ctx.index.namespace_of(job.resource), name].append(job)
    return found


def _warn_of_unseen_clusters(jobs: dict[tuple[str, str], list[Node]], ctx: Context) -> None:
    for key, job in ((key, job) for key, each in jobs.items() for job in each):
        settings = settings_for(ctx.settings, "RayCluster", *key).ray
        # The connection model judges a call into a used app, if it can know the submitter's name.
        is_named = kinds.has_named_submitter(job.resource)
        indexes = (ctx.index, *(app.index for app in ctx.used if is_named and not app.errors))
        is_found = any(each.find(kinds.GROUP, "RayCluster", *key) for each in indexes)
        if key[1] and settings.network_policy and not is_found:
            message = "is not in the input, so a NetworkPolicy that tls-render gave it refuses this"
            remedy = "Render the two together, or list those in that cluster's ray.peers."
            if settings.https is True:
                remedy = "Render the two together: ray.https closes the port that KubeRay calls."
            ctx.problems.add(
                codes.BLOCKED_BY_POLICY,
                kinds.selected_cluster(job.resource),
                f"{message} job's submitter and KubeRay",
                remedy,
                severity="warning",
            )


def _warn_of_shared_prefixes(ctx: Context) -> None:
    seen = set()
    for resource, owner in ctx.managed.owners.items():
        if kinds.is_ray(resource) and not resource.name:
            if owner.id in seen:
                message = "is also that of another resource, so the two share a CA"
                ctx.problems.add(
                    codes.SHARED_CA, resource["metadata"]["generateName"], message, "Change one."
                )
            seen.add(owner.id)


def _warn_of_multikueue(ctx: Context) -> None:
    served = set(map(annotations.owner_of, ctx.index))
    for resource, owner in ctx.managed.owners.items():
        if kinds.is_ray(resource) and owner.id in served:
            for spec in (kinds.job_spec(resource), kinds.cluster_spec(resource)):
                if spec["managedBy"].text == _MULTIKUEUE:
                    message = "MultiKueue copies only this resource to the cluster that runs it"
                    ctx.problems.add(
                        codes.MAY_NOT_START,
                        spec["managedBy"],
                        f"{message}, without the Secrets and policies that tls-render gives it",
                        "Apply those to each worker cluster too, or its pods will wait for them.",
                    )


def _check_rendered_before(services: UsersServices, ctx: Context) -> None:
    """Report what earlier output lacks, since it passes through as it is."""
    owners = set(map(annotations.owner_of, ctx.index))
    for resource in filter(annotations.is_rendered, filter(kinds.is_ray, ctx.index)):
        plan = report_edits(resource, ctx.index, ctx.problems)
        if not kinds.has_mtls(resource) or annotations.renamed_from(resource):
            continue
        cluster = read_cluster(resource, ctx.index)
        is_lost = cluster.owner.id not in owners
        if is_lost and SECRET_WRITERS[ctx.settings.secrets].writes_plaintext:
            message = (
                f"was rendered before, but its CA {cluster.names.ca_secret} is not in the input"
            )
            remedy = "Render the original spec instead."
            ctx.problems.add(codes.STALE_OUTPUT, resource, message, remedy)
        told = told_names(cluster.groups[0], ctx.index)
        wanted = certificate_names(cluster, plan, services, [], ctx)[0] if plan else []
        if missing := next((name for name in wanted if name not in told), None):
            message = f"was rendered before, so its head's certificate lacks the name {missing}"
            ctx.problems.add(codes.NAME_NOT_IN_CERTIFICATE, resource, message, OUTERMOST)
