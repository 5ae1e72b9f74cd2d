"""Ray heads in pods that KubeRay does not make."""

from collections.abc import Iterator

from render.connections.catalog import Container
from render.connections.model import Endpoint, Login, Security
from render.connections.shell import Command, Shell
from render.workloads.ray.model.endpoints import RayRole
from render.workloads.ray.spec.kinds import is_ray

_PORTS = {  # the option of `ray start` that moves each, and its default
    RayRole.DASHBOARD: ("--dashboard-port", 8265),
    RayRole.CLUSTER_TRAFFIC: ("--ray-client-server-port", 10001),
    RayRole.GCS: ("--port", 6379),
}
_LOOPBACK = (None, "127.0.0.1", "localhost")  # the dashboard listens there unless told otherwise


def servers_in(container: Container) -> Iterator[Endpoint]:
    """Yield the ports that a container serves if it runs `ray start --head`."""
    if is_ray(container.node.resource) or not container.may_run("ray"):
        return
    for command in Shell(container).main_commands():
        is_start = command.program == "ray" and "start" in (w.text for w in command.arguments[:3])
        if is_start and command.option("--head") is not None:
            yield from _head(command, container)


def _head(command: Command, container: Container) -> Iterator[Endpoint]:
    exported = {name: word.text for name, word in command.exported}

    def value_of(name: str) -> str:
        return exported.get(name, container.value_of(name)).lower()

    has_token = any(
        name in container.variables for name in ("RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH")
    )
    mode = value_of("RAY_AUTH_MODE")
    login = Login.TOKEN if mode == "token" else Login.NONE
    if not mode and (has_token or container.hides("RAY_AUTH_MODE")):
        login = Login.UNKNOWN  # Ray 2.61 and later ask for a token that they are given
    has_dashboard = (command.option("--include-dashboard") or "").lower() not in ("false", "0")
    for role, (option, default) in _PORTS.items():
        given = command.option(option)
        port = default if given is None else container.port_in(given)
        found = Endpoint(container.node.resource, f"Ray's {role.value}", port, Security.PLAINTEXT)
        found = found._replace(role=role, login=login, runs_code=True)
        if role is RayRole.DASHBOARD:
            if has_dashboard and command.option("--dashboard-host") not in _LOOPBACK:
                yield found
        elif value_of("RAY_USE_TLS") in ("1", "true"):
            yield found._replace(security=Security.MUTUAL_TLS, login=Login.CERTIFICATE)
        elif container.hides("RAY_USE_TLS"):
            yield found._replace(security=Security.UNKNOWN, login=Login.UNKNOWN)
        else:
            yield found._replace(is_guess=not container.shows_all_variables)
