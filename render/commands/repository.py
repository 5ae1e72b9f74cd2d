"""The folders with no config that `check` and `diff` read beside the apps under --recursive."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

from render import codes, programs
from render.analysis.app import UNKNOWN_NAMESPACE, App
from render.analysis.between import PLACE_IT
from render.apps import Renderer
from render.config.settings import IssuerSettings
from render.manifests.resource import Resource
from render.problems import Failure, Place, Problem, problem
from render.sources.environments import Placed, place
from render.sources.files import Disk, config_file_in
from render.sources.folders import folders_below, read_folder
from render.sources.inputs import read_config

_DEFAULT_DOMAIN: str = IssuerSettings._field_defaults["trust_domain"]


def config_of(app: Path) -> Resource:
    """Return an app's config as written, or an empty one. Its render reports what is wrong."""
    with suppress(Failure):
        return read_config(config_file_in(app), Disk()).resource
    return Resource({})


def unconfigured(
    top: Path, searched: Sequence[Path], apps: Mapping[Path, Resource]
) -> list[Placed]:
    """Find and place the folders below `searched` that no app reads. All paths start with `top`."""
    domains = {
        folder: given["spec"]["issuer"]["trustDomain"].text or _DEFAULT_DOMAIN
        for folder, given in apps.items()
        if given.body
    }
    return place(top, folders_below(searched, apps), domains)


def beside(paths: Sequence[Path], apps: Iterable[Path]) -> dict[str, Placed]:
    """Return the folders with no config below `paths`, by the name that a report gives each."""
    searched = list(paths or [Path()])
    top = searched[0]
    if searched[1:]:
        top = Path(os.path.commonpath([os.path.abspath(each) for each in searched]))  # noqa: PTH100
        top = Path(os.path.relpath(top))
    below = [top / os.path.relpath(each, top) for each in searched]
    configs = {top / os.path.relpath(app, top): config_of(app) for app in apps}
    return {str(top / each.name): each for each in unconfigured(top, below, configs)}


def load_folder(name: str, placed: Placed, renderer: Renderer, root: Path | None = None) -> App:
    """Read a folder as it is written, and nothing outside `root` or its repository.

    Whatever goes wrong is a note.
    """
    folder, files = placed.folder, list[Path]()
    namespace = folder.namespace or renderer.overrides.namespace or UNKNOWN_NAMESPACE
    app = App(name, renderer.today, namespace=namespace, files=files, has_config=False)
    if not placed.trust_domain:
        app.problems = [_unread(name, "its path does not tell which cluster it goes to", PLACE_IT)]
        return app
    root = root or programs.repository_of(folder.path) or Path(os.sep)
    try:
        confined = renderer._replace(disk=Disk(root, log=files))
        app.resources, problems = read_folder(folder, namespace, confined)
    except Failure as failed:
        return unread_folder(name, renderer.today, failed.problems)
    errors = {each.at.file or name: each for each in problems if each.severity == "error"}
    app.problems = [_unread(file, _reason(each, file)) for file, each in errors.items()]
    app.joins = placed.trust_domain if app.resources else None
    app.may_differ = folder.may_differ
    app.write_namespace()
    return app


def unread_folder(name: str, today: date, problems: Iterable[Problem]) -> App:
    """Return a folder that holds only a note of the first error in reading it."""
    first = next(each for each in problems if each.severity == "error")
    remedy = first.quote.how_to_see if first.quote else ""
    return App(
        name, today, problems=[_unread(name, _reason(first, name), remedy)], has_config=False
    )


def _reason(error: Problem, subject: str) -> str:
    at = error.at._replace(file="") if error.at.file == subject else error.at
    return ": ".join(filter(None, (str(at), error.message)))


def _unread(name: str, reason: str, remedy: str = "") -> Problem:
    return problem(codes.FOLDER_NOT_READ, Place(name), f"was not read: {reason}", remedy)
