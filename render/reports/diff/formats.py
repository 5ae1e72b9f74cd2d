"""The formats of `diff`. A format with nothing to say gives an empty text."""

import json
from collections.abc import Callable

from render.reports.data import as_data
from render.reports.diff import markdown, text
from render.reports.diff.result import Diff


def _json(diff: Diff) -> str:
    apps = [
        {"app": each.app, "status": each.status, **each.found._asdict()}
        | {"problems": each.problems, "strict_errors": each.strict_errors}
        | {"new_warnings": each.new_warnings}
        for each in diff.apps
    ]
    return json.dumps(as_data({"apps": apps}), indent=2)


FORMATS: dict[str, Callable[[Diff], str]] = {
    "text": text.write,
    "json": _json,
    "markdown": markdown.write,
}
