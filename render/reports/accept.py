"""`accept` and `strict`: which findings the user has weighed, and what becomes of the rest."""

from collections.abc import Collection, Iterable

from render import codes
from render.identity import ResourceId
from render.manifests.resource import Node
from render.manifests.target import Target
from render.problems import Problem


def not_accepted(found: Iterable[Problem], accept: Node, namespace: str | None) -> list[Problem]:
    """Those that no entry of `accept` matches. `namespace` is for resources that name none."""
    entries = list(accept)
    return [each for each in found if not any(_matches(e, each, namespace) for e in entries)]


def unused(
    entries: Iterable[Node], found: Collection[Problem], namespace: str | None
) -> list[Node]:
    """The entries of `accept` that match nothing, and that no date or other app could match."""
    return [
        entry
        for entry in entries
        for code in [codes.BY_NAME[entry["code"].text]]
        if not (code.is_dated or code.is_between_apps)
        and not any(_matches(entry, each, namespace) for each in found)
    ]


def made_strict(found: Iterable[Problem]) -> list[Problem]:
    """Warnings become errors, unless a date can bring them on."""
    return [
        each._replace(severity="error")
        if each.severity == "warning" and not each.code.is_dated
        else each
        for each in found
    ]


def for_check(
    found: Iterable[Problem], spec: Node, namespace: str | None, *, strict: bool | None
) -> list[Problem]:
    """What `check` reports under a config's `spec`. `strict` is the flag."""
    kept = not_accepted(found, spec["accept"], namespace or spec["namespace"].text)
    return made_strict(kept) if strict or spec["strict"].value else kept


def _matches(entry: Node, problem: Problem, default_namespace: str | None) -> bool:
    if entry["code"].text != problem.code.name:
        return False
    kind, namespace, name = problem.at.resource or ResourceId("", "", "")
    return Target.parse(entry["target"].text).fits(kind, namespace or default_namespace or "", name)
