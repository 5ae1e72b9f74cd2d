"""Problems as data: collected while we work, reported together."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from render import codes
from render.codes import Code, Severity
from render.identity import ResourceId

# Messages quote the input, and a key may have been pasted anywhere in it.
_KEY_MATERIAL = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|\Z)"
    r"|(?<![\w+/])(?=[\w+/]*[A-Z]\d|[\w+/]*\d[A-Z])[A-Za-z0-9+/]{60,}={0,2}",
    re.DOTALL,
)
# Each matches a login in an address, and keeps what comes before it as its group.
_LOGINS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(://)(?:[^/\s:]*+:\S*|[^/\s:]+)(?=@)",  # scheme://user:password@ and scheme://token@
        r"(?<!\S)([^\s:]*+:(?!//))\S+(?=@(?!sha256:))",  # user:password@, as for MySQL and JDBC
        r"(?<![\w.-])(\w++/)\S{1,200}(?=@(?:/|[\w.-]+:\d))",  # user/password@, as for Oracle
        r"([?&](?!ref=)[\w.-]++=|[;,][\w.-]{0,20}(?:password|pwd|secret|token)=)[^\s&]+",
    )
]
_COLOURS = {"error": 31, "warning": 33, "note": 36}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Place(NamedTuple):
    file: str = ""
    line: int = 0
    resource: ResourceId | None = None
    field: str = ""

    def place(self) -> "Place":
        """Return the place itself, so that it can stand wherever something located does."""
        return self

    def __str__(self) -> str:
        file = f"{self.file}:{self.line}" if self.file and self.line else self.file
        # A name may hold a line break, and what follows would pass for a message of its own.
        parts = filter(None, (file, self.resource, self.field))
        return ": ".join(map(str, parts)).replace("\n", "\\n")


class Located(Protocol):
    def place(self) -> Place:
        """Return where a problem with this is reported."""


NOWHERE = Place()


@dataclass(frozen=True)
class Quote:
    """What another program said. It may repeat a secret of the input, so no report holds it.

    It is no text and no tuple, so that neither `str` nor a JSON encoder can reveal it by accident.
    """

    text: str = field(repr=False)
    # Reports give this in its place.
    how_to_see: str = (
        "The reason may quote a secret. To see it, run `tls-render build PATH` locally, "
        "or `TLS_RENDER_DEBUG=1 tls-render preview PATH`."
    )


class Problem(NamedTuple):
    code: Code
    severity: Severity
    at: Place
    message: str
    remedy: str
    quote: Quote | None = None

    def __str__(self) -> str:
        head = ": ".join(filter(None, (self.severity, str(self.at), self.message)))
        return f"{mask(head)} [{self.code}]" + (f"\n  {mask(self.remedy)}" if self.remedy else "")

    def with_quote_shown(self) -> "Problem":
        """Return the problem with the other program's text in it, for stderr and nothing else."""
        if not self.quote:
            return self
        remedy = self.remedy.removesuffix(self.quote.how_to_see).rstrip()
        return self._replace(
            message=f"{self.message}: {self.quote.text}", remedy=remedy, quote=None
        )

    def within(self, app: str) -> "Problem":
        """Name the app in the problem's place, since a file of a base would not say whose it is."""
        if f"{app}/" in f"{self.at.file}/":
            return self
        return self._replace(at=self.at._replace(file=f"{app}: {self.at.file}".removesuffix(": ")))

    def styled(self) -> str:
        """Return the problem's text, with the severity in colour."""
        label, _, rest = str(self).partition(":")
        return f"\x1b[{_COLOURS[label]}m{label}\x1b[0m:{rest}"


class Failure(Exception):
    """Ends a command, or the part of it that cannot go on."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("\n".join(map(str, self.problems)))


def problem(
    code: Code, at: Located, message: str, remedy: str = "", *, severity: Severity | None = None
) -> Problem:
    """Make a problem, which has its code's severity unless one is given."""
    return Problem(code, severity or code.severity, at.place(), message, remedy)


def failure(code: Code, at: Located, message: str, remedy: str = "") -> Failure:
    """Make one error, to raise."""
    return Failure([problem(code, at, message, remedy, severity="error")])


def quoting_failure(
    code: Code, at: Located, message: str, quote: Quote, remedy: str = ""
) -> Failure:
    """Make the error of another program. Its own text goes into `quote`, never into `message`."""
    remedy = f"{remedy} {quote.how_to_see}".lstrip()
    return Failure([Problem(code, "error", at.place(), message, remedy, quote)])


def problems_of(error: Exception) -> tuple[Problem, ...]:
    """Turn any exception into problems. With TLS_RENDER_DEBUG, a bug is raised again."""
    if isinstance(error, Failure):
        return error.problems
    if isinstance(error, MemoryError):
        remedy = "Render fewer resources at a time."
        return failure(codes.LIMIT, NOWHERE, "out of memory", remedy).problems
    if isinstance(error, OSError):
        return failure(codes.IO, NOWHERE, f"{error.filename or 'I/O'}: {error.strerror}").problems
    if os.environ.get("TLS_RENDER_DEBUG"):
        raise error
    # The exception's own text could quote a key.
    remedy = "This is a bug in tls-render. TLS_RENDER_DEBUG=1 shows where."
    return failure(codes.BUG, NOWHERE, f"unexpected {type(error).__name__}", remedy).problems


class Problems:
    """The problems of one command, each once, in the order found."""

    def __init__(self) -> None:
        self._found: dict[Problem, None] = {}

    def __iter__(self) -> Iterator[Problem]:
        return iter(self._found)

    def extend(self, problems: Iterable[Problem]) -> None:
        """Add problems that were found elsewhere."""
        self._found.update(dict.fromkeys(problems))

    def add(
        self,
        code: Code,
        at: Located,
        message: str,
        remedy: str = "",
        *,
        severity: Severity | None = None,
    ) -> None:
        """Report a problem and go on. If it is an error, the command will fail at its end."""
        self._found[problem(code, at, message, remedy, severity=severity)] = None

    @contextmanager
    def collect(self) -> Iterator[None]:
        """Give up on one piece of work, keep its problems, and go on to the next."""
        try:
            yield
        except Failure as failed:
            self.extend(failed.problems)

    @property
    def failed(self) -> bool:
        return any(each.severity == "error" for each in self._found)

    def stop_on_error(self) -> None:
        """Raise all the problems so far, if any is an error."""
        if self.failed:
            raise self.as_failure()

    def as_failure(self) -> Failure:
        """Return all the problems so far as one failure, to raise."""
        return Failure(self._found)


def merged(earlier: Iterable[Problem], later: Iterable[Problem]) -> list[Problem]:
    """List each problem once. If two say the same, the later gives the severity."""
    return list({(each.at, each.message): each for each in (*earlier, *later)}.values())


def mask(text: str) -> str:
    """Make text safe to show: no keys, no logins in addresses, no terminal escapes."""
    text = _KEY_MATERIAL.sub("[hidden]", text)
    for login in _LOGINS if "@" in text or "=" in text else ():
        text = login.sub(r"\1[hidden]", text)
    return _CONTROL.sub("?", text)


def nearest(word: str, candidates: Iterable[str], cutoff: float = 0.7) -> str | None:
    """Return the candidate that `word` most likely misspells, if any is close enough."""
    from difflib import get_close_matches

    by_lower = {candidate.lower(): candidate for candidate in candidates}
    matches = get_close_matches(word[:100].lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


def suggest(word: str, candidates: Iterable[str]) -> str:
    """Write a remedy that names the nearest candidate, or else all of them."""
    known = sorted(candidates)
    match = nearest(word, known)
    return f"Did you mean {match}?" if match else f"Use one of: {', '.join(known)}."
