"""The programs that we run. None sees the seed, and none may hang."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from render import codes
from render.problems import NOWHERE, Failure, Place, Quote, failure, quoting_failure

DEFAULT_TIMEOUT = 50  # seconds: Argo CD gives up at 60, with no word of why
_MAX_REASON = 2000  # characters of a program's error

# Where kustomize's errors quote their input: literals, a patch in two forms, an object's data.
_QUOTED = re.compile(
    r"(?<=literal sources ).*(?=, expected key=value)"
    r"|(?<=with config: `).*(?=`: )"
    r'|(?<=\[patch: ")(?:[^"\\]|\\.)*'
    r'|(?:(?<="data":\{)|(?<="stringData":\{))(?:"(?:[^"\\]|\\.)*"|[^"}])*',
    re.DOTALL,
)


def kustomize(folder: Path, copy: Path, remedy: str, *, offline: bool) -> bytes:
    """Build `folder`. Errors name real paths, not those under `copy`, and quote no Secret."""
    if program := _find("kustomize"):
        command = [program, "build", str(folder)]
    elif program := _find("kubectl"):
        command = [program, "kustomize", str(folder)]
    else:
        message = "a kustomization needs kustomize or kubectl on PATH"
        raise failure(codes.PROGRAM_FAILED, Place(), message, "Install one.")
    # With no PATH it finds no git, and so no remote base.
    environment = {} if offline else _environment()
    # With no home, kubectl would take flags from the working folder's .kube/kuberc.
    done = _run(command, environment | {"KUBERC": "off"})
    if done.returncode:
        reason = _reason(done).replace(str(copy), "")
        if re.search(r"\bSecret\b|literal sources", reason):
            reason = _QUOTED.sub("(hidden)", reason)
        raise _failed("kustomize", Quote(reason[:_MAX_REASON]), remedy=remedy)
    return done.stdout


def helm_template(
    arguments: list[str], home: Path, origins: Mapping[Path, str], at: Place, *, confined: bool
) -> bytes:
    """Run `helm template`, with an empty `home`. Errors name the `origins` of copied files."""
    # Outside the sidecar, helm may be a version manager's script that needs the environment.
    inherited = {"HOME": str(home)} if confined else _environment()
    environment = {key: value for key, value in inherited.items() if not key.startswith("HELM_")}
    # With these it finds no plugin, repository, credential or cluster.
    environment |= {f"HELM_{kind}_HOME": str(home) for kind in ("CACHE", "CONFIG", "DATA")}
    done = _run([_helm(at), "template", *arguments], environment | {"KUBECONFIG": os.devnull})
    if done.returncode:
        reason = _reason(done).partition("\n\nUse --debug")[0]
        for copy, origin in origins.items():
            reason = reason.replace(str(copy), origin)
        raise _failed("helm", Quote(reason[:_MAX_REASON]), at)
    return done.stdout


def ask_helm(*arguments: str) -> str:
    """Return what the user's Helm prints for a command that changes nothing."""
    done = _run([_helm(Place()), *arguments], _environment())
    if done.returncode:
        raise _failed("helm", Quote(_reason(done)[:_MAX_REASON]))
    return os.fsdecode(done.stdout).strip()


def kubectl(*arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """Run the user's kubectl. The caller judges the exit code."""
    if not (program := _find("kubectl")):
        raise failure(codes.PROGRAM_FAILED, Place(), "this needs kubectl on PATH", "Install it.")
    # A user's kuberc may give a command other defaults, such as asking before it deletes.
    return _run([program, *arguments], _environment() | {"KUBERC": "off"}, stdin)


def repository_of(path: Path) -> Path | None:
    """Return the top of the Git work tree that holds `path`, if any."""
    real = Path(os.path.realpath(path))
    return next((each for each in (real, *real.parents) if (each / ".git").exists()), None)


def git(folder: Path, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """Run Git in `folder`. The caller judges the exit code."""
    if not (program := _find("git")):
        raise failure(codes.PROGRAM_FAILED, Place(), "this needs git on PATH", "Install it.")
    return _run([program, "-C", str(folder), *arguments], _environment(), stdin)


def ask_git(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    """Return what Git prints for a command that must succeed."""
    done = git(folder, *arguments, stdin=stdin)
    if done.returncode:
        how_to_see = "To see why, run this again locally with TLS_RENDER_DEBUG=1."
        raise _failed("git", Quote(_reason(done)[:_MAX_REASON], how_to_see))
    return done.stdout


def would_track(folder: Path, names: list[str]) -> list[str]:
    """Return the files in `folder` that `git add` would take. They need not exist yet."""
    if not names or not (repository := repository_of(folder)):
        return []
    inside = Path(os.path.realpath(folder)).relative_to(repository)
    paths = {os.fsencode(f"./{inside / name}"): name for name in names}
    done = git(repository, "check-ignore", "-z", "--stdin", stdin=b"\0".join(paths) + b"\0")
    ignored = set(done.stdout.split(b"\0")) if done.returncode == 0 else set()
    return [name for path, name in paths.items() if path not in ignored]


def _helm(at: Place) -> str:
    if not (program := _find("helm")):
        raise failure(codes.PROGRAM_FAILED, at, "this needs helm on PATH", "Install Helm 3 or 4.")
    return program


def _failed(program: str, quote: Quote, at: Place = NOWHERE, remedy: str = "") -> Failure:
    return quoting_failure(codes.PROGRAM_FAILED, at, f"{program} failed", quote, remedy)


def _reason(done: subprocess.CompletedProcess[bytes]) -> str:
    if done.returncode < 0:
        return f"it was ended by signal {-done.returncode}"
    return re.sub("^[Ee]rror: ", "", done.stderr.decode(errors="replace").strip())


def _find(name: str) -> str | None:
    # A relative entry of PATH would lead into the repository.
    return shutil.which(name, path=os.pathsep.join(filter(os.path.isabs, os.get_exec_path())))


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Unwind on SIGTERM, which would otherwise leave a child or a cluster's Jobs running."""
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
        raise failure(
            codes.INVALID_OPTION,
            Place(field="TLS_RENDER_TIMEOUT"),
            "must be a whole number of seconds",
        )
    pipe = subprocess.PIPE
    with (
        unwinding_on_sigterm(),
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
            remedy = "TLS_RENDER_TIMEOUT sets the limit."
            raise failure(codes.LIMIT, Place(), message, remedy) from None
    return subprocess.CompletedProcess(command, process.returncode, output, errors)
