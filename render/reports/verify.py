"""The result of `verify`, and its formats."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import NamedTuple

from click import style

from render.problems import mask
from render.reports.data import as_data


class Status(StrEnum):
    """What came of a trial, in the order in which the text lists them."""

    PASSED = "passed"
    UNTRIED = "untried"
    FAILED = "failed"


class Outcome(NamedTuple):
    """One trial, made or not."""

    status: Status
    caller: str
    target: str
    expected: str | None  # unless no trial was planned
    happened: str  # or why it was not tried
    code: str | None = None  # the name of the cause
    cause: str | None = None
    remedy: str | None = None


class Verification(NamedTuple):
    """All the trials of one app in one cluster."""

    context: str
    outcomes: list[Outcome]

    @property
    def counts(self) -> Counter[Status]:
        return Counter(each.status for each in self.outcomes)

    @property
    def is_success(self) -> bool:
        """Whether some trial has passed, and none has failed."""
        return bool(self.counts[Status.PASSED]) and not self.counts[Status.FAILED]


_LABELS = {
    Status.PASSED: ("passed", "green"),
    Status.UNTRIED: ("not tried", "yellow"),
    Status.FAILED: ("FAILED", "red"),
}


def _text(result: Verification) -> str:
    # What matters most comes last, where it is seen.
    ordered = sorted(result.outcomes, key=lambda each: list(Status).index(each.status))
    counts = result.counts
    total = (
        f"Context {mask(result.context)}: {counts[Status.PASSED]} passed, "
        f"{counts[Status.FAILED]} failed, {counts[Status.UNTRIED]} not tried."
    )
    return "\n".join([*(line for each in ordered for line in _lines(each)), total])


def _lines(outcome: Outcome) -> Iterator[str]:
    label, colour = _LABELS[outcome.status]
    yield f"{style(label, fg=colour)}: {_one_line(outcome.caller)} -> {_one_line(outcome.target)}"
    details = {
        "expected": outcome.expected,
        "because" if outcome.status == Status.UNTRIED else "happened": outcome.happened,
        "cause": outcome.cause and f"{outcome.cause} [{outcome.code}]",
        "remedy": outcome.remedy,
    }
    yield from (f"  {key:9}{_one_line(text)}" for key, text in details.items() if text)


def _one_line(text: str) -> str:
    return " ".join(mask(text).split())


def _json(result: Verification) -> str:
    counts = {status.value: result.counts[status] for status in Status}
    data = {"context": result.context, **counts, "trials": result.outcomes}
    return json.dumps(as_data(data), indent=2)


FORMATS: dict[str, Callable[[Verification], str]] = {"text": _text, "json": _json}
