"""The variables that send a client's `ray job`, `ray list` and `serve deploy` to its cluster.

RAY_API_SERVER_ADDRESS beats even an address that a program is given. So a container that names
another cluster gets no address from us, or its jobs would silently run on the wrong one.
"""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from render import codes
from render.codes import Severity
from render.connections.addresses import Address, addresses_of
from render.connections.catalog import Container
from render.connections.shell import Command, Shell
from render.connections.shell_syntax import is_known
from render.manifests.resource import Json, Node
from render.problems import Problems
from render.workloads.ray.spec.commands import (
    ADDRESS_VARIABLES,
    SERVE_ADDRESS,
    address_option,
    calls_dashboard,
)
from render.workloads.ray.spec.names import JOB_ADDRESS
from render.workloads.ray.spec.ports import DEFAULT_PORTS
from render.workloads.ray.spec.sidecars import DASHBOARD_TLS_PORT

_DASHBOARD_PORTS = (DEFAULT_PORTS["dashboard-port"], DASHBOARD_TLS_PORT)
_RAYS_SERVICE = re.compile(r"[^.]*-(?:head-svc|(?:https|api)-[0-9a-f]{8})(?:\..*)?")
_RAYS_PURPOSE = re.compile(
    r"JobSubmissionClient|ray\.init|(?:\b|_)ray[-_.]?(?:head|dashboard|cluster|api|jobs?|addr|ur[il])",
    re.IGNORECASE,
)
_FILE = re.compile(r"\.(?:zip|whl|t?gz|py|ya?ml|json)(?:$|\?)")
_HOST = re.compile(r"(?:\w+://)?(?:[^/@]*@)?([^:/]*)")


class _Mention(NamedTuple):
    """A place where a container names a Ray cluster."""

    at: Node
    host: str  # empty if the input does not show it
    is_plain_http: bool = False


def address_variables(
    container: Container, address: str, hosts: Collection[str], problems: Problems
) -> Json:
    """Return the context that gives a container `address`, unless it names another cluster.

    `hosts` are the names by which its own cluster is dialled.
    """
    own = container.variables
    others = [each for each in _mentions(container) if each.host not in hosts]
    # Whoever sets that variable, even to nothing, has chosen where Ray's commands go.
    if JOB_ADDRESS in own:
        chosen = container.value_of(JOB_ADDRESS)
        given = not others and chosen.startswith("https://") and SERVE_ADDRESS not in own
        # `serve` follows it to the same Service. A value from a Secret is never copied.
        is_written = own[JOB_ADDRESS].at["value"].text == chosen
        same = chosen if is_written else address
        return {"job_address": None, "serve_address": same if given else None}
    if others:
        _report(max(others, key=lambda each: each.is_plain_http), address, problems)
        return {"job_address": None, "serve_address": None}
    return {"job_address": address, "serve_address": None if SERVE_ADDRESS in own else address}


def _report(other: _Mention, address: str, problems: Problems) -> None:
    which = f"the Ray cluster at {other.host}" if other.host else "a Ray cluster that is not shown"
    message = f"names {which}, so this container gets no {JOB_ADDRESS}, which would override that"
    # An option would not do, since RAY_ADDRESS beats --address.
    remedy = f"To call the cluster of the annotation, set {JOB_ADDRESS}={address} for that command."
    if other.is_plain_http:
        message += ". Ray's commands send this client's token there too, in the clear"
        remedy += " Call the other cluster over HTTPS, or from a workload of its own."
    severity: Severity = "warning" if other.is_plain_http or not other.host else "note"
    problems.add(codes.SECOND_CLUSTER, other.at, message, remedy, severity=severity)


def _mentions(container: Container) -> Iterator[_Mention]:
    for name in ADDRESS_VARIABLES:
        if (given := container.variables.get(name)) and given.value != "":
            yield _mention(given.at, given.value or "")
    for command in Shell(container, container.mounts).main_commands():
        for name, word in command.exported:
            if name in ADDRESS_VARIABLES and word.text:
                yield _mention(word.at, word.text)
        if calls_dashboard(command) and (text := _chosen_address(command)):
            yield _mention(command.arguments[0].at, text)
        elif command.program == "ray" and command.option("--head") is not None:
            yield _Mention(command.arguments[0].at, "localhost")
    for at, address in addresses_of(container):
        if _is_rays(address) and not address.only_connects:
            is_dialled = address.scheme == "http" and not address.is_guess
            is_rays_own = not address.purpose.startswith(("curl", "wget"))
            yield _Mention(at, address.host, is_dialled and is_rays_own and not address.is_own_pod)


def _chosen_address(command: Command) -> str:
    """Return the address that one of Ray's commands is given, unless that is ours to give."""
    text = address_option(command)
    return "" if text.strip("${}()") in (JOB_ADDRESS, SERVE_ADDRESS) else text


def _mention(at: Node, text: str) -> _Mention:
    """Read what Ray takes for an address, which may also be an IP address or `auto`."""
    match = _HOST.match(text.lower())
    host = match[1].rstrip(".") if match and is_known(match[1]) else ""
    is_local = host in ("localhost", "127.0.0.1")
    return _Mention(at, host, bool(host) and text.startswith("http://") and not is_local)


def _is_rays(address: Address) -> bool:
    """Say whether an address may be a cluster's. A job's code and its database are not."""
    if address.scheme not in ("", "ray", "http", "https") or _FILE.search(address.path):
        return False
    # A command's purpose starts with its program. An address after `ray job` may be the job's own.
    name = address.purpose.rpartition(" ")[2]
    return bool(
        address.scheme == "ray"
        or address.port in _DASHBOARD_PORTS
        or _RAYS_PURPOSE.search(name)
        or (_RAYS_SERVICE.fullmatch(address.host) and address.port in (0, 443))
    )
