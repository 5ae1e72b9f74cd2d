"""The formats of `diff`. A format with nothing to say gives an empty text."""

import json
from collections.abc import Callable

from render.manifests.resource import Json
from render.reports.data import as_data
from render.reports.diff import markdown, text
from render.reports.diff.result import AppDiff, Diff


def _json(diff: Diff) -> str:
    apps = [_entry(each) for each in diff.apps if each.has_config]
    folders = [_entry(each) for each in diff.apps if not each.has_config]
    totals = diff.coverage.as_json() | {"out_of_reach": diff.out_of_reach}
    return json.dumps(as_data({"apps": apps, "folders": folders} | totals), indent=2)


def _entry(each: AppDiff) -> Json:
    findings = ("problems", "strict_errors", "new_warnings", "new_faults", "earlier_faults")
    head = {"app": each.app, "status": each.status}
    return head | each.found._asdict() | {name: getattr(each, name) for name in findings}


FORMATS: dict[str, Callable[[Diff], str]] = {
    "text": text.write,
    "json": _json,
    "markdown": markdown.write,
}
