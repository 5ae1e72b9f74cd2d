"""Which trust domain a folder with no config belongs to, as far as the names in its path tell."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from render.sources.folders import Folder

Environment = frozenset[str]  # the words of a path that tell environments apart

_SPELLINGS = {
    "dev": ("dev", "devel", "develop", "development"),
    "test": ("test", "testing"),
    "staging": ("stage", "staging", "stg"),
    "prod": ("prod", "production", "prd"),
    **{word: (word,) for word in ("qa", "uat", "preprod", "nonprod", "sandbox")},
}
_WORDS = {spelling: word for word, spellings in _SPELLINGS.items() for spelling in spellings}
# Each folder in one of these is an environment, whatever its name.
_PARENTS = ("overlays", "envs", "env", "environments", "clusters", "stages")
_SAMPLES = {"docs", "e2e", "example", "examples", "fixtures", "samples", "testdata", "tests"}
_SAMPLES |= {"archive", "deprecated", "vendor"}


class Placed(NamedTuple):
    """A folder with no config, and the cluster that it goes to."""

    folder: Folder
    name: str  # from the top. It also names the environment, if the folder has files for several.
    trust_domain: str | None  # None if it is unclear


def place(top: Path, folders: Sequence[Folder], domains: Mapping[Path, str]) -> list[Placed]:
    """Give each folder below `top` a trust domain. `domains` has each app's, by its folder."""
    names = set(domains.values())
    known = _WORDS | {name: _WORDS.get(name, name) for name in names if len(names) > 1}
    nearby: dict[tuple[Path, Environment], set[str]] = defaultdict(set)
    for app, domain in domains.items():
        path = app.relative_to(top)
        for parent in (path, *path.parents):
            nearby[parent, _of_path(path, known)].add(domain)
    for domain in names:
        if environment := _of_name(domain, known):
            nearby.setdefault((Path(), environment), {domain})
    configured = {environment for _, environment in nearby if environment}
    parts = [part for each in folders for part in _by_environment(each, top, known)]
    others = {each for _, _, each in parts if each and not each & _SAMPLES} - configured

    def domain_of(folder: Folder, environment: Environment) -> str | None:
        path = folder.path.relative_to(top)
        keys = ((parent, environment) for parent in (path, *path.parents))
        found = next((nearby[key] for key in keys if key in nearby), set())
        # With one domain, all goes there unless the paths show a second environment.
        if not found and not environment & _SAMPLES and len(configured | others) <= 1:
            found = names
        return next(iter(found)) if len(found) == 1 else None

    return [Placed(folder, name, domain_of(folder, each)) for folder, name, each in parts]


def _by_environment(
    folder: Folder, top: Path, known: Mapping[str, str]
) -> Iterator[tuple[Folder, str, Environment]]:
    """Split a folder with files for several environments, as web-dev.yaml and web-prod.yaml."""
    path = folder.path.relative_to(top)
    environment = _of_path(path, known)
    if folder.kind == "chart" and folder.files:
        [values] = folder.files
        named = {known.get(word, word) for word in _split(values.stem)} - {"values"}
        yield folder, str(path / values.name), environment | named
        return
    files: dict[Environment, list[Path]] = defaultdict(list)
    for file in folder.files:
        files[Environment() if environment else _of_name(file.stem, known)].append(file)
    for words, own in files.items() or [(Environment(), [])]:
        name = str(path / own[0].name if words else path)
        yield folder._replace(files=tuple(own)), name, environment | words


def _of_path(path: Path, known: Mapping[str, str]) -> Environment:
    words = _SAMPLES.intersection(path.parts)
    for parent, name in pairwise(("", *path.parts)):
        words |= _of_name(name, known)
        if parent in _PARENTS:
            words.update(known.get(word, word) for word in _split(name))
    return Environment(words)


def _of_name(name: str, known: Mapping[str, str]) -> Environment:
    """Return the environment in a name. All words of a trust domain such as prod-eu count."""
    words = _split(name)
    return Environment(known.get(word, word) for word in words if word in known or name in known)


def _split(name: str) -> list[str]:
    return re.split(r"[-_.]", name.lower())
