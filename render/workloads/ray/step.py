"""The Ray step of the pipeline."""

from collections import defaultdict

from render import annotations, codes
from render.annotations import OUTERMOST
from render.config.backends import SECRET_WRITERS
from render.config.per_resource import settings_for
from render.context import Context
from render.manifests.resource import Node, Resource
from render.workloads.protocol import TrustConsumer
from render.workloads.ray import (
    exposure,
    https,
    kinds,
    mtls,
    policies,
    predecessors,
    tokens,
    wiring,
)
from render.workloads.ray.clients import add_client
from render.workloads.ray.cluster import Cluster, read_cluster, variables
from render.workloads.ray.edits import report_edits
from render.workloads.ray.hosts import UsersServices, certificate_names, told_names
from render.workloads.ray.kinds import selects_existing_cluster
from render.workloads.ray.operator import installed_in
from render.workloads.ray.token_callers import warn_of_refused_callers

_MULTIKUEUE = "kueue.x-k8s.io/multikueue"


def render_ray(ctx: Context) -> list[TrustConsumer]:
    """Wire every Ray resource of the input, and then its clients."""
    resources = list(filter(kinds.is_ray, ctx.inputs))
    selecting, services = _jobs_by_cluster(resources, ctx), UsersServices(ctx.index)
    consumers, installed = [], installed_in(ctx)
    for resource in ctx.progress(resources):
        if not selects_existing_cluster(resource):
            key = ctx.index.namespace_of(resource), resource.name
            jobs = selecting.get(key, []) if resource.kind == "RayCluster" else []
            with ctx.problems.collect():
                own = ctx.for_resource(resource)
                cluster = read_cluster(resource, own)
                consumers.append(TrustConsumer(resource, cluster.owner))
                _render(cluster, jobs, services, installed, own)
    _warn_of_shared_prefixes(ctx)
    _warn_of_multikueue(ctx)
    for workload, request in ctx.requests(annotations.RAY_CLIENT):
        with ctx.problems.collect():
            add_client(workload, request, ctx)
    _check_rendered_before(services, ctx)
    return consumers


def _jobs_by_cluster(resources: list[Resource], ctx: Context) -> dict[tuple[str, str], list[Node]]:
    """The specs of jobs that select an existing cluster, by its namespace and name."""
    found = defaultdict(list)
    for job in map(kinds.job_spec, filter(selects_existing_cluster, resources)):
        name = job["clusterSelector"]["ray.io/cluster"]
        key = ctx.index.namespace_of(job.resource), name.text
        found[key].append(job)
        settings = settings_for(ctx.settings, "RayCluster", *key).ray
        # The connection model judges a call into a used app, if it can know the submitter's name.
        is_named = job.resource.kind == "RayJob" and job.resource.name
        indexes = (ctx.index, *(app.index for app in ctx.used if is_named and not app.errors))
        is_found = any(each.find(kinds.GROUP, "RayCluster", *key) for each in indexes)
        if settings.network_policy and not is_found:
            message = "is not in the input, so a NetworkPolicy that tls-render gave it refuses this"
            remedy = "Render the two together, or list those in that cluster's ray.peers."
            if settings.https:
                remedy = "Render the two together: ray.https closes the port that KubeRay calls."
            ctx.problems.add(
                codes.BLOCKED_BY_POLICY,
                name,
                f"{message} job's submitter and KubeRay",
                remedy,
                severity="warning",
            )
    return found


def _render(
    cluster: Cluster,
    selecting: list[Node],
    services: UsersServices,
    installed: list[str],
    ctx: Context,
) -> None:
    if not cluster.names.is_plain_cluster:
        for pod in cluster.pods:
            pod.add({"labels": cluster.names.selector}, [], ctx.problems)
    if with_mtls := not predecessors.report(cluster, ctx) and mtls.wants_mtls(cluster, ctx):
        # Only with mutual TLS, since ray:// has no other lock.
        external = exposure.expose_client_port(cluster, ctx)
        external += exposure.expose_https_dashboard(cluster, ctx)
        mtls.add_mtls(cluster, certificate_names(cluster, services, external, ctx), ctx)
    with ctx.problems.collect():
        tokens.settle_token(cluster, selecting, ctx)
        if ctx.settings.ray.https:
            https.add_https(cluster, ctx)
    warn_of_refused_callers(cluster, ctx)
    _steady_client_server(cluster, ctx)
    if ctx.settings.ray.oauth:
        exposure.protect_dashboard(cluster, ctx)
    # Last, since they open the ports of the sidecars.
    if policies.wants_policies(cluster, ctx):
        policies.add_policies(cluster, selecting, installed, ctx, mtls=with_mtls)


def _steady_client_server(cluster: Cluster, ctx: Context) -> None:
    """Turn gRPC's fork handlers off in the head, where they make some ray:// sessions fail."""
    head = cluster.head.main_container
    if wiring.FORK_SUPPORT not in variables(head, ctx.index):
        cluster.head.add(ctx.templates.fragment("ray/pod-head"), [head], ctx.problems)


def _warn_of_shared_prefixes(ctx: Context) -> None:
    seen = set()
    for resource, owner in ctx.managed.owners.items():
        if kinds.is_ray(resource) and not resource.name:
            if owner.id in seen:
                message = "is another's too, so the two share a CA and trust each other"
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
    """Output of an earlier render passes through, so what it lacks would stay missing."""
    owners = set(map(annotations.owner_of, ctx.index))
    for resource in filter(annotations.is_rendered, filter(kinds.is_ray, ctx.index)):
        cluster = report_edits(resource, ctx.index, ctx.problems)
        if not cluster or not wiring.has_mtls(resource):
            continue
        for group in (group for group in cluster.groups if not wiring.recorded(group)):
            message = "was added after rendering, so it has no TLS"
            ctx.problems.add(codes.STALE_OUTPUT, group, message, OUTERMOST)
        is_lost = cluster.owner.id not in owners
        if is_lost and SECRET_WRITERS[ctx.settings.secrets].writes_plaintext:
            message = (
                f"was rendered before, but its CA {cluster.names.ca_secret} is not in the input"
            )
            remedy = "Render the original spec instead."
            ctx.problems.add(codes.STALE_OUTPUT, resource, message, remedy)
        told = told_names(cluster.groups[0])
        wanted = certificate_names(cluster, services, [], ctx)[0]
        if missing := next((name for name in wanted if name not in told), None):
            message = f"was rendered before, so its head's certificate lacks the name {missing}"
            ctx.problems.add(codes.NAME_NOT_IN_CERTIFICATE, resource, message, OUTERMOST)
