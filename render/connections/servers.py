"""Follow each Service to the container behind it, and that container to its certificate."""

from collections import defaultdict
from collections.abc import Iterator

from render import annotations
from render.connections.catalog import Catalog, Material, Ref
from render.connections.model import Endpoint, Security
from render.connections.mounts import Container, containers_of
from render.issuers.base import SERVING_CERT_SECRET
from render.manifests import pods
from render.manifests.resource import Node, Resource
from render.pki import chains

_TLS_PORTS = (443, 8443, 9443)


class Servers:
    """Every endpoint: those that workloads `declared`, and those found behind Services."""

    def __init__(self, catalog: Catalog, declared: list[Endpoint]) -> None:
        self._catalog, self._declaring = catalog, {each.workload for each in declared}
        services = catalog.index.of_kind("", "Service")
        self.endpoints = [each for service in services for each in self._behind(service)] + declared
        self._by_service: dict[tuple[str, str], list[Endpoint]] = defaultdict(list)
        for each in self.endpoints:
            self._by_service[catalog.index.namespace_of(each.workload), each.service].append(each)

    def at(self, host: str, port: int | None, namespace: str) -> Endpoint | None:
        """What a pod in `namespace` reaches at an address."""
        service, *rest = host.split(".")
        if not service or rest[1:2] not in ([], ["svc"]):
            return None
        namespace = rest[0] if rest else namespace
        found = self._by_service.get((namespace, service)) or self._by_service.get(("", service))
        return next((each for each in found or () if port in (None, each.port)), None)

    def _behind(self, service: Resource) -> Iterator[Endpoint]:
        namespace, spec = self._catalog.index.namespace_of(service), service["spec"]
        for template, *_ in self._catalog.selected(namespace, spec["selector"].mapping):
            containers = containers_of(template, self._catalog, init=False)
            for port in spec["ports"] if containers else ():
                target = port["targetPort"].value or port["port"].value
                declaring = [each for each in containers if _declares(each, target)]
                # A workload that declares endpoints has spoken for its main container.
                if template.resource in self._declaring and declaring[:1] in ([], containers[:1]):
                    continue
                found = self._certificate(service, port, declaring or containers)
                number = port["port"].value if type(port["port"].value) is int else None
                title = "metrics" if port["name"].text == "metrics" else ""
                title = title or (declaring or containers)[0].name
                security = Security.TLS if found else Security.PLAINTEXT
                yield Endpoint(template.resource, title, number, security, found, service.name)

    def _certificate(
        self, service: Resource, port: Node, containers: list[Container]
    ) -> Material | None:
        name, number = port["name"].text, port["port"].value
        is_evident = number in _TLS_PORTS or port["targetPort"].value in _TLS_PORTS
        if not is_evident and (name in ("http", "http-metrics", "metrics") or number == 80):
            return None
        for container in containers:
            if path := container.flagged_certificate():
                return container.read(path) or Material(Ref("file", "", path), "hidden")
        mounted = [found for each in containers for found in self._key_pairs(each)]
        asked = [
            service.annotation(key).text for key in (annotations.SERVING_CERT, SERVING_CERT_SECRET)
        ]
        best = [each for each in mounted if each.ref.name in asked]
        best += [each for each in mounted if names_service(each, service)]
        # A key pair may be mounted for another purpose, unless the port is plainly for TLS.
        if not best and (is_evident or "https" in name):
            best = [each for each in mounted if not self._is_for_another(each, containers[0])]
        return next(iter(best), None)

    def _is_for_another(self, pair: Material, container: Container) -> bool:
        """An operator's pod often has a Service for metrics beside the one for its webhook."""
        namespace = self._catalog.index.namespace_of(container.template.resource)
        named = (self._catalog.find("", "Service", namespace, n.split(".")[0]) for n in pair.names)
        selectors = (service["spec"]["selector"].mapping for service in named if service)
        labels = container.template["metadata"]["labels"].mapping
        return any(pods.selects(selector, labels) for selector in selectors)

    def _key_pairs(self, container: Container) -> Iterator[Material]:
        files = [ref for _, ref in container.files() if ref.kind == "Secret"]
        for ref in files:
            if ref.key == "tls.crt" and ref._replace(key="tls.key") in files:
                found = self._catalog.read(ref)
                if found.holder and _may_serve(found, found.holder):
                    yield found
        for _, volume in container.volumes():
            namespace = self._catalog.index.namespace_of(container.node.resource)
            ref = Ref("Secret", namespace, volume["secret"]["secretName"].text, "tls.crt")
            if ("cert" in ref.name or "tls" in ref.name) and self._catalog.keys(ref) is None:
                yield self._catalog.read(ref)


def names_service(certificate: Material, service: Resource) -> bool:
    """Whether any spelling of the Service's name is in the certificate."""
    for name in certificate.names:
        first, *rest = name.removeprefix("*.").split(".")
        is_local = rest[1:2] in ([], ["svc"]) and (
            rest[:1] in ([], [service.namespace]) or not service.namespace
        )
        if (first == service.name and is_local) or name.startswith(f"*.{service.namespace}.svc"):
            return True
    return False


def _declares(container: Container, target: object) -> bool:
    ports = container.node["ports"]
    return any(target in (port["containerPort"].value, port["name"].value) for port in ports)


def _may_serve(material: Material, holder: Resource) -> bool:
    if material.certificates:
        return chains.may_serve(material.certificates[0])
    usages = [usage.text for usage in holder["spec"]["usages"]]
    return "server auth" in usages or "client auth" not in usages
