"""How a user names one resource: [Kind/][namespace/]name."""

import re
from typing import NamedTuple

from render.manifests.shapes import matching

_PATTERN = r"(?:([A-Z]\w*)/)?(?:([a-z0-9][-a-z0-9]*)/)?([^/\s]+)"
TARGET = matching(_PATTERN, "[Kind/][namespace/]name")


class Target(NamedTuple):
    """A user's name for a resource. A part that is empty fits any."""

    kind: str
    namespace: str
    name: str

    @classmethod
    def parse(cls, text: str) -> "Target":
        """Parse a target. Text that `TARGET` refuses gives one that fits everything."""
        match = re.fullmatch(_PATTERN, text)
        return cls(*match.groups("")) if match else cls("", "", "")

    def fits(self, kind: str, namespace: str, name: str) -> bool:
        """Say whether the target names this resource."""
        return all(
            part in ("", given) for part, given in zip(self, (kind, namespace, name), strict=True)
        )
