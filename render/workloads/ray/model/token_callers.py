"""The user's sidecars, probes and scrape annotations that Ray's token shuts out.

No sidecar gets the token on a guess: it lets its holder run code, and a proxy would not send it.
"""

import re
from collections.abc import Iterator
from functools import cached_property

from render import codes
from render.connections.addresses import Address, addresses_of
from render.connections.catalog import Container
from render.connections.model import Call, CommonRole, Endpoint, Finding, Role, Via
from render.connections.servers import Servers
from render.connections.shell import PROBES, Command, Shell
from render.manifests.resource import Node, Resource
from render.workloads.ray.model.endpoints import RayRole
from render.workloads.ray.spec import auth, kinds
from render.workloads.ray.spec.cluster import KUBERAY_CONTAINERS, read_cluster
from render.workloads.ray.spec.commands import (
    ADDRESS_VARIABLES,
    DASHBOARD_COMMANDS,
    calls_dashboard,
)
from render.workloads.ray.spec.names import ray_names
from render.workloads.ray.spec.ports import DEFAULT_PORTS
from render.workloads.ray.spec.sidecars import DASHBOARD_TLS_PORT, added_containers

_TITLES: dict[Role, str] = {
    RayRole.DASHBOARD: "dashboard",
    RayRole.DASHBOARD_HTTPS: "dashboard",
    RayRole.AGENT: "dashboard agent",
    CommonRole.METRICS: "metrics",
}
_PUBLIC_PATH = re.compile(r".*healthz|/favicon\.ico|/api/authentication_mode|/static/.*")
_SENDS_TOKEN = re.compile(r"auth[-_]token|authorization|cookie|bearer|--headers", re.IGNORECASE)
_CURL_FAILS = re.compile("-[a-zA-Z]*f[a-zA-Z]*|--fail(?:-with-body)?")


def is_public(path: str) -> bool:
    """Say whether Ray serves this path with no token. A bare address may lead to any path."""
    return bool(_PUBLIC_PATH.fullmatch(path.partition("?")[0]))


def of_sidecar(call: Call, address: Address, container: Container) -> Call:
    """Mark a call that a container of the cluster's own pods makes through one of its Services."""
    server = call.server
    if not server or server.role not in _TITLES or not _is_sidecar(container):
        return call
    finding = _Sidecar(container, server.workload).refusal(server.role, address)
    return call._replace(findings=(finding,)) if finding else call


def within_pods(resource: Resource, servers: Servers) -> Iterator[Call]:
    """Yield each refused call that a cluster's pod makes to itself, or asks Prometheus to make."""
    catalog, head = servers.catalog, kinds.head_container(resource)
    if not servers.of(resource) or not auth.expects_token(head, catalog.index):
        return
    for number, pod in enumerate(catalog.pods_of[resource][: len(kinds.ray_groups(resource))]):
        own = _Pod(resource, number, servers)
        for container in catalog.containers_of(pod.template):
            if container.name not in pod.sidecars:
                yield from own.probes(container)
            if _is_sidecar(container):
                yield from own.sidecar_calls(container)
        yield from own.scrapes(pod.template["metadata"]["annotations"])


class _Pod:
    """The pods of one group, as the callers of their own ports."""

    def __init__(self, resource: Resource, number: int, servers: Servers) -> None:
        self._resource, self._number, self._servers = resource, number, servers
        self._index = servers.catalog.index
        self._is_sure = auth.asks_for_token(kinds.head_container(resource), self._index)

    @cached_property
    def _guarded(self) -> dict[int | None, Endpoint]:
        """The ports that ask for the token. They have no pods here, so that no policy applies."""
        cluster = read_cluster(self._resource, self._index)
        ports = {name: numbers[0] for name, numbers in cluster.ports[self._number].items()}
        roles: dict[Role, int] = {RayRole.AGENT: ports["dashboard-agent-listen-port"]}
        if auth.guards_metrics(cluster.pods[self._number].main_container, self._index):
            roles[CommonRole.METRICS] = ports["metrics-export-port"]
        if self._number == 0:
            roles[RayRole.DASHBOARD] = cluster.dashboard_port
        found = (e for e in self._servers.of(self._resource) if roles.get(e.role, 0) == e.port)
        return {each.port: each._replace(pods=()) for each in found}

    def probes(self, container: Container) -> Iterator[Call]:
        """Yield each probe that asks for a path which is not public, and sends no token."""
        for probe in filter(None, (container.node[key] for key in PROBES)):
            for address, is_failed in _probed(probe, container):
                if is_public(address.path) or not (server := self._guarded.get(address.port)):
                    continue
                if server.role is not RayRole.DASHBOARD or address.path not in ("", "/"):
                    message = f"calls Ray's {_TITLES[server.role]} without the token it asks for"
                    finding = Finding(
                        codes.MISSING_CREDENTIAL,
                        f"{message}, and {'will' if is_failed else 'may'} fail",
                        "Probe /api/local_raylet_healthz on the dashboard agent, which is public.",
                        is_failed and self._is_sure,
                    )
                    yield _local(probe, server, container, finding)

    def sidecar_calls(self, container: Container) -> Iterator[Call]:
        """Yield one call for each of the pod's own ports that a sidecar calls with no token."""
        sidecar, called = _Sidecar(container, self._resource), dict[int | None, Call]()
        found = [(at, each) for at, each in addresses_of(container) if each.is_own_pod]
        if self._number == 0 and (command := sidecar.command_with_no_address):
            (verb, at), port = command.arguments[0], DEFAULT_PORTS["dashboard-port"]
            found.append((at, Address("localhost", port, purpose=f"{command.program} {verb}")))
        for at, address in found:
            server = self._guarded.get(address.port)
            is_probe = any(_is_within(at, container.node[key]) for key in PROBES)
            finding = sidecar.refusal(server.role, address) if server and not is_probe else None
            if server and finding and (finding.is_certain or server.port not in called):
                called[server.port] = _local(at, server, container, finding)
        yield from called.values()

    def scrapes(self, annotations: Node) -> Iterator[Call]:
        """Yield the scrape that a pod's annotations ask for. Prometheus may be given the token."""
        if (scrape := annotations["prometheus.io/scrape"]).text != "true":
            return
        wanted = kinds.port_number(annotations["prometheus.io/port"])
        for port, server in self._guarded.items():
            if server.role is CommonRole.METRICS and wanted in (None, port):
                message = "has Prometheus scrape Ray's metrics without the token they ask for"
                finding = Finding(codes.MISSING_CREDENTIAL, message, auth.METRICS_REMEDY, False)
                call = Call(scrape, server.service, port, False, server, via=Via.SCRAPE)
                yield call._replace(source=self._servers.stranger, findings=(finding,))


class _Sidecar:
    """A container of the user's in one of a cluster's pods, to which nobody gives the token."""

    def __init__(self, container: Container, cluster: Resource) -> None:
        self._container, self._cluster = container, cluster
        self._secret = auth.token_secret(cluster) or auth.kuberay_secret(ray_names(cluster))

    @cached_property
    def _commands(self) -> list[Command]:
        return list(Shell(self._container, self._container.mounts).main_commands())

    @property
    def command_with_no_address(self) -> Command | None:
        """The first of Ray's commands, if any, that calls the dashboard of its own pod unasked."""
        if any(name in self._container.variables for name in ADDRESS_VARIABLES):
            return None
        exported = {name for each in self._commands for name, _ in each.exported}
        calling = filter(calls_dashboard, self._commands)
        found = (each for each in calling if not each.option("--address", "-a"))
        return next(found, None) if exported.isdisjoint(ADDRESS_VARIABLES) else None

    @property
    def _may_have_token(self) -> bool:
        container = self._container
        # A proxy may take the token under any variable, or as a file.
        sources = [each.source for each in container.variables.values()]
        sources += [ref for mount in container.mounts for ref, _ in mount.volume.sources]
        return bool(
            {auth.TOKEN, auth.TOKEN_PATH} & container.variables.keys()
            or any(r and (r.kind, r.name) == ("Secret", self._secret) for r in sources)
            or any("/.ray" in mount.at["mountPath"].text for mount in container.mounts)
            or any(auth.TOKEN in name for each in self._commands for name, _ in each.exported)
        )

    def refusal(self, role: Role, address: Address) -> Finding | None:
        """Return the finding for a call to one of Ray's ports, unless it may get through."""
        program, _, rest = address.purpose.partition(" ")
        is_client = program in ("curl", "wget")
        is_front_page = is_client and _TITLES[role] == "dashboard" and address.path in ("", "/")
        if address.only_connects or is_public(address.path) or is_front_page:
            return None
        if self._may_have_token:
            return None
        # Only Ray's own commands surely fail. A proxy may pass on a token that its caller sends.
        is_rays = rest.partition(" ")[0] in DASHBOARD_COMMANDS.get(program, ()) or (
            address.purpose in ADDRESS_VARIABLES and any(map(calls_dashboard, self._commands))
        )
        is_certain = is_rays and not address.is_guess and self._surely_has_no_token
        message = f"the sidecar {self._container.name} calls Ray's {_TITLES[role]}"
        message += " without the token it asks for"
        return Finding(codes.MISSING_CREDENTIAL, message, self._remedy(role), is_certain)

    @property
    def _surely_has_no_token(self) -> bool:
        options, container = kinds.cluster_spec(self._cluster)["authOptions"], self._container
        return (
            container.shows_all_variables
            and auth.asks_for_token(kinds.head_container(self._cluster), container.index)
            and not options["enableK8sTokenAuth"].value
            and not any(_mentions_token(e) or e.program in (".", "source") for e in self._commands)
        )

    def _remedy(self, role: Role) -> str:
        source = f"Secret {self._secret}"
        if not self._secret:
            source = "a Secret that you name in authOptions.secretName"
        remedy = (
            f"Give it {auth.MODE}=token, and {auth.TOKEN} from the key {auth.TOKEN_KEY} of "
            f"{source}. A program that is not Ray's must send the token as "
            "`Authorization: Bearer TOKEN`."
        )
        if role is RayRole.DASHBOARD and kinds.insists_on_https(self._cluster):
            remedy += (
                f" If it is a login proxy: port {DASHBOARD_TLS_PORT} of ray.https bypasses it and"
                " asks only for the token, and its own ports get no TLS and are open to anyone."
            )
        return remedy


def _probed(probe: Node, container: Container) -> Iterator[tuple[Address, bool]]:
    """Yield each address of its own pod that a probe calls with no token, and if a 401 fails it."""
    if get := probe["httpGet"]:
        named = (p["containerPort"] for p in container.node["ports"] if p.name == get["port"].value)
        port = kinds.port_number(next(named, get["port"])) or 0
        path = "/" + get["path"].text.removeprefix("/")
        address = Address(get["host"].text or "localhost", port, path=path)
        if address.is_own_pod and not any(_SENDS_TOKEN.search(e.name) for e in get["httpHeaders"]):
            yield address, True
    elif probe["exec"]:
        commands = list(Shell(container, container.mounts).commands_of(probe))
        programs = [each for each in commands if each.program]
        if any(map(_mentions_token, commands)):
            return
        for at, address in addresses_of(container):
            is_client = address.purpose.partition(" ")[0] in ("curl", "wget")
            if is_client and address.is_own_pod and _is_within(at, probe):
                yield address, len(programs) == 1 and _fails_on_refusal(programs[0])


def _fails_on_refusal(command: Command) -> bool:
    is_told = any(_CURL_FAILS.fullmatch(word.text) for word in command.arguments)
    return command.program == "wget" or (command.program == "curl" and is_told)


def _is_within(field: Node, holder: Node) -> bool:
    return field.path[: len(holder.path)] == holder.path


def _mentions_token(command: Command) -> bool:
    texts = [word.text for word in (*command.arguments, *command.documents)]
    return any(map(_SENDS_TOKEN.search, (*texts, *command.files)))


def _local(at: Node, server: Endpoint, container: Container, finding: Finding) -> Call:
    call = Call(at, "localhost", server.port, False, server, via=Via.ADDRESS)
    return call._replace(source=container.peer, findings=(finding,))


def _is_sidecar(container: Container) -> bool:
    is_first = container.node.path[-2:] == ("containers", 0)
    others = (*KUBERAY_CONTAINERS, *added_containers(container.template))
    return not is_first and container.name not in others
