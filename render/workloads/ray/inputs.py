"""What a render reads from a Ray resource in order to decide, as it stands in the output.

Each reader's values change with just those edits that would have changed the result. Their names
and values are a stored format. None may hold a name that kustomize gives a hash suffix later.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from render.context import Context
from render.issuers.base import CERT_MANAGER
from render.managed import wave_of
from render.manifests.fitting import QoS, qos_class, qos_of, run_as
from render.manifests.index import Index
from render.manifests.kinds import HASH_SUFFIX
from render.manifests.resource import Node
from render.workloads.ray import auth, hosts, kinds, policies, wiring
from render.workloads.ray.cluster import Cluster
from render.workloads.ray.images import RAY_UID
from render.workloads.ray.names import CLUSTER_LABEL, SUBMITTER_LABEL
from render.workloads.ray.ports import serve_http_port, target
from render.workloads.ray.services import has_known_serve_service, serve_service
from render.workloads.ray.sidecars import OAUTH_PROXY, SERVE_TLS_NAME, sidecars_in
from render.workloads.ray.submitter import has_submitter_pod, identity_of, submitter_container


class Reading(NamedTuple):
    at: Node
    value: object
    is_harmless: bool = False  # whether the output suits this value, even if it is a new one


Readings = Iterator[Reading]
Reader = Callable[[Cluster, Index], Readings]
INPUTS: dict[str, tuple[str, Reader]] = {}  # by name: what a message calls it, and its reader


def decisive(cluster: Cluster, original: Cluster, has_clients: bool, ctx: Context) -> list[str]:
    """The names of the inputs that this render depended on. `original` is the user's spec."""
    settings, names = ctx.settings, cluster.names
    mtls = wiring.has_mtls(cluster.resource)
    oauth = OAUTH_PROXY in sidecars_in(cluster.head.template)
    https = wiring.has_https(cluster.resource)
    guarded = settings.ray.network_policy and policies.obstacle(cluster) is None
    has_token = auth.mode_of(cluster.head.main_container, ctx.index) == "token"
    no_token = auth.lacks_a_token(original) and not has_token
    is_auto = settings.ray.token_auth == "auto" and not auth.is_declined(original)
    is_too_old = is_auto and auth.has_old_tag(cluster.head.main_container)
    wants_token = bool(settings.ray.token_auth) and not is_too_old
    token = wants_token or has_token or has_clients or https
    own_submitter = cluster.job["submitterPodTemplate"] and not original.job["submitterPodTemplate"]
    is_exposed = ctx.index.find("", "Service", cluster.owner.namespace, names.of("client"))
    depends = {
        "account": oauth,
        "auth": token or no_token,
        "auth-source": wants_token or (no_token and not auth.is_declined(original)),
        "autoscaling": mtls or no_token or has_token or (oauth and names.is_plain_cluster),
        "client-port": is_exposed,
        "dashboard-port": oauth or https,
        "head-service": mtls or settings.proxy,
        "hosts": mtls,
        "image": mtls and not settings.images.create_cert,
        "labels": True,
        "policies": settings.ray.network_policy,
        "ports": guarded,
        "qos": any(pod.sidecars for pod in cluster.pods),
        "serve": https,
        "submission": names.kind.endswith("Job") and (guarded or no_token),
        "submitter": own_submitter,
        "tls": settings.ray.mtls,
        "tls-source": mtls,
        "token": token,
        "token-support": is_auto,
        "token-variables": has_token,
        "user": any(pod.sidecars for pod in cluster.pods),
        "version": not is_too_old,
        "wave": True,
    }
    return [name for name, is_decisive in depends.items() if is_decisive]


def _input(name: str, title: str) -> Callable[[Reader], Reader]:
    def register(reader: Reader) -> Reader:
        INPUTS[name] = title, reader
        return reader

    return register


@_input("account", "the head's ServiceAccount")
def _account(cluster: Cluster, _: Index) -> Readings:
    account = cluster.head.spec["serviceAccountName"]
    yield Reading(account, account.text)


@_input("auth", "Ray's authentication")
def _auth(cluster: Cluster, _: Index) -> Readings:
    mode = cluster.spec["authOptions"]["mode"]
    yield Reading(mode, ["mode", mode.text])
    found = [each for pod in cluster.pods for each in cluster.grpc_containers(pod)]
    if has_submitter_pod(cluster.job):
        found.append(submitter_container(cluster.job))
    for container in found:
        given = {e.name: e["value"].text for e in container["env"]}
        # A token's value stays out of the digest.
        value = [given.get(auth.MODE), sorted(given.keys() & auth.VARIABLES)]
        yield Reading(container["env"], value)


@_input("auth-source", "a source that may hold Ray's token")
def _auth_source(cluster: Cluster, index: Index) -> Readings:
    has_token = cluster.spec["authOptions"]["mode"].text == "token"
    for source in _sources(cluster):
        given = index.variables_from(source)
        is_unknown = given is None and not has_token and auth.may_hold_a_token(source)
        is_harmless = not is_unknown and not (given or {}).keys() & auth.VARIABLES
        yield Reading(source, _source_name(source), is_harmless)


@_input("autoscaling", "autoscaling")
def _autoscaling(cluster: Cluster, _: Index) -> Readings:
    yield Reading(cluster.spec["enableInTreeAutoscaling"], cluster.is_autoscaled)


@_input("client-port", "the ray:// port")
def _client_port(cluster: Cluster, _: Index) -> Readings:
    yield Reading(cluster.groups[0], cluster.client_port)


@_input("dashboard-port", "the dashboard's port")
def _dashboard_port(cluster: Cluster, _: Index) -> Readings:
    yield Reading(cluster.groups[0], cluster.dashboard_port)


@_input("head-service", "the name of the head's Service")
def _head_service(cluster: Cluster, _: Index) -> Readings:
    name = kinds.own_head_service(cluster.resource)
    yield Reading(cluster.groups[0]["headService"], name or f"{cluster.names.name}-head-svc")


@_input("hosts", "a name by which Ray is dialled")
def _hosts(cluster: Cluster, _: Index) -> Readings:
    for group, start in zip(cluster.groups, cluster.starts, strict=True):
        for parameter, host, field in hosts.written_hosts(group, start, cluster.owner.namespace):
            name = hosts.dns_name(host, parameter)
            told = hosts.told_names(cluster.groups[0] if parameter == "address" else group)
            # The names that it was told tell one group from another.
            yield Reading(field, [parameter, name, told], not name or name in told)


@_input("image", "the image, which create-cert shares,")
def _image(cluster: Cluster, _: Index) -> Readings:
    for pod in cluster.pods:
        ray = pod.main_container
        ours = [_image_of(each) for each in pod.our_containers]
        yield Reading(ray["image"], _image_of(ray), _image_of(ray) in ours)


@_input("labels", "what ties the pods to their policies and Services")
def _labels(cluster: Cluster, _: Index) -> Readings:
    yield Reading(cluster.job["clusterSelector"], kinds.selects_existing_cluster(cluster.resource))
    for pod in cluster.pods:
        label = pod.template["metadata"]["labels"][CLUSTER_LABEL]
        yield Reading(label, label.text)


@_input("policies", "whether NetworkPolicies can apply")
def _policies(cluster: Cluster, _: Index) -> Readings:
    field = policies.obstacle(cluster)
    yield Reading(field or cluster.spec, field is None)


@_input("ports", "a port that the NetworkPolicies list")
def _ports(cluster: Cluster, _: Index) -> Readings:
    ports = policies.policy_ports(cluster, mtls=wiring.has_mtls(cluster.resource))
    workers = ports.pop("open_worker_ports")
    yield Reading(cluster.groups[0], ports)
    yield Reading(cluster.spec["workerGroupSpecs"], workers, len(cluster.groups) == 1)


@_input("qos", "the QoS class, which our containers must share,")
def _qos(cluster: Cluster, _: Index) -> Readings:
    for pod in cluster.pods:
        wanted, ours = qos_of(pod), qos_class(pod.our_containers)
        is_kept = wanted in (ours, QoS.BURSTABLE) or not pod.sidecars
        yield Reading(pod.main_container["resources"], [wanted.value, ours.value], is_kept)


@_input("serve", "the port or Service of Serve, which ray.https leads to,")
def _serve(cluster: Cluster, _: Index) -> Readings:
    resource, ports = cluster.resource, cluster.ray_containers()[0]["ports"]
    ours = [target(port) for port in ports if port.name == SERVE_TLS_NAME]
    service = has_known_serve_service(resource) and serve_service(resource)
    yield Reading(cluster.spec, [serve_http_port(resource), service, ours])


@_input("submission", "how the job is submitted")
def _submission(cluster: Cluster, _: Index) -> Readings:
    label = cluster.job["submitterPodTemplate"]["metadata"]["labels"][SUBMITTER_LABEL]
    yield Reading(cluster.job["submissionMode"], has_submitter_pod(cluster.job))
    yield Reading(label, label.text)


@_input("submitter", "the image or user that the submitter copies")
def _submitter(cluster: Cluster, _: Index) -> Readings:
    image, head = cluster.head.main_container["image"], cluster.head
    submitter = submitter_container(cluster.job)
    yield Reading(image, image.text, image.text == submitter["image"].text)
    is_assigned = not submitter["securityContext"]["runAsUser"]
    openshift = is_assigned and submitter["securityContext"]["runAsNonRoot"].value is True
    yield Reading(head.spec, identity_of(head, openshift=openshift))


@_input("tls", "who manages TLS")
def _tls(cluster: Cluster, _: Index) -> Readings:
    enabled, found = cluster.spec["tlsOptions"]["enabled"], cluster.ray_containers()
    in_env = any(e.name == "RAY_USE_TLS" for each in found for e in each["env"])
    yield Reading(enabled, ["tlsOptions", bool(enabled.value)])
    yield Reading(found[0], [in_env, in_env or any(each["envFrom"].value for each in found)])


@_input("tls-source", "a source of RAY_USE_TLS")
def _tls_source(cluster: Cluster, index: Index) -> Readings:
    for source in _sources(cluster):
        if "RAY_USE_TLS" in (index.variables_from(source) or {}):
            yield Reading(source, _source_name(source))


@_input("token", "the token's Secret, or whether Ray's version takes a token,")
def _token(cluster: Cluster, _: Index) -> Readings:
    options = cluster.spec["authOptions"]
    if options["mode"].text == "token":
        yield Reading(
            options, [_unhashed(options["secretName"]), options["enableK8sTokenAuth"].value]
        )
        yield from (Reading(field, None) for field in auth.too_old_for_tokens(cluster))


@_input("token-support", "whether Ray takes a token")
def _token_support(cluster: Cluster, _: Index) -> Readings:
    field, mode = auth.obstacle(cluster), cluster.spec["authOptions"]["mode"]
    yield Reading(field or cluster.spec, [field is None, mode.text])


@_input("token-variables", "which containers are told to use the token")
def _token_variables(cluster: Cluster, _: Index) -> Readings:
    for container in (each for pod in cluster.pods for each in cluster.grpc_containers(pod)):
        yield Reading(container, auth.has_auth_in_env(container))


@_input("user", "the user or group, which our containers share,")
def _user(cluster: Cluster, _: Index) -> Readings:
    for pod in (pod for pod in cluster.pods if pod.sidecars):
        ours = [each["securityContext"] for each in pod.our_containers]
        ids = [[each["runAsUser"].value, each["runAsGroup"].value] for each in ours]
        context, chosen = pod.main_container["securityContext"], run_as(pod, "runAsUser")
        is_set = chosen or any(each["runAsUser"] for each in ours)
        user = (chosen.value or RAY_UID) if is_set else None
        yield Reading(context, [user, context["runAsGroup"].value, ids])


@_input("version", "whether Ray's version needs a token or RAY_AUTH_MODE=disabled")
def _version(cluster: Cluster, _: Index) -> Readings:
    yield Reading(cluster.spec, auth.lacks_a_token(cluster))


@_input("wave", "the sync wave that our objects need")
def _wave(cluster: Cluster, index: Index) -> Readings:
    namespace, names, wave = cluster.owner.namespace, cluster.names, cluster.owner.wave
    made = (
        index.find("", "Secret", namespace, names.ca_secret),
        index.find("", "Secret", namespace, names.token_secret),
        index.find(CERT_MANAGER, "Certificate", namespace, names.ca_secret),
        index.find("networking.k8s.io", "NetworkPolicy", namespace, names.of("head")),
    )
    is_in_step = all(wave_of(each) == wave for each in made if each)
    yield Reading(cluster.resource["metadata"], wave, is_in_step)


def _sources(cluster: Cluster) -> list[Node]:
    return [source for container in cluster.ray_containers() for source in container["envFrom"]]


def _source_name(source: Node) -> list[str]:
    return [_unhashed(source[kind]["name"]) for kind in ("secretRef", "configMapRef")]


def _unhashed(name: Node) -> str:
    return re.sub(f"{HASH_SUFFIX}$", "", name.text)


def _image_of(container: Node) -> list[str]:
    return [container["image"].text, container["imagePullPolicy"].text]
