"""The one way into the model: every endpoint and call that manifests show, with verdicts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from render import annotations
from render.connections import declared, routes, scrapers
from render.connections.callers import calls as calls_to_addresses
from render.connections.catalog import Catalog
from render.connections.certificates import CertificateFile, service_ca
from render.connections.databases import Database
from render.connections.exposure import exposure_of
from render.connections.judge import Judge
from render.connections.model import Call, Endpoint, Exposure
from render.connections.policies import Network
from render.connections.servers import Servers, WorkloadModel
from render.issuers.base import (
    CERT_MANAGER,
    INJECT_CA_BUNDLE,
    INJECT_CA_FROM,
    INJECT_CA_FROM_SECRET,
)
from render.manifests import callers
from render.manifests.containers import Ref
from render.manifests.resource import Node, Resource, unbase64


class Connections:
    """A survey's result. `calls` have their verdicts, and come in the order of their clients."""

    def __init__(self, servers: Servers, network: Network, calls: list[Call]) -> None:
        self.catalog, self.servers, self.network = servers.catalog, servers, network
        self.endpoints = [e for e in servers.endpoints if e.workload not in self.catalog.used]
        self.calls = calls
        self._public: dict[object, list[Call]] = defaultdict(list)
        for call in calls:
            if call.server and call.is_public:
                self._public[call.server.key].append(call)
        self._has_others_policies = not all(map(annotations.is_ours, network.policies))

    @cached_property
    def databases(self) -> list[Database]:
        """Each database connection once for a workload, however many containers make it."""
        return [each for found in self.servers.databases.values() for each in found]

    def is_published(self, endpoint: Endpoint) -> bool:
        """Tell whether a route or a Service is meant to bring outsiders to an endpoint."""
        return endpoint.key in self._public

    def may_be_opened(self, endpoint: Endpoint) -> bool:
        """Tell quickly whether an endpoint is published, or any policy is not ours."""
        return self._has_others_policies or self.is_published(endpoint)

    def exposure(self, endpoint: Endpoint) -> Exposure:
        """Say who can reach one of `endpoints`."""
        return exposure_of(endpoint, self._public.get(endpoint.key, []), self.network)

    def workloads_of(self, call: Call) -> set[Resource]:
        """Return the workloads that a call is meant for, even if its port leads nowhere."""
        if call.server:
            return {call.server.workload}
        service = self.servers.service_of(call)
        return {each.workload for each in service.behind} if service else set()


def survey(catalog: Catalog, workloads: Iterable[WorkloadModel]) -> Connections:
    """Find every endpoint and call, and judge each call. The catalog may hold several apps."""
    servers = Servers(catalog, sorted(workloads, key=lambda workload: workload.name))
    network = Network(catalog.index)
    order = {resource: place for place, resource in enumerate(catalog.index)}
    own = (call for call in _calls(catalog, servers) if call.client not in catalog.used)
    calls = sorted(own, key=lambda call: order[call.client])
    return Connections(servers, network, list(map(Judge(servers, network).judged, calls)))


def _calls(catalog: Catalog, servers: Servers) -> Iterator[Call]:
    configured = [c for model in servers.models.values() for c in model.calls(catalog, servers)]
    dialled = [*configured, *calls_to_addresses(servers, configured)]
    yield from dialled
    yield from declared.calls(servers, dialled)
    yield from routes.calls(servers)
    yield from scrapers.calls(servers)
    for resource in catalog.index:
        yield from (
            _api_server_call(at, catalog, servers) for at in callers.client_configs(resource)
        )


def _api_server_call(config: Node, catalog: Catalog, servers: Servers) -> Call:
    anchors = _api_server_anchors(config, catalog)
    if not config["service"]:
        host = config["url"].text.partition("://")[2].partition("/")[0]
        return Call(config, host, None, True, None, anchors)
    namespace, name = callers.service_of(config)
    given = config["service"]["port"].value
    host, port = f"{name}.{namespace}.svc", given if type(given) is int else 443
    return Call(config, host, port, True, servers.at(host, port, namespace), anchors)


def _api_server_anchors(config: Node, catalog: Catalog) -> CertificateFile | None:
    """Return the CAs that the API server will use. An injector overwrites the caBundle."""
    resource = config.resource
    ref = Ref(resource.kind, "", resource.name, "caBundle")
    if resource.annotation(INJECT_CA_BUNDLE).text == "true":
        return service_ca(ref, resource)
    if source := resource.annotation(INJECT_CA_FROM).text:
        namespace, _, name = source.partition("/")
        ref = Ref("Certificate", namespace, name)
        found = catalog.find(CERT_MANAGER, *ref[:3])
        return catalog.requested(ref, found) if found else CertificateFile(ref, "outside")
    if source := resource.annotation(INJECT_CA_FROM_SECRET).text:
        namespace, _, name = source.partition("/")
        return catalog.read(Ref("Secret", namespace, name, "ca.crt"))
    bundle = config["caBundle"].text
    return CertificateFile(ref, "inline", resource, unbase64(bundle)) if bundle else None
