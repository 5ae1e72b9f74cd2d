"""Find apps, and render one together with the apps that it lists in `spec.uses`."""

import os
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from render import annotations, codes, config, pipeline
from render.config.reading import Overrides, read_settings
from render.config.settings import Settings
from render.context import Progress
from render.issuers.base import KeySource
from render.manifests.parse import refuse_repeated_keys
from render.manifests.resource import Node, Resource
from render.pipeline import Rendered
from render.problems import Failure, Place, Problem, Problems, failure, problem
from render.sources.files import CHART_FILE, ConfigFiles, Disk, config_file_in, named_path, one_of
from render.sources.inputs import Inputs, read_config, read_paths
from render.sources.keys import KeysOrStandIn
from render.sources.renderer import Config
from render.used import UsedApp

# A client needs its store, and that store the one with its registry, which needs no other.
# Reading no further also ends every cycle.
_MAX_DEPTH = 2


class Renderer(NamedTuple):
    """All that a render depends on besides its input. One serves any number of apps."""

    overrides: Overrides
    keys: KeySource
    today: date
    disk: Disk = Disk()
    progress: Progress = iter
    strict: bool | None = None  # whether warnings fail a render. Default: as the config says.
    application: str = ""  # under Argo CD, the name of the Application
    depth: int = 0  # how many steps of `uses` have led to the app that it reads
    remembers: bool = False  # whether used apps are kept for the next app of this process
    loaded: "_Loaded | None" = None  # the used apps so far, while it reads one of them

    def render(self, resources: list[Resource], given: Config | None, found: Problems) -> Rendered:
        """Render `resources`, which it edits. The problems `found` in reading them are reported."""
        if not resources and not found.failed:
            remedy = "Check the path. Argo CD would prune everything for an empty result."
            found.add(codes.EMPTY_INPUT, Place(), "the input holds no Kubernetes objects", remedy)
        settings = None
        with found.collect():
            settings = self.settings(given)
        if settings is None:
            raise found.as_failure()
        used = []
        if given and settings.uses:
            unread = Problems()
            used = _used_apps(given, settings, self, unread)
            if unread.failed and not self.depth:  # or each client would say that it lacks a server
                raise Failure([*found, *unread])
        if self.depth:
            # A kustomization of a used app renders on the way. Its errors are reported afterwards.
            found.stop_on_error()
            app = pipeline.render_used(resources, settings, self.keys, self.today, (), used)
            return Rendered(list(app.index), settings, (), {})
        refuse_repeated_keys(found, [given.resource] if given else [])
        specs = list(filterfalse(annotations.is_rendered, resources))
        rendered = pipeline.render(
            resources, settings, self.keys, self.today, found, self.progress, used
        )
        untouched = set(filterfalse(annotations.is_rendered, rendered.resources))
        refuse_repeated_keys(found, (each for each in specs if each not in untouched))
        return rendered

    def settings(self, given: Config | None) -> Settings:
        """Return the settings of a config, or the defaults, with what the host knows."""
        files = ConfigFiles(self.disk, given.base if given else Path())
        return read_settings(given.resource if given else None, self.overrides, files)

    def in_namespace(self, namespace: str) -> "Renderer":
        """Return a renderer for which `namespace` beats that of any config."""
        return self._replace(overrides=self.overrides._replace(namespace=namespace))

    def seedless(self) -> "Renderer":
        """Return a renderer for reports, which needs no real seed and fails on no warning."""
        return self._replace(keys=KeysOrStandIn(self.keys), strict=False)


def find_apps(folders: Sequence[Path]) -> list[Path]:
    """Return each app at or below `folders`, once and sorted. Fails if a folder has none."""
    found: dict[str, Path] = {}
    for folder in folders or [Path()]:
        if not (apps := list(apps_below(folder))):
            raise no_apps(str(folder))
        for app in apps:
            found.setdefault(os.path.realpath(app), app)
    return sorted(found.values())


def apps_below(folder: Path) -> Iterator[Path]:
    """Yield the folders that have a config. Hidden folders, links and charts are not searched."""
    entries = Disk().entries(folder)
    names = {entry.name for entry in entries}
    if names.intersection(config.FILE_NAMES):
        yield folder
    for entry in entries if CHART_FILE not in names else ():
        if entry.is_dir() and not entry.is_symlink():
            yield from apps_below(entry)


def no_apps(name: str) -> Failure:
    """Return the error for a search that found no app."""
    remedy = f"An app is a folder with a {config.FILE_NAME}. `tls-render init` writes one."
    return failure(codes.EMPTY_INPUT, Place(name), "holds no app", remedy)


class _Request(NamedTuple):
    """All that the render of a used app depends on."""

    folder: Path
    renderer: Renderer
    issuer: str  # as the config of the app that uses it has them
    trust_domain: str


class _Loaded:
    """The used apps that were rendered lately, so that apps which share one render it once."""

    def __init__(self) -> None:
        self._results: OrderedDict[_Request, UsedApp | tuple[Problem, ...]] = OrderedDict()
        self._room = 16

    def make_room(self, uses: int) -> None:
        """Keep enough for a group of apps that each use `uses` others, at every depth."""
        self._room = max(self._room, 2 * _MAX_DEPTH * uses)

    def get(self, request: _Request) -> UsedApp | tuple[Problem, ...]:
        """Return the app, or else the errors that keep it from being read."""
        if request not in self._results:
            try:
                self._results[request] = _render_used(request)
            except Failure as failed:
                self._results[request] = tuple(p for p in failed.problems if p.severity == "error")
        self._results.move_to_end(request)
        while len(self._results) > self._room:
            self._results.popitem(last=False)
        return self._results[request]


_LOADED_IN_PROCESS = _Loaded()


def _used_apps(
    given: Config, settings: Settings, renderer: Renderer, problems: Problems
) -> list[UsedApp]:
    """Render each app that `given` uses. One that can't be read is an error in `problems`."""
    entries = list(settings.at["uses"]) if renderer.depth < _MAX_DEPTH else []
    loaded = renderer.loaded or (_LOADED_IN_PROCESS if renderer.remembers else _Loaded())
    loaded.make_room(len(entries))
    deeper = renderer.seedless()._replace(
        disk=renderer.disk._replace(log=None),
        progress=iter,
        depth=renderer.depth + 1,
        loaded=loaded,
        application="",
    )
    chosen = [settings.at["issuer"][key].text for key in ("type", "trustDomain")]
    apps, seen = [], {renderer.disk.check(given.base)}
    for entry in entries:
        with problems.collect():
            folder = _folder(entry, given, renderer.disk)
            if (real := renderer.disk.check(folder)) not in seen:
                seen.add(real)
                found = loaded.get(_Request(folder, deeper, *chosen))
                apps.append(_usable(found, entry, folder, settings))
    return apps


def _folder(entry: Node, given: Config, disk: Disk) -> Path:
    """Return the folder that an entry of `uses` names, which must be an app that we may read."""
    folder = disk.shortened(named_path(given.base, entry.text), entry)
    if not os.path.isdir(folder):  # noqa: PTH112
        remedy = "Give the path of another app, relative to the folder of this file."
        if disk.root:
            remedy += " If the Application has manifest-generate-paths, list it there too."
        raise failure(codes.WRONG_PATH, entry, f"{folder} is not a folder", remedy)
    if not one_of(config.FILE_NAMES, folder):
        remedy = "Name the folder that the other app is built from."
        raise failure(codes.WRONG_PATH, entry, f"{folder} has no {config.FILE_NAME}", remedy)
    return folder


def _usable(
    app: UsedApp | tuple[Problem, ...], entry: Node, folder: Path, caller: Settings
) -> UsedApp:
    """Return the app that `entry` names, if it could be read and the caller can trust it."""
    if not isinstance(app, UsedApp):
        message = f"the app in {folder} can't be read"
        raise Failure([problem(codes.USED_APP_FAILS, entry, message, "Fix that app first."), *app])
    if (theirs := app.settings.issuer.trust_domain) != (ours := caller.issuer.trust_domain):
        message = f"the app in {folder} is of trust domain {theirs}, and this one of {ours}"
        remedy = "Name that app's folder for this environment, or give both one issuer.trustDomain."
        raise failure(codes.UNTRUSTED_CA, entry, message, remedy)
    return replace(app, at=entry)


def _render_used(request: _Request) -> UsedApp:
    renderer = request.renderer._replace(overrides=_shared_overrides(request))
    inputs = read_paths([request.folder], None, renderer)
    given, problems = inputs.config(), inputs.problems
    problems.stop_on_error()
    settings = renderer.settings(given)
    used = _used_apps(given, settings, renderer, problems) if given else []
    specs = list(_specs(inputs))
    return pipeline.render_used(specs, settings, renderer.keys, renderer.today, problems, used)


def _shared_overrides(request: _Request) -> Overrides:
    """Return the overrides for a used app: no namespace, and nothing that it chose otherwise."""
    overrides, file = request.renderer.overrides, config_file_in(request.folder)
    theirs = read_config(file, request.renderer.disk).resource["spec"]["issuer"]
    shares_issuer = theirs["type"].text in ("", request.issuer)
    shares_domain = theirs["trustDomain"].text in ("", request.trust_domain)
    return overrides._replace(
        namespace=None,
        destination=None,
        issuer=overrides.issuer if shares_issuer else None,
        trust_domain=overrides.trust_domain if shares_domain else None,
    )


def _specs(inputs: Inputs) -> Iterator[Resource]:
    """Yield an app's resources as they were before a kustomization rendered any on the way."""
    yield from inputs.originals
    seen = {(each.group, each.kind, each.name) for each in inputs.originals}
    for each in inputs.resources:
        is_result = annotations.is_rendered(each) or (each.group, each.kind, each.name) in seen
        if not (seen and is_result):
            yield each
