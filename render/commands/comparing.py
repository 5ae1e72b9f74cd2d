"""The two sides of one app's diff."""

from pathlib import Path
from typing import NamedTuple

from render import codes
from render.apps import Renderer, render_revision
from render.commands.rendering import render_inputs
from render.manifests.kinds import apply_order
from render.manifests.resource import Resource
from render.pipeline import Rendered
from render.problems import Failure, Place, Problem, failure
from render.reports import accept as weighing
from render.reports.diff.compare import compare
from render.reports.diff.formats import AppDiff, Status
from render.sources.inputs import read_paths
from render.sources.renderer import copies


class Side(NamedTuple):
    """One of the two. Whether it is meant to be rendered can depend on the other."""

    as_written: list[Resource]  # only if it has no config
    result: Rendered | Failure


def read_side(name: str, path: Path, config_file: Path | None, renderer: Renderer) -> Side | None:
    """None if it is a revision that lacks the path."""
    is_path = name == "-" or Path(name).exists()
    unconfigured: list[Resource] = []

    def render(app: Path, its_config: Path | None) -> Rendered:
        inputs = read_paths([app], its_config, renderer)
        # A revision borrows the work tree's config when it lacks that file of its own.
        is_borrowed = not is_path and its_config is config_file and _is_beside(config_file, path)
        if (is_borrowed or not inputs.config()) and not inputs.problems.failed:
            unconfigured.extend(copies(inputs.resources))
        return render_inputs(inputs, renderer)

    result: Rendered | Failure | None
    try:
        result = (
            render(Path(name), config_file)
            if is_path
            else render_revision(name, path, config_file, render)
        )
    except Failure as failed:
        result = failed
    return Side(unconfigured, result) if result else None


def compare_sides(app: str, old: Side | None, new: Side | None) -> AppDiff:
    """Raises what is wrong with the new side, or else with the old."""
    after, before = _rendered(new, old), _rendered(old, new)
    if not (either := after or before):
        raise failure(codes.EMPTY_INPUT, Place(), "neither revision holds that path")
    nothing = either._replace(resources=[])
    found = compare(before or nothing, after or nothing)
    status: Status = "changed" if found else "unchanged"
    status = status if before and after else "added" if after else "removed"
    return AppDiff(app, status, found, either.problems, *_news(before, after))


def _news(
    before: Rendered | None, after: Rendered | None
) -> tuple[tuple[Problem, ...], tuple[Problem, ...]]:
    """The warnings that `strict` will make errors of, and the others that are new."""
    if not after:
        return (), ()
    known = {(p.code, p.at.resource, p.message) for p in before.problems} if before else set()
    weighed = weighing.made_strict(after.problems) if after.settings.strict else after.problems
    new = (p for p in weighed if (p.code, p.at.resource, p.message) not in known)
    return (
        tuple(each for each in weighed if each.severity == "error"),
        tuple(each for each in new if each.severity == "warning"),
    )


def _is_beside(config_file: Path | None, app: Path) -> bool:
    return config_file is not None and config_file.parent.resolve() == app.resolve()


def _rendered(side: Side | None, other: Side | None) -> Rendered | None:
    """Beside a side that has a config, one without is what a cluster runs without us."""
    if side and side.as_written and other and not other.as_written:
        resources = sorted(side.as_written, key=apply_order)
        return _result(other)._replace(resources=resources, problems=())
    return _result(side) if side else None


def _result(side: Side) -> Rendered:
    if isinstance(side.result, Failure):
        raise side.result
    return side.result
