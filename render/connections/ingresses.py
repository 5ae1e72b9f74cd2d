"""How an ingress controller calls a backend, as the annotations of each controller say."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from render import codes
from render.connections.catalog import Catalog
from render.connections.certificates import CertificateFile, accepts
from render.connections.model import Call, Finding, Port
from render.connections.route_logins import TRAEFIK_GROUPS
from render.manifests.containers import Ref
from render.manifests.resource import Node, Resource
from render.manifests.routes import annotation_lines
from render.words import sentence

# What routers verify unless they are given a name. No certificate is issued for either.
POD_ADDRESS, NGINX_UPSTREAM = "the pod's address", "upstream_balancer"
_NGINX, _ALB = "nginx.ingress.kubernetes.io/", "alb.ingress.kubernetes.io/"
_KONG, _TRAEFIK = "konghq.com/", "traefik.ingress.kubernetes.io/"
# What other controllers take, on an Ingress or its Service, by how the keys end.
_TO_TLS = re.compile(
    r"(?:(?:backend|server|pool|app)-protocols?|ingress\.kubernetes\.io/protocol)"
    r"=.*(?:https|grpcs|http2|h2-ssl|h1-ssl|tls)|termination=reencrypt"
    r"|(?:server-ssl|secure-backends)=true|(?:ssl-services|upstream-protocol\.(?:tls|h2))="
)
_TRANSPORT_ADVICE = (
    "Give it a ServersTransport with the Service's name as serverName, and the CA in rootCAs."
)


class Backend(NamedTuple):
    """A route's call, with the Service and the port that it names."""

    call: Call
    service: Resource  # or the resource whose operator makes it
    port: Port | None

    @property
    def looks_secure(self) -> bool:
        """Whether Traefik takes the port for HTTPS, by its number or name."""
        return bool(self.port and (self.port.number == 443 or self.port.name.startswith("https")))

    @property
    def says_https(self) -> bool:
        """Whether the port's `appProtocol` asks for TLS, which some controllers heed."""
        return bool(self.port and self.port.app_protocol.lower() in ("https", "grpcs", "tls"))

    def guessed(self, call: Call) -> Call:
        """Mark a call's scheme as only likely. A port that is missing is missing all the same."""
        return call._replace(is_guess=bool(self.port))


def asks_for_tls(resource: Resource) -> bool:
    """Say whether an annotation of some controller asks for TLS to the backend."""
    return bool(_TO_TLS.search(annotation_lines(resource)))


def kong_protocol(service: Resource) -> str:
    """Return what Kong speaks to a Service. `konghq.com/protocols` is about its own callers."""
    return service.annotation(f"{_KONG}protocol").text


def alb_targets(backend: Node) -> Iterator[tuple[str, int | str]]:
    """Yield each Service and port that a backend forwards to by an action of AWS's controller."""
    action = backend.resource.annotation(f"{_ALB}actions.{backend.name}")
    with suppress(ValueError, RecursionError):
        fields = Node(backend.resource, (), json.loads(action.text))
        for each in fields["forwardConfig"]["targetGroups"]:
            port = str(each["servicePort"].value)
            yield each["serviceName"].text, int(port) if port.isdecimal() else port


class IngressControllers:
    """The controllers that we know, each with a method that completes a backend's call."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, index = catalog, catalog.index
        classes = index.of_kind("networking.k8s.io", "IngressClass")
        self._controllers = {each.name: each["spec"]["controller"].text for each in classes}
        for each in classes:
            if each.annotation("ingressclass.kubernetes.io/is-default-class").text == "true":
                self._controllers[""] = self._controllers[each.name]
        self._transports = {
            f"{index.namespace_of(each)}-{each.name}@kubernetescrd": each
            for group in TRAEFIK_GROUPS
            for each in index.of_kind(group, "ServersTransport")
        }

    def call(self, ingress: Resource, backend: Backend) -> Call:
        """Return the call that an Ingress's controller makes to one of its backends."""
        known: dict[str, tuple[str, Callable[[Resource, Backend], Call]]] = {
            "kong": (_KONG, self._kong),
            "traefik": (_TRAEFIK, self._traefik),
            "alb": (_ALB, self._alb),
            "nginx": (_NGINX, self._nginx),
        }
        name = ingress["spec"]["ingressClassName"].text
        name = name or ingress.annotation("kubernetes.io/ingress.class").text
        words = re.split("[^a-z]+", self._controllers.get(name, name).lower())
        if chosen := [read for word, (_, read) in known.items() if word in words]:
            return chosen[0](ingress, backend)
        # A class may have any name, so the annotations tell which controller is meant.
        for holder in (ingress, backend.service):
            for prefix, read in known.values():
                if not any(key.startswith(prefix) for key in holder.annotations):
                    continue
                if (call := read(ingress, backend)).uses_tls or not asks_for_tls(ingress):
                    return backend.guessed(call) if name or holder is not ingress else call
        return self._other(ingress, backend)

    def _nginx(self, ingress: Resource, backend: Backend) -> Call:
        def said(key: str) -> str:
            return ingress.annotation(_NGINX + key).text.strip()

        # F5's controller often has the same class name, and annotations of its own.
        if any(key.startswith("nginx.org/") for key in ingress.annotations):
            listed = ingress.annotation("nginx.org/ssl-services").text.split(",")
            uses_tls = backend.call.host in map(str.strip, listed)
            if uses_tls or not said("backend-protocol"):
                advice = "List the Service in the annotation nginx.org/ssl-services."
                return backend.call._replace(uses_tls=uses_tls, advice=advice)
        protocol = said("backend-protocol").upper()
        wanted = "GRPCS" if _is_grpc(backend) else "HTTPS"
        wanted = wanted if _is_encrypted(backend) else wanted.removesuffix("S")
        call = backend.call._replace(
            uses_tls=None if protocol == "AUTO_HTTP" else protocol in ("HTTPS", "GRPCS"),
            speaks_grpc=protocol.startswith("GRPC"),
            advice=f"Annotate it {_NGINX}backend-protocol: {wanted}",
        )
        namespace, _, secret = said("proxy-ssl-secret").rpartition("/")
        if secret and not namespace:
            message = "is denied by ingress-nginx, since proxy-ssl-secret names no namespace"
            return _refused(call, message, "Write it as NAMESPACE/NAME.")
        # These settings are for nginx's HTTP proxy. Its gRPC proxy verifies nothing.
        if protocol == "HTTPS" and said("proxy-ssl-verify") == "on" and secret:
            anchors = self._catalog.read(Ref("Secret", namespace, secret, "ca.crt"))
            name = said("proxy-ssl-name") or NGINX_UPSTREAM
            sends_name = said("proxy-ssl-server-name") == "on"
            return _with_advice_to_verify(
                call._replace(anchors=anchors, server_name=name, sends_name=sends_name),
                f"set {_NGINX}proxy-ssl-name to the Service's name",
                "put the server's CA in ca.crt of the Secret in proxy-ssl-secret",
            )
        return call

    def _kong(self, ingress: Resource, backend: Backend) -> Call:
        protocol, wanted = kong_protocol(backend.service), "grpcs" if _is_grpc(backend) else "https"
        wanted = wanted if _is_encrypted(backend) else wanted.removesuffix("s")
        # Before Kong's controller 3.0, a KongIngress could set the protocol.
        if not protocol and any(
            e.annotation(f"{_KONG}override") for e in (ingress, backend.service)
        ):
            return backend.call
        call = backend.call._replace(
            uses_tls=protocol in ("https", "grpcs", "tls", "wss"),
            speaks_grpc=protocol.startswith("grpc"),
            advice=f"Lead it to a Service that is annotated {_KONG}protocol: {wanted}",
        )
        cas = (f"{_KONG}ca-certificates-{kind}" for kind in ("secrets", "configmaps"))
        verifies = backend.service.annotation(f"{_KONG}tls-verify").text == "true"
        if call.uses_tls and verifies and not any(map(backend.service.annotation, cas)):
            advice = f"List the server's CA in {_KONG}ca-certificates-secrets."
            # Kong's own settings may hold the CA.
            return backend.guessed(call._replace(has_no_ca=True, advice=advice))
        return call

    def _alb(self, ingress: Resource, backend: Backend) -> Call:
        def said(key: str) -> str:
            at = backend.service.annotation(_ALB + key) or ingress.annotation(_ALB + key)
            return at.text

        protocol, version = said("backend-protocol"), said("backend-protocol-version")
        wanted = "HTTPS" if _is_encrypted(backend) else "HTTP"
        versions = ("GRPC",) if _is_grpc(backend) else ("HTTP1", "HTTP2", "")
        edits = [f"backend-protocol: {wanted}"] if (protocol or "HTTP") != wanted else []
        edits += [f"backend-protocol-version: {versions[0]}"] if version not in versions else []
        advice = f"Annotate it {_ALB}{', with '.join(edits)}" if edits else ""
        if protocol not in ("", "HTTP", "HTTPS") or version not in ("", "HTTP1", "HTTP2", "GRPC"):
            message = "is refused by AWS's controller, which knows no such backend protocol"
            return _refused(backend.call, message, advice)
        return backend.call._replace(
            uses_tls=protocol == "HTTPS",
            speaks_grpc=None if version == "HTTP2" else version == "GRPC",
            advice=advice,
        )

    def _traefik(self, _: Resource, backend: Backend) -> Call:
        scheme = backend.service.annotation(f"{_TRAEFIK}service.serversscheme").text
        transport = backend.service.annotation(f"{_TRAEFIK}service.serverstransport").text
        advice = f"Lead it to a Service that is annotated {_TRAEFIK}service.serversscheme: https"
        return self.through_traefik(backend, scheme, transport, advice)

    def through_traefik(self, backend: Backend, scheme: str, transport: str, advice: str) -> Call:
        """Return Traefik's call, given the scheme and the ServersTransport that a route names."""
        uses_tls = scheme == "https" if scheme else backend.looks_secure
        call = backend.call._replace(uses_tls=uses_tls, advice=advice)
        if not uses_tls or not _is_encrypted(backend):
            return call._replace(advice="Set its scheme to http.") if uses_tls else call
        call = call._replace(advice=_TRANSPORT_ADVICE)
        if not transport:  # unless Traefik's own settings turn verification off
            return backend.guessed(call._replace(has_no_ca=True))
        found = self._transports.get(transport)
        if not found or found["spec"]["insecureSkipVerify"].value is True:
            return call
        spec, server = found["spec"], call.server
        # A proxy in a Ray pod has a certificate that was made as that pod started.
        unnamed = "" if server and server.leads_to else POD_ADDRESS
        call = call._replace(server_name=spec["serverName"].text or unnamed)
        return _with_advice_to_verify(
            trusting(call, self._root_cas(spec)),
            "set the ServersTransport's serverName to the Service's name",
            "list the server's CA in the ServersTransport's rootCAs",
        )

    def _root_cas(self, spec: Node) -> list[CertificateFile]:
        namespace = self._catalog.index.namespace_of(spec.resource)
        named = [("Secret", each.text) for each in spec["rootCAsSecrets"]]
        for each in spec["rootCAs"]:
            named += [("Secret", each["secret"].text), ("ConfigMap", each["configMap"].text)]
        found = []
        for ref in (Ref(kind, namespace, name) for kind, name in named if name):
            keys = sorted(self._catalog.keys(ref) or ())
            key = next((k for k in ("tls.ca", "ca.crt", *keys) if k in keys), "ca.crt")
            found.append(self._catalog.read(ref._replace(key=key)))
        return found

    def _other(self, ingress: Resource, backend: Backend) -> Call:
        """Guess for a controller that we don't know, which may also be told in its own settings."""
        advice = (
            "Have its controller use TLS to the Service. For ingress-nginx: "
            f"Annotate it {_NGINX}backend-protocol: HTTPS (GRPCS for gRPC)."
        )
        call = backend.call._replace(advice=advice)
        if asks_for_tls(ingress) or asks_for_tls(backend.service):
            return backend.guessed(call._replace(uses_tls=True))
        return call if backend.says_https else backend.guessed(call._replace(uses_tls=False))


def trusting(call: Call, files: list[CertificateFile]) -> Call:
    """Give a router's call the best of its files of CAs. With none, it has only public CAs."""
    served = call.served
    if not served:
        return call
    usable = [each for each in files if each.is_readable or not each.is_empty]
    ranks = {True: 0, None: 1, False: 2}
    best = min(
        usable,
        key=lambda each: ranks[accepts(each, served) if each.is_readable else None],
        default=None,
    )
    return call._replace(anchors=best, has_no_ca=not best)


def _with_advice_to_verify(call: Call, about_name: str, about_ca: str) -> Call:
    """Advise a router that verifies its backend of the name, the CA or both, as it lacks them."""
    edits = [about_name] if call.server_name in (POD_ADDRESS, NGINX_UPSTREAM) else []
    if not (call.anchors and call.served and accepts(call.anchors, call.served)):
        edits.append(about_ca)
    return call._replace(advice=sentence(edits))


def _refused(call: Call, message: str, remedy: str) -> Call:
    return call._replace(findings=(Finding(codes.ROUTE_REFUSED, message, remedy),))


def _is_grpc(backend: Backend) -> bool:
    return bool(backend.call.server and backend.call.server.role.is_grpc)


def _is_encrypted(backend: Backend) -> bool:
    """Say whether a backend serves TLS. A missing port is most likely one that TLS has moved."""
    return not backend.call.server or backend.call.server.is_encrypted
