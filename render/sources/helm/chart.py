"""A chart and its dependencies, read into memory from folders and archives."""

import gzip
import io
import os
import posixpath
import re
import shlex
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from render import codes
from render.manifests import reader
from render.manifests.resource import Node, Resource
from render.manifests.text import decode
from render.problems import Located, Place, failure
from render.sources.files import CHART_FILE, Disk, named_path

IGNORE_FILE = ".helmignore"
MAX_BYTES = 100 * 2**20  # as in Helm
MAX_FILES = 20_000
MAX_DEPTH = 20  # of dependencies

Files = dict[str, bytes]  # by path within a chart


class Chart(NamedTuple):
    origin: str  # where it was read, for messages
    name: str
    version: str
    files: Files  # without charts/ and .helmignore, which have had their effect
    dependencies: list["Chart"]


def read_chart(path: Path, disk: Disk, at: Located) -> Chart:
    """Read the chart in a folder or archive. An error says how to vendor what is missing."""
    return _ChartReader(disk, at).read(path, 0)


class _ChartReader:
    def __init__(self, disk: Disk, at: Located) -> None:
        self._disk, self._at = disk, at
        self._bytes = self._files = 0

    def read(self, path: Path, depth: int) -> Chart:
        if not self._disk.check(path, self._at).is_dir():
            return self._chart(self._unpack(self._disk.read(path, self._at), path), path, depth)
        if not os.path.lexists(path / CHART_FILE):
            raise failure(
                codes.WRONG_PATH,
                self._at,
                f"{path} has no {CHART_FILE}",
                "Name the chart's own folder.",
            )
        has_rules = os.path.lexists(path / IGNORE_FILE)
        rules = _ignore_rules(self._disk.read(path / IGNORE_FILE, self._at) if has_rules else b"")
        self._refuse_output(path, rules)
        return self._chart(dict(self._walk(path, rules)), path, depth)

    def _refuse_output(self, top: Path, rules: list[str]) -> None:
        """Fail if --out is in the chart, where the next build would read it."""
        if not (output := self._disk.output) or not output.resolve().is_relative_to(top.resolve()):
            return
        inner = output.resolve().relative_to(top.resolve())
        folders = [inner, *inner.parents][:-1]
        if not any(_is_ignored(each.as_posix(), True, rules) for each in folders):
            remedy = f"Choose another folder for --out, or list it in {IGNORE_FILE}."
            raise failure(codes.STALE_OUTPUT, self._at, f"{output} is inside the chart", remedy)

    def _walk(self, top: Path, rules: list[str]) -> Iterator[tuple[str, bytes]]:
        pending = [(top, {self._disk.check(top, self._at)})]
        while pending:
            folder, above = pending.pop()
            for entry in self._disk.entries(folder, self._at, hidden=True):
                name, is_folder = entry.relative_to(top).as_posix(), os.path.isdir(entry)  # noqa: PTH112
                if entry.name == ".git" or _is_ignored(name, is_folder, rules):
                    continue
                real = self._disk.check(entry, self._at)
                if real in above:
                    raise failure(
                        codes.INVALID_CHART,
                        self._at,
                        f"{entry} links to a folder above it",
                        "Remove it.",
                    )
                data = b"" if is_folder else self._disk.read(entry, self._at)
                self._count(len(data))
                if is_folder:
                    pending.append((entry, above | {real}))
                else:
                    yield name, data

    def _unpack(self, data: bytes, path: Path) -> Files:
        """Return an archive's regular files, without the folder that holds them all."""
        files = {}
        try:
            # tarfile alone would stop short of gzip's checksum, and limit nothing.
            unzipped = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
            self._count(len(unzipped))
            with tarfile.open(fileobj=io.BytesIO(unzipped), mode="r:") as archive:
                for member in archive:
                    self._count(member.size if member.issparse() else 0)
                    name = posixpath.normpath(member.name.replace("\\", "/").partition("/")[2])
                    if name.split("/")[0] in ("", "..") or "\0" in name:
                        message = f"{path} holds {member.name}, outside its chart"
                        raise failure(codes.CONFINED, self._at, message)
                    if member.isfile() and name != "." and (stream := archive.extractfile(member)):
                        files[name] = stream.read()
        except (tarfile.TarError, zlib.error, EOFError, OSError):
            remedy = "Download it again. If Git LFS holds it, commit the file itself."
            raise failure(
                codes.INVALID_CHART, self._at, f"{path} is not a whole chart archive", remedy
            ) from None
        return files

    def _count(self, size: int) -> None:
        self._bytes, self._files = self._bytes + size, self._files + 1
        if self._bytes > MAX_BYTES or self._files > MAX_FILES:
            message = f"the chart exceeds {MAX_BYTES >> 20} MiB or {MAX_FILES:,} files"
            remedy = f"List what it doesn't need in {IGNORE_FILE}."
            raise failure(codes.LIMIT, self._at, message, remedy)

    def _chart(self, files: Files, path: Path, depth: int) -> Chart:
        if CHART_FILE not in files:
            raise failure(
                codes.WRONG_PATH,
                self._at,
                f"{path} has no {CHART_FILE}",
                "Name the chart's own folder.",
            )
        if depth > MAX_DEPTH:
            message = f"dependencies are nested more than {MAX_DEPTH} deep"
            raise failure(codes.LIMIT, self._at, message, "Does a chart depend on itself?")
        own = {name: data for name, data in files.items() if not name.startswith("charts/")}
        own.pop(IGNORE_FILE, None)
        metadata = _mapping(own, path, CHART_FILE)
        found = list(self._vendored(files, path / "charts", depth + 1))
        wanted = [
            *metadata["dependencies"],
            *_mapping(own, path, "requirements.yaml")["dependencies"],
        ]
        for dependency in wanted:
            if dependency.name not in [each.name for each in found]:
                found.append(self._from_repository(dependency, path, depth + 1))
        version = str(metadata["version"].value)
        return Chart(str(path), metadata.name, version, own, found)

    def _vendored(self, files: Files, folder: Path, depth: int) -> Iterator[Chart]:
        """Yield the charts in charts/. Helm passes over names that start with _ or a dot."""
        unpacked: dict[str, Files] = defaultdict(dict)
        for name, data in sorted(files.items()):
            if match := re.fullmatch(r"charts/([^_./][^/]*)/(.+)", name):
                unpacked[match[1]][match[2]] = data
            elif match := re.fullmatch(r"charts/([^_./][^/]*\.tgz)", name):
                yield self._chart(self._unpack(data, folder / match[1]), folder / match[1], depth)
        for name, its_files in unpacked.items():
            yield self._chart(its_files, folder / name, depth)

    def _from_repository(self, dependency: Node, path: Path, depth: int) -> Chart:
        """Read a dependency that charts/ lacks. Only one at a file:// path needs no download."""
        name, source = dependency.name, dependency["repository"].text
        if source.startswith("file://") and "\0" not in source:
            folder = named_path(path, source.removeprefix("file://"))
            if self._disk.check(folder, self._at).is_dir():
                return self.read(folder, depth)
        raise failure(
            codes.NOT_VENDORED,
            Place(str(path / CHART_FILE)),
            f"depends on {name}, which is not in charts/, and tls-render downloads no chart",
            f"Vendor it: run `helm dependency build {shlex.quote(os.path.normpath(path))}`, "
            "and commit charts/.",
        )


def _mapping(files: Files, path: Path, name: str) -> Node:
    shown = str(path / name)
    match reader.documents(decode(files.get(name, b""), shown), shown, reader.HELM):
        case [reader.Document(dict() as body), *_]:
            return Resource(body).root
    return Resource({}).root  # Helm explains what is wrong with it


def _ignore_rules(data: bytes) -> list[str]:
    """Return the rules in a .helmignore, as patterns that fnmatch reads as Go would."""
    lines = map(str.strip, data.decode("utf-8-sig", errors="replace").splitlines())
    rules = (line for line in lines if line and not line.startswith("#"))
    return [re.sub(r"\\(.)", r"[\1]", rule.replace("[^", "[!")) for rule in rules]


def _is_ignored(name: str, is_folder: bool, rules: list[str]) -> bool:
    """Return whether Helm leaves out a path. A rule with ! ignores all that it doesn't match."""
    return any(
        _matches(rule.removeprefix("!"), name, is_folder) != rule.startswith("!") for rule in rules
    )


def _matches(rule: str, name: str, is_folder: bool) -> bool:
    if rule.endswith("/") and not is_folder:
        return False
    rule = rule.removesuffix("/")
    steps = name.split("/") if "/" in rule else name.split("/")[-1:]
    patterns = rule.removeprefix("/").split("/")
    return len(steps) == len(patterns) and all(map(fnmatchcase, steps, patterns))
