"""Calls from outside the cluster: routes of each kind, and Services that publish a port."""

from collections.abc import Iterator
from typing import Any

from render.connections.certificates import CertificateFile, accepts, service_ca
from render.connections.gateways import BackendTLS, ReferenceGrants, refusals
from render.connections.ingresses import (
    Backend,
    IngressControllers,
    alb_targets,
    asks_for_tls,
    kong_protocol,
    trusting,
)
from render.connections.model import Call, Login, Port, Via
from render.connections.policies import OUTSIDE
from render.connections.route_logins import TRAEFIK_GROUPS, RouteLogins
from render.connections.servers import Servers
from render.manifests.containers import Ref
from render.manifests.resource import Node, Resource
from render.manifests.routes import GATEWAY, backend_refs, is_passthrough
from render.words import sentence

_POLICY_ADVICE = "List the server's CA in the BackendTLSPolicy's caCertificateRefs, as key ca.crt."
_GATEWAY_ADVICE = "Give the Service a BackendTLSPolicy, as spec.gateway does, or use a TLSRoute."


def calls(servers: Servers) -> Iterator[Call]:
    """Yield a call for each backend that is a Service of the input, or of an operator."""
    index, reader = servers.catalog.index, _Reader(servers)
    for group, kinds, read in (
        ("networking.k8s.io", ["Ingress"], reader.ingress),
        ("route.openshift.io", ["Route"], reader.route),
        (GATEWAY, ["HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute"], reader.gateway_route),
        ("networking.istio.io", ["VirtualService"], reader.virtual_service),
        *((each, ["IngressRoute"], reader.ingress_route) for each in TRAEFIK_GROUPS),
        *((each, ["IngressRouteTCP"], reader.ingress_route_tcp) for each in TRAEFIK_GROUPS),
        ("projectcontour.io", ["HTTPProxy"], reader.http_proxy),
    ):
        for resource in index.of_kind(group, *kinds):
            yield from (_with_credentials(call) for call in read(resource))
    for service in (each for each in servers.services.values() if each.is_published):
        # One finding stands for all the ports, so those that outsiders use come first.
        ports = sorted(service.ports, key=lambda each: not (each.server and each.server.is_listed))
        for port in (each for each in ports if each.server):
            call = Call(service.at, service.name, port.number, None, port.server, via=Via.SERVICE)
            yield call._replace(source=OUTSIDE, server_name="")


def _with_credentials(call: Call) -> Call:
    """Mark a call that lacks a client certificate because its router ends TLS."""
    is_asked = call.server and call.server.login == Login.CERTIFICATE
    return call._replace(lacks=Login.CERTIFICATE) if is_asked and call.uses_tls is False else call


class _Reader:
    """A reader with a method for each kind. A router verifies no name unless its route says so."""

    def __init__(self, servers: Servers) -> None:
        self._servers, self._catalog = servers, servers.catalog
        self._namespace_of = servers.catalog.index.namespace_of
        self._backend_tls = BackendTLS(servers.catalog.index)
        self._grants = ReferenceGrants(servers.catalog.index)
        self._controllers = IngressControllers(servers.catalog)
        self._logins = RouteLogins(servers.catalog.index)

    def ingress(self, ingress: Resource) -> Iterator[Call]:
        spec, passes_through = ingress["spec"], is_passthrough(ingress)
        backends = [(spec["defaultBackend"]["service"], "")]
        for rule in spec["rules"]:
            host = rule["host"].text
            backends += [(path["backend"]["service"], host) for path in rule["http"]["paths"]]
        for at, host in backends:
            wanted = at["port"]["number"].value or at["port"]["name"].value
            targets = alb_targets(at) if wanted == "use-annotation" else [(at.name, wanted)]
            for backend in (each for target in targets for each in self._backend(at, *target)):
                if passes_through:
                    call = backend.guessed(backend.call._replace(uses_tls=True, server_name=host))
                else:
                    call = self._controllers.call(ingress, backend)
                has_login = self._logins.of_annotations(ingress, backend.service)
                yield call._replace(has_own_login=has_login)

    def route(self, route: Resource) -> Iterator[Call]:
        spec, namespace = route["spec"], self._namespace_of(route)
        termination, wanted = spec["tls"]["termination"].text.lower(), spec["port"]["targetPort"]
        for at in (spec["to"], *spec["alternateBackends"]):
            # Unlike other kinds, it gives the pod's port by number, or the Service's by name.
            service = self._servers.service(at.name, namespace)
            ports = service.ports if service else []
            same = (p.number for p in ports if wanted.value in (p.target, _target_port(p)))
            named = wanted.text or next(same, wanted.value) if wanted else None
            for call, _, _ in self._backend(at, at.name, named):
                call = call._replace(uses_tls=termination in ("reencrypt", "passthrough"))
                if termination == "passthrough":
                    call = call._replace(server_name=spec["host"].text)
                elif termination == "reencrypt":
                    call = call._replace(anchors=self._destination_ca(route))
                yield call._replace(advice=self._route_advice(route, call))

    def _route_advice(self, route: Resource, call: Call) -> str:
        is_reencrypted = route["spec"]["tls"]["termination"].text == "reencrypt"
        edits = [] if is_reencrypted else ["set tls.termination: reencrypt"]
        if not (call.served and accepts(self._destination_ca(route), call.served)):
            edits.append("put the server's CA in tls.destinationCACertificate")
        return sentence(edits)

    def gateway_route(self, route: Resource) -> Iterator[Call]:
        refused = refusals(route, self._catalog.index)
        is_for_a_mesh = {each["kind"].text for each in route["spec"]["parentRefs"]} == {"Service"}
        for at in backend_refs(route):
            namespace = at["namespace"].text or self._namespace_of(route)
            for backend in self._backend(at, at.name, at["port"].value, namespace):
                ungranted = () if is_for_a_mesh else self._grants.missing_for(at)
                call = self._through_gateway(route, backend, namespace)
                has_login = self._logins.of_gateway_route(at, backend.service)
                yield call._replace(findings=(*refused, *ungranted), has_own_login=has_login)

    def _through_gateway(self, route: Resource, backend: Backend, namespace: str) -> Call:
        call, port = backend.call, backend.port
        if route.kind == "TLSRoute":  # unless its listener ends TLS
            host = route["spec"]["hostnames"][0].text
            return backend.guessed(call._replace(uses_tls=True, server_name=host))
        if route.kind == "TCPRoute":
            return call
        port_name = port.name if port else ""
        if validation := self._backend_tls.validation(namespace, call.at.name, port_name):
            name = validation["subjectAltNames"][0]["hostname"] or validation["hostname"]
            call = call._replace(uses_tls=True, server_name=name.text, advice=_POLICY_ADVICE)
            listed = validation["caCertificateRefs"]
            if not listed.value and validation["wellKnownCACertificates"].text != "System":
                return call
            refs = (Ref(each["kind"].text, namespace, each.name, "ca.crt") for each in listed)
            return trusting(call, list(map(self._catalog.read, refs)))
        if backend.says_https or kong_protocol(backend.service):
            return call
        # The policy may be in another app.
        return backend.guessed(call._replace(uses_tls=False, advice=_GATEWAY_ADVICE))

    def virtual_service(self, resource: Resource) -> Iterator[Call]:
        """Read a VirtualService that has a gateway. The mesh decides whether it speaks TLS."""
        spec = resource["spec"]
        if all(each.text == "mesh" for each in spec["gateways"]):
            return
        for rule in (*spec["http"], *spec["tls"], *spec["tcp"]):
            for at in (each["destination"] for each in rule["route"]):
                found = self._backend(at, at["host"].text, at["port"]["number"].value)
                yield from (e.call._replace(has_own_login=self._logins.of_mesh) for e in found)

    def ingress_route(self, resource: Resource) -> Iterator[Call]:
        for rule in resource["spec"]["routes"]:
            has_login = self._logins.of_middlewares(rule["middlewares"])
            for at in (each for listed in rule["services"] for each in self._balanced(listed)):
                transport = at["serversTransport"].text
                if transport and "@" not in transport:
                    transport = f"{self._namespace_of(resource)}-{transport}@kubernetescrd"
                advice = "Set scheme: https"
                advice += "." if transport else ", with a ServersTransport that has the CA."
                for backend in self._backend(at, at.name, at["port"].value, at["namespace"].text):
                    scheme = at["scheme"].text
                    call = self._controllers.through_traefik(backend, scheme, transport, advice)
                    yield call._replace(has_own_login=has_login)

    def _balanced(self, at: Node) -> list[Node]:
        """Return a backend of an IngressRoute, or the Services of the TraefikService it names."""
        if at["kind"].text != "TraefikService":
            return [at]
        name = at["namespace"].text or self._namespace_of(at.resource), at.name
        if not (found := self._catalog.find(at.resource.group, "TraefikService", *name)):
            return []
        listed = (*found["spec"]["weighted"]["services"], found["spec"]["mirroring"])
        return [each for each in listed if each["kind"].text != "TraefikService"]

    def ingress_route_tcp(self, resource: Resource) -> Iterator[Call]:
        for at in (each for rule in resource["spec"]["routes"] for each in rule["services"]):
            found = self._backend(at, at.name, at["port"].value, at["namespace"].text)
            yield from (call for call, _, _ in found)

    def http_proxy(self, resource: Resource) -> Iterator[Call]:
        spec = resource["spec"]
        has_login = bool(spec["virtualhost"]["authorization"])
        for at in (each for rule in spec["routes"] for each in rule["services"]):
            for call, service, _ in self._backend(at, at.name, at["port"].value):
                uses_tls = at["protocol"].text in ("tls", "h2") or asks_for_tls(service)
                advice = "Set protocol: tls (h2 for gRPC)."
                yield call._replace(uses_tls=uses_tls, has_own_login=has_login, advice=advice)

    def _backend(self, at: Node, name: str, wanted: Any, namespace: str = "") -> Iterator[Backend]:
        """Yield a backend's call, Service and port, or nothing if the Service is unknown."""
        own = self._namespace_of(at.resource)
        host = f"{name}.{namespace}" if namespace not in ("", own) else name
        if service := self._servers.service(host, own):
            port = service.port(wanted)
            number = port.number if port else wanted if type(wanted) is int else None
            call = Call(at, host, number, None, port.server if port else None, via=Via.ROUTE)
            port_name = wanted if type(wanted) is str else ""
            source = self._servers.stranger
            call = call._replace(source=source, port_name=port_name, server_name="")
            yield Backend(call, service.at.resource, port)

    def _destination_ca(self, route: Resource) -> CertificateFile:
        ref = Ref("Route", self._namespace_of(route), route.name, "destinationCACertificate")
        if given := route["spec"]["tls"][ref.key].text:
            return CertificateFile(ref, "inline", route, given.encode())
        return service_ca(ref._replace(key="the default CA"), route)


def _target_port(port: Port) -> int | None:
    return port.server.target_port if port.server else None
