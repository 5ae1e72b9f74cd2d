"""Where Ray's own commands in a client find the dashboard, and with which CAs they verify it.

Ray has no variable for the CA of HTTPS. Without `--verify`, Python's `requests` chooses the file.
"""

from collections.abc import Iterator

from render import annotations, codes
from render.connections.addresses import Address
from render.connections.callers import call_to
from render.connections.catalog import Container
from render.connections.certificates import CertificateFile, accepts
from render.connections.joined import joined_parts
from render.connections.model import Call, Endpoint, Finding
from render.connections.servers import Servers
from render.connections.shell import Command, Shell
from render.manifests.containers import Ref
from render.workloads.ray.https_callers import job_service
from render.workloads.ray.model.endpoints import RayRole
from render.workloads.ray.spec.commands import RAY_ADDRESS, address_option, calls_dashboard
from render.workloads.ray.spec.kinds import has_https
from render.workloads.ray.spec.names import JOB_ADDRESS

_OWN_CA = "RAY_TLS_CA_CERT"
_BUNDLE = "REQUESTS_CA_BUNDLE"


def with_ca(call: Call, container: Container) -> Call:
    """Give the call to RAY_API_SERVER_ADDRESS its CA, and mark it if a command won't use that."""
    if not (served := call.served):
        return call
    own, path = container.read(container.value_of(_OWN_CA)), container.value_of(_BUNDLE)
    bundled = next((each for each in _files(container, path) if accepts(each, served)), None)
    call = call._replace(anchors=bundled or own)
    if not call.anchors or accepts(call.anchors, served) is False:
        return call  # the judge reports that
    if finding := _unverified(container, served):
        return call._replace(findings=(*call.findings, finding))
    is_users = _BUNDLE in container.variables and not joined_parts(container, path)
    if is_users and not bundled and not _always_names_a_ca(container):
        # The user's own bundle hides ours from any program that is not told the CA.
        return call._replace(anchors=CertificateFile(Ref("file", "", path), "hidden"))
    return call


def _files(container: Container, path: str) -> list[CertificateFile]:
    return joined_parts(container, path) or list(filter(None, [container.read(path)]))


def _dashboard_commands(container: Container) -> Iterator[Command]:
    return filter(calls_dashboard, Shell(container, container.mounts).main_commands())


def _always_names_a_ca(container: Container) -> bool:
    options = [each.option("--verify") for each in _dashboard_commands(container)]
    return bool(options) and None not in options


def _bundle_of(command: Command) -> str | None:
    return command.variable(_BUNDLE) or command.variable("CURL_CA_BUNDLE")


def _may_verify(command: Command, container: Container, served: CertificateFile) -> bool:
    if command.option("--verify") is not None:
        return True
    if not (path := _bundle_of(command)):
        return not container.shows_all_variables
    if files := _files(container, path):
        return any(accepts(each, served) is not False for each in files)
    return not path.startswith("/") or container.locate(path).is_mounted


def _unverified(container: Container, served: CertificateFile) -> Finding | None:
    """Find the first command whose CAs lack the one that it needs. `ray logs` never uses HTTPS."""
    over_https = (e for e in _dashboard_commands(container) if e.arguments[0].text != "logs")
    command = next((each for each in over_https if not _may_verify(each, container, served)), None)
    if not command:
        return None
    name = f"{command.program} {command.arguments[0].text}"
    remedy = f'Move your CAs into trust.sources, with {annotations.TRUST}: "true", and set no CA.'
    if not _bundle_of(command):
        remedy = f'Remove {annotations.TRUST}: "false".'
        if container.node.resource.annotation(annotations.TRUST).text != "false":
            remedy = f'Set {_BUNDLE} to "${_OWN_CA}" for that command.'
    if name == "ray job":
        remedy += f' Or pass --verify "${_OWN_CA}".'
    message = f"runs `{name}` over HTTPS with CAs that lack the cluster's"
    return Finding(codes.UNTRUSTED_CA, message, remedy, is_certain=False)  # its image may have it


def calls_by_lookup(container: Container, servers: Servers) -> Iterator[Call]:
    """Yield the calls of commands that ask a cluster where its dashboard is.

    The cluster answers with the plain port, which `ray.https` closes to clients.
    """
    for command in _dashboard_commands(container):
        verb, at = command.arguments[0]
        if command.program != "ray" or (verb != "logs" and command.variable(JOB_ADDRESS)):
            continue
        given = command.variable(RAY_ADDRESS) or address_option(command)
        host = given.removeprefix("ray://").partition(":")[0]
        if plain := _closed_dashboard(host, container, servers):
            address = Address(host, plain.port or 0, "http", purpose=JOB_ADDRESS)
            if call := call_to(at, address, container, servers):
                yield call._replace(advice=_instead_of_lookup(verb, plain, container))


def _closed_dashboard(host: str, container: Container, servers: Servers) -> Endpoint | None:
    service = servers.service(host, container.index.namespace_of(container.node.resource))
    found = (each for each in service.behind if each.role is RayRole.DASHBOARD) if service else ()
    return next((each for each in found if has_https(each.workload)), None)


def _instead_of_lookup(verb: str, plain: Endpoint, container: Container) -> str:
    if verb == "logs":
        return "`ray logs` knows only the plain port, which ray.https closes. Use `ray job logs`."
    cluster = plain.workload
    service = job_service(cluster, container.index.namespace_of(container.node.resource))
    host = f"{service}.{container.index.namespace_of(cluster)}.svc"
    return (
        f"From any address but a URL, `ray {verb}` finds the plain port, which ray.https closes. "
        f"Set {JOB_ADDRESS}=https://{host} for that command."
    )
