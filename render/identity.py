"""The identity of a resource, and the ways in which it is written."""

from typing import NamedTuple, Self


class ResourceId(NamedTuple):
    """A resource's kind, namespace and name."""

    kind: str
    namespace: str  # empty if the kind is cluster-scoped, or if nothing says
    name: str  # ends in * for a generateName

    def __str__(self) -> str:
        return f"{self.kind} {self.namespaced_name}"

    @property
    def namespaced_name(self) -> str:
        """The name, after the namespace and a slash if there is one."""
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def key(self) -> str:
        """The identity as Kind/namespace/name. Private keys are derived from this stored format."""
        return "/".join(self)

    @classmethod
    def from_key(cls, key: str) -> Self | None:
        """Read what `key` wrote. Any other text gives None."""
        parts = key.split("/", 2)
        return cls(*parts) if len(parts) == 3 else None
