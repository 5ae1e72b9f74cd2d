"""What `diff` says, as data. It holds no Secret's value, but a format must `mask` its text."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from render.identity import ResourceId
from render.problems import Problem
from render.reports.coverage import Coverage, total

Status = Literal["added", "removed", "changed", "unchanged", "failed"]
Sign = Literal["+", "-", "~"]


class ObjectChange(NamedTuple):
    """An object that is added, removed or edited."""

    resource: ResourceId  # the user's, that the object is for
    sign: Sign
    object: ResourceId
    summary: str
    details: tuple[str, ...] = ()


class Switch(NamedTuple):
    """Servers that both sides have, and only one with TLS."""

    resource: ResourceId
    is_on: bool
    servers: tuple[str, ...]


class CallChange(NamedTuple):
    """A call that fails on one side only."""

    client: ResourceId
    fails: bool  # on the new side
    verdict: str  # on the new side
    message: str  # follows the client's name
    remedy: str = ""


class Harm(NamedTuple):
    """Data that a change erases, or an outage that it causes."""

    resource: ResourceId
    erases: tuple[str, ...]  # each set of data, in words
    has_outage: bool
    message: str  # follows the resource's name
    remedy: str


class Restart(NamedTuple):
    """What a change does to a workload's running pods."""

    resource: ResourceId
    effect: str  # follows its name
    is_automatic: bool
    command: str  # what the user must run, if anything


class Changes(NamedTuple):
    """What a sync does to one app's objects, calls and pods. It is false if it does nothing."""

    objects: int  # how many differ
    changes: list[ObjectChange]  # sorted by resource
    switches: list[Switch]
    calls: list[CallChange]
    harms: list[Harm]
    restarts: list[Restart]
    notes: list[str]  # about settings that change no object here

    def __bool__(self) -> bool:
        return bool(self.objects or self.calls or self.harms or self.notes)


NO_CHANGES = Changes(0, [], [], [], [], [], [])


class AppDiff(NamedTuple):
    """What a change does to one app."""

    app: str
    status: Status
    found: Changes = NO_CHANGES
    problems: tuple[Problem, ...] = ()  # of the new side, or of a side that can't be rendered
    strict_errors: tuple[Problem, ...] = ()  # warnings that `strict` will fail its render for
    new_warnings: tuple[Problem, ...] = ()  # the others that `check` finds only on the new side
    broken_calls: tuple[Problem, ...] = ()  # the new findings that `found.calls` also tells of
    new_faults: tuple[Problem, ...] = ()  # that `check` finds only on the new side
    earlier_faults: tuple[Problem, ...] = ()  # of both sides, which keep this change from syncing
    coverage: Coverage = Coverage()  # of the new side
    has_config: bool = True  # False for a folder that --recursive finds beside the apps

    @property
    def is_affected(self) -> bool:
        """Whether the change does anything to the app, or gives it a fault."""
        return bool(self.found) or any(not each.code.is_dated for each in self.new_faults)

    def with_problems(self, edit: Callable[[Iterable[Problem]], tuple[Problem, ...]]) -> "AppDiff":
        """Return a copy in which `edit` has rewritten each list of problems."""
        return self._replace(
            problems=edit(self.problems),
            strict_errors=edit(self.strict_errors),
            new_warnings=edit(self.new_warnings),
            broken_calls=edit(self.broken_calls),
            new_faults=edit(self.new_faults),
            earlier_faults=edit(self.earlier_faults),
            coverage=self.coverage._replace(unread=edit(self.coverage.unread)),
        )


class Diff(NamedTuple):
    """What a change does to all apps."""

    apps: list[AppDiff]
    is_recursive: bool = False  # whether the text names the apps
    out_of_reach: int = (
        0  # the apps and folders that were not rendered, since no change concerns them
    )

    @property
    def changed(self) -> int:
        return sum(each.is_affected for each in self.apps)

    @property
    def coverage(self) -> Coverage:
        return total(each.coverage for each in self.apps)

    @property
    def failed(self) -> int:
        return sum(each.status == "failed" for each in self.apps)
