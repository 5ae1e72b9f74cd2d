"""Calls from outside the cluster: routes of each kind, and Services that publish a port."""

import re
from collections.abc import Iterator
from typing import Any

from render.connections.certificates import CertificateFile, service_ca
from render.connections.model import Call, Login, Port, Service, Via
from render.connections.policies import OUTSIDE
from render.connections.servers import Servers
from render.manifests.containers import Ref
from render.manifests.index import Index
from render.manifests.resource import Node, Resource
from render.manifests.routes import GATEWAY, annotation_lines, backend_refs, is_passthrough

# Annotations of an Ingress or its Service, by how their keys end, across ingress controllers.
_BACKEND_TLS = re.compile(
    r"(?:protocols?|serversscheme)=.*(?:https|grpcs|http2|h2-ssl|h1-ssl|tls)|termination=reencrypt"
    r"|(?:server-ssl|secure-backends)=true|(?:ssl-services|upstream-protocol\.(?:tls|h2))="
)
_LOGIN = re.compile(r"/auth-(?:url|type|tls-secret)=(?!none)|middlewares=.*auth|/plugins=.*auth")
_NGINX_ADVICE = "Annotate it nginx.ingress.kubernetes.io/backend-protocol: HTTPS (GRPCS for gRPC)."
_INGRESS_ADVICE = f"Have its controller use TLS to the Service. For ingress-nginx: {_NGINX_ADVICE}"
_ROUTE_ADVICE = "Set tls.termination: reencrypt, with the CA in tls.destinationCACertificate."
_GATEWAY_ADVICE = "Give the Service a BackendTLSPolicy, as spec.gateway does, or use a TLSRoute."


def calls(servers: Servers) -> Iterator[Call]:
    """Yield a call for each backend that is a Service of the input, or of an operator."""
    index, reader = servers.catalog.index, _Reader(servers)
    for group, kinds, read in (
        ("networking.k8s.io", ["Ingress"], reader.ingress),
        ("route.openshift.io", ["Route"], reader.route),
        (GATEWAY, ["HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute"], reader.gateway_route),
        ("networking.istio.io", ["VirtualService"], reader.virtual_service),
        ("traefik.io", ["IngressRoute"], reader.ingress_route),
        ("traefik.io", ["IngressRouteTCP"], reader.ingress_route_tcp),
        ("projectcontour.io", ["HTTPProxy"], reader.http_proxy),
    ):
        for resource in index.of_kind(group, *kinds):
            yield from (_with_credentials(call) for call in read(resource))
    for service in (each for each in servers.services.values() if each.is_published):
        for port in (each for each in service.ports if each.server):
            call = Call(service.at, service.name, port.number, None, port.server, via=Via.SERVICE)
            yield call._replace(source=OUTSIDE, server_name="")


def _with_credentials(call: Call) -> Call:
    """Mark a call that lacks a client certificate because its router ends TLS."""
    is_asked = call.server and call.server.login == Login.CERTIFICATE
    return call._replace(lacks=Login.CERTIFICATE) if is_asked and call.uses_tls is False else call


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


class _Reader:
    """A reader with a method for each kind. A router verifies no name unless its route says so."""

    def __init__(self, servers: Servers) -> None:
        self._servers, self._catalog = servers, servers.catalog
        self._namespace_of = servers.catalog.index.namespace_of
        self._backend_tls = BackendTLS(servers.catalog.index)

    def ingress(self, ingress: Resource) -> Iterator[Call]:
        spec, own = ingress["spec"], annotation_lines(ingress)
        controller = spec["ingressClassName"].text or own
        backends = [(spec["defaultBackend"]["service"], "")]
        for rule in spec["rules"]:
            host = rule["host"].text
            backends += [(path["backend"]["service"], host) for path in rule["http"]["paths"]]
        for at, host in backends:
            wanted = at["port"]["number"].value or at["port"]["name"].value
            for call, service, port in self._backend(at, at.name, wanted):
                said = f"{own}\n{annotation_lines(service.at.resource)}"
                call = call._replace(has_own_login=bool(_LOGIN.search(own)), advice=_INGRESS_ADVICE)
                is_https = port and (port.number == 443 or port.name.startswith("https"))
                if is_passthrough(ingress):
                    yield call._replace(uses_tls=True, server_name=host, is_guess=bool(port))
                elif _BACKEND_TLS.search(said) or (is_https and "traefik" in controller):
                    yield call._replace(uses_tls=True, is_guess=bool(port))
                elif "nginx" in controller:
                    yield call._replace(uses_tls=False, advice=_NGINX_ADVICE)
                elif port and port.app_protocol.lower() == "https":
                    yield call
                else:  # a controller can also be told in its own settings
                    yield call._replace(uses_tls=False, is_guess=bool(port))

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
                yield call._replace(advice=_ROUTE_ADVICE)

    def gateway_route(self, route: Resource) -> Iterator[Call]:
        spec = route["spec"]
        for at in backend_refs(route):
            namespace, name = at["namespace"].text or self._namespace_of(route), at.name
            for call, _, port in self._backend(at, name, at["port"].value, namespace):
                validation = self._backend_tls.validation(
                    namespace, name, port.name if port else ""
                )
                if route.kind == "TLSRoute":  # unless its listener ends TLS
                    host = spec["hostnames"][0].text
                    yield call._replace(uses_tls=True, server_name=host, is_guess=bool(port))
                elif route.kind == "TCPRoute":
                    yield call
                elif validation:
                    names = validation["subjectAltNames"][0]["hostname"] or validation["hostname"]
                    anchors = self._backend_ca(validation)
                    yield call._replace(uses_tls=True, server_name=names.text, anchors=anchors)
                elif port and port.app_protocol.lower() == "https":
                    yield call
                else:  # the policy may be in another app
                    yield call._replace(uses_tls=False, is_guess=bool(port), advice=_GATEWAY_ADVICE)

    def virtual_service(self, resource: Resource) -> Iterator[Call]:
        """Read a VirtualService that has a gateway. The mesh decides whether it speaks TLS."""
        spec = resource["spec"]
        if all(each.text == "mesh" for each in spec["gateways"]):
            return
        for rule in (*spec["http"], *spec["tls"], *spec["tcp"]):
            for at in (each["destination"] for each in rule["route"]):
                found = self._backend(at, at["host"].text, at["port"]["number"].value)
                yield from (call for call, _, _ in found)

    def ingress_route(self, resource: Resource) -> Iterator[Call]:
        for rule in resource["spec"]["routes"]:
            has_login = any("auth" in each.name for each in rule["middlewares"])
            for at in rule["services"]:
                name, namespace = at.name, at["namespace"].text
                for call, _, port in self._backend(at, name, at["port"].value, namespace):
                    is_https = bool(port and (port.number == 443 or port.name.startswith("https")))
                    uses_tls = at["scheme"].text == "https" if at["scheme"] else is_https
                    advice = "Set scheme: https, with a ServersTransport that has the CA."
                    yield call._replace(uses_tls=uses_tls, has_own_login=has_login, advice=advice)

    def ingress_route_tcp(self, resource: Resource) -> Iterator[Call]:
        for at in (each for rule in resource["spec"]["routes"] for each in rule["services"]):
            found = self._backend(at, at.name, at["port"].value, at["namespace"].text)
            yield from (call for call, _, _ in found)

    def http_proxy(self, resource: Resource) -> Iterator[Call]:
        spec = resource["spec"]
        has_login = bool(spec["virtualhost"]["authorization"])
        for at in (each for rule in spec["routes"] for each in rule["services"]):
            for call, service, _ in self._backend(at, at.name, at["port"].value):
                is_annotated = _BACKEND_TLS.search(annotation_lines(service.at.resource))
                uses_tls = at["protocol"].text in ("tls", "h2") or bool(is_annotated)
                advice = "Set protocol: tls (h2 for gRPC)."
                yield call._replace(uses_tls=uses_tls, has_own_login=has_login, advice=advice)

    def _backend(
        self, at: Node, name: str, wanted: Any, namespace: str = ""
    ) -> Iterator[tuple[Call, Service, Port | None]]:
        """Yield a backend's call, Service and port, or nothing if the Service is unknown."""
        own = self._namespace_of(at.resource)
        host = f"{name}.{namespace}" if namespace not in ("", own) else name
        if service := self._servers.service(host, own):
            port = service.port(wanted)
            number = port.number if port else wanted if type(wanted) is int else None
            call = Call(at, host, number, None, port.server if port else None, via=Via.ROUTE)
            port_name = wanted if type(wanted) is str else ""
            source = self._servers.stranger
            yield call._replace(source=source, port_name=port_name, server_name=""), service, port

    def _destination_ca(self, route: Resource) -> CertificateFile:
        ref = Ref("Route", self._namespace_of(route), route.name, "destinationCACertificate")
        if given := route["spec"]["tls"][ref.key].text:
            return CertificateFile(ref, "inline", route, given.encode())
        return service_ca(ref._replace(key="the default CA"), route)

    def _backend_ca(self, validation: Node) -> CertificateFile | None:
        match list(validation["caCertificateRefs"]):
            case [only]:
                namespace = self._namespace_of(only.resource)
                ref = Ref(only["kind"].text, namespace, only.name, "ca.crt")
                return self._catalog.read(ref)
        return None


def _target_port(port: Port) -> int | None:
    return port.server.target_port if port.server else None
