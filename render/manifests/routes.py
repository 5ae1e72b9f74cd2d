"""What routes of several kinds have in common, as far as their own fields tell."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from render.manifests.index import Index
from render.manifests.resource import Node, Resource
from render.manifests.shapes import DOMAIN

GATEWAY = "gateway.networking.k8s.io"
ServiceKey = tuple[str, str]  # namespace and name

_PASSTHROUGH = re.compile(r"ssl-passthrough=true|termination=passthrough")


def annotation_lines(resource: Resource) -> str:
    """Return a resource's annotations as lines of key=value, in lower case."""
    return "\n".join(f"{key}={value}" for key, value in resource.annotations.items()).lower()


def is_passthrough(ingress: Resource) -> bool:
    """Say whether an annotation has a route's controller pass TLS through to the backends."""
    return bool(_PASSTHROUGH.search(annotation_lines(ingress)))


def backend_refs(route: Resource) -> Iterator[Node]:
    """Return the backends of a Gateway API route that name a Service."""
    for rule in route["spec"]["rules"]:
        for each in rule["backendRefs"]:
            if each["kind"].text in ("", "Service") and each["group"].text in ("", "core"):
                yield each


def passthrough_hosts(routes: Iterable[Resource], index: Index) -> dict[ServiceKey, set[str]]:
    """Return, by Service, the hosts that a TLSRoute, Route or Ingress passes through to it."""
    found = defaultdict(set)
    for route in routes:
        for backend, host in _passed_through(route):
            if DOMAIN.accepts(host.removeprefix("*.")):
                namespace = backend["namespace"].text or index.namespace_of(route)
                found[namespace, backend.name].add(host)
    return dict(found)


def _passed_through(route: Resource) -> Iterator[tuple[Node, str]]:
    spec = route["spec"]
    if route.is_a(GATEWAY, "TLSRoute"):
        yield from ((each, host.text) for each in backend_refs(route) for host in spec["hostnames"])
    elif route.is_a("route.openshift.io", "Route"):
        if spec["tls"]["termination"].text.lower() == "passthrough":
            backends = spec["to"], *spec["alternateBackends"]
            yield from ((each, spec["host"].text) for each in backends)
    elif route.is_a("networking.k8s.io", "Ingress") and is_passthrough(route):
        for rule in spec["rules"]:
            for path in rule["http"]["paths"]:
                yield path["backend"]["service"], rule["host"].text
