"""A path as a Git revision has it, read without touching the work tree or the index."""

import io
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from render import codes, programs
from render.pipeline import Rendered
from render.problems import Failure, Place, Problem, failure
from render.sources import files

_LINK, _SUBMODULE = b"120000", b"160000"


class Checkout(NamedTuple):
    """A temporary copy of a whole revision."""

    revision: str
    repository: Path
    top: Path
    relative: Path  # the path that was asked for, which the revision may lack

    def renamed(self, problems: Iterable[Problem]) -> tuple[Problem, ...]:
        """They name the revision, and not the copy."""

        def shown(text: str) -> str:
            return re.sub(f"{re.escape(str(self.top))}/?", lambda _: f"{self.revision}:", text)

        return tuple(
            each._replace(
                at=each.at._replace(file=shown(each.at.file)), message=shown(each.message)
            )
            for each in problems
        )


def render_revision(
    name: str, path: Path, config_file: Path | None, render: Callable[[Path, Path | None], Rendered]
) -> Rendered | None:
    """Call `render` on copies of `path` and `config_file`. None if the revision lacks the path."""
    with checked_out(name, path) as copy:
        if not (copy.top / copy.relative).exists():
            return None
        own = config_file and _within(copy.repository, config_file)
        if own and (copy.top / own).exists():
            config_file = copy.top / own
        try:
            rendered = render(copy.top / copy.relative, config_file)
        except Failure as failed:
            raise Failure(copy.renamed(failed.problems)) from None
        return rendered._replace(problems=copy.renamed(rendered.problems))


@contextmanager
def checked_out(name: str, path: Path) -> Iterator[Checkout]:
    """`name` is a revision, or REVISION:PATH, whose path then replaces `path`."""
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
        copy = Path(temporary).resolve()
        _extract(repository, tree, copy)
        yield Checkout(revision, repository, copy, relative)


def _within(repository: Path, path: Path) -> Path | None:
    real = path.resolve()
    return real.relative_to(repository) if real.is_relative_to(repository) else None


def _extract(repository: Path, tree: str, copy: Path) -> None:
    """All of it, since an overlay may name any file. `git archive` would obey export-ignore."""
    wanted = []
    for entry in filter(None, _git(repository, "ls-tree", "-rlz", tree).split(b"\0")):
        facts, _, name = entry.partition(b"\t")
        mode, _, blob, size = facts.split()
        path = Path(os.fsdecode(name))
        if mode != _SUBMODULE and int(size) <= files.MAX_BYTES and ".." not in path.parts:
            wanted.append((mode == _LINK, copy / path, blob))
    wanted.sort()  # links last, so that nothing is written through one
    for _, path, _ in wanted:
        path.parent.mkdir(parents=True, exist_ok=True)
    request = b"".join(blob + b"\n" for *_, blob in wanted)
    blobs = io.BytesIO(_git(repository, "cat-file", "--batch", stdin=request))
    for is_link, path, _ in wanted:
        data = blobs.read(int(blobs.readline().split()[-1]) + 1)[:-1]
        if is_link:
            path.symlink_to(os.fsdecode(data))
        else:
            path.write_bytes(data)


def _git(repository: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    done = programs.git(repository, *arguments, stdin=stdin)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip()
        raise failure(codes.PROGRAM_FAILED, Place(), f"git failed: {reason}")
    return done.stdout
