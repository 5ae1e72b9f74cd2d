"""All the files that an app can read, and their digest, found without running kustomize or Helm.

A path leaves a folder only through `..`, through a link, or by being absolute. So an app depends at
most on its own folder, on wherever those lead from there, and so on. That needs no list of the
fields that hold paths, and errs towards more.
"""

import hashlib
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from render import config
from render.manifests import reader
from render.manifests.text import decode
from render.problems import Failure, Place
from render.sources.files import CHART_FILE, KUSTOMIZATION_FILES, MAX_BYTES, Disk, named_path

_UP = re.compile(r"(?<![.\w])\.\.(?![.\w])")
_LEAVES = re.compile(rf"{_UP.pattern}|(?:^|[\s\"'\[{{,=]|file://)/")
# The files whose job is to name other files. A config may have any name, and is known by its kind.
_NAMING_FILES = (*KUSTOMIZATION_FILES, *config.FILE_NAMES, CHART_FILE, "requirements.yaml")
# These two stand among an app's words for a name that is put together, and for a remote base.
TEMPLATED, REMOTE = "{{", "://"
_MARKS = {
    TEMPLATED: re.compile(r"\{\{|[a-z0-9]-\$[({]|\$[({]\w+[)}]-[a-z]"),
    REMOTE: re.compile(r"^ *- *[\"']?(?:\w+://|git@|github\.com/)", re.MULTILINE),
}
_WORD = re.compile(r"[A-Za-z0-9][-A-Za-z0-9]*")
_NAME, _NAMESPACE = (
    re.compile(rf"{key}[\"']?\s*[:=]\s*[\"']?([a-z0-9][-a-z0-9]*)")
    for key in ("(?:[nN]ame|Override|Prefix)", "[nN]amespace")
)


class Words(NamedTuple):
    """The words in the files that an app can read."""

    all: set[str]
    names: set[str]  # those that may name one of its objects
    namespaces: set[str]


class _Content(NamedTuple):
    """What one file holds, or one folder with all that is below it."""

    digest: bytes
    exits: set[str]  # the real paths that it leads to, which need not exist
    words: set[str]  # its texts that may be paths out of their folder
    hosts: set[str]  # kustomizations that list a folder of plugins, whose paths start at the host
    unparsed: set[str]  # files that may name any path, for all we know


class Digests:
    """The digests of the apps on one side of a diff.

    No path outside `top` is followed: both sides would read the same file there.
    """

    def __init__(self, top: Path | None) -> None:
        self._top = top
        self._content, self._targets = cache(self._read), cache(self._resolve)
        self._words = cache(_words_below)

    def of(self, app: Path) -> bytes:
        """Return a digest that two apps share only if all that they can read is the same."""
        start = os.path.realpath(app)
        paths = (path for step in self._steps(start) for path in step if os.path.exists(path))  # noqa: PTH110
        found = {os.path.relpath(path, start): self._content(path) for path in paths}
        # The two sides never share a path, so an app with an unparsed file is always rendered.
        named = sorted((name, each.digest, sorted(each.unparsed)) for name, each in found.items())
        return hashlib.sha256(repr(named).encode()).digest()

    def words(self, starts: Iterable[Path]) -> Words:
        """Return the words of all that can be read from these paths."""
        found = Words(set(), set(), set())
        for step in (each for start in starts for each in self._steps(os.path.realpath(start))):
            for path in step:
                for every, own in zip(found, self._words(path), strict=True):
                    every.update(own)
        return found

    def reached(self, apps: Iterable[Path]) -> Iterator[set[str]]:
        """Yield the paths that the apps can read, one step further from them each time.

        A step's files are read only after it was yielded, so the caller can first put them there.
        """
        for steps in zip_longest(*(self._steps(os.path.realpath(app)) for app in apps)):
            yield set().union(*filter(None, steps))

    def _steps(self, start: str) -> Iterator[set[str]]:
        found: dict[str, _Content] = {}
        pending = {start}
        while pending:
            yield pending
            found |= {path: self._content(path) for path in pending}
            pending = {target for path in pending for target in found[path].exits} - found.keys()
            for host in () if pending else {h for each in found.values() for h in each.hosts}:
                words = {word for each in found.values() for word in each.words}
                pending |= {path for w in words for path in self._targets(host, w)} - found.keys()

    def _read(self, path: str) -> _Content:
        digest, found = hashlib.sha256(), _Content(b"", set(), set(), set(), set())
        for entry, folders in _walk(Path(path), ()):
            data = b""
            if os.path.islink(entry):  # noqa: PTH114
                data = os.fsencode(entry.readlink())
                found.exits.update(self._targets(str(entry), ""))
            with suppress(Failure):  # a render that reads it fails too
                if os.path.isfile(entry):  # noqa: PTH113
                    data += (own := Disk().read(entry))
                    self._scan(entry, decode(own, ""), folders or (entry.parent,), found)
            digest.update(repr((str(entry).removeprefix(path), len(data))).encode() + data)
        return found._replace(digest=digest.digest())

    def _scan(self, file: Path, text: str, folders: tuple[Path, ...], found: _Content) -> None:
        """Note where a file leads. A plugin's paths may start at any folder above it."""
        is_naming_file = file.name in _NAMING_FILES
        if not (is_naming_file or config.KIND in text or _UP.search(text)):
            return
        if (values := _parsed(text)) is None and is_naming_file:
            found.unparsed.add(str(file))
        for value in values or ():
            words = {word.removeprefix("file://") for word in _words(value)}
            if file.name in KUSTOMIZATION_FILES and type(value) is dict:
                body = {key.casefold(): item for key, item in value.items()}
                words.update(_charts(body))
                if any(os.path.isdir(file.parent / each) for each in _plugins(body)):  # noqa: PTH112
                    found.hosts.add(str(file.parent))
            found.words.update(words)
            found.exits.update(t for f in folders for w in words for t in self._targets(str(f), w))

    def _resolve(self, folder: str, word: str) -> set[str]:
        """Return where a word leads. Only kustomize drops each `x/..` before following links."""
        if "\0" in word or (word.startswith("/") and not self._top):
            return set()
        names = {word, os.path.normpath(word)}
        paths = {os.path.realpath(named_path(Path(folder), each)) for each in names}
        return {each for each in paths if not self._top or Path(each).is_relative_to(self._top)}


def _walk(path: Path, above: tuple[Path, ...]) -> Iterator[tuple[Path, tuple[Path, ...]]]:
    """Yield each file and link, with the folders on the way to it."""
    if os.path.islink(path) or not os.path.isdir(path):  # noqa: PTH112, PTH114
        yield path, above
    elif path.name != ".git":
        with suppress(OSError):
            for entry in sorted(path.iterdir()):
                yield from _walk(entry, (*above, path))


def _words_below(path: str) -> Words:
    found = Words(set(), set(), set())
    for file, _ in _walk(Path(path), ()):
        with suppress(Failure, zlib.error):
            data = Disk().read(file, Place())
            is_archive = file.suffix == ".tgz"
            if is_archive:
                data = zlib.decompressobj(wbits=31).decompress(data, MAX_BYTES)
            text = data.decode(errors="replace") if is_archive else decode(data, "")
            found.all.update(_WORD.findall(text), (m for m in _MARKS if _MARKS[m].search(text)))
            found.names.update(name.strip("-") for name in _NAME.findall(text))
            found.namespaces.update(_NAMESPACE.findall(text))
    return found


@lru_cache(maxsize=1024)  # most files are the same on both sides
def _parsed(text: str) -> list[Any] | None:
    """Return the documents as the most lenient of our readers has them, or None if it fails."""
    with suppress(Failure):
        return [document.value for document in reader.documents(text, "", reader.HELM)]
    return None


def _words(value: Any) -> Iterator[str]:
    """Yield the texts that may be paths out of a folder, also in inline plugins and patches."""
    if type(value) in (dict, list):
        for item in value.values() if type(value) is dict else value:
            yield from _words(item)
    elif type(value) is str and _LEAVES.search(value):
        yield value
        if "\n" in value or value.startswith(("{", "[")):
            yield from _words([each for each in _parsed(value) or () if type(each) is not str])


def _plugins(kustomization: dict[str, Any]) -> list[str]:
    lists = (kustomization.get(key) for key in ("transformers", "generators"))
    return [str(entry) for each in lists if type(each) is list for entry in each]


def _charts(kustomization: dict[str, Any]) -> Iterator[str]:
    """Yield the paths of `helmCharts`, which are put together from two fields."""
    given = kustomization.get("helmglobals")
    home = given.get("chartHome") if type(given) is dict else None
    for name in _words(kustomization.get("helmcharts")):
        yield f"{home or 'charts'}/{name}"
