"""Every endpoint and every call that a set of manifests shows."""

from collections.abc import Iterable
from typing import Protocol

from render.connections.catalog import Catalog, Material, Ref, service_ca
from render.connections.model import Call, Connections, Endpoint
from render.connections.servers import Servers
from render.issuers.base import (
    CERT_MANAGER,
    INJECT_CA_BUNDLE,
    INJECT_CA_FROM,
    INJECT_CA_FROM_SECRET,
)
from render.manifests import callers
from render.manifests.resource import Node, unbase64


class Participant(Protocol):
    """A workload's part in the model."""

    name: str

    def endpoints(self, catalog: Catalog) -> Iterable[Endpoint]:
        """What its resources serve, where no Service and container of the input show it."""
        return ()

    def calls(self, catalog: Catalog, servers: Servers) -> Iterable[Call]:
        """The calls that anything makes to its servers."""
        return ()


def survey(catalog: Catalog, workloads: Iterable[Participant]) -> Connections:
    """Calls come in the order of their clients."""
    by_name = sorted(workloads, key=lambda workload: workload.name)
    servers = Servers(catalog, [each for part in by_name for each in part.endpoints(catalog)])
    calls = [call for part in by_name for call in part.calls(catalog, servers)]
    for resource in catalog.index:
        calls += (_api_server_call(at, catalog, servers) for at in callers.client_configs(resource))
    order = {resource: place for place, resource in enumerate(catalog.index)}
    return Connections(servers.endpoints, sorted(calls, key=lambda call: order[call.client]))


def _api_server_call(config: Node, catalog: Catalog, servers: Servers) -> Call:
    anchors = _api_server_anchors(config, catalog)
    if not config["service"]:
        host = config["url"].text.partition("://")[2].partition("/")[0]
        return Call(config, host, None, True, None, anchors)
    namespace, name = callers.service_of(config)
    given = config["service"]["port"].value
    host, port = f"{name}.{namespace}.svc", given if type(given) is int else 443
    return Call(config, host, port, True, servers.at(host, port, namespace), anchors)


def _api_server_anchors(config: Node, catalog: Catalog) -> Material | None:
    """An injector overwrites the caBundle, so its annotation comes first."""
    resource = config.resource
    ref = Ref(resource.kind, "", resource.name, "caBundle")
    if resource.annotation(INJECT_CA_BUNDLE).text == "true":
        return service_ca(ref, resource)
    if source := resource.annotation(INJECT_CA_FROM).text:
        namespace, _, name = source.partition("/")
        ref = Ref("Certificate", namespace, name)
        found = catalog.find(CERT_MANAGER, *ref[:3])
        return catalog.requested(ref, found) if found else Material(ref, "outside")
    if source := resource.annotation(INJECT_CA_FROM_SECRET).text:
        namespace, _, name = source.partition("/")
        return catalog.read(Ref("Secret", namespace, name, "ca.crt"))
    bundle = config["caBundle"].text
    return catalog.inline(ref, resource, unbase64(bundle)) if bundle else None
