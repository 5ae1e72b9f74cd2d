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
_DEFAULTS = ("stepTemplate", "templateDefaults", "podSpecPatch", "podTemplate", "runtimeRef")
_HELM_VALUES = ("values", "valuesObject", "parameters")


def containers_in(
    resource: Resource, catalog: Catalog, never: tuple[str, ...]
) -> Iterator[Container]:
    """Yield whatever has the shape of a container. Its pod lacks the labels in `never`."""
    if installs_chart(resource):
        yield _of_chart(resource, catalog, never)
        return
    if not starts_pods(resource):
        return
    namespace = catalog.index.namespace_of(resource)
    # A TrainJob's pods come from a runtime, which may be annotated as a client.
    runtime = resource["spec"]["runtimeRef"]
    if runtime and catalog.find(resource.group, runtime["kind"].text, namespace, runtime.name):
        never = ()
    # Many controllers copy the resource's labels to its pods, and only the cluster knows which.
    copied: Json = dict.fromkeys(resource.labels)
    for node, holders in _shapes(resource.root, ()):
        pod = next((each for each in reversed(holders) if _is_pod_spec(each)), node)
        written = (each.at(*path).mapping for each in holders[1:] for path in _LABELS)
        known = copied | {key: value for labels in written for key, value in labels.items()}
        peer = Peer(namespace, Labels(known, is_partial=True, never=never), pod)
        container = Container(node, pod, catalog, peer)
        container.settings = [node["http"]["url"]]
        container.has_defaults = any(each[key] for each in holders for key in _DEFAULTS)
        # A template for the whole cluster, or a chart, may run in any namespace.
        container.is_guess = resource.kind.startswith(("Cluster", "Helm")) or bool(runtime)
        yield container


def installs_chart(resource: Resource) -> bool:
    """Say whether a resource has Argo CD or Flux install something that the input lacks."""
    is_for_argo = resource.is_a("argoproj.io", "Application", "ApplicationSet")
    return is_for_argo or resource.is_a("helm.toolkit.fluxcd.io", "HelmRelease")


def _of_chart(resource: Resource, catalog: Catalog, never: tuple[str, ...]) -> Container:
    """Return one container that stands for all those which may read a chart's values."""
    spec = resource["spec"]["template"]["spec"] or resource["spec"]
    target = spec["destination"]["namespace"] or spec["targetNamespace"]
    namespace = target.text or catalog.index.namespace_of(resource)
    peer = Peer(None if "{{" in namespace else namespace, Labels({}, is_partial=True, never=never))
    container = Container(spec, spec, catalog, peer)
    container.has_defaults = container.is_guess = True
    sources = (spec["source"], *spec["sources"])
    container.settings = [spec["values"], *(e["helm"][k] for e in sources for k in _HELM_VALUES)]
    return container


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
        or (type(fields.get("http")) is dict and "url" in fields["http"])  # as in an Argo Workflow
    )


def _is_pod_spec(node: Node) -> bool:
    return bool(node["volumes"] or node["hostAliases"] or node["hostNetwork"])
