"""Writing files so that a kill or a full disk leaves none half written."""

import fcntl
import json
import os
import shutil
import stat
from collections.abc import Callable, Container, Iterable, Mapping
from pathlib import Path

_STAGING = ".tls-render-staging"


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


def edited(path: Path, edit: Callable[[str], str]) -> bytes:
    """What `edit` makes of a file's text, in the encoding that the file has."""
    data = path.read_bytes()
    encoding = json.detect_encoding(data)
    return edit(data.decode(encoding)).encode(encoding)


def rewrite(path: Path, data: bytes) -> None:
    """Replace a user's file and keep its mode, or create it."""
    replace(path, data, stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o644)


def update_folder(
    folder: Path, contents: Mapping[str, bytes], private: Container[str], stale: Iterable[str]
) -> None:
    """Replace files in the order given, then remove `stale`. Only the owner may read `private`.

    Everything is written before anything is replaced, so a full disk changes nothing.
    """
    staging, descriptor = folder / _STAGING, os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(mode=0o700)
        for name, data in {".gitignore": b"*\n", **contents}.items():
            create(staging / name, data, 0o600 if name in private else 0o644)
        for name in contents:
            (staging / name).replace(folder / name)
        os.fsync(descriptor)
        for name in stale:
            (folder / name).unlink(missing_ok=True)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        os.close(descriptor)
