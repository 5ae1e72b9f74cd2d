"""The diffs of one or more apps, as text or JSON."""

import json
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from click import style

from render.problems import Problem, mask
from render.reports.check import as_data
from render.reports.diff import text as diff_text
from render.reports.diff.compare import Diff
from render.words import counted

Status = Literal["added", "removed", "changed", "unchanged", "failed"]
NO_DIFF = Diff(0, [], [], [], [], [], [])


class AppDiff(NamedTuple):
    """What a change does to one app."""

    app: str
    status: Status
    diff: Diff = NO_DIFF
    problems: tuple[Problem, ...] = ()  # of the new side, or of a side that can't be rendered
    strict_errors: tuple[Problem, ...] = ()  # warnings that `strict` will fail its render for
    new_warnings: tuple[Problem, ...] = ()  # the others that only the new side has


def headline(apps: list[AppDiff]) -> str:
    """As in "2 of 30 apps change"."""
    changed = sum(bool(each.diff) for each in apps)
    failed = sum(each.status == "failed" for each in apps)
    verb = "changes" if changed == 1 else "change"
    words = f"{changed} of {counted(len(apps), 'app')} {verb}" if changed else "nothing changes"
    return words + (f", and {counted(failed, 'app')} can't be compared" if failed else "")


def text(apps: list[AppDiff]) -> str:
    """Each app that changes, under its name."""
    return "\n".join(
        [*(line for each in apps for line in _lines(each)), f"{headline(apps).capitalize()}."]
    )


def _lines(each: AppDiff) -> Iterator[str]:
    if each.diff:
        yield style(f"==> {mask(each.app)} ({each.status})", bold=True)
        yield from ("", *diff_text.lines(each.diff), "")


def as_json(apps: list[AppDiff]) -> str:
    """Every app with its status, and all that the other formats say of it."""
    entries = [
        _plain({"app": each.app, "status": each.status} | each.diff._asdict())
        | {"problems": list(map(as_data, each.problems))}
        | {"strictErrors": list(map(as_data, each.strict_errors))}
        | {"newWarnings": list(map(as_data, each.new_warnings))}
        for each in apps
    ]
    return json.dumps({"apps": entries}, indent=2)


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {_camel_case(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return mask(value) if isinstance(value, str) else value


def _camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(map(str.capitalize, others))
