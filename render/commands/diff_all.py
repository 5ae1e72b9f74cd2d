"""`diff --recursive`: render what changed and what that may concern, and analyse them together."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from render import config, programs
from render.analysis import analyse
from render.analysis.app import UNKNOWN_NAMESPACE, App
from render.analysis.neighbours import Reach
from render.apps import apps_below, no_apps
from render.commands import diff_sides
from render.commands.diff_sides import Read, Side, Sides, in_revisions
from render.commands.recursive import for_each_app
from render.commands.rendering import load_app
from render.commands.repository import config_of, load_folder, unconfigured, unread_folder
from render.manifests.resource import Resource
from render.problems import Failure, Problem
from render.reports.coverage import of_broken_app
from render.reports.diff.compare import compare
from render.reports.diff.result import AppDiff, Diff
from render.sources.digests import REMOTE, Digests, Words
from render.sources.environments import Placed
from render.sources.files import KUSTOMIZATION_FILES, SUFFIXES
from render.sources.renderer import Config


class _Part(NamedTuple):
    """An app, or a folder that has no config on either side."""

    name: str  # from the top of either side
    # For each side: the config of the app, which may be the other side's, or else the folder.
    configs: tuple[Resource, Resource] | None = None
    folders: tuple[Placed | None, Placed | None] = (None, None)

    @property
    def changes_issuer(self) -> bool:
        """Whether this app may take a rollover step, or is new."""
        old, new = self.configs or (Resource({}), Resource({}))
        is_on_one_side = old is new
        return is_on_one_side or old["spec"]["issuer"].value != new["spec"]["issuer"].value

    def paths(self, number: int, side: Side) -> list[Path]:
        """Return where the reading of one side starts."""
        if self.configs:
            folder, given = side.path / self.name, self.configs[number]
            borrows = diff_sides.needs_config(folder, given)
            return [folder, *(diff_sides.inputs_named(folder, given) if borrows else ())]
        if not (placed := self.folders[number]):
            return []
        found = placed.folder
        return list(found.files) if found.kind == "manifests" else [found.path]

    def digest(self, number: int, side: Side, digests: Digests) -> object:
        """Return what is equal for two sides only if reading them gives the same."""
        placed = self.folders[number]
        how: object = None
        if placed:  # all but its paths, which no two sides share
            edits_an_app = Path() if placed.folder.builds_on else None
            how = placed._replace(
                folder=placed.folder._replace(path=Path(), files=(), builds_on=edits_an_app)
            )
        return how, [digests.of(each) for each in self.paths(number, side)]


_Loaded = tuple[App, App] | AppDiff  # before and after, or why the app can't be compared


def compare_all(sides: Sides) -> Diff:
    """Compare each app of either side, and each folder with no config that the change concerns."""
    parts = _parts(sides)
    for number, side in enumerate(sides):
        if side.checkout:
            side.checkout.fill(path for part in parts for path in part.paths(number, side))
    old, new = (
        Digests(side.checkout.top if side.checkout else programs.repository_of(side.path))
        for side in sides
    )
    is_later = sides[0].renderer.today != sides[1].renderer.today
    changed = [
        part
        for part in parts
        if (is_later and part.configs)
        or part.digest(0, sides[0], old) != part.digest(1, sides[1], new)
    ]
    loaded = _load_all(sides, changed, is_changed=True)
    reach = Reach(app for each in loaded.values() if not isinstance(each, AppDiff) for app in each)
    others = (part for part in parts if changed and part.name not in loaded)
    near = [part for part in others if _is_near(part, reach, sides[1], new)]
    loaded |= _load_all(sides, near, is_changed=False)
    far = [part for part in parts if part.name not in loaded]
    if any(part.changes_issuer for part in changed):
        loaded |= _only_settings(far, sides[1])

    in_order = {part.name: loaded[part.name] for part in parts if part.name in loaded}
    pairs = {name: each for name, each in in_order.items() if not isinstance(each, AppDiff)}
    before, after = (analyse([pair[n] for pair in pairs.values()]).apps for n in (0, 1))
    found = {name: each for name, each in in_order.items() if isinstance(each, AppDiff)}
    for name, was, now in zip(pairs, before, after, strict=True):
        found[name] = compare(was, now).with_problems(partial(in_revisions, sides))
    apps = [
        found.get(part.name) or AppDiff(str(sides[1].shown / part.name), "unchanged")
        for part in parts
        if part.configs or part.name in found
    ]
    return Diff(apps, is_recursive=True, out_of_reach=len(far))


def _parts(sides: Sides) -> list[_Part]:
    present = [side.path for side in sides if side.path.exists()]
    apps = sorted({app.relative_to(top) for top in present for app in apps_below(top)})
    if not apps:
        raise no_apps(str(sides[1].shown))
    configs = {}
    for app in apps:
        old, new = (config_of(side.path / app) for side in sides)
        configs[app] = (old if old.body else new, new if new.body else old)
    folders = []
    for number, side in enumerate(sides):
        if side.checkout:
            side.checkout.fill_manifests()
        own = {side.path / app: each[number] for app, each in configs.items()}
        folders.append({each.name: each for each in unconfigured(side.path, [side.path], own)})
    before, after = folders
    return [
        *(_Part(str(app), each) for app, each in configs.items()),
        *(
            _Part(name, None, (before.get(name), after.get(name)))
            for name in sorted(before | after)
        ),
    ]


def _is_near(part: _Part, reach: Reach, side: Side, digests: Digests) -> bool:
    """Tell whether a change may concern an unchanged part, or nothing shows that it can't."""
    placed, words = part.folders[1], digests.words(part.paths(1, side))
    if placed and (not placed.trust_domain or REMOTE in words.all):
        return True  # for its note
    given = {side.renderer.overrides.namespace or ""} - {""}
    if placed and (placed.folder.namespace or not words.namespaces):
        given.add(placed.folder.namespace or UNKNOWN_NAMESPACE)
    return reach.may_concern(Words(words.all | given, words.names, words.namespaces | given))


def _only_settings(parts: list[_Part], side: Side) -> dict[str, _Loaded]:
    """Return the apps with no objects, which is enough to tell whose roots each trusts."""
    found: dict[str, _Loaded] = {}
    for part in parts:
        with suppress(Failure):  # `check` reports a broken config
            if part.configs:
                settings = side.renderer.settings(Config(part.configs[1], side.path / part.name))
                name, today = str(side.shown / part.name), side.renderer.today
                app = App(name, today, spec=settings.at, settings=settings)
                found[part.name] = app, app
    return found


def _load_all(sides: Sides, parts: list[_Part], *, is_changed: bool) -> dict[str, _Loaded]:
    load = partial(_load_changed if is_changed else _load_unchanged, sides)
    results = for_each_app(load, parts, partial(_failed, sides, is_changed))
    return {part.name: each for part, each in zip(parts, results, strict=True)}


def _load_changed(sides: Sides, part: _Part) -> _Loaded:
    name = str(sides[1].shown / part.name)
    if not part.configs:
        return _folder(name, sides[0], part.folders[0]), _folder(name, sides[1], part.folders[1])
    old, new = (
        _read(side, part.name, given) for side, given in zip(sides, part.configs, strict=True)
    )
    before, after = diff_sides.rendered(name, old, new)
    for app in (before, after):
        if not app.is_rendered:
            app.used = {}  # those are the other side's
    return _audited(before), _audited(after)


def _load_unchanged(sides: Sides, part: _Part) -> _Loaded:
    side = sides[1]
    name = str(side.shown / part.name)
    if not part.configs:
        app = _folder(name, side, part.folders[1])
    elif (app := load_app(name, [side.path / part.name], None, side.renderer)).is_broken:
        return _failed(sides, False, part, ())
    else:
        _audited(app)
    return app, app


def _audited(app: App) -> App:
    app.write_namespace()
    app.audit_objects(config.EXPIRES_WITHIN)
    return app


def _folder(name: str, side: Side, placed: Placed | None) -> App:
    if not placed:
        return App(name, side.renderer.today, has_config=False)
    return load_folder(name, placed, side.renderer, side.checkout.top if side.checkout else None)


def _read(side: Side, name: str, given: Resource) -> Read | None:
    folder = side.path / name
    if diff_sides.needs_config(folder, given):
        return diff_sides.read_as_named(side, folder, given)
    return diff_sides.read(side, folder) if _holds_input(folder) else None


def _failed(sides: Sides, is_changed: bool, part: _Part, problems: tuple[Problem, ...]) -> _Loaded:
    """Describe an app that can't be rendered. If it was so before, that is no fault of a change."""
    name = str(sides[1].shown / part.name)
    if not part.configs:
        folder = unread_folder(name, sides[1].renderer.today, problems)
        return folder, folder
    unread = AppDiff(name, "unchanged", coverage=of_broken_app(name))
    failed = unread._replace(status="failed", problems=in_revisions(sides, problems))
    return failed if is_changed else unread


def _holds_input(folder: Path) -> bool:
    """Tell whether a folder holds manifests. Git may leave a removed app's folder behind."""
    names = [entry.name for entry in folder.iterdir()] if folder.is_dir() else []
    return any(name.lower().endswith(SUFFIXES) or name in KUSTOMIZATION_FILES for name in names)
