"""The settings `accept` and `strict`: which findings are hidden, and which fail a command."""

from collections.abc import Collection, Iterable

from render import codes
from render.analysis.app import App
from render.identity import ResourceId
from render.manifests.resource import Node
from render.manifests.target import Target
from render.problems import Problem


def not_accepted(found: Iterable[Problem], app: App) -> list[Problem]:
    """Return the problems that no entry of the app's `accept` matches."""
    entries = list(app.spec["accept"])
    return [each for each in found if not any(_matches(entry, each, app) for entry in entries)]


def unused(entries: Iterable[Node], found: Collection[Problem], app: App) -> list[Node]:
    """Return the entries that match no problem, and that no date or other app could match."""
    return [
        entry
        for entry in entries
        for code in [codes.BY_NAME[entry["code"].text]]
        if not (code.is_dated or code.is_between_apps)
        and not any(_matches(entry, each, app) for each in found)
    ]


def is_strict(app: App, flag: bool | None = None) -> bool:
    """Tell whether warnings fail this app. The command line's `flag` beats the config."""
    return bool(app.spec["strict"].value) if flag is None else flag


def made_strict(found: Iterable[Problem]) -> list[Problem]:
    """Turn warnings into errors, except those that a date can bring on."""
    return [
        each._replace(severity="error")
        if each.severity == "warning" and not each.code.is_dated
        else each
        for each in found
    ]


def _matches(entry: Node, problem: Problem, app: App) -> bool:
    if entry["code"].text != problem.code.name:
        return False
    kind, namespace, name = problem.at.resource or ResourceId("", "", "")
    namespace = namespace or app.namespace or app.spec["namespace"].text
    return Target.parse(entry["target"].text).fits(kind, namespace, name)
