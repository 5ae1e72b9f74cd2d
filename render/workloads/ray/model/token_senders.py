"""The programs that should send Ray's token and don't: nodes, submitters, clients and KubeRay."""

from render import codes
from render.connections.catalog import Catalog, Container
from render.connections.model import Call, Finding
from render.connections.shell import Shell
from render.manifests.resource import Node, Resource
from render.workloads.ray.spec import auth, kinds
from render.workloads.ray.spec.cluster import variables
from render.workloads.ray.spec.commands import calls_dashboard
from render.workloads.ray.spec.names import ray_names
from render.workloads.ray.spec.rbac import takes_accounts


def of_program(call: Call, program: Node, catalog: Catalog, *, is_sure: bool = True) -> Call:
    """Mark the call of a Ray program that is given the token, and won't send it."""
    head = kinds.head_container(call.server.workload) if call.server else None
    if not head or not auth.expects_token(head, catalog.index):
        return call
    declining = [entry for entry in program["env"] if entry.value == auth.DISABLED]
    if auth.has_old_tag(program):
        at, reason = program["image"], "is older than Ray 2.52, so it can't"
        remedy = "Use the head's version."
    elif declining:
        at, reason, remedy = declining[0], "turns tokens off, so Ray does not", "Remove it."
    else:
        return call
    message = f"{reason} send the token that the head asks for"
    is_certain = is_sure and auth.asks_for_token(head, catalog.index)
    finding = Finding(codes.MISSING_CREDENTIAL, message, remedy, is_certain)
    return call._replace(at=at, findings=(finding,))


def of_submitter(call: Call, job: Node, catalog: Catalog) -> Call:
    """Mark the call of a job's submitter. A command of the user's may send the token itself."""
    own = Container(kinds.submitter_container(job), job["submitterPodTemplate"], catalog)
    commands = Shell(own, own.mounts).main_commands()
    is_sure = not own.node["command"] or any(map(calls_dashboard, commands))
    return of_program(call, own.node, catalog, is_sure=is_sure)


def of_kuberay(call: Call, resource: Resource, catalog: Catalog) -> Call:
    """Mark KubeRay's call for a job or for Serve, if the token is one that it does not know of."""
    if call.server and takes_accounts(call.server.workload):
        return _without_secret(call, resource, call.server.workload, catalog)
    if not call.server or has_auth_options(call.server.workload):
        return call
    head = kinds.head_container(call.server.workload)
    given = variables(head, catalog.index)
    is_default = auth.needs_a_choice(head) and {auth.TOKEN, auth.TOKEN_PATH} & given.keys()
    if not (auth.expects_token(head, catalog.index) or (is_default and not given.get(auth.MODE))):
        return call
    finding = Finding(
        codes.TOKEN_UNMANAGED,
        "sets Ray's token by hand, but KubeRay sends a token only under authOptions, so the "
        "dashboard will refuse its calls for jobs and Serve",
        "Replace the RAY_AUTH_ variables with authOptions: {mode: token, secretName: NAME}.",
        auth.asks_for_token(head, catalog.index),
    )
    if head.resource is resource:
        return call._replace(at=head, findings=(finding,))
    finding = finding._replace(message=f"{head.resource} {finding.message}")
    return call._replace(at=kinds.job_spec(resource)["clusterSelector"], findings=(finding,))


def _without_secret(call: Call, job: Resource, cluster: Resource, catalog: Catalog) -> Call:
    """Mark KubeRay's call to a cluster that takes ServiceAccount tokens, and so has no Secret."""
    secret = auth.kuberay_secret(ray_names(cluster))
    if catalog.find("", "Secret", catalog.index.namespace_of(cluster), secret):
        return call
    finding = Finding(
        codes.MISSING_CREDENTIAL,
        f"KubeRay takes its token for {cluster} from a Secret of that name, which it does not make "
        "under enableK8sTokenAuth, so it can't run this job",
        "Submit the job from an annotated client, such as a Job that runs `ray job submit`.",
        is_certain=False,
    )
    return call._replace(at=kinds.job_spec(job)["clusterSelector"], findings=(finding,))


def has_auth_options(resource: Resource) -> bool:
    """Say whether KubeRay gives the token to the cluster's pods and submitters, and sends it."""
    return kinds.cluster_spec(resource)["authOptions"]["mode"].text == "token"
