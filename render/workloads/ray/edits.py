"""Notice edits to a rendered Ray resource that would have changed what we rendered.

A render records digests of its inputs in an annotation. A later render, or `check`, reads the same
inputs again, and so needs neither the config nor the seed.
"""

import posixpath
from collections.abc import Iterator

from render import annotations, codes
from render.annotations import OUTERMOST
from render.context import Context
from render.manifests.index import Index
from render.manifests.resource import Node, Resource
from render.problems import Problems
from render.workloads.ray import auth, https, kinds, mtls, wiring
from render.workloads.ray.cluster import Cluster, check_ports_are_known, check_spec, cluster_of
from render.workloads.ray.containers import check_ports
from render.workloads.ray.exposure import check_token_is_mounted
from render.workloads.ray.inputs import INPUTS, decisive
from render.workloads.ray.names import CLIENT_LABEL
from render.workloads.ray.sidecars import OAUTH_PROXY, SIDECARS, sidecars_in

_SHARED = "shared"  # the variables and mounts that every container of the user's was given
_RAYS = {*wiring.VARIABLES, wiring.FORK_SUPPORT, *auth.VARIABLES}
_RAYS |= {volume for each in SIDECARS for volume in each.volumes}
_UNDO = "Remove the patch that edits them. spec.templates can change what tls-render adds."
_EDIT_FIRST = f"Make the edit in the base. Or: {OUTERMOST}"


def record(ctx: Context) -> None:
    """Annotate each Ray resource that this render wired."""
    index = ctx.index
    called = {
        (index.namespace_of(client), template["metadata"]["labels"][CLIENT_LABEL].text)
        for client, _ in ctx.requests(annotations.RAY_CLIENT)
        for template in index.pod_templates(client)
    }
    labels = {label for _, label in called}
    for resource, before in ctx.managed.originals.items():
        if not kinds.is_ray(resource) or kinds.selects_existing_cluster(resource):
            continue
        original = cluster_of(before, index)
        wiring.record_wiring(resource, original.pods)
        cluster = cluster_of(resource, index)
        namespace, label = cluster.owner.namespace, cluster.names.client_label
        has_clients = (namespace, label()) in called or label(namespace) in labels
        digests = {
            name: {_digest(each.value) for each in INPUTS[name][1](cluster, index)}
            for name in decisive(cluster, original, has_clients, ctx.for_resource(resource))
        }
        digests[_SHARED] = set(map(_digest, _given_to_all(cluster, original)))
        # Not `auth=...`, which scanners for secrets, ours too, would take for one.
        words = (f"{name}/{','.join(sorted(each))}" for name, each in digests.items())
        resource.annotate({annotations.INPUTS: " ".join(words)})


def report_edits(resource: Resource, index: Index, problems: Problems) -> Cluster | None:
    """Report each such edit to one that is rendered. Returns its cluster, if that can be read."""
    words = resource.annotation(annotations.INPUTS).text.split()
    recorded = {name: set(each.split(",")) for name, _, each in (w.partition("/") for w in words)}
    if annotations.renamed_from(resource) or (
        kinds.selects_existing_cluster(resource) and not recorded
    ):
        return None
    with problems.collect():
        check_spec(resource, index, problems)
        cluster = cluster_of(resource, index)
        _report_wiring(cluster, problems)
        if recorded:  # the first release recorded nothing, and knew fewer clashes
            _report_clashes(cluster, index, problems)
        for at, what in _changes(cluster, recorded, index):
            problems.add(codes.STALE_OUTPUT, at, f"{what} changed after rendering", _EDIT_FIRST)
        return cluster
    return None


def _changes(
    cluster: Cluster, recorded: dict[str, set[str]], index: Index
) -> Iterator[tuple[Node, str]]:
    for name, (title, reader) in INPUTS.items():
        for reading in reader(cluster, index) if name in recorded else ():
            if not reading.is_harmless and _digest(reading.value) not in recorded[name]:
                yield reading.at, title
    shared = recorded.get(_SHARED, set()) - {""}
    for container in _users_containers(cluster) if shared else ():
        if shared - set(map(_digest, _settings_of(container))):
            yield container, "whether it has the CA bundle, proxy or client config of the others"


def _report_wiring(cluster: Cluster, problems: Problems) -> None:
    for group, pod in zip(cluster.groups, cluster.pods, strict=True):
        if not (recorded := wiring.recorded(group)):
            continue
        if edited := [k for k, digest in wiring.wiring(group).items() if digest != recorded.get(k)]:
            message = f"the injected {' and '.join(edited)} were edited after rendering"
            problems.add(codes.STALE_OUTPUT, group["template"], message, _UNDO)
        ray, *others = cluster.grpc_containers(pod)
        for container in others:
            if _variables(container).get("RAY_USE_TLS") != _variables(ray).get("RAY_USE_TLS"):
                message = "calls Ray, but differs from the Ray container in RAY_USE_TLS"
                problems.add(codes.STALE_OUTPUT, container, message, _EDIT_FIRST)
    if wiring.has_mtls(cluster.resource):
        mtls.check_ca_key(cluster, problems)


def _report_clashes(cluster: Cluster, index: Index, problems: Problems) -> None:
    check_ports_are_known(cluster, problems)
    for group in cluster.groups:
        for sidecar in sidecars_in(group["template"]):
            check_ports(sidecar, group, index, problems)
    for container in _users_containers(cluster):
        paths = [posixpath.normpath(each["mountPath"].text) for each in container["volumeMounts"]]
        for number, mount in enumerate(container["volumeMounts"]):
            if paths[number] in paths[:number]:
                message = f"is a second mount at {paths[number]}"
                problems.add(codes.CLASH, mount, message, "Mount it elsewhere.")
    if OAUTH_PROXY in sidecars_in(cluster.head.template):
        check_token_is_mounted(cluster.head, problems)
    if wiring.has_https(cluster.resource):
        https.check(cluster, index, problems)


def _given_to_all(cluster: Cluster, original: Cluster) -> set[tuple[str, str]]:
    """By the steps after Ray's. A container that is added later would have got them too."""
    now, before = (list(map(_settings_of, _users_containers(c))) for c in (cluster, original))
    return set.intersection(*now) - set.intersection(*before)


def _users_containers(cluster: Cluster) -> list[Node]:
    return [container for pod in cluster.pods for container in pod.users_containers]


def _settings_of(container: Node) -> set[tuple[str, str]]:
    """Its variables and mounts, but for Ray's own and those that Flux may fill in."""
    mounts = [(each.name, each["mountPath"].text) for each in container["volumeMounts"]]
    found = [*_variables(container).items(), *mounts]
    return {each for each in found if each[0] not in _RAYS and "${" not in each[1]}


def _variables(container: Node) -> dict[str, str]:
    return {entry.name: entry["value"].text for entry in container["env"]}


def _digest(value: object) -> str:
    return annotations.digest(wiring.canonical(value))[:6]
