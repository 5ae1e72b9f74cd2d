"""The diffs of one or more apps, as a comment on a pull request: the worst first."""

import html
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from click import unstyle

from render.problems import Problem, mask
from render.reports.diff import text as diff_text
from render.reports.diff.formats import AppDiff, headline
from render.words import counted

MAX_BYTES = 65_000  # GitHub refuses a comment of more than 65,536 characters
_SHARE = 4_000  # bytes that are kept for each section, however long those above it are
_MAX_TEXT, _MAX_DETAIL = 500, 3_000  # characters, of one message and of one app's fold
_MAX_ITEMS = 30  # of a section that is not folded
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$]")
# GitHub makes links and notifications of these even when they are escaped.
_LINK = re.compile(r"[@#](?=\w)|:(?=[/a-z+])|(?<=www)\.", re.IGNORECASE)
_COMMAND = re.compile(r"(?<!\S)(`\w[-\w .]*`)(?![`\w])")  # as our remedies quote one
_NO_ALARM = {"Restarts", "Also", "Details"}  # of the sections


def markdown(apps: list[AppDiff]) -> str:
    """Within GitHub's limit. What does not fit is counted. No text of the input becomes markup."""
    lists: dict[str, list[str]] = defaultdict(list)
    for each in apps:
        for title, items in _sections(each).items():
            lists[title] += items
    shown = {title: items for title, items in lists.items() if items}
    comment = f"## tls-render: {headline(apps)}\n"
    if shown and shown.keys() <= _NO_ALARM:
        comment += "\nNothing breaks, loses data or needs a hand, as far as these manifests show.\n"
    if shown and apps[1:]:
        comment += "\nOnly `check --recursive` sees calls into an app that is not in `uses`.\n"
    for later, (title, items) in zip(reversed(range(len(shown))), shown.items(), strict=True):
        comment += _section(title, items, MAX_BYTES - _size(comment) - later * _SHARE)
    return comment.rstrip()


def _section(title: str, items: list[str], room: int) -> str:
    text, kept = f"\n### {title} ({len(items):,})\n\n", 0
    room -= _size(text) + 100  # for the last line
    for item in items if title == "Details" else items[:_MAX_ITEMS]:
        if (room := room - _size(item) - 1) < 0:
            break
        text, kept = f"{text}{item}\n", kept + 1
    if left := len(items) - kept:
        text += f"\nAnd {left:,} more: `tls-render diff -o text` lists all.\n"
    return text


def _sections(each: AppDiff) -> dict[str, Iterable[str]]:
    """One app's items under each title, in the order of the comment."""
    told = {call.message for call in each.diff.calls}
    return {
        "Can't be rendered": (_problem(each, p) for p in each.problems if p.severity == "error"),
        "Won't sync under `strict`": (_problem(each, p) for p in each.strict_errors),
        "Breaks": _breaks(each),
        "Loses data": _losses(each),
        "Needs a hand": _by_hand(each),
        "New warnings": (_problem(each, p) for p in each.new_warnings if p.message not in told),
        "Restarts": _restarts(each),
        "Also": _others(each),
        "Details": _details(each),
    }


def _problem(each: AppDiff, problem: Problem) -> str:
    return _item(each, str(problem.at), problem.message, problem.remedy)


def _breaks(each: AppDiff) -> Iterator[str]:
    for call in (one for one in each.diff.calls if one.fails):
        yield _item(each, call.client, call.message, call.remedy)
    for switch in (one for one in each.diff.switches if not one.is_on):
        yield _item(each, switch.resource, f"loses TLS for {', '.join(switch.servers)}")
    for harm in (one for one in each.diff.harms if not one.erases):
        yield _item(each, harm.resource, harm.message, harm.remedy)


def _losses(each: AppDiff) -> Iterator[str]:
    for harm in (one for one in each.diff.harms if one.erases):
        yield _item(each, harm.resource, harm.message, harm.remedy)


def _by_hand(each: AppDiff) -> Iterator[str]:
    for restart in (one for one in each.diff.restarts if one.command):
        yield f"{_item(each, restart.resource, restart.effect)}\\\n  {_code(restart.command)}"


def _restarts(each: AppDiff) -> Iterator[str]:
    for restart in (one for one in each.diff.restarts if not one.command):
        yield _item(each, restart.resource, restart.effect)


def _others(each: AppDiff) -> Iterator[str]:
    if each.status in ("added", "removed"):
        yield _item(each, "", f"is {each.status}, with {counted(each.diff.objects, 'object')}")
    for switch in (one for one in each.diff.switches if one.is_on):
        yield _item(each, switch.resource, f"gains TLS for {', '.join(switch.servers)}")
    for call in (one for one in each.diff.calls if not one.fails):
        yield _item(each, call.client, f"now {call.message}")
    yield from (_item(each, "", note.removesuffix(".")) for note in each.diff.notes)


def _details(each: AppDiff) -> Iterator[str]:
    if each.diff.changes:
        body = _cut(unstyle("\n".join(diff_text.changes(each.diff))).strip(), _MAX_DETAIL)
        body = re.sub(r"^  ([-+~]) ", r"\1   ", body, flags=re.MULTILINE)  # to be coloured
        fence, name = _fence(body, 3), html.escape(_line(each.app))
        summary = f"<code>{name}</code>: {counted(each.diff.objects, 'object')}"
        yield f"<details><summary>{summary}</summary>\n\n{fence}diff\n{body}\n{fence}\n\n</details>"


def _item(each: AppDiff, subject: str, message: str, remedy: str = "") -> str:
    names = ": ".join(_code(name) for name in (each.app, subject) if name)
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
