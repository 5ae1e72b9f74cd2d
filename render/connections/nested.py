"""Servers that some other controller starts from a spec or a chart, out of our reach."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Protocol

from render import annotations
from render.connections.model import Endpoint, Security
from render.manifests.index import Index
from render.manifests.resource import Node, Path, Resource

_NOTE = "it is nested here, so tls-render adds no TLS"
_STAMP = re.compile("|".join(map(re.escape, (annotations.RENDERED_FOR, annotations.SIDECARS))))
# The suffix alone does not tell: Spark's and Flink's operators have groups under k8s.io too.
_KUBERNETES_GROUP = re.compile(
    r"(?:.+\.)?(?:admissionregistration|apiextensions|apiregistration|apiserver|authentication"
    r"|authorization|autoscaling|certificates|config|coordination|discovery|events|networking"
    r"|node|resource|scheduling|storage)\.k8s\.io"
)
# The specs of these groups are patterns and patches, and start nothing.
_PATTERNS = ("kyverno.io", "gatekeeper.sh", "kustomize.toolkit.fluxcd.io")


class Nestable(Protocol):
    """What the search needs to know of a workload."""

    title: str
    kinds: Mapping[tuple[str, str], tuple[str, ...]]
    charts: tuple[str, ...]
    holds_more_than_pods: bool

    def is_spec(self, value: dict[str, Any] | str) -> bool:
        """Say whether a mapping or text inside another kind is a spec for its operator."""


def endpoints(index: Index, models: Collection[Nestable]) -> Iterator[Endpoint]:
    """Yield an endpoint for each of a workload's specs or charts inside another kind."""
    own = {kind for model in models if not model.holds_more_than_pods for kind in model.kinds}
    for resource in index:
        if (resource.group, resource.kind) in own or not (
            starts_pods(resource) or resource.kind == "ConfigMap"
        ):
            continue
        found = [
            (at, model)
            for at, name in _charts(resource, index)
            for model in models
            if name in model.charts
        ]
        found = found or [(resource.at(path), p) for path, p in _specs(resource.body, (), models)]
        for at, model in found:
            title = at["kind"].text or model.title
            yield Endpoint(resource, title, None, Security.PLAINTEXT, note=_NOTE, nested_at=at)


def starts_pods(resource: Resource) -> bool:
    """Say whether a controller may start pods from this resource, for all that we know of it."""
    is_custom = "." in resource.group and not _KUBERNETES_GROUP.fullmatch(resource.group)
    return resource.kind in ("Template", "ReplicationController") or (
        is_custom and not resource.group.endswith(_PATTERNS)
    )


def _is_wired(spec: Any) -> bool:
    """Say whether a spec is our own output, which was put here after it was rendered."""
    return bool(_STAMP.search(spec if type(spec) is str else json.dumps(spec)))


def _specs(value: Any, path: Path, models: Collection[Nestable]) -> Iterator[tuple[Path, Nestable]]:
    may_be_one = path and type(value) in (dict, str)
    if model := next((each for each in models if may_be_one and each.is_spec(value)), None):
        parts = re.split(r"(?m)^---", value) if type(value) is str else [value]
        if not all(_is_wired(each) for each in parts if model.is_spec(each)):
            yield path, model
        return
    children = (
        value.items() if type(value) is dict else enumerate(value) if type(value) is list else ()
    )
    for key, child in children:
        if key not in ("annotations", "status", "patches"):
            yield from _specs(child, (*path, key), models)


def _charts(resource: Resource, index: Index) -> Iterator[tuple[Node, str]]:
    """Yield each field that names a chart for Flux or Argo CD to install, with that name."""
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
