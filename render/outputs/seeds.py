"""New seed files, for `init` and `rotate`."""

import os
import secrets
from pathlib import Path

from render import codes, programs
from render.outputs import files
from render.pki.seed import MIN_BYTES
from render.problems import Place, failure


def new_seed() -> bytes:
    """Return the contents of a random seed file."""
    return f"{secrets.token_hex(MIN_BYTES)}\n".encode()


def successor_link(seed_file: Path, fingerprint: str) -> Path:
    """Return the link to the seed that replaces this one, which all its configs follow."""
    return seed_file.with_name(f"{seed_file.name}_after-{fingerprint}")


def create_seed(file: Path, data: bytes, project: Path) -> None:
    """Write a new private file. Fails where it could be committed with `project`."""
    real = Path(os.path.realpath(file))
    top = programs.repository_of(project) or project.resolve()
    # A home folder holds everything, and may be a repository of dotfiles that ignores the rest.
    is_inside = real.is_relative_to(top) and not Path.home().is_relative_to(top)
    if is_inside or programs.would_track(real.parent, [real.name]):
        message = "a seed here could be committed with the project"
        remedy = "Name a file outside it with --seed-file."
        raise failure(codes.KEY_EXPOSED, Place(str(file)), message, remedy)
    real.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    files.create(real, data, 0o600)
