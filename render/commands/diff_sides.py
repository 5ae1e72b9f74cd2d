"""The two sides of a `diff`, and how one app is read and rendered on both."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from render import codes, config
from render.analysis.app import App
from render.apps import Renderer
from render.commands.rendering import render_app
from render.manifests.kinds import apply_order
from render.manifests.resource import Resource, clone
from render.problems import Place, Problem, failure
from render.sources.files import CHART_FILE, KUSTOMIZATION_FILES, named_path, one_of
from render.sources.git import Checkout, checked_out
from render.sources.inputs import Inputs, read_paths, read_with
from render.sources.renderer import Config


class Side(NamedTuple):
    """OLD or NEW: an app, or under --recursive a folder of apps."""

    path: Path
    shown: Path  # as the user knows it
    renderer: Renderer
    checkout: Checkout | None = None  # if it is a revision


Sides = tuple[Side, Side]


class Read(NamedTuple):
    """One side's app, before it is known whether it is meant to be rendered."""

    inputs: Inputs
    renderer: Renderer
    lacks_config: bool


@contextmanager
def opened(name: str, path: Path, renderer: Renderer) -> Iterator[Side]:
    """Open a path, or a revision at `path`."""
    if name == "-" or Path(name).exists():
        yield Side(Path(name), Path(name), renderer)
        return
    with checked_out(name, path) as checkout:
        shown = Path(name.partition(":")[2]) if ":" in name else path
        yield Side(checkout.top / checkout.relative, shown, renderer, checkout)


def read(
    side: Side, path: Path, config_file: Path | None = None, *, config_is_new: bool = False
) -> Read:
    """Read the app at `path`."""
    inputs = read_paths([path], config_file, side.renderer)
    lacks_config = config_is_new or not inputs.config()
    is_readable = bool(inputs.resources) and not inputs.problems.failed
    return Read(inputs, side.renderer, lacks_config and is_readable)


def needs_config(folder: Path, other: Resource) -> bool:
    """Tell whether a folder has no config, and only the other side's says what to read there."""
    spec = other["spec"]
    if not other.body or not folder.is_dir() or one_of(config.FILE_NAMES, folder):
        return False
    names_inputs = spec["helm"] or spec["resources"] or (folder / CHART_FILE).exists()
    return bool(names_inputs) and not one_of(KUSTOMIZATION_FILES, folder)


def inputs_named(folder: Path, given: Resource) -> list[Path]:
    """Return the chart, values and resources that a config would name from `folder`."""
    spec = given["spec"]
    entries = (spec["helm"]["chart"], *spec["helm"]["valuesFiles"], *spec["resources"])
    return [
        named_path(folder, each.text) for each in entries if each.text and "\0" not in each.text
    ]


def read_as_named(side: Side, folder: Path, other: Resource) -> Read | None:
    """Read as written what the other side's config names, as far as this side has it."""

    def exists(entry: object) -> bool:
        return os.path.exists(named_path(folder, str(entry)))  # noqa: PTH110

    given = Resource(clone(other.body), other.origin)
    helm = given["spec"]["helm"]
    if helm and not exists(helm["chart"].text):
        return None
    for listed in (helm["valuesFiles"], given["spec"]["resources"]):
        if type(listed.value) is list:
            listed.value[:] = filter(exists, listed.value)
    if other["spec"]["resources"].value and not (given["spec"]["resources"].value or helm):
        return None
    inputs = read_with(Config(given, folder), side.renderer)
    inputs.problems.stop_on_error()
    return Read(inputs, side.renderer, lacks_config=True)


def rendered(name: str, old: Read | None, new: Read | None) -> tuple[App, App]:
    """Return an app before and after. Raise what is wrong with the new side, or else the old."""
    if old and new and old.lacks_config != new.lacks_config:
        # Beside a side that has a config, one without is what a cluster runs without us.
        configured = new if old.lacks_config else old
        app = render_app(configured.inputs, configured.renderer, name)
        apps: list[App | None] = [
            _in_place_of(app, each.inputs) if each.lacks_config else app for each in (new, old)
        ]
    else:
        apps = [each and _rendered_alone(name, each) for each in (new, old)]
    if not (either := apps[0] or apps[1]):
        remedy = "Check the path, and that it is committed."
        raise failure(codes.EMPTY_INPUT, Place(), "neither revision holds that path", remedy)
    after, before = (each or _in_place_of(either) for each in apps)
    return before, after


def _rendered_alone(name: str, side: Read) -> App:
    app = render_app(side.inputs, side.renderer, name)
    if not side.lacks_config:
        return app
    # Saved output is compared as it stands: with no config, there are no settings for it to fit.
    kept = tuple(each for each in app.problems if each.code != codes.STALE_OUTPUT)
    return replace(app, problems=kept)


def _in_place_of(app: App, inputs: Inputs | None = None) -> App:
    """Make an app of objects as they were written, or of none, in the same cluster as `app`."""
    resources = sorted(inputs.resources, key=apply_order) if inputs else []
    return replace(app, resources=resources, problems=(), is_rendered=False)


def in_revisions(sides: Sides, problems: Iterable[Problem]) -> tuple[Problem, ...]:
    """Name each file by its revision, and not by its temporary copy."""
    for side in sides:
        problems = side.checkout.renamed(problems) if side.checkout else problems
    return tuple(problems)
