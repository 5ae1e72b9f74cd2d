"""What a change to a workload does to its running pods, its data and its callers."""

from collections.abc import Iterable
from typing import NamedTuple

from render.connections.catalog import Catalog
from render.connections.model import Call, Endpoint
from render.connections.survey import Connections
from render.identity import ResourceId
from render.manifests.index import Index
from render.manifests.resource import Json, Resource


class Effect(NamedTuple):
    """What a change does to a resource's running pods."""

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
        """The cost in words that follow "which", or nothing if there is no cost."""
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


class AppState(NamedTuple):
    """One side of a diff."""

    catalog: Catalog  # of the app, and of those that it uses
    endpoints: list[Endpoint]  # the app's own
    calls: list[Call]  # likewise
    connections: Connections  # of every app that shares its cluster


class Changes:
    """What one workload knows of changes to its resources. By default it knows nothing."""

    restarts_on_renewal = True  # whether its pods restart by our calendar

    def restart(self, old: Resource, new: Resource, /) -> Effect | None:
        """Say what a change to a resource does to running pods, if anything."""
        return None

    def restart_cost(self, resource: Resource, index: Index, /) -> RestartCost | None:
        """Return the data and uptime that restarting this resource's pods would cost."""
        return None

    def consequences(self, old: AppState, new: AppState, /) -> Iterable[Consequence]:
        """Name what syncing `new` over `old` does to the workload's data or its callers."""
        return ()

    def claims(self, resource: Resource, /) -> list[str]:
        """Name the PersistentVolumeClaims that a resource's controller makes, and deletes."""
        return []

    def certificate_title(self, secret: str, owner: str, /) -> str:
        """Return what `diff` calls the certificate in a Secret that was made for `owner`."""
        return secret

    def rekey_commands(self, resource: Resource, /) -> list[str]:
        """Return the shell commands that replace the credentials which a controller makes."""
        return []


RESTARTS = Effect("restarts", restarts=True)
NEXT_RUN = Effect("changes from its next run")


def manual_restart(selector: Json) -> Effect:
    """Describe the manual restart of pods that their controller leaves running."""
    labels = ",".join(f"{key}={value}" for key, value in selector.items())
    return Effect("needs a manual restart", to_delete=f"pod -l {labels}")


def replacement(resource: Resource) -> Effect:
    """Describe the replacement of a resource whose pod template is immutable."""
    return Effect("can't be changed in place", to_delete=f"{resource.kind.lower()} {resource.name}")
