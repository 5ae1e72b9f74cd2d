"""What Gateway API asks of a route: a listener that takes it, a grant, and a policy for TLS."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from render import codes
from render.connections.labels import Answer, all_of, any_of
from render.connections.model import Finding
from render.connections.policies import labels_of_namespace
from render.manifests.index import Index
from render.manifests.resource import Node, Resource
from render.manifests.routes import GATEWAY

_PROTOCOLS = {
    "HTTPRoute": ("HTTP", "HTTPS"),
    "GRPCRoute": ("HTTP", "HTTPS"),
    "TLSRoute": ("TLS",),
    "TCPRoute": ("TCP", "TLS"),
}
_CORE_PROTOCOLS = ("HTTP", "HTTPS", "TLS", "TCP", "UDP")


class BackendTLS:
    """The BackendTLSPolicies of an index."""

    def __init__(self, index: Index) -> None:
        self._by_target = {
            (index.namespace_of(policy), target.name, target["sectionName"].text): policy
            for policy in index.of_kind(GATEWAY, "BackendTLSPolicy")
            for target in (*policy["spec"]["targetRefs"], policy["spec"]["targetRef"])
        }

    def validation(self, namespace: str, service: str, port_name: str) -> Node | None:
        """Return the `validation` of the policy for this port, or else for the whole Service."""
        found = (self._by_target.get((namespace, service, each)) for each in (port_name, ""))
        return next((policy["spec"]["validation"] for policy in found if policy), None)


class ReferenceGrants:
    """The ReferenceGrants of an index, as far as they are about Services."""

    def __init__(self, index: Index) -> None:
        self._index = index
        # The Services, or "" for all, by their namespace and a route's kind and namespace.
        self._granted: dict[tuple[str, str, str], list[set[str]]] = defaultdict(list)
        for grant in index.of_kind(GATEWAY, "ReferenceGrant"):
            names = {each.name for each in grant["spec"]["to"] if each["kind"].text == "Service"}
            for source in (each for each in grant["spec"]["from"] if each["group"].text == GATEWAY):
                key = index.namespace_of(grant), source["kind"].text, source["namespace"].text
                self._granted[key].append(names)

    def missing_for(self, backend: Node) -> Iterator[Finding]:
        """Yield a finding if a backend in another namespace has no grant. Another app may."""
        route, namespace = backend.resource, backend["namespace"].text
        own = self._index.namespace_of(route)
        granted = self._granted.get((namespace, route.kind, own), ())
        if own and namespace not in ("", own) and not any(e & {"", backend.name} for e in granted):
            message = (
                f"leads to namespace {namespace}, where no ReferenceGrant of the input lets it"
            )
            remedy = (
                f"Add a ReferenceGrant to {namespace}, from {route.kind}s of {own} "
                f"to Service {backend.name}."
            )
            yield Finding(codes.ROUTE_REFUSED, message, remedy, is_certain=False)


def refusals(route: Resource, index: Index) -> list[Finding]:
    """Return a finding for each Gateway of the input that has no listener for a route."""
    parents, found = list(route["spec"]["parentRefs"]), []
    for parent in (each for each in parents if each["kind"].text in ("", "Gateway")):
        namespace = parent["namespace"].text or index.namespace_of(route)
        gateway = index.find(GATEWAY, "Gateway", namespace, parent.name)
        if gateway and (refusal := _refusal(route, parent, gateway, index)):
            found.append(refusal)
    # Callers may come through another of its Gateways.
    return [each._replace(is_certain=len(found) == len(parents)) for each in found]


def _refusal(route: Resource, parent: Node, gateway: Resource, index: Index) -> Finding | None:
    """Narrow a Gateway's listeners down, and name the first condition that leaves none."""
    namespace, kind = index.namespace_of(route), route.kind
    hosts = [each.text for each in route["spec"]["hostnames"]]
    conditions: tuple[tuple[Callable[[Node], Answer], str, str], ...] = (
        (
            lambda listener: _is_named(listener, parent),
            "has the sectionName and port of the parentRef",
            "Name one of its listeners, or leave those fields out.",
        ),
        (
            lambda listener: _takes_kind(listener, kind),
            f"takes a {kind}",
            f"Give it a {_PROTOCOLS[kind][0]} listener whose allowedRoutes.kinds include {kind}.",
        ),
        (
            lambda listener: _takes_namespace(listener, namespace, index),
            f"takes routes from namespace {namespace}",
            "Set allowedRoutes.namespaces on the listener: by default it takes only its own.",
        ),
        (
            lambda listener: _takes_host(listener["hostname"].text, hosts),
            "has a hostname that fits the route's",
            "Change the listener's hostname, or the route's hostnames.",
        ),
    )
    listeners = list(gateway["spec"]["listeners"])
    for is_met, condition, remedy in conditions:
        if not (listeners := [each for each in listeners if is_met(each) is not False]):
            message = f"is not attached: no listener of {gateway} {condition}"
            return Finding(codes.ROUTE_REFUSED, message, remedy)
    return None


def _is_named(listener: Node, parent: Node) -> bool:
    is_section = parent["sectionName"].text in ("", listener.name)
    return is_section and parent["port"].value in (None, listener["port"].value)


def _takes_kind(listener: Node, kind: str) -> Answer:
    protocol, kinds = listener["protocol"].text, listener["allowedRoutes"]["kinds"]
    fits = protocol in _PROTOCOLS[kind] if protocol in _CORE_PROTOCOLS else None
    return all_of([fits, not kinds.value or any_of(each["kind"].text == kind for each in kinds)])


def _takes_namespace(listener: Node, namespace: str, index: Index) -> Answer:
    allowed, own = listener["allowedRoutes"]["namespaces"], index.namespace_of(listener.resource)
    match allowed["from"].text or "Same":
        case "Same":
            return own == namespace if own and namespace else None
        case "Selector":
            return labels_of_namespace(namespace, index).match(allowed["selector"])
    return True


def _takes_host(own: str, hosts: list[str]) -> bool:
    def covers(pattern: str, host: str) -> bool:
        return pattern == host or (pattern.startswith("*.") and host.endswith(pattern[1:]))

    return not own or not hosts or any(covers(own, each) or covers(each, own) for each in hosts)
