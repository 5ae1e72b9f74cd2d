"""Whether a Service's port serves TLS, and with what, when no workload of ours says so."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from render import annotations
from render.connections.catalog import Container
from render.connections.certificates import CertificateFile, names_service
from render.connections.model import Security
from render.issuers.base import SERVING_CERT_SECRET
from render.manifests.containers import Ref
from render.manifests.kinds import HASH_SUFFIX
from render.manifests.pods import Pod
from render.manifests.resource import Node, Resource
from render.pki import chains

_TLS_PORTS = (443, 8443, 9443)
_PORT_FLAG = r"(?:^| )--?(?:p|port|(?:listen|bind|addr)\w*|(?:https|tls|secure)[\w-]*)[ =]\S*?\b"
_KEYLESS_VOLUMES = {"name", "configMap", "downwardAPI", "emptyDir", "persistentVolumeClaim"}
_ABOUT_TLS = re.compile(r"tls|ssl|cert|https|\.pem|\.key|keystore", re.IGNORECASE)
# These images make no certificate of their own.
_STOCK_DATABASE = re.compile(r"(?:^|/)(?:redis|valkey|postgres|postgresql)(?:[:@]|$)")


class PortSecurity(NamedTuple):
    security: Security
    certificate: CertificateFile | None = None
    is_guess: bool = False


def security_of(port: Node, containers: Sequence[Container]) -> PortSecurity:
    """Work out whether one of these containers serves TLS at a Service's port."""
    service, name = port.resource, port.name
    is_evident = port["port"].value in _TLS_PORTS or port["targetPort"].value in _TLS_PORTS
    looks_plain = name in ("http", "http-metrics", "metrics") or port["port"].value == 80
    for container in containers:
        if path := container.flagged_certificate():
            found = container.read(path) or CertificateFile(Ref("file", "", path), "hidden")
            if _is_flagged_port(port, container):
                return PortSecurity(Security.TLS, found)
            if not _is_for_port(found, port, container):
                return PortSecurity(
                    Security.PLAINTEXT if looks_plain else Security.UNKNOWN, None, True
                )
            if is_evident or not looks_plain or _is_only_port(port, container):
                return PortSecurity(Security.TLS, found, not is_evident and "https" not in name)
    if looks_plain and not is_evident:
        return PortSecurity(Security.PLAINTEXT, is_guess=True)
    mounted = [found for each in containers for found in _key_pairs(each)]
    best = [each for each in mounted if _asks_for(service, each)]
    best += [each for each in mounted if names_service(each.names, service.name, service.namespace)]
    # A key pair may be mounted for another purpose, unless the port is plainly for TLS.
    if is_evident := is_evident or "https" in name:
        best += [each for each in mounted if not containers[0].services_named(each)]
    if best:
        return PortSecurity(Security.TLS, best[0], not is_evident)
    return PortSecurity(Security.PLAINTEXT, is_guess=True)


def unmounted_request(service: Resource, pods: Sequence[Pod]) -> Node | None:
    """Return a Service's `serving-cert` annotation, if none of its pods names that Secret."""
    request = service.annotation(annotations.SERVING_CERT)
    if not request.text or not pods:
        return None
    # A pod may also fetch the Secret, by a name in a flag. kustomize may have added a hash.
    name = re.compile(rf"(?<![\w.-]){re.escape(request.text)}(?:{HASH_SUFFIX})?(?![\w.-])")
    texts = (json.dumps(each.spec.value) for each in pods)
    return None if any(map(name.search, texts)) else request


def has_no_key(port: Node, containers: Sequence[Container], *, was_offered: bool) -> bool:
    """Say whether nothing gives these containers a key, and nothing says that they make one.

    `was_offered` says that the port's Service asked for a certificate, so they have none built in.
    """
    if port["port"].value in _TLS_PORTS or target_of(port) in _TLS_PORTS or "https" in port.name:
        return False
    for each in containers:
        volumes = (
            volume.node for mount, volume in each.mounts if not mount.name.startswith("tls-render")
        )
        if any(volume.mapping.keys() - _KEYLESS_VOLUMES for volume in volumes):
            return False
        if any(_ABOUT_TLS.search(text) for text in _settings(each)):
            return False
    return was_offered or all(_STOCK_DATABASE.search(e.node["image"].text) for e in containers)


def _settings(container: Container) -> Iterator[str]:
    """Yield what may turn a server's TLS on. The variables of a CA bundle are for its own calls."""
    yield from (word.text for word in container.words)
    for name, variable in container.variables.items():
        if not (variable.value or "").endswith("ca-bundle.crt") and not name.startswith(
            "TLS_RENDER"
        ):
            yield name
    for mount, ref in container.files("ConfigMap"):
        holder = container.catalog.holder(ref)
        if holder and not annotations.is_ours(holder):
            yield from (mount.name, holder["data"][ref.key].text)


def target_of(port: Node) -> object:
    """Return the pod's port that a Service's port leads to, by number or name."""
    return port["targetPort"].value or port["port"].value


def _is_flagged_port(port: Node, container: Container) -> bool:
    """Say whether a flag such as --port gives this port, and no other gives one for TLS."""
    line = " ".join(str(word.value) for word in container.words)
    return re.findall(_PORT_FLAG + r"(\d+)(?= |$)", line) == [str(target_of(port))]


def _is_only_port(port: Node, container: Container) -> bool:
    declared, listed = list(container.node["ports"]), list(port.resource["spec"]["ports"])
    is_it = all(target_of(port) in (p["containerPort"].value, p["name"].value) for p in declared)
    return is_it and (bool(declared) or len(listed) == 1) and "metrics" not in port.name


def _is_for_port(pair: CertificateFile, port: Node, container: Container) -> bool:
    """Say whether a certificate is for this port, and not for another Service of its pod."""
    named = container.services_named(pair)
    if not named or port.resource in named or _asks_for(port.resource, pair):
        return True
    return any(target_of(port) == target_of(p) for each in named for p in each["spec"]["ports"])


def _asks_for(service: Resource, pair: CertificateFile) -> bool:
    keys = (annotations.SERVING_CERT, SERVING_CERT_SECRET)
    return any(service.annotation(key).text == pair.ref.name for key in keys)


def _key_pairs(container: Container) -> Iterator[CertificateFile]:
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


def _may_serve(file: CertificateFile, holder: Resource) -> bool:
    if file.certificates:
        return chains.may_serve(file.certificates[0])
    usages = [usage.text for usage in holder["spec"]["usages"]]
    return "server auth" in usages or "client auth" not in usages
