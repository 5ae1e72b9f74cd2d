"""The result of `check`, and its formats. A fault is an error, and what we can't see is a note."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from click import style

from render import programs
from render.analysis import AppAnalysis
from render.codes import Code, Severity
from render.codes.pages import page_of
from render.manifests.resource import Json
from render.problems import Problem, mask, merged
from render.reports import accept, build, coverage
from render.reports.coverage import Coverage
from render.reports.data import as_data
from render.words import counted

STDIN = "stdin"  # the file of a problem with piped input
_ORDER = ("note", "warning", "error")


class AppCheck(NamedTuple):
    """The findings of one app."""

    app: str
    objects: int  # how many were checked
    problems: list[Problem]
    coverage: Coverage
    has_config: bool = True  # False for a folder that --recursive finds beside the apps
    file: str = STDIN  # stands for the app, where a problem is in no file


class Check(NamedTuple):
    """The findings of all apps."""

    apps: list[AppCheck]
    is_recursive: bool = False  # whether the formats name the apps

    @property
    def objects(self) -> int:
        return sum(each.objects for each in self.apps)

    @property
    def configured(self) -> list[str]:
        return [each.app for each in self.apps if each.has_config]

    @property
    def other_folders(self) -> list[str]:
        """The folders with no config whose objects were checked."""
        return [each.app for each in self.apps if each.objects and not each.has_config]

    @property
    def coverage(self) -> Coverage:
        return coverage.total(each.coverage for each in self.apps)

    @property
    def counts(self) -> Counter[Severity]:
        return Counter(problem.severity for each in self.apps for problem in each.problems)


def report(analysed: AppAnalysis, within_days: int, *, strict: bool | None = None) -> AppCheck:
    """Gather what a build and an audit find in an app, less what its config accepts."""
    app = analysed.app
    built = build.findings(analysed)
    found = merged(built, analysed.audit(within_days))
    idle = build.unused_entries(found, analysed) if app.is_rendered else []
    kept = accept.with_accept_lines(accept.not_accepted(found, analysed), app)
    kept += accept.not_accepted(idle, analysed)
    problems = accept.made_strict(kept) if accept.is_strict(app, strict) else kept
    objects = 0 if analysed.is_left_out else len(app.resources)
    return AppCheck(app.name, objects, problems, coverage.of_app(analysed, found), app.has_config)


def _text(check: Check) -> str:
    counts = check.counts
    parts = [counted(counts["error"], "fault")]
    parts += [counted(counts[name], name) for name in ("warning", "note") if counts[name]]
    checked = counted(check.objects, "object")
    if check.is_recursive:
        checked += f" of {counted(len(check.configured), 'app')}"
    if check.other_folders:
        checked += f" and {counted(len(check.other_folders), 'folder')} with no config"
    # What matters most comes last, where it is seen.
    apps = sorted(check.apps, key=lambda each: max(map(_rank, each.problems), default=0))
    lines = (line for each in apps for line in _lines(each, is_named=check.is_recursive))
    return "\n".join([*lines, mask(str(check.coverage)), f"{checked} checked: {', '.join(parts)}"])


def _rank(problem: Problem) -> int:
    return _ORDER.index(problem.severity)


def _lines(checked: AppCheck, *, is_named: bool) -> Iterator[str]:
    if is_named and checked.problems:
        yield style(mask(checked.app), bold=True)
    yield from (each.styled() for each in sorted(checked.problems, key=_rank))
    if is_named and checked.problems:
        yield ""


def _json(check: Check) -> str:
    problems = [
        ({"app": each.app} if check.is_recursive else {}) | as_data(problem)
        for each in check.apps
        for problem in each.problems
    ]
    apps = {"apps": check.configured, "folders": check.other_folders} if check.is_recursive else {}
    totals = {"objects": check.objects, "faults": check.counts["error"]}
    totals |= as_data(check.coverage.as_json())
    return json.dumps(apps | totals | {"problems": problems}, indent=2)


def _sarif(check: Check) -> str:
    from importlib.metadata import version  # slow to import

    results = [
        _result(problem, each.app if check.is_recursive else "", each.file)
        for each in check.apps
        for problem in each.problems
    ]
    used = sorted({problem.code for each in check.apps for problem in each.problems})
    driver = {"name": "tls-render", "version": version("tls-render"), "rules": [*map(_rule, used)]}
    log = {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    }
    return json.dumps(log, indent=2)


def _rule(code: Code) -> Json:
    page = page_of(code)
    return {
        "id": code.name,
        "shortDescription": _message(page.summary),
        "fullDescription": _message(f"{page.summary} {page.reason}"),
        # Code scanning shows the Markdown as it is, so its examples keep their single braces.
        "help": _message(page.fix) | {"markdown": page.markdown},
        "defaultConfiguration": {"level": code.severity},
    }


def _result(problem: Problem, app: str, app_file: str) -> Json:
    """Make a SARIF result. Each has a location, since code scanning needs one."""
    at = problem.at
    is_file = os.path.isfile(at.file)  # noqa: PTH113
    file = at.file if is_file else app_file
    subject = at._replace(file="") if is_file else at
    text = ": ".join(filter(None, (app, str(subject), problem.message)))
    region = {"startLine": at.line if file == at.file and at.line else 1}
    location = {"artifactLocation": {"uri": _uri(file)}, "region": region}
    return {
        "ruleId": problem.code.name,
        "level": problem.severity,
        "message": _message(mask(f"{text}\n{problem.remedy}".rstrip())),
        "locations": [{"physicalLocation": location}],
    }


def _message(text: str) -> Json:
    # SARIF reads braces as placeholders, and [a](b) as a link.
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}


def _uri(file: str) -> str:
    """Name a file from the top of its repository, which is how code scanning finds it."""
    if file == STDIN:
        return file
    real = Path(file).resolve()
    top = programs.repository_of(real) or Path.cwd()
    return quote(bytes(real.relative_to(top))) if real.is_relative_to(top) else real.as_uri()


FORMATS: dict[str, Callable[[Check], str]] = {"text": _text, "json": _json, "sarif": _sarif}
