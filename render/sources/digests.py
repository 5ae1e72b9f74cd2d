"""A digest of all the files that an app can read, found without running kustomize or Helm.

A path leaves a folder only through `..` or a link. So an app depends at most on its own folder,
on wherever those lead from there, and so on. That needs no list of the fields that hold paths,
and errs towards more.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from render.manifests import reader
from render.manifests.text import decode
from render.problems import Failure
from render.sources.files import KUSTOMIZATION_FILES, Disk

_UP = re.compile(r"(?<![.\w])\.\.(?![.\w])")
_PLUGINS = re.compile("transformers|generators", re.IGNORECASE)


class _Content(NamedTuple):
    """Of a file, or of a folder with all that is below it."""

    digest: bytes
    exits: set[str]  # real paths
    words: set[str]  # the texts with `..` in them
    hosts: set[str]  # kustomizations that list a folder of plugins, whose paths start at the host


class Digests:
    """Of the apps on one side of a diff. Nothing outside `top`, if there is one, is followed."""

    def __init__(self, top: Path | None) -> None:
        self._top = top
        self._content, self._targets = cache(self._read), cache(self._resolve)

    def of(self, app: Path) -> bytes:
        """Equal for two apps only if all that they can read is, at the same relative paths."""
        start = os.path.realpath(app)
        found: dict[str, _Content] = {}
        pending = {start}
        while pending:
            while pending:
                path = pending.pop()
                found[path] = content = self._content(path)
                pending |= content.exits - found.keys()
            for host in {host for each in found.values() for host in each.hosts}:
                words = {word for each in found.values() for word in each.words}
                pending |= {path for w in words for path in self._targets(host, w)} - found.keys()
        named = sorted((os.path.relpath(path, start), each.digest) for path, each in found.items())
        return hashlib.sha256(repr(named).encode()).digest()

    def _read(self, path: str) -> _Content:
        digest, found = hashlib.sha256(), _Content(b"", set(), set(), set())
        for entry, folders in _walk(Path(path), ()):
            data = b""
            if entry.is_symlink():
                data = os.fsencode(entry.readlink())
                found.exits.update(self._targets(str(entry), ""))
            with suppress(Failure):  # a render that reads it fails too
                if entry.is_file():
                    data += (own := Disk().read(entry))
                    self._scan(entry, decode(own, ""), folders or (entry.parent,), found)
            digest.update(repr((str(entry).removeprefix(path), len(data))).encode() + data)
        return found._replace(digest=digest.digest())

    def _scan(self, file: Path, text: str, folders: tuple[Path, ...], found: _Content) -> None:
        """A path in a plugin's file starts at the kustomization above, so each folder is tried."""
        is_kustomization = file.name in KUSTOMIZATION_FILES
        if not _UP.search(text) and not (is_kustomization and _PLUGINS.search(text)):
            return
        for value in _values(text):
            words = {word.removeprefix("file://") for word in _words(value)}
            if is_kustomization and type(value) is dict:
                body = {key.casefold(): item for key, item in value.items()}
                words.update(_charts(body))
                if any(os.path.isdir(file.parent / each) for each in _plugins(body)):  # noqa: PTH112
                    found.hosts.add(str(file.parent))
            found.words.update(words)
            found.exits.update(t for f in folders for w in words for t in self._targets(str(f), w))

    def _resolve(self, folder: str, word: str) -> set[str]:
        """kustomize drops each `x/..` before it follows links, and other readers do not."""
        if "\0" in word:
            return set()
        paths = {os.path.realpath(Path(folder, each)) for each in {word, os.path.normpath(word)}}
        inside = (each for each in paths if not self._top or Path(each).is_relative_to(self._top))
        return set(filter(os.path.exists, inside))


def _walk(path: Path, above: tuple[Path, ...]) -> Iterator[tuple[Path, tuple[Path, ...]]]:
    """Each file and link, with the folders on the way to it."""
    if path.is_symlink() or not path.is_dir():
        yield path, above
    elif path.name != ".git":
        with suppress(OSError):
            for entry in sorted(path.iterdir()):
                yield from _walk(entry, (*above, path))


def _values(text: str) -> list[Any]:
    with suppress(Failure):
        return [document.value for document in reader.documents(text, "")]
    return []


def _words(value: Any) -> Iterator[str]:
    """Those of inline plugins and patches too, which are YAML in a text."""
    if type(value) in (dict, list):
        for item in value.values() if type(value) is dict else value:
            yield from _words(item)
    elif type(value) is str and _UP.search(value):
        yield value
        if "\n" in value or value.startswith(("{", "[")):
            yield from _words([each for each in _values(value) if type(each) is not str])


def _plugins(kustomization: dict[str, Any]) -> list[str]:
    lists = (kustomization.get(key) for key in ("transformers", "generators"))
    return [str(entry) for each in lists if type(each) is list for entry in each]


def _charts(kustomization: dict[str, Any]) -> Iterator[str]:
    """The one path that is put together from two fields."""
    given = kustomization.get("helmglobals")
    home = given.get("chartHome") if type(given) is dict else None
    for name in _words(kustomization.get("helmcharts")):
        yield f"{home or 'charts'}/{name}"
