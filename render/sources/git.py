"""A temporary copy of what apps can read in a Git revision. The work tree is left alone."""

import io
import os
import re
import tempfile
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from render import codes, config, programs
from render.problems import Place, Problem, failure
from render.sources import files
from render.sources.digests import Digests

_LINK, _SUBMODULE = b"120000", b"160000"
_BATCH_BYTES = 8 * 2**20  # of the files that are in memory together


class _Blob(NamedTuple):
    """One file or link of the revision."""

    path: str  # in the copy
    id: bytes
    size: int
    is_link: bool


class Checkout(NamedTuple):
    """The copy of a revision. It has every folder, link and config, and what `fill` has added."""

    revision: str
    repository: Path
    tree: str
    top: Path
    relative: Path  # the path that was asked for, which the revision may lack

    def fill(self, apps: Iterable[Path]) -> None:
        """Add all the files that a render of these paths in the copy can read."""
        blobs = _listing(self.repository, self.tree, self.top)
        for paths in Digests(self.top).reached(apps):
            found = [blob for path in paths for blob in _below(path, blobs)]
            # A link to a file stands for that file, which may name others in its turn.
            targets = {os.path.realpath(blob.path) for blob in found if blob.is_link}
            for target in filterfalse(os.path.isdir, targets):
                found += _below(target, blobs)
            self._write(found)

    def fill_manifests(self) -> None:
        """Add each file below the path that may be a manifest or a kustomization."""
        below = _below(
            str(self.top / self.relative), _listing(self.repository, self.tree, self.top)
        )
        endings = (*files.SUFFIXES, *(f"/{name.lower()}" for name in files.KUSTOMIZATION_FILES))
        self._write(blob for blob in below if blob.path.lower().endswith(endings))

    def _write(self, blobs: Iterable[_Blob]) -> None:
        missing = {blob for blob in blobs if not os.path.lexists(blob.path)}
        for blob, data in _contents(self.repository, sorted(missing)):
            if not os.path.lexists(blob.path):  # two names may differ only in case
                Path(blob.path).write_bytes(data)

    def copy_of(self, path: Path) -> Path | None:
        """Return where the copy has a path of the work tree, or None for one outside it."""
        relative = _within(self.repository, path)
        return self.top / relative if relative else None

    def renamed(self, problems: Iterable[Problem]) -> tuple[Problem, ...]:
        """Return the problems with the revision's name in place of the copy's path."""

        def shown(text: str) -> str:
            return re.sub(f"{re.escape(str(self.top))}/?", lambda _: f"{self.revision}:", text)

        return tuple(
            each._replace(
                at=each.at._replace(file=shown(each.at.file)), message=shown(each.message)
            )
            for each in problems
        )


@contextmanager
def checked_out(name: str, path: Path) -> Iterator[Checkout]:
    """Start a copy of `name`: a revision, or REVISION:PATH, whose path then replaces `path`.

    The copy shows which apps there are. The caller must add their files with `Checkout.fill`.
    """
    revision, colon, inner = name.partition(":")
    repository = programs.repository_of(Path() if colon else path)
    verify = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{tree}}")
    if not repository or not (tree := programs.git(repository, *verify).stdout.decode().strip()):
        raise failure(codes.WRONG_PATH, Place(name), "is neither a path nor a Git revision")
    if colon:  # as in Git: from the top, unless it starts with ./ or ../
        path = Path(inner) if inner.startswith(("./", "../")) else repository / inner
    if not (relative := _within(repository, path)):
        raise failure(codes.CONFINED, Place(name), "is outside the repository")

    with tempfile.TemporaryDirectory(prefix="tls-render-") as temporary:
        top = Path(temporary).resolve() / files.REVISION_FOLDER
        top.mkdir()
        top.with_name(files.WORK_TREE_LINK).symlink_to(repository)
        _lay_out(repository, _listing(repository, tree, top))
        yield Checkout(revision, repository, tree, top, relative)


def _within(repository: Path, path: Path) -> Path | None:
    real = path.resolve()
    return real.relative_to(repository) if real.is_relative_to(repository) else None


def _listing(repository: Path, tree: str, top: Path) -> list[_Blob]:
    """Return the revision's files and links, sorted. `git archive` would obey export-ignore."""
    blobs = []
    for entry in filter(None, programs.ask_git(repository, "ls-tree", "-rlz", tree).split(b"\0")):
        facts, _, name = entry.partition(b"\t")
        mode, _, blob, size = facts.split()
        if mode != _SUBMODULE and int(size) <= files.MAX_BYTES and b".." not in name.split(b"/"):
            blobs.append(_Blob(f"{top}/{os.fsdecode(name)}", blob, int(size), mode == _LINK))
    return sorted(blobs)


def _lay_out(repository: Path, blobs: list[_Blob]) -> None:
    """Make the folders, the configs and last the links, so that nothing is written through one."""
    for folder in {blob.path.rpartition("/")[0] for blob in blobs}:
        Path(folder).mkdir(parents=True, exist_ok=True)
    wanted = [b for b in blobs if b.is_link or b.path.rpartition("/")[2] in config.FILE_NAMES]
    for blob, data in _contents(repository, sorted(wanted, key=lambda blob: blob.is_link)):
        path = Path(blob.path)
        if blob.is_link:
            target = files.named_path(path.parent, name := os.fsdecode(data))
            path.symlink_to(name if target == path.parent / name else target)
        else:
            path.write_bytes(data)


def _below(path: str, blobs: list[_Blob]) -> list[_Blob]:
    """Return the blob at `path`, or all those in the folder there."""

    def between(first: str, end: str) -> list[_Blob]:
        return blobs[bisect_left(blobs, (first,)) : bisect_left(blobs, (end,))]

    return between(path, f"{path}\0") + between(f"{path}/", f"{path}0")  # 0 follows / in ASCII


def _contents(repository: Path, blobs: list[_Blob]) -> Iterator[tuple[_Blob, bytes]]:
    for batch in _batches(blobs):
        request = b"".join(blob.id + b"\n" for blob in batch)
        reply = io.BytesIO(programs.ask_git(repository, "cat-file", "--batch", stdin=request))
        for blob in batch:
            yield blob, reply.read(int(reply.readline().split()[-1]) + 1)[:-1]


def _batches(blobs: list[_Blob]) -> Iterator[list[_Blob]]:
    start = size = 0
    for end, blob in enumerate(blobs, 1):
        size += blob.size
        if size >= _BATCH_BYTES or end == len(blobs):
            yield blobs[start:end]
            start, size = end, 0
