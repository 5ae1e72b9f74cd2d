"""Decide what a Ray resource gets. Planning edits nothing and reports nothing.

A plan holds each decision that depends on the spec. A render records it, so an edit of the output
that would have changed a decision is noticed with no code of its own.
"""

from typing import NamedTuple

from render.manifests.fitting import run_as
from render.manifests.pods import Pod
from render.manifests.resource import Json, Node
from render.workloads.ray.plan.hosts import dns_name, written_hosts
from render.workloads.ray.plan.https import gets_https
from render.workloads.ray.plan.options import Options
from render.workloads.ray.plan.ports import OpenPorts, PolicyPlan, open_ports, plan_policy
from render.workloads.ray.plan.tokens import TokenPlan, has_login, plan_token
from render.workloads.ray.spec import auth, kinds
from render.workloads.ray.spec.cluster import Cluster, variables
from render.workloads.ray.spec.images import RAY_UID, tag_of_ray_image
from render.workloads.ray.spec.names import has_known_serve_service, serve_service
from render.workloads.ray.spec.ports import serve_http_port
from render.workloads.ray.spec.rbac import account_of

FORK_SUPPORT = "GRPC_ENABLE_FORK_SUPPORT"


class Caller(NamedTuple):
    """A container that calls Ray over gRPC, and so gets the variables for TLS and the token."""

    name: str
    own_auth: list[str]  # the authentication variables that its `env` already sets


class GroupPlan(NamedTuple):
    """What the pods of one group get."""

    callers: list[Caller]
    hosts: list[tuple[str, str]]  # names for a certificate, by the parameter that gives each
    run_as: tuple[int | None, int | None] | None  # the user and group of our containers, if any
    open_ports: OpenPorts | None


class HttpsPlan(NamedTuple):
    """Where the proxy of `ray.https` leads."""

    dashboard_port: int
    serve_port: int
    serve_service: str  # KubeRay's, if it makes one whose name is known. Then workers serve too.
    declared_ports: dict[str, int]  # KubeRay's defaults, if the Ray container must declare them


class OAuthPlan(NamedTuple):
    """How oauth-proxy joins the head."""

    dashboard_port: int
    account: str  # the head's own ServiceAccount, if it names one
    binds_autoscaler: bool


class SubmitterPlan(NamedTuple):
    """What the pod that submits the resource's job gets."""

    gets_label: bool  # since its name is random, and the policy must select it
    declines_token: bool
    template: Json | None  # the context of the one that we write, if KubeRay's default won't do


class Plan(NamedTuple):
    """What a Ray resource gets. None stands for a part that it does not get."""

    is_left_to_platform: bool  # OpenShift AI gives it TLS, policies and a login proxy
    has_mtls: bool
    head_service: str  # a name of the user's, which certificates and NO_PROXY must hold
    client_port: int | None  # that of ray://, if it is published
    token: TokenPlan | None
    accounts: list[str] | None  # that the groups name, if Ray asks RBAC. "" stands for ours.
    autoscaler: Caller | None
    https: HttpsPlan | None
    oauth: OAuthPlan | None
    has_policies: bool
    policy: PolicyPlan | None
    submitter: SubmitterPlan | None
    steadies_head: bool  # by turning off gRPC's fork handlers, which fail some ray:// sessions
    groups: list[GroupPlan]  # the head, then the workers
    worker_ports: OpenPorts | None  # those of each worker group, even if there is none


def plan_cluster(cluster: Cluster, options: Options) -> Plan:
    """Plan a spec that no render has edited."""
    # No other KubeRay heeds the annotation, so elsewhere it must not turn anything off.
    is_left_to_platform = options.openshift and kinds.names_openshift_ai(cluster.resource)
    if is_left_to_platform:
        options = options._replace(mtls=False, oauth=False, policies=False)
    has_mtls = options.mtls and cluster.own_tls is None
    token = plan_token(cluster, options)
    https = _https(cluster) if gets_https(cluster, options, token, has_mtls) else None
    oauth = _oauth(cluster) if options.oauth else None
    has_policies = options.policies and cluster.policy_obstacle is None
    policy = head_ports = worker_ports = None
    if has_policies:
        policy = plan_policy(cluster, options, bool(https), has_login(cluster, token))
        head_ports, worker_ports = open_ports(cluster, options, has_mtls, bool(https))

    def caller(container: Node) -> Caller:
        own = {entry.name for entry in container["env"]} & auth.VARIABLES
        return Caller(container.name, sorted(own) if token else [])

    groups, is_wired = [], has_mtls or bool(token)
    for pod, group, start in zip(cluster.pods, cluster.groups, cluster.starts, strict=True):
        callers = list(map(caller, cluster.ray_programs(pod))) if is_wired else []
        written = written_hosts(group, start, cluster.owner.namespace) if has_mtls else ()
        hosts = [(key, name) for key, host, _ in written if (name := dns_name(host, key))]
        gid = pod.main_container["securityContext"]["runAsGroup"].value
        has_ours = has_mtls or (oauth and pod is cluster.head)
        identity = (_user(pod, options), gid) if has_ours else None
        ports = head_ports if pod is cluster.head else worker_ports
        groups.append(GroupPlan(callers, hosts, identity, ports))

    names_head = has_mtls or options.proxy
    is_autoscaled = is_wired and cluster.is_autoscaled
    return Plan(
        is_left_to_platform=is_left_to_platform,
        has_mtls=has_mtls,
        head_service=kinds.own_head_service(cluster.resource) if names_head else "",
        # Only with mutual TLS, since ray:// has no other lock.
        client_port=cluster.client_port if has_mtls and options.publishes else None,
        token=token,
        accounts=_accounts(cluster, token),
        autoscaler=caller(cluster.spec["autoscalerOptions"]) if is_autoscaled else None,
        https=https,
        oauth=oauth,
        has_policies=has_policies,
        policy=policy,
        submitter=_submitter(cluster, options, token, has_policies),
        steadies_head=FORK_SUPPORT not in variables(cluster.head.main_container, cluster.index),
        groups=groups,
        worker_ports=worker_ports,
    )


def _accounts(cluster: Cluster, token: TokenPlan | None) -> list[str] | None:
    asks_rbac = cluster.spec["authOptions"]["enableK8sTokenAuth"].value is True
    if not (asks_rbac and token and token.mode == "token" and cluster.names.is_plain_cluster):
        return None
    return sorted(set(map(account_of, cluster.groups)))


def _https(cluster: Cluster) -> HttpsPlan:
    resource, serve = cluster.resource, serve_http_port(cluster.resource)
    service = serve_service(resource) if has_known_serve_service(resource) else ""
    # KubeRay gives its Services these only while the container declares none, and we add one.
    defaults = {
        "gcs-server": cluster.port("port"),
        "dashboard": cluster.dashboard_port,
        "client": cluster.client_port,
        "serve": serve,
    }
    is_needed = service and not cluster.head.main_container["ports"].value
    return HttpsPlan(cluster.dashboard_port, serve, service, defaults if is_needed else {})


def _oauth(cluster: Cluster) -> OAuthPlan:
    named = cluster.head.spec["serviceAccountName"].text
    # KubeRay binds the autoscaler's account once, so a running cluster's new one has no rights.
    binds = cluster.is_autoscaled and cluster.names.is_plain_cluster and not named
    account = named or cluster.head.spec["serviceAccount"].text
    return OAuthPlan(cluster.dashboard_port, account, binds)


def _submitter(
    cluster: Cluster, options: Options, token: TokenPlan | None, has_policies: bool
) -> SubmitterPlan | None:
    job, head = cluster.job, cluster.head
    if not kinds.has_submitter_pod(job):
        return None
    gets_label = has_policies and not kinds.has_named_submitter(cluster.resource)
    has_own_auth = auth.has_own_auth(kinds.submitter_container(job), cluster.index)
    declines = bool(token and token.mode == "disabled" and not has_own_auth)
    if not (has_policies or declines):
        return None
    template = None
    if (gets_label or declines) and not job["submitterPodTemplate"]:
        template = {"user": _user(head, options), "identity": _identity(head, options)}
    return SubmitterPlan(gets_label, declines, template)


def _user(pod: Pod, options: Options) -> int | None:
    """Choose a UID for our containers: the Ray container's, but never root."""
    chosen = run_as(pod, "runAsUser")
    # OpenShift assigns a UID, unless the pod is one of those that may choose.
    return None if options.openshift and not chosen else chosen.value or RAY_UID


def _identity(head: Pod, options: Options) -> Json:
    """Return who the Ray container runs as, since an image may let no other user run Ray.

    The keys are fields of a securityContext, and None leaves one to the image.
    """
    user = run_as(head, "runAsUser").value
    is_assigned = options.openshift and user is None
    if not user and not is_assigned and tag_of_ray_image(head.main_container) is not None:
        user = RAY_UID
    pod = head.spec["securityContext"]
    return {
        "runAsUser": user,
        "runAsNonRoot": bool(user or is_assigned or run_as(head, "runAsNonRoot").value),
        "runAsGroup": run_as(head, "runAsGroup").value,
        "fsGroup": pod["fsGroup"].value,
        "supplementalGroups": pod["supplementalGroups"].value,
    }
