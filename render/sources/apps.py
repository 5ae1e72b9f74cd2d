"""The apps of a repository."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from render import codes, config
from render.problems import Failure, Place, failure
from render.sources.files import CHART_FILE, Disk


def find_apps(folders: Sequence[Path]) -> list[Path]:
    """Each app at or below `folders`, once and sorted. Fails if a folder has none."""
    found: dict[str, Path] = {}
    for folder in folders or [Path()]:
        if not (apps := list(apps_below(folder))):
            raise no_apps(str(folder))
        for app in apps:
            found.setdefault(os.path.realpath(app), app)
    return sorted(found.values())


def apps_below(folder: Path) -> Iterator[Path]:
    """The folders that have a config. Hidden folders, links and charts are not searched."""
    entries = Disk().entries(folder)
    names = {entry.name for entry in entries}
    if names.intersection(config.FILE_NAMES):
        yield folder
    for entry in entries if CHART_FILE not in names else ():
        if entry.is_dir() and not entry.is_symlink():
            yield from apps_below(entry)


def no_apps(name: str) -> Failure:
    """The error for a search that found nothing, to raise."""
    remedy = f"An app is a folder with a {config.FILE_NAME}. `tls-render init` writes one."
    return failure(codes.EMPTY_INPUT, Place(name), "holds no app", remedy)
