"""Writing files so that a kill or a full disk leaves none half written."""

import errno
import fcntl
import json
import os
import resource
import shutil
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from render import codes
from render.problems import Place, failure

# What a killed run leaves may hold a key, so it is not hidden, and the next run removes it.
PARTIAL = "tls-render-partial"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait until no other run is working in `folder`, and keep others out. A kill unlocks it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def reserved(paths: Collection[Path]) -> Iterator[None]:
    """Keep other runs from editing these files. Fails at once if another run has one of them."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft + len(paths), hard), hard))
    with ExitStack() as stack:
        # In one order, so that of two runs one gets them all.
        for path in sorted(set(map(_real, paths))):
            if not _try_lock(stack.enter_context(path.open("rb")).fileno(), path):
                message = "is being edited by another run of tls-render"
                remedy = "Let that run end, and read what it says before you run this again."
                raise failure(codes.BUSY, Place(str(path)), message, remedy)
        yield


def _try_lock(descriptor: int, path: Path) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    # A run that has just ended may have replaced the file since we opened it.
    return os.path.samestat(os.fstat(descriptor), path.stat())


def create(path: Path, data: bytes, mode: int = 0o644) -> None:
    """Write a new file, which is whole or absent whenever we are killed. Fails if there is one."""
    with locked(path.parent), _staged({path: data}, mode):
        if os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))


def replace(path: Path, data: bytes, mode: int) -> None:
    """Write a file so that readers see the old one or the new one, whenever we are killed."""
    with locked(_real(path).parent), _staged({_real(path): data}, mode):
        pass


def edited(path: Path, edit: Callable[[str], str]) -> bytes:
    """Return what `edit` makes of a file's text, in the encoding that the file has."""
    data = path.read_bytes()
    encoding = json.detect_encoding(data)
    return edit(data.decode(encoding)).encode(encoding)


def rewriting(contents: Mapping[Path, bytes]) -> AbstractContextManager[None]:
    """Write the new contents aside, run the block, and only then replace the user's files.

    So a full disk, or an error in the block, changes nothing. A file that exists keeps its mode.
    """
    return _staged({_real(path): data for path, data in contents.items()}, mode=None)


def rewrite_all(contents: Mapping[Path, bytes]) -> None:
    """Replace or create the user's files, in the order given. A full disk changes nothing."""
    with rewriting(contents):
        pass


def update_folder(
    folder: Path, contents: Mapping[str, bytes], private: Container[str], stale: Iterable[str]
) -> None:
    """Replace files in the order given, then remove `stale`. Only the owner may read `private`.

    Everything is written before anything is replaced, so a full disk changes nothing. Call this
    with the folder `locked` since before it was read.
    """
    staging = folder / PARTIAL
    shutil.rmtree(staging, ignore_errors=True)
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


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


@contextmanager
def _staged(contents: Mapping[Path, bytes], mode: int | None) -> Iterator[None]:
    staged = {path: path.with_name(f"{path.name}.{PARTIAL}") for path in contents}
    try:
        for path, partial in staged.items():
            keeps_mode = mode is None and path.exists()
            partial.unlink(missing_ok=True)
            _write(partial, contents[path], 0o600 if keeps_mode else mode or 0o644)
            if keeps_mode:
                shutil.copymode(path, partial)  # a new file's mode is cut by the umask
        yield
        for path, partial in list(staged.items()):
            partial.replace(path)
            del staged[path]  # that name may be another run's from now on
    finally:
        for partial in filter(Path.is_file, staged.values()):
            partial.unlink()
    for path in contents:
        _sync(path.parent)


def _write(path: Path, data: bytes, mode: int) -> None:
    """Write a new file. It is on disk when this returns, and gone if it could not be finished."""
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
