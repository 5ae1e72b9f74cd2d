"""What a change to a workload does to its running pods."""

from typing import NamedTuple

from render.manifests.resource import Json, Resource


class Effect(NamedTuple):
    words: str  # follows the workload's name
    restarts: bool = False
    command: str = ""  # what the user must run


RESTARTS = Effect("restarts", restarts=True)
NEXT_RUN = Effect("changes from its next run")


def manual_restart(resource: Resource, selector: Json) -> Effect:
    """For pods that their controller leaves running."""
    labels = ",".join(f"{key}={value}" for key, value in selector.items())
    return Effect("needs a manual restart", command=f"{kubectl(resource)} delete pod -l {labels}")


def kubectl(resource: Resource) -> str:
    """The start of a command in the resource's namespace."""
    return f"kubectl -n {resource.namespace}" if resource.namespace else "kubectl"
