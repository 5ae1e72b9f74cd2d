"""Writing files so that a kill or a full disk leaves none half written."""

import errno
import fcntl
import json
import os
import shutil
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

# What a killed run leaves may hold a key, so it is not hidden, and the next run removes it.
_PARTIAL = "tls-render-partial"
STAGING_NAMES = (_PARTIAL, ".tls-render-staging")  # an earlier release may have left the second


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait until no other run is working in `folder`, and keep others out. A kill unlocks it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def create(path: Path, data: bytes, mode: int = 0o644) -> None:
    """A new file, which is whole or absent whenever we are killed. Fails if there is one."""
    with locked(path.parent):
        if os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))
        _publish({path: data}, mode)


def replace(path: Path, data: bytes, mode: int | None) -> None:
    """Readers see the old file or the new one, whenever we are killed. None keeps its mode."""
    real = Path(os.path.realpath(path))
    with locked(real.parent):
        _publish({real: data}, mode)


def edited(path: Path, edit: Callable[[str], str]) -> bytes:
    """What `edit` makes of a file's text, in the encoding that the file has."""
    data = path.read_bytes()
    encoding = json.detect_encoding(data)
    return edit(data.decode(encoding)).encode(encoding)


def rewrite(path: Path, data: bytes) -> None:
    """Replace a user's file and keep its mode, or create it."""
    replace(path, data, None if path.exists() else 0o644)


def rewrite_all(contents: Mapping[Path, bytes]) -> None:
    """As `rewrite`, but all are written before any is replaced: a full disk changes nothing."""
    _publish({Path(os.path.realpath(path)): data for path, data in contents.items()}, mode=None)


def update_folder(
    folder: Path, contents: Mapping[str, bytes], private: Container[str], stale: Iterable[str]
) -> None:
    """Replace files in the order given, then remove `stale`. Only the owner may read `private`.

    Everything is written before anything is replaced, so a full disk changes nothing. Call this
    with the folder `locked` since before it was read.
    """
    for name in STAGING_NAMES:
        shutil.rmtree(folder / name, ignore_errors=True)
    staging = folder / _PARTIAL
    try:
        staging.mkdir(mode=0o700)
        for name, data in {".gitignore": b"*\n", **contents}.items():
            _write(staging / name, data, 0o600 if name in private else 0o644)
        for name in contents:
            (staging / name).replace(folder / name)
        _sync(folder)
        for name in stale:
            (folder / name).unlink(missing_ok=True)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _publish(contents: Mapping[Path, bytes], mode: int | None) -> None:
    staged = {path: path.with_name(f"{path.name}.{_PARTIAL}") for path in contents}
    try:
        for path, partial in staged.items():
            partial.unlink(missing_ok=True)
            _write(partial, contents[path], mode or 0o600)
            if mode is None:
                shutil.copymode(path, partial)  # a new file's mode is cut by the umask
        for path, partial in staged.items():
            partial.replace(path)
    finally:
        for partial in filter(Path.exists, staged.values()):
            partial.unlink()
    for path in contents:
        _sync(path.parent)


def _write(path: Path, data: bytes, mode: int) -> None:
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


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
