"""The diffs of one or more apps, as a comment on a pull request: the worst first."""

import html
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from click import unstyle

from render import codes
from render.problems import Problem, mask
from render.reports.diff.result import AppDiff, Diff
from render.reports.diff.text import extent, headline, object_lines
from render.words import counted

MAX_BYTES = 65_000  # GitHub refuses a comment of more than 65,536 characters
_SHARE = 4_000  # bytes that are kept for each section, however long those above it are
_MAX_TEXT, _MAX_DETAIL = 500, 3_000  # characters, of one message and of one app's fold
_MAX_ITEMS = 30  # of a section that is not folded
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$]")
# GitHub makes links and notifications of these even when they are escaped.
_LINK = re.compile(r"[@#](?=\w)|:(?=[/a-z+])|(?<=www)\.", re.IGNORECASE)
_COMMAND = re.compile(r"(?<!\S)(`\w[-\w .=]*`)(?![`\w])")  # as our remedies quote one


class _Section(NamedTuple):
    title: str
    items: Callable[[AppDiff], Iterable[str]]  # of one app
    is_alarming: bool = True
    max_items: int | None = _MAX_ITEMS


def write(diff: Diff) -> str:
    """Write a comment within GitHub's limit, and count what does not fit. Input stays text."""
    lists = {section: [i for app in diff.apps for i in section.items(app)] for section in _SECTIONS}
    shown = {section: items for section, items in lists.items() if items}
    comment = f"## tls-render: {headline(diff)}\n"
    if shown and not any(section.is_alarming for section in shown):
        comment += "\nNothing breaks, loses data or needs a hand, as far as these manifests show.\n"
    comment += f"\n{_text(_line(extent(diff)))}\n"
    if not diff.is_recursive:
        comment += "\nOnly `diff --recursive` sees the callers in other folders.\n"
    for later, (section, items) in zip(reversed(range(len(shown))), shown.items(), strict=True):
        comment += _section(section, items, MAX_BYTES - _size(comment) - later * _SHARE)
    return comment.rstrip()


def _section(section: _Section, items: list[str], room: int) -> str:
    text, kept = f"\n### {section.title} ({len(items):,})\n\n", 0
    room -= _size(text) + 100  # for the last line
    for item in items[: section.max_items]:
        if (room := room - _size(item) - 1) < 0:
            break
        text, kept = f"{text}{item}\n", kept + 1
    if left := len(items) - kept:
        text += f"\nAnd {left:,} more: `tls-render diff -o text` lists all.\n"
    return text


def _errors(each: AppDiff) -> Iterator[str]:
    errors = each.problems if each.status == "failed" else ()
    return (_problem(each, one) for one in errors if one.severity == "error")


def _new_faults(each: AppDiff) -> Iterator[str]:
    return (_problem(each, one) for one in each.new_faults)


def _earlier_faults(each: AppDiff) -> Iterator[str]:
    return (_problem(each, one) for one in each.earlier_faults)


def _unread(each: AppDiff) -> Iterator[str]:
    return (_problem(each, one) for one in each.problems if one.code == codes.FOLDER_NOT_READ)


def _strict_errors(each: AppDiff) -> Iterator[str]:
    return (_problem(each, one) for one in each.strict_errors)


def _new_warnings(each: AppDiff) -> Iterator[str]:
    told = set(each.broken_calls)
    return (_problem(each, one) for one in each.new_warnings if one not in told)


def _problem(each: AppDiff, problem: Problem) -> str:
    return _item(each, problem.at, problem.message, problem.remedy)


def _breaks(each: AppDiff) -> Iterator[str]:
    for call in (one for one in each.found.calls if one.fails):
        yield _item(each, call.client, call.message, call.remedy)
    for switch in (one for one in each.found.switches if not one.is_on):
        yield _item(each, switch.resource, f"loses TLS for {', '.join(switch.servers)}")
    for harm in (one for one in each.found.harms if not one.erases):
        yield _item(each, harm.resource, harm.message, harm.remedy)


def _losses(each: AppDiff) -> Iterator[str]:
    for harm in (one for one in each.found.harms if one.erases):
        yield _item(each, harm.resource, harm.message, harm.remedy)


def _by_hand(each: AppDiff) -> Iterator[str]:
    for restart in (one for one in each.found.restarts if one.command):
        yield f"{_item(each, restart.resource, restart.effect)}\\\n  {_code(restart.command)}"


def _restarts(each: AppDiff) -> Iterator[str]:
    for restart in (one for one in each.found.restarts if not one.command):
        yield _item(each, restart.resource, restart.effect)


def _others(each: AppDiff) -> Iterator[str]:
    if each.status in ("added", "removed"):
        yield _item(each, "", f"is {each.status}, with {counted(each.found.objects, 'object')}")
    for switch in (one for one in each.found.switches if one.is_on):
        yield _item(each, switch.resource, f"gains TLS for {', '.join(switch.servers)}")
    for call in (one for one in each.found.calls if not one.fails):
        yield _item(each, call.client, f"now {call.message}")
    yield from (_item(each, "", note.removesuffix(".")) for note in each.found.notes)


def _details(each: AppDiff) -> Iterator[str]:
    if each.found.changes:
        lines = object_lines(each.found, lambda change: f"{change.sign}   ")  # GitHub colours these
        body = _cut(unstyle("\n".join(lines)).strip(), _MAX_DETAIL)
        fence, name = _fence(body, 3), html.escape(_line(each.app))
        summary = f"<code>{name}</code>: {counted(each.found.objects, 'object')}"
        yield f"<details><summary>{summary}</summary>\n\n{fence}diff\n{body}\n{fence}\n\n</details>"


_SECTIONS = (
    _Section("Can't be rendered", _errors),
    _Section("New faults", _new_faults),
    _Section("Faults that were there before", _earlier_faults),
    _Section("Won't sync under `strict`", _strict_errors),
    _Section("Breaks", _breaks),
    _Section("Loses data", _losses),
    _Section("Needs a hand", _by_hand),
    _Section("New warnings", _new_warnings),
    _Section("Restarts", _restarts, is_alarming=False),
    _Section("Not read", _unread, is_alarming=False),
    _Section("Also", _others, is_alarming=False),
    _Section("Details", _details, is_alarming=False, max_items=None),
)


def _item(each: AppDiff, subject: object, message: str, remedy: str = "") -> str:
    names = ": ".join(_code(name) for name in (each.app, str(subject)) if name)
    parts = enumerate(_COMMAND.split(_line(remedy)))
    advice = "".join(part if index % 2 else _text(part) for index, part in parts)
    return f"- {names} {_text(_line(message))}. {advice}".rstrip()


def _text(text: str) -> str:
    return _LINK.sub(r"\g<0>&#8203;", _MARKUP.sub(r"\\\g<0>", text))


def _code(text: str) -> str:
    fence = _fence(line := _line(text), 1)
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _line(text: str) -> str:
    return _cut(" ".join(mask(text).split()), _MAX_TEXT)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
