"""How far a report's all-clear goes: the calls that were judged, and what was left unread."""

from collections.abc import Iterable
from typing import NamedTuple

from render import codes
from render.analysis import AppAnalysis
from render.manifests.resource import Json
from render.problems import Place, Problem, problem
from render.words import counted, some

_UNREAD = (codes.FILE_NOT_READ, codes.FOLDER_NOT_READ)
_UNCHECKED = (codes.NOT_CHECKED, codes.DATABASE_UNKNOWN)


class Coverage(NamedTuple):
    """The calls of some apps by their verdict, and what the analysis did not see."""

    working: int = 0
    failing: int = 0  # or likely to
    unknown: int = 0
    unread: tuple[Problem, ...] = ()  # each at a file, a folder or an app
    not_checked: int = 0  # the notes on what the input does not show

    @property
    def unread_paths(self) -> list[str]:
        return list(dict.fromkeys(each.at.file for each in self.unread))

    def __str__(self) -> str:
        calls = f"{counted(self.working + self.failing, 'call').capitalize()} judged"
        if self.failing:
            calls += f" ({self.failing:,} with findings)"
        if self.unknown:
            calls += f", and {self.unknown:,} that the manifests do not decide"
        unread = [some(self.unread_paths)] if self.unread else []
        if self.not_checked:
            unread.append(f"{counted(self.not_checked, 'thing')} that the input does not show")
        return f"{calls}. Left unread: {'; '.join(unread) or 'nothing in the input'}."

    def as_json(self) -> Json:
        """Return the fields that the JSON formats have."""
        judged = self.working + self.failing
        calls = {"judged": judged, "failing": self.failing, "unknown": self.unknown}
        return {"calls": calls, "unread": self.unread_paths, "not_checked": self.not_checked}


def of_app(analysed: AppAnalysis, found: list[Problem]) -> Coverage:
    """Count an app's calls. `found` holds its problems, also those that it accepts."""
    if analysed.app.is_broken:
        return of_broken_app(analysed.app.name)
    calls = analysed.calls
    failing = sum(bool(each.findings) for each in calls)
    working = sum(each.verdict == "works" for each in calls)
    return Coverage(
        working,
        failing,
        len(calls) - working - failing,
        tuple(each for each in found if each.code in _UNREAD),
        sum(each.code in _UNCHECKED for each in found),
    )


def of_broken_app(name: str) -> Coverage:
    """Return the coverage of an app that can't be rendered."""
    return Coverage(unread=(problem(codes.FOLDER_NOT_READ, Place(name), "can't be rendered"),))


def total(parts: Iterable[Coverage]) -> Coverage:
    """Add up the coverage of several apps."""
    every = list(parts)
    return Coverage(
        sum(each.working for each in every),
        sum(each.failing for each in every),
        sum(each.unknown for each in every),
        tuple(one for each in every for one in each.unread),
        sum(each.not_checked for each in every),
    )
