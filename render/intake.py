"""Sort the input: what steps may edit, what passes through, and what is almost right."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache

from render import config, marks
from render.manifests import pods
from render.manifests.callers import CALLER_KINDS
from render.manifests.reader import RENDER_FIRST
from render.manifests.resource import Node, Resource
from render.problems import Place, Problem, Problems, nearest, suggest
from render.shapes import TEXT, choice, require
from render.workspace import Workspace

_KNOWN = {
    "FeatureStore": ("feast.dev/v1", "feast.dev/v1alpha1"),
    **dict.fromkeys(pods.RAY_CLUSTER_SPECS, ("ray.io/v1", "ray.io/v1alpha1")),
    "RayCronJob": ("ray.io/v1",),
    **dict.fromkeys((config.KIND, config.CHECK_KIND), (config.API_VERSION,)),
}
_WORKLOADS = (*(kind for _, kind in pods.WORKLOAD_TEMPLATES), *pods.RAY_CLUSTER_SPECS)
_GOES_ON = {
    marks.TRUST: (*_WORKLOADS, "FeatureStore", "Subscription"),
    marks.FEAST_CLIENT: _WORKLOADS,
    marks.RAY_CLIENT: _WORKLOADS[: len(pods.WORKLOAD_TEMPLATES)],
    marks.REGISTRY_TLS: ("FeatureStore",),
    marks.SERVING_CERT: ("Service",),
    marks.INJECT_CA: CALLER_KINDS,
    marks.WATCH_NAMESPACES: ("Deployment", "StatefulSet"),
}
# Knative has a Service too, and Volcano a Job.
_GROUPS = {kind: group for group, kind in pods.WORKLOAD_TEMPLATES}
_GROUPS |= {"Service": "", "Subscription": "operators.coreos.com"}
_SWITCHES = (marks.SKIP, marks.TRUST, marks.REGISTRY_TLS)
_HELM = r"\{\{-?\s*(\$?\.(Values|Release|Chart)\b|include\s)"
OUTERMOST = "List tls-render.yaml in the outermost overlay only, so that it renders last."


def take_in(resources: Iterable[Resource], work: Workspace) -> None:
    for resource in resources:
        if resource.name and (twin := work.find(*work.key(resource))):
            first = Place(*twin.place()[:2])
            work.problems.error(resource, f"is a duplicate of the one in {first}", "Remove one.")
            continue
        work.add(resource)
        with work.problems.collect():
            if marks.is_rendered(resource):
                work.problems.extend(changes_since_render(resource))
            elif not marks.is_skipped(resource) and _is_spelt_right(resource, work):
                _warn_of_wrapped(resource, work)
                if resource.kind in _KNOWN and "{{" in repr(resource.body):
                    _report_templates(resource.root, work)
                _check_annotations(resource)
                work.inputs.append(resource)


def changes_since_render(resource: Resource) -> Iterator[Problem]:
    """Our own output passes through, but only while what we signed still holds."""
    if old := marks.renamed_from(resource):
        message = f"was rendered as {old} and renamed afterwards, so its certificates are stale"
        yield Problem("error", resource["metadata"].place(), message, OUTERMOST)
    elif marks.requests_digest(resource) != resource.annotations.get(marks.FULFILLED):
        message = f"its {marks.PREFIX} annotations changed after it was rendered"
        yield Problem("error", resource["metadata"]["annotations"].place(), message, OUTERMOST)


@cache
def _meant_kind(kind: str, group: str) -> str | None:
    if (kind := unicodedata.normalize("NFKC", kind).strip()) in _KNOWN:
        return kind
    # Next to Ray's or Feast's group, a looser match is still a likely typo.
    ours = nearest(group, ("ray.io", "feast.dev", marks.GROUP), cutoff=0.8) if group else None
    is_similar = kind[:3].lower() in ("ray", "fea", "tls")
    return nearest(kind, _KNOWN, 0.8 if ours else 0.95) if ours or is_similar else None


def _is_spelt_right(resource: Resource, work: Workspace) -> bool:
    kind = _meant_kind(resource.kind, resource.group)
    escape = f'If it is something else, annotate it {marks.SKIP}: "true".'
    if kind and kind != resource.kind:
        message = "is not a kind that tls-render knows, so it would get no TLS"
        work.problems.error(resource["kind"], message, f"Did you mean {kind}? {escape}")
    elif kind and (given := resource.body["apiVersion"]) not in _KNOWN[kind]:
        message = f"{given} is not a known API version of {kind}, so it would get no TLS"
        work.problems.error(
            resource["apiVersion"], message, f"{suggest(given, _KNOWN[kind])} {escape}"
        )
    elif resource.group == marks.GROUP and not kind and resource.kind != config.MARKER_KIND:
        remedy = suggest(resource.kind, (config.KIND, config.CHECK_KIND))
        work.problems.error(resource["kind"], f"is not a kind of {marks.GROUP}", remedy)
    else:
        return True
    return False


def _warn_of_wrapped(resource: Resource, work: Workspace) -> None:
    """As in an AppWrapper or an OpenShift Template. Kubernetes' own kinds wrap nothing."""
    is_built_in = "." not in resource.group or resource.group.endswith(".k8s.io")
    if resource.kind in _KNOWN or (is_built_in and resource.kind != "Template"):
        return
    for node in _wrapped(resource.root):
        message = f"this {node['kind'].text} is inside another object, where it gets no TLS"
        remedy = f'Render it on its own, or annotate the {resource.kind} {marks.SKIP}: "true".'
        work.problems.warn(node, message, remedy)


def _wrapped(node: Node) -> Iterator[Node]:
    if node["spec"] and node["apiVersion"].text in _KNOWN.get(node["kind"].text, ()):
        yield node
        return
    for child in _children(node):
        yield from _wrapped(child)


def _children(node: Node) -> list[Node]:
    return [*node, *(value for _, value in node.entries())]


def _report_templates(node: Node, work: Workspace) -> None:
    """Those that parse as text. A script or a Vault annotation may mean its braces."""
    if "{{" in node.text and node.path[-1] == "image":
        work.problems.error(node, "holds an unrendered template ({{ }})", RENDER_FIRST)
    elif re.search(_HELM, node.text):
        work.problems.warn(node, "looks like an unrendered template ({{ }})", RENDER_FIRST)
    for child in _children(node):
        _report_templates(child, work)


def _check_annotations(resource: Resource) -> None:
    problems = Problems()
    for key in resource.annotations:
        node = resource.annotation(key)
        if not node or not _is_meant_for_us(key):
            continue
        if key not in marks.REQUESTS:
            problems.error(node, "unknown annotation", suggest(key, marks.REQUESTS))
        elif resource.kind not in (kinds := _GOES_ON.get(key, (resource.kind,))):
            problems.error(node, "does nothing here", f"It goes on: {', '.join(kinds)}.")
        elif key != marks.SKIP and resource.group != _GROUPS.get(resource.kind, resource.group):
            message = f"does nothing on a {resource.kind} of {resource.body['apiVersion']}"
            problems.error(node, message, "Remove it.")
        else:
            with problems.collect():
                require(choice("true false") if key in _SWITCHES else TEXT, node)
    for template in pods.templates_in(resource):
        annotations = template["metadata"]["annotations"]
        for key in annotations.mapping if template.path else ():
            if key in marks.REQUESTS:
                remedy = "Move it to the resource's own metadata.annotations."
                problems.error(annotations[key], "does nothing on a pod template", remedy)
    problems.stop_on_error()


def _is_meant_for_us(key: str) -> bool:
    prefix = key.partition("/")[0].lower()
    return "/" in key and prefix.startswith("tls") and bool(nearest(prefix, [marks.GROUP], 0.8))
