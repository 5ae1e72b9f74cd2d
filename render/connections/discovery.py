"""Whether a Service's port serves TLS, and with what, when no workload of ours says so."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from render import annotations
from render.connections.catalog import Catalog, Material, Ref
from render.connections.model import Security
from render.connections.mounts import Container
from render.issuers.base import SERVING_CERT_SECRET
from render.manifests.resource import Node, Path, Resource
from render.pki import chains

_TLS_PORTS = (443, 8443, 9443)
_PORT_FLAG = r"(?:^| )--?(?:p|port|(?:listen|bind|addr)\w*|(?:https|tls|secure)[\w-]*)[ =]\S*?\b"


class Serving(NamedTuple):
    security: Security
    certificate: Material | None = None
    is_guess: bool = False


def serving(port: Node, containers: Sequence[Container]) -> Serving:
    """How a Service's port is served by one of these containers."""
    service, name = port.resource, port.name
    is_evident = port["port"].value in _TLS_PORTS or port["targetPort"].value in _TLS_PORTS
    looks_plain = name in ("http", "http-metrics", "metrics") or port["port"].value == 80
    for container in containers:
        if path := container.flagged_certificate():
            found = container.read(path) or Material(Ref("file", "", path), "hidden")
            if _is_flagged_port(port, container):
                return Serving(Security.TLS, found)
            if not _is_for_port(found, port, container):
                return Serving(Security.PLAINTEXT if looks_plain else Security.UNKNOWN, None, True)
            if is_evident or not looks_plain or _is_only_port(port, container):
                return Serving(Security.TLS, found, not is_evident and "https" not in name)
    if looks_plain and not is_evident:
        return Serving(Security.PLAINTEXT, is_guess=True)
    mounted = [found for each in containers for found in _key_pairs(each)]
    best = [each for each in mounted if _asks_for(service, each)]
    best += [each for each in mounted if names_service(each.names, service.name, service.namespace)]
    # A key pair may be mounted for another purpose, unless the port is plainly for TLS.
    if is_evident := is_evident or "https" in name:
        best += [each for each in mounted if not services_named(each, containers[0])]
    if best:
        return Serving(Security.TLS, best[0], not is_evident)
    return Serving(Security.PLAINTEXT, is_guess=True)


def target_of(port: Node) -> object:
    """The pod's port that a Service's port leads to, by number or name."""
    return port["targetPort"].value or port["port"].value


def services_named(pair: Material, container: Container) -> Collection[Resource]:
    """The Services of a container's pod that a certificate names."""
    catalog, template = container.catalog, container.template
    namespace = catalog.index.namespace_of(template.resource)
    # Many Services may share a certificate.
    by_pod = catalog.once(_named_by_pod, pair.names, namespace, catalog)
    return by_pod.get((template.resource, template.path), {})


def _named_by_pod(
    names: tuple[str, ...], namespace: str, catalog: Catalog
) -> dict[tuple[Resource, Path], dict[Resource, None]]:
    found: dict[tuple[Resource, Path], dict[Resource, None]] = defaultdict(dict)
    for name in dict.fromkeys(each.split(".")[0] for each in names):
        service = catalog.find("", "Service", namespace, name)
        if service and names_service(names, name, service.namespace):
            for pod in catalog.selected(namespace, service["spec"]["selector"].mapping):
                found[pod.template.resource, pod.template.path][service] = None
    return found


def _is_flagged_port(port: Node, container: Container) -> bool:
    """Whether a flag such as --port gives it, and no other flag gives a port for TLS."""
    line = " ".join(str(word.value) for word in container.words)
    return re.findall(_PORT_FLAG + r"(\d+)(?= |$)", line) == [str(target_of(port))]


def _is_only_port(port: Node, container: Container) -> bool:
    declared, listed = list(container.node["ports"]), list(port.resource["spec"]["ports"])
    is_it = all(target_of(port) in (p["containerPort"].value, p["name"].value) for p in declared)
    return is_it and (bool(declared) or len(listed) == 1) and "metrics" not in port.name


def _is_for_port(pair: Material, port: Node, container: Container) -> bool:
    """A pod often has Services for metrics and peers beside the one that its certificate names."""
    named = services_named(pair, container)
    if not named or port.resource in named or _asks_for(port.resource, pair):
        return True
    return any(target_of(port) == target_of(p) for each in named for p in each["spec"]["ports"])


def _asks_for(service: Resource, pair: Material) -> bool:
    keys = (annotations.SERVING_CERT, SERVING_CERT_SECRET)
    return any(service.annotation(key).text == pair.ref.name for key in keys)


def _key_pairs(container: Container) -> Iterator[Material]:
    catalog = container.catalog
    files = [ref for _, ref in container.files("Secret")]
    for ref in files:
        if ref.key == "tls.crt" and ref._replace(key="tls.key") in files:
            found = catalog.read(ref)
            if found.holder and _may_serve(found, found.holder):
                yield found
    for _, volume in container.mounts:
        namespace = catalog.index.namespace_of(container.node.resource)
        ref = Ref("Secret", namespace, volume.node["secret"]["secretName"].text, "tls.crt")
        if ("cert" in ref.name or "tls" in ref.name) and catalog.keys(ref) is None:
            yield catalog.read(ref)


def names_service(names: tuple[str, ...], service: str, namespace: str) -> bool:
    """Whether any spelling of a Service's name is among a certificate's names."""
    places = _namespaces_by_service(names)
    found = places.get(service, set())
    is_named = found & {"", namespace} if namespace else found
    return bool(is_named) or namespace in places.get("*", ())


@lru_cache(maxsize=128)  # each port of each Service asks again
def _namespaces_by_service(names: tuple[str, ...]) -> dict[str, set[str]]:
    """A short name fits any namespace, and gives an empty one. `*` stands for every Service."""
    found = defaultdict(set)
    for name in names:
        for first, *rest in (name.removeprefix("*.").split("."), name.split(".")):
            if rest[1:2] == ["svc"] or (len(rest) < 2 and first != "*"):
                found[first].add("".join(rest[:1]))
    return found


def _may_serve(material: Material, holder: Resource) -> bool:
    if material.certificates:
        return chains.may_serve(material.certificates[0])
    usages = [usage.text for usage in holder["spec"]["usages"]]
    return "server auth" in usages or "client auth" not in usages
