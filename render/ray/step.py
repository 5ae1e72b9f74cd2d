"""The Ray step of the pipeline."""

from collections import defaultdict

from render import marks
from render.intake import OUTERMOST
from render.issuers.base import Issuer
from render.manifests import pods
from render.manifests.resource import Node, Resource
from render.ray import auth, exposure, mtls, policies, wiring
from render.ray.clients import add_client
from render.ray.cluster import read_cluster, selects_existing_cluster
from render.ray.names import names_of
from render.ray.submitter import has_submitter_pod
from render.workspace import Workspace


def render_ray(work: Workspace, issuer: Issuer) -> None:
    resources = list(filter(pods.is_ray, work.inputs))
    selecting = _jobs_by_cluster(resources, work)
    for resource in work.progress(resources):
        if not selects_existing_cluster(resource):
            key = work.namespace_of(resource), resource.name
            jobs = selecting.get(key, []) if resource.kind == "RayCluster" else []
            with work.problems.collect():
                _render(resource, jobs, work, issuer)
    _warn_of_shared_prefixes(work)
    for workload, request in work.requests(marks.RAY_CLIENT):
        with work.problems.collect():
            add_client(workload, request, work, issuer)
    _check_rendered_before(work)


def _jobs_by_cluster(
    resources: list[Resource], work: Workspace
) -> dict[tuple[str, str], list[Node]]:
    """The specs of jobs that select an existing cluster, by its namespace and name."""
    found = defaultdict(list)
    for job in map(pods.job_spec, filter(selects_existing_cluster, resources)):
        name = job["clusterSelector"]["ray.io/cluster"]
        key = work.namespace_of(job.resource), name.text
        found[key].append(job)
        is_guarded = work.settings.ray.network_policy and has_submitter_pod(job)
        if is_guarded and not work.find(pods.RAY_GROUP, "RayCluster", *key):
            message = "is not in the input, so a NetworkPolicy that tls-render gave it refuses this"
            remedy = "Render the two together, or list the submitter in that cluster's ray.peers."
            work.problems.warn(name, f"{message} job's submitter", remedy)
    return found


def _render(resource: Resource, selecting: list[Node], work: Workspace, issuer: Issuer) -> None:
    cluster = read_cluster(resource, work)
    work.trusting[resource] = cluster.owner
    if not cluster.names.is_plain_cluster:
        for pod in cluster.pods:
            pod.add({"labels": cluster.names.selector}, [], work.problems)
    if with_mtls := mtls.wants_mtls(cluster, work):
        # Only with mutual TLS, since ray:// has no other lock.
        hosts = exposure.expose_client_port(cluster, work)
        mtls.add_mtls(cluster, hosts, work, issuer)
    with work.problems.collect():
        auth.settle_auth(cluster, selecting, work, issuer)
    if policies.wants_policies(cluster, work):
        policies.add_policies(cluster, selecting, work, mtls=with_mtls)
    if work.settings.ray.oauth:
        exposure.protect_dashboard(cluster, work, issuer)


def _warn_of_shared_prefixes(work: Workspace) -> None:
    seen = set()
    for resource, owner in work.claimed.items():
        if pods.is_ray(resource) and not resource.name:
            if str(owner) in seen:
                message = "is another's too, so the two share a CA and trust each other"
                work.problems.warn(resource["metadata"]["generateName"], message, "Change one.")
            seen.add(str(owner))


def _check_rendered_before(work: Workspace) -> None:
    """Output of an earlier render passes through, so what it lacks would stay missing."""
    earlier = [r for r in work if marks.is_rendered(r) and pods.is_ray(r) and wiring.has_mtls(r)]
    owners = {str(resource.annotations.get(marks.OWNER)) for resource in work} if earlier else ()
    for resource in earlier:
        for group in pods.ray_groups(resource):
            if not wiring.recorded(group):
                work.problems.error(group, "was added after rendering, so it has no TLS", OUTERMOST)
        names = names_of(resource)
        owner = f"{names.kind}/{resource.namespace}/{names.name}"
        is_lost = owner not in owners and not marks.renamed_from(resource)
        if is_lost and work.settings.secrets == "inline":
            message = f"was rendered before, but its CA {names.ca_secret} is not in the input"
            work.problems.error(resource, message, "Render the original spec instead.")
