"""The specs that KubeRay refuses, as far as they concern TLS, tokens, policies, Services or Redis.

The API server takes most of them, so the sync succeeds and no pod ever starts.
"""

from collections.abc import Iterator
from typing import NamedTuple

from render import codes
from render.codes import Code
from render.manifests.resource import Node, Resource
from render.problems import Problems
from render.workloads.ray.spec import auth, kinds
from render.workloads.ray.spec.images import parse_version

_KUBERNETES_TOKENS_SINCE = (2, 55)
_TLS_VARIABLES = ("RAY_USE_TLS", "RAY_TLS_SERVER_CERT", "RAY_TLS_SERVER_KEY", "RAY_TLS_CA_CERT")
_TLS_VOLUME, _TLS_FOLDER = "ray-tls", "/etc/ray/tls"  # where KubeRay mounts its certificates
_IDLE_RULES = {"DenyAllEgress": "ingressRules", "DenyAllIngress": "egressRules"}  # by mode
_REDIS_VARIABLES = {"RAY_REDIS_ADDRESS": "redisAddress", "REDIS_PASSWORD": "redisPassword"}


class _Refusal(NamedTuple):
    at: Node
    reason: str  # follows "KubeRay refuses"
    remedy: str = "Remove one of the two."
    code: Code = codes.CONFLICTING_SETTINGS


def report_refusals(resource: Resource, problems: Problems) -> None:
    """Report each field for which KubeRay would refuse a resource as it stands."""
    found = list(_of_job(resource))
    if spec := kinds.cluster_spec(resource):
        found += _of_old_api(spec) if resource.version == "v1alpha1" else _of_cluster(spec)
        if resource.kind == "RayService" and kinds.own_head_service(resource):
            at = spec.at("headGroupSpec", "headService", "metadata", "name")
            remedy = f"Remove it. The head's Service is {resource.name}-head-svc."
            found.append(_Refusal(at, "this name in a RayService", remedy, codes.INVALID_FIELD))
    for at, reason, remedy, code in found:
        problems.add(code, at, f"KubeRay refuses {reason}", remedy, severity="error")


def _of_cluster(spec: Node) -> Iterator[_Refusal]:
    for check in (_of_token, _of_kubernetes_token, _of_tls, _of_policy, _of_redis):
        yield from check(spec)


def _of_old_api(spec: Node) -> Iterator[_Refusal]:
    """Yield the fields that we would rely on, and that the API server drops or refuses."""
    options = spec["authOptions"]
    # With a Secret of the user's, our variables give Ray its token all the same.
    needs_token = options["mode"].text == "token" and not options["secretName"]
    relied_on = {
        "authOptions": needs_token,
        "tlsOptions": spec["tlsOptions"]["enabled"].value,
        "networkPolicy": spec["networkPolicy"],
    }
    for key in (key for key, is_set in relied_on.items() if is_set):
        reason = "or ignores this field under ray.io/v1alpha1"
        yield _Refusal(spec[key], reason, "Use ray.io/v1.", codes.INVALID_FIELD)


def _of_token(spec: Node) -> Iterator[_Refusal]:
    mode, version = spec["authOptions"]["mode"], spec["rayVersion"]
    if mode and mode.text not in ("token", "disabled") and not _is_placeholder(mode):
        yield _Refusal(mode, "this mode", "Write token or disabled.", codes.INVALID_FIELD)
    if mode.text == "token" and _is_before(version, auth.TOKENS_SINCE):
        remedy = f"{auth.how_to_upgrade(spec.resource)} Or remove authOptions."
        reason = "a token unless rayVersion is 2.52.0 or later"
        yield _Refusal(version, reason, remedy, codes.WRONG_VERSION)


def _of_kubernetes_token(spec: Node) -> Iterator[_Refusal]:
    options, kind = spec["authOptions"], spec.resource.kind
    if (enabled := options["enableK8sTokenAuth"]).value is not True:
        return
    if kind != "RayCluster":
        remedy = "Remove it, and the cluster gets a token of its own."
        yield _Refusal(enabled, f"Kubernetes' tokens in a {kind}", remedy, codes.INVALID_FIELD)
        return
    if options["mode"].text != "token" and not _is_placeholder(options["mode"]):
        remedy = "Set authOptions.mode: token, or remove this."
        yield _Refusal(enabled, "Kubernetes' tokens unless the mode is token", remedy)
    elif _is_before(spec["rayVersion"], _KUBERNETES_TOKENS_SINCE):
        reason = "Kubernetes' tokens unless rayVersion is 2.55.0 or later"
        remedy = f"{auth.how_to_upgrade(spec.resource, _KUBERNETES_TOKENS_SINCE)} Or remove this."
        yield _Refusal(enabled, reason, remedy, codes.WRONG_VERSION)
    if options["secretName"].text:
        yield _Refusal(options["secretName"], "this beside enableK8sTokenAuth")


def _of_tls(spec: Node) -> Iterator[_Refusal]:
    if spec["tlsOptions"]["enabled"].value is not True:
        return
    containers = map(kinds.main_container, kinds.ray_groups(spec.resource))
    for container in (*containers, spec["autoscalerOptions"]):
        for entry in container["env"]:
            if entry.name in _TLS_VARIABLES:
                yield _Refusal(entry, f"{entry.name} beside tlsOptions")
        for mount in container["volumeMounts"]:
            if mount.name == _TLS_VOLUME or mount["mountPath"].text == _TLS_FOLDER:
                yield _Refusal(mount, "this mount beside tlsOptions", "Rename or move it.")


def _of_policy(spec: Node) -> Iterator[_Refusal]:
    policy = spec["networkPolicy"]
    if key := _IDLE_RULES.get(mode := policy["mode"].text):
        for holder in (policy["head"], policy["worker"], *policy["workerGroups"]):
            if holder[key].value:
                yield _Refusal(holder[key], f"these under {mode}", "Remove them, or use DenyAll.")


def _of_redis(spec: Node) -> Iterator[_Refusal]:
    if not spec["gcsFaultToleranceOptions"]:
        return
    resource, reason = spec.resource, "this beside gcsFaultToleranceOptions"
    for entry in kinds.head_container(resource)["env"]:
        if field := _REDIS_VARIABLES.get(entry.name):
            yield _Refusal(entry, reason, f"Move it to gcsFaultToleranceOptions.{field}.")
    if (password := spec.at("headGroupSpec", "rayStartParams", "redis-password")).text:
        yield _Refusal(password, reason, "Move it to gcsFaultToleranceOptions.redisPassword.")
    # A RayCronJob's annotations reach no cluster.
    if (old := resource.annotation("ray.io/ft-enabled")).text and resource.kind != "RayCronJob":
        yield _Refusal(old, reason, "Remove it.")


def _of_job(resource: Resource) -> Iterator[_Refusal]:
    job = kinds.job_spec(resource)
    is_selecting, selector = kinds.selects_existing_cluster(resource), job["clusterSelector"]
    if is_selecting and not kinds.selected_cluster(resource).value:
        remedy = "Write {ray.io/cluster: NAME}."
        yield _Refusal(selector, "a selector that names no cluster", remedy, codes.MISSING_FIELD)
    if resource.kind.endswith("Job") and job["submissionMode"].text == "SidecarMode":
        fields = [job["submitterPodTemplate"], *([selector] if is_selecting else [])]
        for field in filter(None, fields):
            yield _Refusal(field, "this in SidecarMode", "Remove it, or use K8sJobMode.")


def _is_before(version: Node, wanted: tuple[int, int]) -> bool:
    """Say whether a version is too old, missing or no version at all."""
    return not _is_placeholder(version) and (parse_version(version.text.strip()) or (0, 0)) < wanted


def _is_placeholder(field: Node) -> bool:
    """Say whether a later step, such as Flux's, is to fill the field in."""
    return "$" in field.text
