"""The findings of `check`, in each format."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from click import style

from render import programs
from render.manifests.resource import Json, Resource
from render.problems import Problem, mask
from render.words import counted

_ORDER = ("note", "warning", "error")


class Report(NamedTuple):
    """The findings of one app."""

    problems: list[Problem]
    resources: list[Resource]  # that were checked
    app: str = ""  # only under --recursive
    file: str = ""  # stands for the app, where a problem names no file


def _text(reports: list[Report]) -> str:
    counts = Counter(each.severity for report in reports for each in report.problems)
    parts = [counted(counts["error"], "fault")]
    parts += [counted(counts[name], name) for name in ("warning", "note") if counts[name]]
    checked = counted(sum(len(report.resources) for report in reports), "object")
    if reports[0].app:
        checked += f" of {counted(len(reports), 'app')}"
    # What matters most comes last, where it is seen.
    lines = (line for report in sorted(reports, key=_worst) for line in _lines(report))
    return "\n".join([*lines, f"{checked} checked: {', '.join(parts)}"])


def _worst(report: Report) -> int:
    return max((_ORDER.index(each.severity) for each in report.problems), default=0)


def _lines(report: Report) -> Iterator[str]:
    found = sorted(report.problems, key=lambda each: _ORDER.index(each.severity))
    if report.app and found:
        yield style(mask(report.app), bold=True)
    yield from (each.styled() for each in found)
    if report.app and found:
        yield ""


def as_data(problem: Problem) -> Json:
    """A problem as every JSON output has it."""
    return {
        "severity": problem.severity,
        "code": problem.code.name,
        "file": mask(problem.at.file),
        "line": problem.at.line or None,
        "resource": mask(str(problem.at.resource or "")),
        "field": mask(problem.at.field),
        "message": mask(problem.message),
        "remedy": mask(problem.remedy),
    }


def _json(reports: list[Report]) -> str:
    problems = [
        ({"app": report.app} if report.app else {}) | as_data(each)
        for report in reports
        for each in report.problems
    ]
    totals = {
        "objects": sum(len(report.resources) for report in reports),
        "faults": sum(each["severity"] == "error" for each in problems),
    }
    apps = {"apps": [report.app for report in reports]} if reports[0].app else {}
    return json.dumps(apps | totals | {"problems": problems}, indent=2)


def _sarif(reports: list[Report]) -> str:
    from importlib.metadata import version  # slow to import

    results = [_result(each, report) for report in reports for each in report.problems]
    rules = [
        {"id": code, "shortDescription": {"text": code.replace("-", " ").capitalize()}}
        for code in sorted({each["ruleId"] for each in results})
    ]
    driver = {"name": "tls-render", "version": version("tls-render"), "rules": rules}
    log = {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    }
    return json.dumps(log, indent=2)


def _result(problem: Problem, report: Report) -> Json:
    at = problem.at
    is_file = os.path.isfile(at.file)  # noqa: PTH113
    subject = at._replace(file="") if is_file else at
    text = ": ".join(filter(None, (report.app, str(subject), problem.message)))
    text = mask(f"{text}\n{problem.remedy}".rstrip())
    # SARIF reads braces as placeholders, and [a](b) as a link.
    text = text.replace("{", "{{").replace("}", "}}").replace("](", "] (")
    result: Json = {
        "ruleId": problem.code.name,
        "level": problem.severity,
        "message": {"text": text},
    }
    if file := at.file if is_file else report.file:
        region = {"startLine": at.line if is_file and at.line else 1}
        location = {"artifactLocation": {"uri": _uri(Path(file))}, "region": region}
        result["locations"] = [{"physicalLocation": location}]
    return result


def _uri(file: Path) -> str:
    """From the top of its repository, which is how code scanning finds a file."""
    real = file.resolve()
    top = programs.repository_of(real) or Path.cwd()
    return quote(bytes(real.relative_to(top))) if real.is_relative_to(top) else real.as_uri()


FORMATS: dict[str, Callable[[list[Report]], str]] = {"text": _text, "json": _json, "sarif": _sarif}
