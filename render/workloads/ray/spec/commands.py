"""How Ray's own commands and libraries choose the dashboard that they call."""

from itertools import takewhile

from render.connections.addresses import Address
from render.connections.shell import Command
from render.workloads.ray.spec.names import JOB_ADDRESS

SERVE_ADDRESS = "RAY_DASHBOARD_ADDRESS"  # only a default, which `serve --address` beats
RAY_ADDRESS = "RAY_ADDRESS"
ADDRESS_VARIABLES = (RAY_ADDRESS, SERVE_ADDRESS, JOB_ADDRESS)
DASHBOARD_COMMANDS = {
    "ray": ("job", "list", "get", "summary", "logs"),
    "serve": ("deploy", "status", "config", "shutdown"),
}
# `ray logs` asks the GCS where the dashboard is, whatever the variables say.
_FOLLOW_JOB_ADDRESS = ("ray job", "ray list", "ray get", "ray summary")


def calls_dashboard(command: Command) -> bool:
    """Say whether a command is one of Ray's own that call the dashboard."""
    first = command.arguments[0].text if command.arguments else ""
    is_help = command.option("--help") is not None
    return first in DASHBOARD_COMMANDS.get(command.program, ()) and not is_help


def address_option(command: Command) -> str:
    """Return the `--address` of one of Ray's commands. What follows `--` is its job's."""
    own = list(takewhile(lambda word: word.text != "--", command.arguments))
    return command._replace(arguments=own).option("--address", "-a") or ""


def yields_to_job_address(address: Address) -> bool:
    """Say whether Ray dials RAY_API_SERVER_ADDRESS, if that is set, in place of this address."""
    words = address.purpose.split()
    if words[-1:] == [RAY_ADDRESS] or "JobSubmissionClient" in words:
        return True
    return " ".join(words[:2]) in _FOLLOW_JOB_ADDRESS and words[-1].lstrip("-") == "address"
