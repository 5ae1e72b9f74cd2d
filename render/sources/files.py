"""The one place that reads what a user or a repository names."""

import os
import stat
import sys
from pathlib import Path
from typing import BinaryIO, NamedTuple

from render import codes, config
from render.manifests.resource import Node
from render.problems import Failure, Located, Place, failure

MAX_BYTES = 128 * 2**20
SUFFIXES = (".yaml", ".yml", ".json")
KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
CHART_FILE = "Chart.yaml"
# The folder that holds a copy of a Git revision, and beside it a link to the work tree.
REVISION_FOLDER, WORK_TREE_LINK = "tls-render-revision", "work-tree"


def named_path(base: Path, name: str) -> Path:
    """Return where a path leads that the input names, from the folder `base`.

    In a Git revision, a path that is absolute or leaves the repository is followed as from the work
    tree. If it ends inside the repository, it means the revision's file and not the work tree's.
    """
    path = base / name
    if REVISION_FOLDER not in base.parts or "\0" in name:
        return path
    top = Path(*base.parts[: base.parts.index(REVISION_FOLDER) + 1])
    if Path(os.path.normpath(path)).is_relative_to(top):
        return path
    work_tree = Path(os.path.realpath(top.with_name(WORK_TREE_LINK)))
    whole = Path(os.path.normpath(work_tree / base.relative_to(top) / name))
    for step in reversed([whole, *whole.parents]):  # links inside the repository are the revision's
        if (real := Path(os.path.realpath(step))).is_relative_to(work_tree):
            return top / real.relative_to(work_tree) / whole.relative_to(step)
    return whole


def _read_limited(stream: BinaryIO, name: str) -> bytes:
    data = bytearray()
    while chunk := stream.read(2**20):
        data += chunk
        if len(data) > MAX_BYTES:
            message = f"this is larger than the limit of {MAX_BYTES >> 20} MiB"
            raise failure(codes.LIMIT, Place(name), message, "Split it into several files.")
    return bytes(data)


class Disk(NamedTuple):
    """A reader of files. Under Argo CD it reads nothing outside `root`, the repository's copy."""

    root: Path | None = None
    output: Path | None = None  # the folder of --out
    log: list[Path] | None = None  # gets each file that is read

    def refuse_output(self, folder: Path, at: Located | None = None) -> None:
        """Fail if input is read from the output, which later builds would only pass through."""
        real = self.output and Path(os.path.realpath(self.output))  # a part may not exist yet
        if real and real.is_dir() and real.samefile(folder):
            message = f"{self.output} is also the input"
            remedy = "Choose a folder for --out that the input does not read."
            raise failure(codes.STALE_OUTPUT, at or Place(), message, remedy)

    def check(self, path: Path, at: Located | None = None) -> Path:
        """Return the real path, if we may read it."""
        real = Path(os.path.realpath(path))
        if self.root and not real.is_relative_to(self.root):
            message = f"{path} is outside the repository"
            remedy = "Keep what it names in the repository, and link to nothing outside."
            raise failure(codes.CONFINED, at or Place(), message, remedy)
        return real

    def shortened(self, path: Path, at: Located) -> Path:
        """Return the path without each `x/..`, or its real path if a link makes the two differ."""
        short, real = os.path.normpath(path), self.check(path, at)
        return Path(short) if Path(os.path.realpath(short)) == real else real

    def read(self, path: Path, at: Located | None = None) -> bytes:
        """Return a file's bytes. One that the input names, at `at`, must be a regular file."""
        if self.log is not None:
            self.log.append(path)
        try:
            # A shell's <(...) has no real path, and only a person can name one.
            real = self.check(path, at) if self.root else path
            if at and not stat.S_ISREG(real.stat().st_mode):
                raise failure(codes.WRONG_PATH, at, f"{path} is not a regular file")
            with real.open("rb") as stream:
                if self.output and _is_manifest(target := Path(os.path.realpath(path))):
                    self.refuse_output(target.parent, at)
                return _read_limited(stream, str(path))
        except OSError as error:
            raise _unreadable(path, at, error) from None

    def entries(
        self, folder: Path, at: Located | None = None, *, hidden: bool = False
    ) -> list[Path]:
        """Return what a folder holds, without hidden files unless they are asked for."""
        try:
            names = sorted(entry.name for entry in self.check(folder, at).iterdir())
        except OSError as error:
            raise _unreadable(folder, at, error) from None
        return [folder / name for name in names if hidden or not name.startswith(".")]


class ConfigFiles(NamedTuple):
    """A reader of the files that a config names, by paths that are relative to `base`."""

    disk: Disk
    base: Path

    def read(self, path: Node) -> bytes:
        """Return the bytes of the file at `path`."""
        return self.disk.read(named_path(self.base, path.text), path)

    def folder(self, path: Node, suffixes: tuple[str, ...]) -> dict[str, bytes]:
        """Return each file below `path` that has one of `suffixes`, by its relative name."""
        top, found = named_path(self.base, path.text), {}
        pending, seen = [top], {self.disk.check(top, path)}
        while pending:
            for entry in self.disk.entries(pending.pop(), path):
                real = self.disk.check(entry, path)
                if not real.is_dir():
                    if entry.name.lower().endswith(suffixes):
                        found[entry.relative_to(top).as_posix()] = self.disk.read(entry, path)
                elif real not in seen:
                    seen.add(real)
                    pending.append(entry)
        return found


def _unreadable(path: Path, at: Located | None, error: OSError) -> Failure:
    return failure(codes.IO, at or Place(), f"can't read {path}: {error.strerror}")


def _is_manifest(path: Path) -> bool:
    is_yaml = path.name.lower().endswith(SUFFIXES) or path.name in KUSTOMIZATION_FILES
    return is_yaml and path.name not in config.FILE_NAMES


def read_stdin() -> bytes:
    """Read all of standard input, which has the size limit of a file."""
    return _read_limited(sys.stdin.buffer, "stdin") if sys.stdin else b""


def one_of(names: tuple[str, ...], folder: Path) -> Path | None:
    """Return the file in `folder` that has one of `names`, if any. Two are an error."""
    # A broken link counts, so that it is an error and never a render with the defaults.
    found = [name for name in names if os.path.lexists(folder / name)]
    if len(found) > 1:
        raise failure(
            codes.CONFLICTING_CONFIGS,
            Place(str(folder)),
            f"holds both {found[0]} and {found[1]}",
            "Remove one.",
        )
    return folder / found[0] if found else None


def config_file_in(folder: Path) -> Path:
    """Return the config that a folder has, or else the one that it would get."""
    names = [name for name in config.FILE_NAMES if os.path.lexists(folder / name)]
    return folder / (names or config.FILE_NAMES)[0]
