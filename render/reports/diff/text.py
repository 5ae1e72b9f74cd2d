"""A diff, written for a terminal."""

from collections.abc import Callable, Iterator
from itertools import groupby

from click import style

from render.problems import mask
from render.reports.diff.result import Changes, Diff, ObjectChange
from render.words import counted

_COLOURS = {"+": "green", "-": "red", "~": "yellow"}


def write(diff: Diff) -> str:
    """Write each app that changes, under its name if there are many. No change gives no text."""
    if not diff.changed:
        return ""
    if not diff.is_recursive:
        return "\n".join(_lines(diff.apps[0].found, mask(extent(diff))))
    lines = []
    for each in (each for each in diff.apps if each.found):
        state = each.status if each.has_config else "has no config"
        lines.append(style(f"==> {mask(each.app)} ({state})", bold=True))
        lines += ("", *_lines(each.found), "")
    return "\n".join([*lines, mask(extent(diff)), f"{headline(diff).capitalize()}."])


def headline(diff: Diff) -> str:
    """Count the apps that change, as in "2 of 30 apps change"."""
    apps = [each for each in diff.apps if each.has_config]
    changed, failed = sum(bool(each.found) for each in apps), diff.failed
    verb = "changes" if changed == 1 else "change"
    words = f"{changed} of {counted(len(apps), 'app')} {verb}" if changed else "nothing changes"
    if folders := sum(each.is_affected for each in diff.apps if not each.has_config):
        words = words if changed else "no app changes"
        words += f", and calls change in {counted(folders, 'folder')} with no config"
    return words + (f", and {counted(failed, 'app')} can't be compared" if failed else "")


def extent(diff: Diff) -> str:
    """Say how many calls were judged, and what was left unread."""
    if not diff.out_of_reach:
        return str(diff.coverage)
    others = "app or folder" if diff.out_of_reach == 1 else "apps or folders"
    return f"{diff.coverage} Out of this change's reach: {diff.out_of_reach:,} {others}."


def object_lines(found: Changes, lead: Callable[[ObjectChange], str]) -> Iterator[str]:
    """Yield each object's change after its `lead`, under the resource that the object is for."""
    for resource, changes in groupby(found.changes, key=lambda change: change.resource):
        yield style(mask(str(resource)), bold=True)
        for change in changes:
            yield lead(change) + mask(change.summary)
            yield from (f"      {mask(detail)}" for detail in change.details)
        yield ""


def _lines(found: Changes, *extent: str) -> list[str]:
    # What matters most comes last, where it is seen.
    objects = object_lines(found, lambda each: f"  {style(each.sign, _COLOURS[each.sign])} ")
    return [*objects, *found.notes, *_connections(found), *_harms(found), *extent, *_ending(found)]


def _connections(found: Changes) -> Iterator[str]:
    for each in found.switches:
        words = f"TLS goes {'on' if each.is_on else 'OFF'} for {each.resource}"
        yield style(mask(f"{words}: {', '.join(each.servers)}."), "green" if each.is_on else "red")
    yield from [""] if found.switches else []
    for fails, calls in groupby(found.calls, key=lambda call: call.fails):
        heading = "Calls that cease to work" if fails else "Calls that begin to work"
        yield style(heading, "red" if fails else "green", bold=True)
        for call in calls:
            doubt = ", as far as the manifests show" if call.verdict == "unknown" else ""
            yield mask(f"  {call.client}: {call.message}{doubt}")
            yield from [mask(f"    {call.remedy}")] if call.remedy else []
        yield ""


def _harms(found: Changes) -> Iterator[str]:
    for harm in found.harms:
        colour = "red" if harm.erases else "yellow"
        yield style(mask(f"{harm.resource} {harm.message}."), colour)
        yield from (f"  {mask(harm.remedy)}", "")


def _ending(found: Changes) -> Iterator[str]:
    if found.objects:
        restarts = counted(sum(each.is_automatic for each in found.restarts), "automatic restart")
        yield f"{counted(found.objects, 'object')} changed, {restarts}."
    for each in (each for each in found.restarts if each.command):
        yield style(mask(f"{each.resource} {each.effect}:"), "yellow")
        yield f"  {mask(each.command)}"
