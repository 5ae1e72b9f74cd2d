"""Standard output and error. Always UTF-8 with LF, whatever the locale."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

import click

from render import codes
from render.problems import Failure, Place, Problem, failure

MAX_SHOWN = 100  # of each severity: a fleet repeats one mistake thousands of times
Item = TypeVar("Item")


def write(chunks: Iterable[str]) -> None:
    """Write to stdout. Making a chunk must not fail, since earlier ones will have left."""
    try:
        with open(1, "wb", buffering=2**16, closefd=False) as stdout:
            stdout.writelines(chunk.encode(errors="replace") for chunk in chunks)
    except OSError as error:
        reason = "its reader closed the pipe" if type(error) is BrokenPipeError else error.strerror
        raise failure(codes.IO, Place("stdout"), f"the output is incomplete: {reason}") from None


def show(text: str) -> None:
    """Write a line to stdout, with its colours only where they are wanted."""
    write([text if _wants_colour(1) else click.unstyle(text), "\n"])


def announce(text: str) -> None:
    """Say what a command has changed, on stderr if stdout fails.

    This never fails, because whoever saw a failure would make the change a second time.
    """
    try:
        show(text)
    except Failure:
        tell(text)


def report(problems: Iterable[Problem]) -> None:
    """Write problems to stderr, the errors last."""
    found = list(problems)
    for severity in ("note", "warning", "error"):
        alike = [problem for problem in found if problem.severity == severity]
        for problem in alike[:MAX_SHOWN]:
            tell(problem.styled() if _wants_colour(2) else str(problem))
        if alike[MAX_SHOWN:]:
            tell(f"{severity}: and {len(alike) - MAX_SHOWN} more")
    point_to_explain(found)


def point_to_explain(problems: Iterable[Problem]) -> None:
    """Name the command that explains the last error, or else the last warning.

    Only a person at a terminal is told. A log or a pipe gets the problems alone.
    """
    serious = [each for each in problems if each.severity != "note"]
    if serious and os.isatty(2):
        last = max(reversed(serious), key=lambda each: each.severity == "error")
        tell(f"For the reason and an example, run: tls-render explain {last.code}")


def tell(text: str, end: str = "\n") -> None:
    """Write to stderr. Never fails."""
    with suppress(OSError), open(2, "wb", closefd=False) as stderr:
        stderr.write((text + end).encode(errors="replace"))


def progress(items: list[Item]) -> Iterator[Item]:
    """Yield the items. After a second, count them on stderr if that is a terminal."""
    watched, due, shown = os.isatty(2), time.monotonic() + 1, False
    for done, item in enumerate(items):
        if watched and (now := time.monotonic()) > due:
            tell(f"\rRendering {done:,} of {len(items):,}", end="")
            due, shown = now + 0.1, True
        yield item
    if shown:
        tell("\r\x1b[K", end="")


def _wants_colour(descriptor: int) -> bool:
    refused = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return os.isatty(descriptor) and not refused
