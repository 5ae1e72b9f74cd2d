"""What a host knows besides the input, and the call to the pipeline."""

import os
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple

from render import annotations, codes, config, pipeline
from render.config.reading import Overrides, read_settings
from render.config.settings import Settings
from render.connections.catalog import Catalog
from render.context import Progress
from render.issuers.base import KeySource
from render.manifests.resource import Resource, clone
from render.pipeline import Rendered
from render.problems import Failure, Place, Problems, failure
from render.sources.files import ConfigFiles, Disk
from render.sources.keys import KeysOrStandIn


class Config(NamedTuple):
    """A TLSRender object, and the folder that its paths are relative to."""

    resource: Resource
    base: Path


class Renderer(NamedTuple):
    """All that a render depends on besides its input. One serves any number of apps."""

    overrides: Overrides
    keys: KeySource
    today: date
    disk: Disk = Disk()
    progress: Progress = iter
    strict: bool | None = None  # whether warnings fail a render. Default: as the config says.
    depth: int = 0  # how many steps of `uses` have led to the app that it reads
    remembers: bool = False  # whether a used app is read once, for a process that renders many

    def render(self, resources: list[Resource], given: Config | None, found: Problems) -> Rendered:
        """Takes over `resources`. The problems `found` in reading them are reported too."""
        if not resources and not found.failed:
            remedy = "Check the path. Argo CD would prune everything for an empty result."
            found.add(codes.EMPTY_INPUT, Place(), "the input holds no Kubernetes objects", remedy)
        settings = None
        with found.collect():
            settings = self.settings(given)
        if settings is None:
            raise found.as_failure()
        used = []
        if given and settings.uses:
            from render.sources.uses import used_apps  # which reads and renders in its turn

            unread = Problems()
            used = used_apps(given, settings, self, unread)
            if unread.failed and not self.depth:  # or each client would say that it lacks a server
                raise Failure([*found, *unread])
        if self.depth:
            # A kustomization of a used app renders on the way. Its errors are weighed afterwards.
            found.stop_on_error()
            app = pipeline.render_used(resources, settings, self.keys, self.today, (), used)
            return Rendered(list(app.index), settings, (), Catalog(app.index))
        return pipeline.render(
            resources, settings, self.keys, self.today, found, self.progress, used
        )

    def settings(self, given: Config | None) -> Settings:
        """Those of a config, or the defaults, with what the host knows."""
        files = ConfigFiles(self.disk, given.base if given else Path())
        return read_settings(given.resource if given else None, self.overrides, files)

    def seedless(self) -> "Renderer":
        """For commands that show no key: it renders without the real seed, and despite warnings."""
        return self._replace(keys=KeysOrStandIn(self.keys), strict=False)


def copies(resources: list[Resource]) -> list[Resource]:
    """Deep copies for a render to take over. Their problems still name the file and line."""
    return [Resource(clone(each.body), each.origin) for each in resources]


def is_config(resource: Resource) -> bool:
    """Whether this is a TLSRender object."""
    return resource.is_a(annotations.GROUP, config.KIND)


def today(given: str | None = None) -> date:
    """The date `given`, or else TLS_RENDER_NOW, or else today in UTC."""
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
    """What KUBE_API_VERSIONS lists: nothing when the cluster is unknown."""
    return frozenset(os.environ.get("KUBE_API_VERSIONS", "").replace(",", " ").split())
