"""Ray heads in pods that KubeRay does not make."""

from collections.abc import Iterator

from render.connections.catalog import Container
from render.connections.model import Endpoint, Login, Security
from render.connections.shell import Command, Shell
from render.connections.shell_syntax import is_known
from render.workloads.ray.model.endpoints import RayRole
from render.workloads.ray.spec.auth import MODE, TOKEN, TOKEN_PATH
from render.workloads.ray.spec.kinds import is_ray
from render.workloads.ray.spec.ports import DEFAULT_PORTS
from render.workloads.ray.spec.start import flags, start_arguments

_PARAMETERS = {  # of `ray start`, by the port that each moves
    RayRole.DASHBOARD: "dashboard-port",
    RayRole.CLUSTER_TRAFFIC: "ray-client-server-port",
    RayRole.GCS: "port",
}
_LOOPBACK = (None, "127.0.0.1", "localhost")  # the dashboard listens there unless told otherwise


def servers_in(container: Container) -> Iterator[Endpoint]:
    """Yield the ports that a container serves if it runs `ray start --head`."""
    if is_ray(container.node.resource) or not container.may_run("ray"):
        return
    for command in Shell(container, container.mounts).main_commands():
        given = dict(flags(start_arguments(command) or [])) if command.program == "ray" else {}
        if "head" in given:
            yield from _head(command, given, container)


def _head(command: Command, given: dict[str, str], container: Container) -> Iterator[Endpoint]:
    def value_of(name: str) -> str:
        return (command.variable(name) or "").lower()

    has_token, mode = bool(value_of(TOKEN) or value_of(TOKEN_PATH)), value_of(MODE)
    login = Login.TOKEN if mode == "token" else Login.NONE
    if not is_known(mode) or (has_token and not mode):
        login = Login.UNKNOWN  # Ray 2.61 and later ask for a token that they are given
    has_dashboard = given.get("include-dashboard", "").lower() not in ("false", "0")
    for role, name in _PARAMETERS.items():
        port = container.port_in(given[name]) if name in given else DEFAULT_PORTS[name]
        found = Endpoint(container.node.resource, f"Ray's {role.value}", port, Security.PLAINTEXT)
        found = found._replace(role=role, login=login, runs_code=True)
        if role is RayRole.DASHBOARD:
            if has_dashboard and given.get("dashboard-host") not in _LOOPBACK:
                yield found
        elif value_of("RAY_USE_TLS") in ("1", "true"):
            yield found._replace(security=Security.MUTUAL_TLS, login=Login.CERTIFICATE)
        elif not is_known(value_of("RAY_USE_TLS")):
            yield found._replace(security=Security.UNKNOWN, login=Login.UNKNOWN)
        else:
            yield found._replace(is_guess=not container.shows_all_variables)
