"""The calls that containers make to the addresses that they are given, and the CAs they have."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from render import annotations
from render.connections import service_links
from render.connections.addresses import Address, addresses_of
from render.connections.catalog import Container
from render.connections.certificates import CertificateFile, accepts, service_ca
from render.connections.joined import BUNDLE_PATH, JAVA_OPTION, OUR_VOLUMES, joined_parts, lone_ca
from render.connections.model import Call, Login, Service, Via
from render.connections.servers import Servers
from render.connections.verdicts import CLUSTER_IP, is_known
from render.manifests.containers import Ref
from render.manifests.resource import Node, Resource

_CA_FILE = re.compile(r"\.(?:crt|cert?|pem)$|(?:^|[-_.])ca$")
_KEY_STORE = re.compile(r"\.(?:jks|p12|pfx)$|trust-?store|cacerts", re.IGNORECASE)
_PATH = re.compile(r"(?<![\w:/.])/[\w./-]++")
_SERVICE_CA_FILE = "/run/secrets/kubernetes.io/serviceaccount/service-ca.crt"
_UNVERIFIED = re.compile(
    r"\bcurl\b[^\n;|&]{0,300}?\s-[a-zA-Z]{0,8}k|-insecure\b|no[-_]check[-_]certificate|tls[-_]no[-_]verify"
    r"|(?:insecure|skip[-_]?(?:tls[-_]?|ssl[-_]?)?verif)\w{0,20}[= ](?:true|1|yes)|skip-verify"
    r"|verify\w{0,8}[= ](?:false|0|no)\b|reject_unauthorized=0",
    re.IGNORECASE,
)
_READABLE_VOLUMES = {"name", "configMap", "secret", "projected", "downwardAPI"}
_FOR_CERTIFICATES = re.compile(r"cert|tls|ssl|pki|trust|\bca\b", re.IGNORECASE)


def calls(servers: Servers, configured: Sequence[Call]) -> Iterator[Call]:
    """Yield the calls to Services of servers that we know. Any other address is left alone.

    The reader of a client's config knows more of an address than a search does, so the calls in
    `configured` are not found again.
    """
    yield from _of_services(servers)
    if not any(map(is_known, servers.endpoints)):
        return
    seen = {(call.client, call.at.path, call.host, call.port, "") for call in configured}
    for container in servers.containers:
        cas = ClientCAs(container)
        for at, address in _addresses(container, servers):
            key = at.resource, at.path, address.host, address.port
            if (*key, "") in seen or (*key, f"{address.scheme}:") in seen:
                continue
            seen.add((*key, f"{address.scheme}:"))
            if call := call_to(at, address, container, servers):
                yield cas.added_to(call)


def call_to(at: Node, address: Address, container: Container, servers: Servers) -> Call | None:
    """Return the call that a container makes to an address, if that names a server that we know."""
    host, server_name = address.host, None
    if host.endswith(service_links.SUFFIX):
        host, server_name = host.partition(".")[0], CLUSTER_IP
    namespace = container.index.namespace_of(at.resource)
    if "." not in host and container.peer.namespace not in (None, namespace):
        host += f".{container.peer.namespace}"
    service = servers.service(host, namespace)
    if not service or not any(map(is_known, service.behind)):
        return None
    port = address.port or _likeliest_port(service, at.resource)
    if not port:
        return None
    call = Call(at, host, port, address.uses_tls, service.dialled(port), via=Via.ADDRESS)
    is_guess = address.is_guess or container.is_guess or _is_stopped(container.node.resource)
    call = call._replace(source=container.peer, is_guess=is_guess)
    call = call._replace(server_name=server_name, names_port=bool(address.port))
    if call.server and (model := servers.models.get(call.server.model)):
        call = model.with_client_settings(call, address, container)
    return _without_certificate(call, address)


def _is_stopped(resource: Resource) -> bool:
    """Say whether a workload is to run no pods for now. A suspended Job only waits in a queue."""
    spec = resource["spec"]
    return spec["replicas"].value == 0 or (
        resource.kind == "CronJob" and bool(spec["suspend"].value)
    )


def _addresses(container: Container, servers: Servers) -> Iterator[tuple[Node, Address]]:
    """Yield a container's addresses. A host alone counts only if no port is given for it."""
    more = [at for model in servers.models.values() for at in model.settings_of(container)]
    links = service_links.variables_of(container, servers)
    found = [
        (at, address)
        for at, address in addresses_of(container, (*more, *container.settings), links)
        if not any(model.overrides(address, container) for model in servers.models.values())
    ]
    with_port = {address.host.partition(".")[0] for _, address in found if address.port}
    return ((at, a) for at, a in found if a.port or a.host.partition(".")[0] not in with_port)


def _likeliest_port(service: Service, client: Resource) -> int | None:
    """Guess where a program that is given only a host calls it. Clients of Ray use `ray://`."""
    ports = [(p.server, p.number) for p in service.ports if p.server and p.server.is_listed]
    ports.sort(key=lambda each: each[0].login != Login.CERTIFICATE)
    return next((number for server, number in ports if server.workload is not client), None)


def _of_services(servers: Servers) -> Iterator[Call]:
    """Yield a call for each port of a Service that leads nowhere, or only to closed ports."""
    for service in servers.services.values():
        for port in service.ports:
            if port.dead_end:
                yield Call(port.dead_end, service.name, port.number, None, None, via=Via.SERVICE)
        resource = service.at.resource
        is_users = resource.kind == "Service" and not annotations.is_ours(resource)
        is_closed = all(each.server and each.server.meant_for for each in service.ports)
        if is_users and is_closed and not service.is_published:
            for at, port in zip(resource["spec"]["ports"], service.ports, strict=True):
                call = Call(at, service.name, port.number, None, port.server, via=Via.CLUSTER_IP)
                yield call._replace(source=servers.stranger, server_name="")


def _without_certificate(call: Call, address: Address) -> Call:
    """Mark a call that shows no sign of TLS to a server that asks for a client certificate."""
    is_asked = call.server and call.server.login == Login.CERTIFICATE and call.server.certificate
    is_bare = call.uses_tls is None and not address.only_connects
    return call._replace(lacks=Login.CERTIFICATE) if is_asked and is_bare else call


class ClientCAs:
    """The CAs that a container has, for a call whose own settings name none."""

    def __init__(self, container: Container) -> None:
        self._container = container
        self._answers: dict[Ref, tuple[CertificateFile | None, bool]] = {}

    def added_to(self, call: Call) -> Call:
        """Give a call the CA that verifies its server, or record that the container has none."""
        served = call.served
        if not call.uses_tls or call.anchors or not served or not served.is_readable:
            return call
        if served.ref not in self._answers:
            self._answers[served.ref] = self._for(served)
        anchors, has_no_ca = self._answers[served.ref]
        lone = lone_ca(self._container) if has_no_ca else None
        unnamed = BUNDLE_PATH if lone and accepts(lone, served) else ""
        return call._replace(anchors=anchors, has_no_ca=has_no_ca, unnamed_ca=unnamed)

    def _for(self, served: CertificateFile) -> tuple[CertificateFile | None, bool]:
        if anchors := next((each for each in self._named if accepts(each, served)), None):
            return anchors, False
        # A program may read a mounted file unasked, so only a lack of any says that it fails.
        files = (*self._named, *self._mounted)
        has_none = all(accepts(each, served) is False for each in files)
        return None, has_none and not self._may_have_others

    @cached_property
    def _settings(self) -> str:
        container = self._container
        variables = (f"{name}={each.value}" for name, each in container.variables.items())
        line = " ".join(text for _, text in container.command_line)
        fields = (container.node[key].text for key in ("script", "source"))
        return "\n".join((*variables, line, *fields))

    @cached_property
    def _named(self) -> list[CertificateFile]:
        """The files of certificates that the container's variables and commands name."""
        container, found = self._container, list[CertificateFile | None]()
        for path in filter(_CA_FILE.search, dict.fromkeys(_PATH.findall(self._settings))):
            if path.endswith(_SERVICE_CA_FILE):
                found.append(service_ca(Ref("file", "", path), container.node.resource))
            elif container.locate(path).is_mounted:
                unread = CertificateFile(Ref("file", "", path), "hidden")
                found += joined_parts(container, path) or [container.read(path) or unread]
        return list(filter(None, found))

    @cached_property
    def _mounted(self) -> list[CertificateFile]:
        """The files of certificates that the user mounts. No program reads ours unasked."""
        theirs = (ref for mount, ref in self._container.files() if mount.name not in OUR_VOLUMES)
        refs = (ref for ref in theirs if _CA_FILE.search(ref.key))
        return list(map(self._container.catalog.read, refs))

    @cached_property
    def _may_have_others(self) -> bool:
        """Whether the container skips verification, or may have CAs that the input can't show."""
        container = self._container
        # Our own volumes hold what `_named` has read, in two forms.
        settings = self._settings.replace(JAVA_OPTION, "")
        if _UNVERIFIED.search(settings) or _KEY_STORE.search(settings):
            return True
        keys = (ref.key for mount, ref in container.files() if mount.name not in OUR_VOLUMES)
        if any(map(_KEY_STORE.search, keys)):
            return True
        for mount, volume in (each for each in container.mounts if each.at.name not in OUR_VOLUMES):
            is_other = not volume.node or bool(volume.node.mapping.keys() - _READABLE_VOLUMES)
            is_unread = is_other or any(
                container.catalog.keys(r) is None for r, _ in volume.sources
            )
            if is_unread and _FOR_CERTIFICATES.search(f"{mount.name} {mount['mountPath'].text}"):
                return True
        return False
