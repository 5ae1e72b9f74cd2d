"""Servers that some other controller starts from a spec or a chart, out of our reach."""

from collections.abc import Collection, Iterator
from typing import Any

from render.connections.model import Endpoint, Security
from render.connections.participant import Participant
from render.manifests.index import Index
from render.manifests.resource import Node, Path, Resource

_NOTE = "it is nested here, so tls-render adds no TLS"
# Their specs are patterns and patches, and start nothing.
_PATTERNS = (
    "kyverno.io",
    "gatekeeper.sh",
    "kustomize.toolkit.fluxcd.io",
    "kustomize.config.k8s.io",
)


def endpoints(index: Index, participants: Collection[Participant]) -> Iterator[Endpoint]:
    """One for each spec or chart of a workload's inside a resource of another kind."""
    own = {kind for part in participants for kind in part.kinds}
    for resource in index:
        if (resource.group, resource.kind) in own or not _may_nest(resource):
            continue
        found = [
            (at, part)
            for at, name in _charts(resource, index)
            for part in participants
            if name in part.charts
        ]
        found = found or [
            (resource.at(path), p) for path, p in _specs(resource.body, (), participants)
        ]
        for at, part in found:
            title = at["kind"].text or part.title
            yield Endpoint(resource, title, None, Security.PLAINTEXT, note=_NOTE, nested_at=at)


def _may_nest(resource: Resource) -> bool:
    is_built_in = "." not in resource.group or resource.group.endswith(".k8s.io")
    is_custom = not is_built_in or resource.group.endswith("x-k8s.io")
    return resource.kind in ("Template", "ConfigMap") or (
        is_custom and not resource.group.endswith(_PATTERNS)
    )


def _specs(
    value: Any, path: Path, participants: Collection[Participant]
) -> Iterator[tuple[Path, Participant]]:
    may_be_one = path and type(value) in (dict, str)
    if part := next((each for each in participants if may_be_one and each.is_spec(value)), None):
        yield path, part
        return
    children = (
        value.items() if type(value) is dict else enumerate(value) if type(value) is list else ()
    )
    for key, child in children:
        if key not in ("annotations", "status", "patches"):
            yield from _specs(child, (*path, key), participants)


def _charts(resource: Resource, index: Index) -> Iterator[tuple[Node, str]]:
    """Each field that names a Helm chart for Flux or Argo CD to install, with the chart's name."""
    spec = resource["spec"]
    if resource.is_a("helm.toolkit.fluxcd.io", "HelmRelease"):
        ref = spec["chartRef"]
        where = ref["namespace"].text or index.namespace_of(resource)
        source = index.find("source.toolkit.fluxcd.io", ref["kind"].text, where, ref.name)
        named = (source["spec"]["chart"] or source["spec"]["url"]) if source else ref["name"]
        at = ref or spec["chart"]["spec"]["chart"]
        yield at, _last_part(named if ref else at)
    elif resource.is_a("argoproj.io", "Application"):
        for each in (spec["source"], *spec["sources"]):
            if not each["plugin"]:
                yield each["chart"], _last_part(each["chart"])


def _last_part(path: Node) -> str:
    return path.text.rstrip("/").rpartition("/")[2]
