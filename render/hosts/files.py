"""The one place that reads what a repository names, and the one that writes a file safely."""

import os
import stat
from pathlib import Path
from typing import BinaryIO, NamedTuple

from render.manifests.resource import Node
from render.problems import Located, Place, failure

MAX_BYTES = 128 * 2**20


def read_limited(stream: BinaryIO, name: str) -> bytes:
    data = bytearray()
    while chunk := stream.read(2**20):
        data += chunk
        if len(data) > MAX_BYTES:
            message = f"this is larger than the limit of {MAX_BYTES >> 20} MiB"
            raise failure(Place(name), message, "Split it into several files.")
    return bytes(data)


class Disk(NamedTuple):
    root: Path | None = None  # under Argo CD: the repo copy, outside which nothing is read

    def check(self, path: Path, at: Located | None = None) -> Path:
        """The real path, if we may read it."""
        real = Path(os.path.realpath(path))
        if self.root and not real.is_relative_to(self.root):
            remedy = "Keep what it names in the repository, and link to nothing outside."
            raise failure(at or Place(), f"{path} is outside the repository", remedy)
        return real

    def read(self, path: Path, at: Located | None = None) -> bytes:
        try:
            # A shell's <(...) has no real path, and only a person can name one.
            real = self.check(path, at) if self.root else path
            if at and not stat.S_ISREG(real.stat().st_mode):
                raise failure(at, f"{path} is not a regular file")
            with real.open("rb") as stream:
                return read_limited(stream, str(path))
        except OSError as error:
            raise failure(at or Place(), f"can't read {path}: {error.strerror}") from None

    def entries(self, folder: Path, at: Located | None = None) -> list[Path]:
        """What a folder holds, without hidden files."""
        try:
            names = sorted(entry.name for entry in self.check(folder, at).iterdir())
        except OSError as error:
            raise failure(at or Place(), f"can't read {folder}: {error.strerror}") from None
        return [folder / name for name in names if not name.startswith(".")]


class ConfigFiles(NamedTuple):
    """Paths in a config are relative to `base`."""

    disk: Disk
    base: Path

    def read(self, path: Node) -> bytes:
        return self.disk.read(self.base / path.text, path)

    def folder(self, path: Node, suffixes: tuple[str, ...]) -> dict[str, bytes]:
        top, found = self.base / path.text, {}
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


def create(path: Path, data: bytes, mode: int = 0o644) -> None:
    """A new file, on disk when this returns, and gone if it could not be finished."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(descriptor)
    except OSError as error:
        path.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None


def replace(path: Path, data: bytes, mode: int = 0o644) -> None:
    """Readers see the old file or the new one, whenever we are killed."""
    real = Path(os.path.realpath(path))
    partial = real.with_name(f".{real.name}.{os.getpid()}")
    create(partial, data, mode)
    partial.replace(real)


def repository_of(path: Path) -> Path | None:
    real = Path(os.path.realpath(path))
    return next((each for each in (real, *real.parents) if (each / ".git").exists()), None)
