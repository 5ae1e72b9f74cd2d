"""The two programs that we run. Neither sees the seed, and neither may hang."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from render.problems import Place, failure

DEFAULT_TIMEOUT = 50  # seconds: Argo CD gives up at 60, with no word of why

# Where kustomize's errors quote their input: literals, a patch in two forms, an object's data.
_QUOTED = re.compile(
    r"(?<=literal sources ).*(?=, expected key=value)"
    r"|(?<=with config: `).*(?=`: )"
    r'|(?<=\[patch: ")(?:[^"\\]|\\.)*'
    r'|(?:(?<="data":\{)|(?<="stringData":\{))(?:"(?:[^"\\]|\\.)*"|[^"}])*',
    re.DOTALL,
)


def kustomize(folder: Path, copy: Path, *, offline: bool) -> bytes:
    """Build `folder`. Errors name real paths, not those under `copy`, and quote no Secret."""
    if program := _find("kustomize"):
        command = [program, "build", str(folder)]
    elif program := _find("kubectl"):
        command = [program, "kustomize", str(folder)]
    else:
        raise failure(
            Place(),
            "a kustomization needs kustomize or kubectl on PATH",
            "Install one.",
            code="program-failed",
        )
    # With no PATH it finds no git, and so no remote base.
    done = _run(command, {} if offline else _environment())
    if done.returncode:
        reason = done.stderr.decode(errors="replace").replace(str(copy), "").strip()
        if re.search(r"\bSecret\b|literal sources", reason):
            reason = _QUOTED.sub("(hidden)", reason)
        if done.returncode < 0:
            reason = f"it was ended by signal {-done.returncode}"
        raise failure(
            Place(),
            f"kustomize failed: {reason.removeprefix('Error: ')[:2000]}",
            code="program-failed",
        )
    return done.stdout


def repository_of(path: Path) -> Path | None:
    """The top of the Git work tree that holds `path`, if any."""
    real = Path(os.path.realpath(path))
    return next((each for each in (real, *real.parents) if (each / ".git").exists()), None)


def git(folder: Path, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """Run Git in `folder`. The caller judges the exit code."""
    if not (program := _find("git")):
        raise failure(Place(), "this needs git on PATH", "Install it.", code="program-failed")
    return _run([program, "-C", str(folder), *arguments], _environment(), stdin)


def would_track(folder: Path, names: list[str]) -> list[str]:
    """Those of the files in `folder` that `git add` would take. Neither need exist yet."""
    if not names or not (repository := repository_of(folder)):
        return []
    inside = Path(os.path.realpath(folder)).relative_to(repository)
    paths = {os.fsencode(f"./{inside / name}"): name for name in names}
    done = git(repository, "check-ignore", "-z", "--stdin", stdin=b"\0".join(paths) + b"\0")
    ignored = set(done.stdout.split(b"\0")) if done.returncode == 0 else set()
    return [name for path, name in paths.items() if path not in ignored]


def _find(name: str) -> str | None:
    # A relative entry of PATH would lead into the repository.
    return shutil.which(name, path=os.pathsep.join(filter(os.path.isabs, os.get_exec_path())))


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """The child has its own process group, so a signal to ours would leave it running."""
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _environment() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if not key.startswith("TLS_RENDER_")}


def _run(
    command: list[str], environment: Mapping[str, str], stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    given = os.environ.get("TLS_RENDER_TIMEOUT") or str(DEFAULT_TIMEOUT)
    if not (given.isascii() and given.isdigit() and 0 < int(given) < 10**6):
        raise failure(Place(field="TLS_RENDER_TIMEOUT"), "must be a whole number of seconds")
    pipe = subprocess.PIPE
    with (
        _unwinding_on_sigterm(),
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, start_new_session=True
        ) as process,
    ):
        try:
            output, errors = process.communicate(stdin, timeout=int(given))
        except BaseException as error:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            if not isinstance(error, subprocess.TimeoutExpired):
                raise
            message = f"{Path(command[0]).name} did not finish within {given} seconds"
            raise failure(
                Place(), message, "TLS_RENDER_TIMEOUT sets the limit.", code="limit"
            ) from None
    return subprocess.CompletedProcess(command, process.returncode, output, errors)
