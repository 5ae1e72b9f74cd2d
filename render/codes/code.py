"""What is declared for each kind of problem."""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]


class Code(NamedTuple):
    """A kind of problem. Users write its name in `accept`, so a name never changes."""

    name: str
    severity: Severity  # unless the place that reports it knows better
    explanation: str
    remedy: str
    # A later date can bring it on by itself. A quiet repository must not stop syncing for that.
    is_dated: bool = False
    # Another app can bring it on, so one app's render can't tell that accepting it is needless.
    is_between_apps: bool = False

    def __str__(self) -> str:
        return self.name
