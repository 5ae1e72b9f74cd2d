"""What a change to a workload does to its running pods."""

from typing import NamedTuple

from render.identity import ResourceId
from render.manifests.resource import Json, Resource


class Effect(NamedTuple):
    words: str  # follows the workload's name
    restarts: bool = False
    to_delete: str = ""  # what the user must, in the words of `kubectl delete`


class RestartCost(NamedTuple):
    """What it costs to replace a workload's pods, and whether a renewal has to."""

    erases: tuple[str, ...] = ()  # the data that only those pods hold
    has_outage: bool = False
    reloads: bool = False  # whether running pods load new certificates and CAs
    remedy: str = ""

    @property
    def words(self) -> str:
        """Follows "which". Empty if it costs nothing."""
        harms = [f"erases the data of its {' and '.join(self.erases)}"] if self.erases else []
        harms += ["causes an outage"] if self.has_outage else []
        return ", and ".join(harms)

    def after(self, old: "RestartCost") -> "RestartCost":
        """Return the cost of the restart that leads here from `old`, whose pods hold the data."""
        is_moving = old.erases and not self.erases
        remedy = "Back that data up first." if is_moving else self.remedy
        return self._replace(erases=old.erases, remedy=remedy)


class Consequence(NamedTuple):
    """A change in what a resource does to its data or its callers."""

    resource: ResourceId
    message: str  # follows the resource's name
    remedy: str
    erases: tuple[str, ...] = ()  # each set of data, in words
    cuts_off: bool = False  # whether calls that work today cease to


RESTARTS = Effect("restarts", restarts=True)
NEXT_RUN = Effect("changes from its next run")


def manual_restart(selector: Json) -> Effect:
    """Describe the manual restart of pods that their controller leaves running."""
    labels = ",".join(f"{key}={value}" for key, value in selector.items())
    return Effect("needs a manual restart", to_delete=f"pod -l {labels}")


def replacement(resource: Resource) -> Effect:
    """Describe the replacement of a resource whose pod template is immutable."""
    return Effect("can't be changed in place", to_delete=f"{resource.kind.lower()} {resource.name}")
