"""The settings `accept` and `strict`: which findings are hidden, and which fail a command."""

import json
import re
from collections.abc import Collection, Iterable

from render import codes
from render.analysis import AppAnalysis
from render.analysis.app import UNKNOWN_NAMESPACE, App
from render.identity import ResourceId
from render.manifests.resource import Node
from render.manifests.target import TARGET, Target
from render.problems import Problem

_PLAIN_TARGET = re.compile(r"[A-Z]\w*(/[a-z0-9][-a-z0-9]*)?/[-\w.]+")  # needs no quotes in YAML


def not_accepted(found: Iterable[Problem], analysed: AppAnalysis) -> list[Problem]:
    """Return the problems that no entry of `accept` matches."""
    entries, app = analysed.accepted, analysed.app
    return [each for each in found if not any(_matches(entry, each, app) for entry in entries)]


def with_accept_lines(found: Iterable[Problem], app: App) -> list[Problem]:
    """End the remedy of each fault with the entry of `accept` that would let it pass."""
    whose = "spec.accept" if app.has_config else "the spec.accept of the server's app"
    return [
        each._replace(
            remedy=f"{each.remedy}\n  To accept it, add to {whose}: {_entry(each)}".strip()
        )
        if each.severity == "error" and each not in app.problems
        else each
        for each in found
    ]


def _entry(fault: Problem) -> str:
    kind, namespace, name = fault.at.resource or ResourceId("", "", "")
    target = "/".join(
        each for each in (kind, namespace, name) if each != UNKNOWN_NAMESPACE and each
    )
    if not name or not TARGET.accepts(target):
        return f"- {{code: {fault.code}}}"
    written = target if _PLAIN_TARGET.fullmatch(target) else json.dumps(target)
    return f"- {{code: {fault.code}, target: {written}}}"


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
