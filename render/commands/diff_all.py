"""`diff --recursive`: only the apps that can read a changed file are rendered."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from render import programs
from render.apps import Renderer, apps_below, no_apps
from render.commands.comparing import compare_sides, read_side
from render.commands.parallel import for_each_app
from render.commands.repository import for_workers
from render.problems import Problem
from render.reports.diff.formats import AppDiff
from render.sources.digests import Digests
from render.sources.files import KUSTOMIZATION_FILES, SUFFIXES
from render.sources.git import Checkout, checked_out


class _Tree(NamedTuple):
    """One side's folder of apps."""

    folder: Path
    shown: Path  # as the user knows it
    renderer: Renderer
    checkout: Checkout | None = None


def diffs(old: str, new: str, path: Path, then: Renderer, now: Renderer) -> list[AppDiff]:
    """One for each app of either side, sorted."""
    with _opened(old, path, then) as before, _opened(new, path, now) as after:
        trees = before, after
        present = [tree.folder for tree in trees if tree.folder.exists()]
        apps = sorted({app.relative_to(top) for top in present for app in apps_below(top)})
        if not apps:
            raise no_apps(str(after.shown))
        for tree in trees:
            if tree.checkout:
                tree.checkout.fill(tree.folder / app for app in apps)
        reached = _reached(apps, before, after) if then.today == now.today else apps
        results = for_each_app(partial(_compare, trees), reached, partial(_failed, trees))
        found = dict(zip(reached, results, strict=True))
    return [found.get(app) or AppDiff(str(after.shown / app), "unchanged") for app in apps]


@contextmanager
def _opened(name: str, path: Path, renderer: Renderer) -> Iterator[_Tree]:
    if Path(name).exists():
        yield _Tree(Path(name), Path(name), for_workers(renderer))
        return
    with checked_out(name, path) as checkout:
        shown = Path(name.partition(":")[2]) if ":" in name else path
        yield _Tree(checkout.top / checkout.relative, shown, for_workers(renderer), checkout)


def _reached(apps: list[Path], before: _Tree, after: _Tree) -> list[Path]:
    old, new = (
        Digests(tree.checkout.top if tree.checkout else programs.repository_of(tree.folder))
        for tree in (before, after)
    )
    return [app for app in apps if old.of(before.folder / app) != new.of(after.folder / app)]


def _compare(trees: tuple[_Tree, _Tree], app: Path) -> AppDiff:
    before, after = (
        read_side(str(tree.folder / app), Path(), None, tree.renderer)
        if _holds_input(tree.folder / app)
        else None
        for tree in trees
    )
    found = compare_sides(str(trees[1].shown / app), before, after)
    return found._replace(
        problems=_named(found.problems, trees),
        strict_errors=_named(found.strict_errors, trees),
        new_warnings=_named(found.new_warnings, trees),
    )


def _holds_input(folder: Path) -> bool:
    """Git leaves a removed app's folder behind if something else is still in it."""
    names = [entry.name for entry in folder.iterdir()] if folder.is_dir() else []
    return any(name.lower().endswith(SUFFIXES) or name in KUSTOMIZATION_FILES for name in names)


def _failed(trees: tuple[_Tree, _Tree], app: Path, problems: tuple[Problem, ...]) -> AppDiff:
    return AppDiff(str(trees[1].shown / app), "failed", problems=_named(problems, trees))


def _named(problems: tuple[Problem, ...], trees: tuple[_Tree, _Tree]) -> tuple[Problem, ...]:
    for tree in trees:
        problems = tree.checkout.renamed(problems) if tree.checkout else problems
    return problems
