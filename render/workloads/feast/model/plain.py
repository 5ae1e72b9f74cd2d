"""Feast's servers in pods that someone else wrote, as Feast's own Helm chart does."""

import re
from collections.abc import Iterator

from render.connections.catalog import Container
from render.connections.certificates import CertificateFile
from render.connections.model import Endpoint, Security
from render.connections.shell import Command, Shell
from render.manifests.containers import Ref
from render.workloads.feast.model import logins
from render.workloads.feast.model.calls import configs_of
from render.workloads.feast.model.logins import FeastRole
from render.workloads.feast.spec.names import CONTAINER_PORTS

_ROLES = {
    "serve": FeastRole.ONLINE,
    "serve_offline": FeastRole.OFFLINE,
    "serve_registry": FeastRole.REGISTRY,
    "serve_lineage": FeastRole.LINEAGE,
    "ui": FeastRole.UI,
}
_GLOBAL_OPTIONS = ("-c", "--chdir", "--log-level", "-f", "--feature-store-yaml")
_IMAGE = re.compile(r"feast[\w-]*/feature-server")
# A user's own image, whose entrypoint the input does not show.
_OWN_IMAGE = re.compile(r"(?:^|/)feast(?:-feature|-online)?(?:-server|-serving)?(?:[:@]|$)")
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def servers_in(container: Container) -> Iterator[Endpoint]:
    """Yield the ports that a container serves if it runs `feast serve`, or another Feast server."""
    is_image = bool(_IMAGE.search(container.node["image"].text))
    # The operator of a custom kind, such as KubeRay, may give the container another command.
    is_built_in = "." not in container.node.resource.group
    is_own_image = is_built_in and bool(_OWN_IMAGE.search(container.node["image"].text))
    if not is_image and not is_own_image and not container.may_run("feast"):
        return
    commands = list(Shell(container, container.mounts).main_commands())
    for command in commands:
        words = [word.text for word in command.arguments]
        if command.program == "feast":
            pairs = zip(["", *words], words, strict=False)
            operands = (b for a, b in pairs if a not in _GLOBAL_OPTIONS and not b.startswith("-"))
            name = next(operands, "")
            command = command._replace(
                arguments=command.arguments[words.index(name) :] if name else ()
            )
        else:
            name = command.program if is_image else ""
        if name in _ROLES:
            yield from _servers(_ROLES[name], command, container)
    # The image of the Java server, and some older ones, start a server unasked.
    if (is_image or is_own_image) and all(each.program == "java" for each in commands):
        port = container.node["ports"][0]["containerPort"].value
        if type(port) is int:
            yield _endpoint(FeastRole.ONLINE, port, None, container)._replace(is_guess=True)


def _servers(role: FeastRole, command: Command, container: Container) -> Iterator[Endpoint]:
    if command.option("--host", "-h") in _LOOPBACK:
        return
    served, path = None, command.option("--cert", "-c")
    if path and command.option("--key", "-k"):
        served = container.read(path) or CertificateFile(Ref("file", "", path), "hidden")
    ports = {role: command.option("--port", "-p")}
    if role is FeastRole.REGISTRY and command.option("--rest-api", "-r") is not None:
        ports[FeastRole.REGISTRY_REST] = command.option("--rest-port")
    if command.option("--no-grpc") is not None:
        del ports[role]
    for each, given in ports.items():
        port = CONTAINER_PORTS[each.value][0] if given is None else container.port_in(given)
        yield _endpoint(each, port, served, container)


def _endpoint(
    role: FeastRole, port: int | None, served: CertificateFile | None, container: Container
) -> Endpoint:
    security = Security.TLS if served else Security.PLAINTEXT
    found = Endpoint(
        container.node.resource, f"Feast's {role.value} server", port, security, served
    )
    config = next((config for _, config in configs_of(container)), {})
    return logins.with_login(found._replace(role=role), logins.of_config(config))
