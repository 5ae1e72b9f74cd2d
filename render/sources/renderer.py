"""What reading an app needs from its caller, and what a host knows from its environment.

A kustomization may edit what tls-render makes, so it can't be read without a render on the way.
The caller hands in the function for that, and nothing in `sources` imports the pipeline.
"""

import os
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple, Protocol, Self

from render import annotations, codes, config
from render.config.reading import Overrides
from render.config.settings import Settings
from render.manifests.resource import Resource, clone
from render.problems import Place, Problem, Problems, failure
from render.sources.files import Disk


class Config(NamedTuple):
    """A TLSRender object, and the folder that its paths are relative to."""

    resource: Resource
    base: Path


class RenderResult(Protocol):
    """The parts of a render that go back into a kustomization."""

    @property
    def resources(self) -> list[Resource]: ...
    @property
    def settings(self) -> Settings: ...
    @property
    def problems(self) -> tuple[Problem, ...]: ...


class SupportsRender(Protocol):
    """A render function, with the files and overrides that it uses. See `apps.Renderer`."""

    @property
    def disk(self) -> Disk: ...
    @property
    def overrides(self) -> Overrides: ...
    @property
    def application(self) -> str: ...

    def render(
        self, resources: list[Resource], given: Config | None, found: Problems
    ) -> RenderResult:
        """Render `resources`, which it edits. The problems `found` in reading them are reported."""

    def in_namespace(self, namespace: str) -> Self:
        """Return a renderer for which `namespace` beats that of any config."""


def copies(resources: list[Resource]) -> list[Resource]:
    """Return deep copies for a render to edit. Their problems still name the file and line."""
    return [Resource(clone(each.body), each.origin) for each in resources]


def is_config(resource: Resource) -> bool:
    """Return whether this is a TLSRender object."""
    return resource.is_a(annotations.GROUP, config.KIND)


def today(given: str | None = None) -> date:
    """Return the date `given`, or else TLS_RENDER_NOW, or else today in UTC."""
    text = given or os.environ.get("TLS_RENDER_NOW")
    if not text:
        return datetime.now(UTC).date()
    if day := config.parse_date(text):
        return day
    where = Place(field="--now" if given else "TLS_RENDER_NOW")
    raise failure(
        codes.INVALID_OPTION,
        where,
        f"{text!r} is not a date from 2000 on",
        "Write it as 2026-12-01.",
    )


def cluster_apis() -> frozenset[str]:
    """Return what KUBE_API_VERSIONS lists, which is nothing when the cluster is unknown."""
    return frozenset(os.environ.get("KUBE_API_VERSIONS", "").replace(",", " ").split())
