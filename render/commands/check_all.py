"""`check --recursive`: each app, and then what lies between them."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

from render.analysis import between
from render.analysis.app import App
from render.analysis.objects import Audit
from render.apps import Renderer
from render.commands.parallel import for_each_app
from render.commands.rendering import render_paths
from render.commands.repository import for_workers
from render.identity import ResourceId
from render.manifests.resource import Resource
from render.problems import Failure, Problem, merged
from render.reports import accept as weighing
from render.reports.check import Report
from render.sources.files import config_file_in
from render.sources.locate import located
from render.workloads.registry import Workloads


class _Checked(NamedTuple):
    """An app, audited in all but its connections."""

    folder: Path
    problems: tuple[Problem, ...]
    files: tuple[Path, ...] = ()  # that were read for it
    app: App | None = None  # unless it can't be rendered


def reports(folders: list[Path], days: int, renderer: Renderer) -> list[Report]:
    """One for each app. An app that can't be rendered has that as its fault."""
    work = partial(_check, days, for_workers(renderer))
    checked = list(for_each_app(work, folders, _Checked))
    later: dict[str, list[Problem]] = defaultdict(list)
    for app, problem in between.problems_of([each.app for each in checked if each.app]):
        later[app.name].append(problem)
    return [_report(each, later[str(each.folder)], renderer) for each in checked]


def _check(days: int, renderer: Renderer, folder: Path) -> _Checked:
    files: list[Path] = []
    renderer = renderer._replace(disk=renderer.disk._replace(log=files))
    try:
        rendered = render_paths([folder], None, renderer)
    except Failure as failed:
        return _Checked(folder, failed.problems, tuple(files))
    audit = Audit(rendered.catalog, Workloads(rendered.settings.pod_templates))
    audit.objects(rendered.resources, renderer.today, days)
    resources, found = rendered.resources, merged(rendered.problems, audit.problems)
    before = [each.id for each in resources]
    app = App.of(str(folder), rendered)
    return _Checked(folder, _renamed(found, before, resources), tuple(files), app)


def _renamed(
    found: list[Problem], before: list[ResourceId], resources: list[Resource]
) -> tuple[Problem, ...]:
    """Objects have gained their namespace, and later problems will name them with it."""
    names: dict[ResourceId | None, ResourceId] = {
        old: each.id for old, each in zip(before, resources, strict=True)
    }
    return tuple(
        each._replace(at=each.at._replace(resource=names.get(each.at.resource, each.at.resource)))
        for each in found
    )


def _report(checked: _Checked, later: list[Problem], renderer: Renderer) -> Report:
    again = {(each.at, each.code) for each in later}
    found = [each for each in checked.problems if (each.at, each.code) not in again] + later
    resources = checked.app.resources if checked.app else []
    if checked.app:
        found = weighing.for_check(found, checked.app.spec, None, strict=renderer.strict)
    found = located(found, resources, checked.files)
    return Report(found, resources, str(checked.folder), str(config_file_in(checked.folder)))
