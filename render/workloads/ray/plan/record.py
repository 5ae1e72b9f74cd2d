"""Record a Ray resource's plan in the output, and notice later edits that would have changed it.

The record says what we added and under which options. So a later render, or `check`, can take our
additions out and plan the user's spec again, with neither the config nor the seed.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from render import annotations, codes
from render.annotations import OUTERMOST
from render.manifests.containers import Ref, volumes_of
from render.manifests.fitting import qos_of
from render.manifests.index import Index
from render.manifests.kinds import HASH_SUFFIX
from render.manifests.pods import secret_references
from render.manifests.resource import Node, Path, Resource
from render.problems import Problems
from render.workloads.ray.plan.additions import Scope, added_paths, path_id, take_apart
from render.workloads.ray.plan.cluster import Plan, plan_cluster
from render.workloads.ray.plan.options import Options
from render.workloads.ray.spec import auth, kinds
from render.workloads.ray.spec.cluster import Cluster, read_cluster, variables

EDIT_FIRST = f"Make the edit in the base. Or: {OUTERMOST}"
_UNDO = "Remove the patch that edits it. spec.templates can change what tls-render adds."
# Raise this whenever the same spec gets another plan. A record in another format is not judged.
_FORMAT = "1"
# Overlays rightly swap images and size containers, and the API server fills in defaults.
_WHAT_RUNS = ("name", "command", "args", "env", "envFrom", "volumeMounts", "securityContext")
_HASHED_NAME = re.compile(f'{HASH_SUFFIX}"')  # kustomize renames a Secret after we have run
_TITLES = {  # what a message calls each field of a plan
    "is_left_to_platform": "whether OpenShift AI secures the cluster",
    "has_mtls": "who manages TLS",
    "head_service": "the name of the head's Service",
    "client_port": "the published ray:// port",
    "token": "Ray's authentication",
    "accounts": "a ServiceAccount that RBAC must admit",
    "autoscaler": "autoscaling",
    "https": "whether ray.https applies, or a port or Service that it leads to,",
    "oauth": "the dashboard's port or the head's ServiceAccount",
    "has_policies": "whether NetworkPolicies can apply",
    "policy": "what the head's NetworkPolicy must admit",
    "submitter": "how the job is submitted",
    "steadies_head": "whether the head sets GRPC_ENABLE_FORK_SUPPORT",
    "callers": "which containers call Ray, or how they authenticate,",
    "hosts": "a name by which Ray is dialled",
    "run_as": "the user or group, which our containers share,",
    "open_ports": "a port that the NetworkPolicies list",
}
_BY_VERSION = ("token", "policy", "submitter")  # the decisions that rest on the version of Ray
Record = dict[str, set[str]]  # digests and names, by what they are of


class _Part(NamedTuple):
    """One entry of a record, as the resource has it now."""

    name: str
    digest: str  # empty for a part that the resource does not get, which goes unrecorded
    scope: Scope
    title: str = ""  # unless this is the digest of the scope's additions
    has_placeholder: bool = False  # whether it rests on a `${VARIABLE}` that Flux is to fill in


def record_plan(resource: Resource, original: Resource, options: Options, index: Index) -> None:
    """Annotate a resource once every step has edited it. `original` is the user's spec."""
    added = set(added_paths(original["spec"].value, resource["spec"].value))
    users, scopes = take_apart(resource["spec"], added)
    additions = (each for scope in scopes for each in scope.additions)
    record: Record = defaultdict(set)
    record["format"] = {_FORMAT}
    cluster = _as_written(resource, users, index)
    plan = plan_cluster(cluster, options)
    # Where `auto` found no HTTPS, output stays sound if a later edit would have allowed it.
    options = options._replace(https=bool(plan.https))
    record["options"] = {name for name, is_on in options._asdict().items() if is_on}
    record["added"] = added
    # Flux fills these in after the render, so their values are not ours to hold.
    record["open"] = {path_id(s) for s, value in additions if _has_placeholder(_content(value))}
    if held := [ref for _, ref in _sources(cluster) if _is_held(ref, index)]:
        alone = read_cluster(cluster.resource, Index(None, index.pods, []))
        if plan_cluster(alone, options) != plan:
            record["read"] = set(map(_source_id, held))
    for part in _parts(cluster, plan, scopes, record["open"]):
        record[part.name] |= {part.digest} - {""}
        if part.has_placeholder:
            record["open"].add(part.name)
    copied = [(image_of(pod.main_container), qos_of(pod)) for pod in cluster.pods]
    record["copied"] = set(map(_digest, [*chain(*copied), cluster.owner.wave]))
    # Not `token=...`, which scanners for secrets, ours too, would take for one.
    words = (f"{name}/{','.join(sorted(values))}" for name, values in record.items() if values)
    resource.annotate({annotations.PLAN: " ".join(words)})


def read_record(resource: Resource) -> Record | None:
    """Return a resource's record, unless it has none that this release can judge."""
    words = (word.partition("/") for word in resource.annotation(annotations.PLAN).text.split())
    record = defaultdict(set, {name: set(values.split(",")) for name, _, values in words})
    return record if record["format"] == {_FORMAT} else None


def image_of(container: Node) -> tuple[str, str]:
    """Return a container's image and its pull policy."""
    return container["image"].text, container["imagePullPolicy"].text


def was_copied(value: object, record: Record) -> bool:
    """Say whether the render saw this image, QoS class or sync wave, and gave it to our parts."""
    return _digest(value) in record["copied"]


def options_in(record: Record) -> Options:
    """Return the options that the resource was rendered under."""
    return Options(*(name in record["options"] for name in Options._fields))


def lost_source(cluster: Cluster, record: Record) -> tuple[Node, Ref] | None:
    """Return a Secret or ConfigMap that the plan was read from, if the input now lacks one."""
    found = _sources(cluster) if record["read"] else ()
    read = (each for each in found if _source_id(each[1]) in record["read"])
    return next((each for each in read if not _is_held(each[1], cluster.index)), None)


def report_changes(resource: Resource, record: Record, index: Index, problems: Problems) -> Plan:
    """Report each edit of our additions, or of the spec's plan. Return the plan as it is now."""
    users, scopes = take_apart(resource["spec"], record["added"])
    cluster = _as_written(resource, users, index)
    plan, edited = plan_cluster(cluster, options_in(record)), list[Path]()
    can_plan = not lost_source(cluster, record)
    has_tokens = not auth.has_old_tag(cluster.head.main_container)
    for part in _parts(cluster, plan, scopes, record["open"]):
        if part.title and not can_plan:
            continue
        is_filled_in = part.name in record["open"] and part.title and not part.has_placeholder
        if is_filled_in and (has_tokens or part.name not in _BY_VERSION):
            continue
        is_told = any(part.scope.at.path[: len(each)] == each for each in edited)
        if is_told or part.digest in (record[part.name] or {""}):
            continue
        is_of_spec = part.title and not part.scope.steps
        at = resource.at((_field_of(part.name, cluster) if is_of_spec else part.scope.at).path)
        if part.title:
            message = f"{part.title} changed after rendering"
            problems.add(codes.STALE_OUTPUT, at, message, EDIT_FIRST)
        elif part.scope.steps[-1:] == ("*",) and not part.scope.additions:
            if any(plan.groups[-1]):
                message = "was added after rendering, so it lacks what the other groups got"
                problems.add(codes.STALE_OUTPUT, at, message, EDIT_FIRST)
            edited.append(at.path)
        elif record[part.name]:
            message = "what tls-render added here was edited after rendering"
            problems.add(codes.STALE_OUTPUT, at, message, _UNDO)
            edited.append(at.path)
        elif _shared_variables(scopes) - variables(at, index).keys():
            message = "was added after rendering, so it lacks the CA bundle, proxy or client config"
            problems.add(codes.STALE_OUTPUT, at, message, EDIT_FIRST)
    return plan


def _as_written(resource: Resource, spec: Any, index: Index) -> Cluster:
    written = Resource(resource.body | {"spec": spec}, resource.origin)
    job = kinds.job_spec(written)
    if not job["submitterPodTemplate"]["spec"]["containers"]:  # so the template is ours
        job.mapping.pop("submitterPodTemplate", None)
    return read_cluster(written, index)


def _sources(cluster: Cluster) -> Iterator[tuple[Node, Ref]]:
    """Yield the Secrets and ConfigMaps that may give the cluster's pods a variable or a script."""
    namespace = cluster.owner.namespace
    for pod in kinds.ray_pods(cluster.resource):
        for container in pod.users_containers:
            for at in secret_references(container):
                yield at, Ref("Secret", namespace, at.name)
            fields = [source["configMapRef"] for source in container["envFrom"]]
            fields += [entry["valueFrom"]["configMapKeyRef"] for entry in container["env"]]
            yield from ((at, Ref("ConfigMap", namespace, at.name)) for at in fields)
        for volume in volumes_of(pod.spec, cluster.index).values():
            yield from ((at, ref) for ref, at in volume.sources if ref.kind == "ConfigMap")


def _is_held(ref: Ref, index: Index) -> bool:
    return bool(index.find_generated(ref.kind, ref.namespace, ref.name))


def _source_id(ref: Ref) -> str:
    return _digest([ref.kind, ref.name])


def _parts(cluster: Cluster, plan: Plan, scopes: list[Scope], unheld: set[str]) -> Iterator[_Part]:
    """Yield the digest of each scope's additions, and of each decision that was made for it."""
    groups = {at.path: each for at, each in zip(cluster.groups, plan.groups, strict=True)}
    version = cluster.spec["rayVersion"].text, cluster.head.main_container["image"].text
    for scope in scopes:
        content = [(s, path_id(s) in unheld or _content(value)) for s, value in scope.additions]
        digest = _digest(sorted(content, key=lambda each: each[0]))
        yield _Part(path_id(scope.steps), digest, scope)
        if not scope.steps:
            decisions = plan._asdict()
            del decisions["groups"], decisions["worker_ports"]  # judged group by group
            for name, value in decisions.items():
                decided = _digest(value) if value else ""
                is_open = _has_placeholder([value, name in _BY_VERSION and version])
                yield _Part(name, decided, scope, _TITLES[name], is_open)
        elif group := groups.get(scope.at.path):
            for name, value in group._asdict().items():
                # With the additions, so that one group can't pass with another's plan.
                yield _Part(name, _digest([digest, value]), scope, _TITLES[name])


def _field_of(decision: str, cluster: Cluster) -> Node:
    """Return the field that most likely changed a decision."""
    spec, head = cluster.spec, cluster.groups[0]
    fields = {
        "is_left_to_platform": cluster.resource.annotation(kinds.OPENSHIFT_AI),
        "has_mtls": cluster.own_tls,
        "head_service": head["headService"],
        "token": auth.obstacle(cluster) or spec["authOptions"],
        "autoscaler": spec["enableInTreeAutoscaling"],
        "has_policies": cluster.policy_obstacle,
        "submitter": cluster.job,
    }
    return fields.get(decision, head) or spec


def _shared_variables(scopes: list[Scope]) -> set[str]:
    """Return the variables that steps after Ray's gave the head, and give every container."""
    additions = (steps for each in scopes for steps, _ in each.additions)
    names = (steps[-1] for steps in additions if "headGroupSpec" in steps and steps[-2] == "env")
    return {name for name in names if not name.startswith(("RAY_", "GRPC_ENABLE_FORK"))}


def _has_placeholder(value: object) -> bool:
    return "${" in repr(value)


def _content(value: Any) -> Any:
    """Return the part of an addition that nothing but an edit changes."""
    if type(value) is not dict:
        return value
    is_container = "image" in value
    return [value.get(key) for key in _WHAT_RUNS] if is_container else value | {"protocol": None}


def _digest(value: object) -> str:
    return annotations.digest(_HASHED_NAME.sub('"', json.dumps(value, sort_keys=True)))[:6]
