"""A diff, written for a terminal."""

from collections.abc import Iterator
from itertools import groupby

from click import style

from render.problems import mask
from render.reports.diff.compare import Diff
from render.words import counted

_COLOURS = {"+": "green", "-": "red", "~": "yellow"}


def lines(diff: Diff) -> list[str]:
    """Nothing if the two sides are the same. What matters most comes last, where it is seen."""
    return [*changes(diff), *diff.notes, *_connections(diff), *_harms(diff), *_ending(diff)]


def changes(diff: Diff) -> Iterator[str]:
    """Each object's change, under the resource that it is for."""
    for heading, its_own in groupby(diff.changes, key=lambda change: change.resource):
        yield style(mask(heading), bold=True)
        for change in its_own:
            yield f"  {style(change.sign, _COLOURS[change.sign])} {mask(change.summary)}"
            yield from (f"      {mask(detail)}" for detail in change.details)
        yield ""


def _connections(diff: Diff) -> Iterator[str]:
    for each in diff.switches:
        words = f"TLS goes {'on' if each.is_on else 'OFF'} for {each.resource}"
        yield style(mask(f"{words}: {', '.join(each.servers)}."), "green" if each.is_on else "red")
    yield from [""] if diff.switches else []
    for fails, calls in groupby(diff.calls, key=lambda call: call.fails):
        heading = "Calls that cease to work" if fails else "Calls that begin to work"
        yield style(heading, "red" if fails else "green", bold=True)
        for call in calls:
            doubt = ", as far as the manifests show" if call.verdict == "unknown" else ""
            yield mask(f"  {call.client}: {call.message}{doubt}")
            yield from [mask(f"    {call.remedy}")] if call.remedy else []
        yield ""


def _harms(diff: Diff) -> Iterator[str]:
    for harm in diff.harms:
        colour = "red" if harm.erases else "yellow"
        yield style(mask(f"{harm.resource} {harm.message}."), colour)
        yield from (f"  {mask(harm.remedy)}", "")


def _ending(diff: Diff) -> Iterator[str]:
    if diff.objects:
        restarts = counted(sum(each.is_automatic for each in diff.restarts), "automatic restart")
        yield f"{counted(diff.objects, 'object')} changed, {restarts}."
    for each in (each for each in diff.restarts if each.command):
        yield style(mask(f"{each.resource} {each.effect}:"), "yellow")
        yield f"  {mask(each.command)}"
