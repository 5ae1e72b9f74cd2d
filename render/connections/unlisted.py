"""Containers in kinds whose pod templates we don't know, found by their shape."""

from collections.abc import Iterator

from render.connections.catalog import Catalog, Container
from render.connections.labels import Labels
from render.connections.nested import starts_pods
from render.connections.policies import Peer
from render.manifests.resource import Json, Node, Resource

# A mapping with a list under one of these keys is a container, or holds settings for some.
_LISTS = ("env", "envFrom", "command", "args", "arguments", "volumeMounts", "params", "parameters")
_MAPPINGS = ("env", "envVars", "sparkConf")
_NOT_SEARCHED = {"metadata", "status", "patches", "env", "envFrom", "volumes", "volumeMounts"}
_LABELS = (("labels",), ("podLabels",), ("metadata", "labels"), ("podMetadata", "labels"))
# With one of these, a controller gives containers variables that they don't list themselves.
_DEFAULTS = ("stepTemplate", "templateDefaults", "podSpecPatch", "podTemplate")
# Argo CD installs what these describe in some other namespace than theirs.
_ELSEWHERE = ("Application", "ApplicationSet")


def containers_in(
    resource: Resource, catalog: Catalog, never: tuple[str, ...]
) -> Iterator[Container]:
    """Yield whatever has the shape of a container. Its pod lacks the labels in `never`."""
    if not starts_pods(resource) or resource.is_a("argoproj.io", *_ELSEWHERE):
        return
    namespace = catalog.index.namespace_of(resource)
    # Many controllers copy the resource's labels to its pods, and only the cluster knows which.
    copied: Json = dict.fromkeys(resource.labels)
    for node, holders in _shapes(resource.root, ()):
        pod = next((each for each in reversed(holders) if _is_pod_spec(each)), node)
        written = (each.at(*path).mapping for each in holders[1:] for path in _LABELS)
        known = copied | {key: value for labels in written for key, value in labels.items()}
        peer = Peer(namespace, Labels(known, is_partial=True, never=never), pod)
        container = Container(node, pod, catalog, peer)
        container.has_defaults = any(each[key] for each in holders for key in _DEFAULTS)
        # A template for the whole cluster, or a chart, may run in any namespace.
        container.is_guess = resource.kind.startswith(("Cluster", "Helm"))
        yield container


def _shapes(node: Node, above: tuple[Node, ...]) -> Iterator[tuple[Node, tuple[Node, ...]]]:
    """Yield each container under a field, with the mappings that lead to it and itself."""
    if type(node.value) is dict:
        above = (*above, node)
        if _is_container(node.value):
            yield node, above
    fields = (field for key, field in node.entries() if key not in _NOT_SEARCHED)
    for child in (*fields, *node):
        if type(child.value) in (dict, list):
            yield from _shapes(child, above)


def _is_container(fields: Json) -> bool:
    return (
        any(type(fields.get(key)) is list for key in _LISTS)
        or any(type(fields.get(key)) is dict for key in _MAPPINGS)
        or ("image" in fields and type(fields.get("script", fields.get("source"))) is str)
    )


def _is_pod_spec(node: Node) -> bool:
    return bool(node["volumes"] or node["hostAliases"] or node["hostNetwork"])
