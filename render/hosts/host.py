"""What differs between the three hosts, and the call to the pipeline that they share."""

import os
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple

from render import config, pipeline
from render.hosts import terminal
from render.hosts.files import ConfigFiles, Disk
from render.issuers.base import KeySource
from render.manifests.resource import Resource, clone
from render.pipeline import Rendered
from render.problems import Place, Problems, failure
from render.settings import Overrides, read_settings


class Config(NamedTuple):
    resource: Resource
    base: Path  # what its paths are relative to


class Host(NamedTuple):
    overrides: Overrides
    keys: KeySource
    today: date
    disk: Disk = Disk()
    originals: list[Resource] | None = None  # if given, gets a copy of all that is rendered

    def render(self, resources: list[Resource], given: Config | None, found: Problems) -> Rendered:
        """`found` holds the problems of reading the input, to be reported with the rest."""
        if not resources and not found.failed:
            remedy = "Check the path. Argo CD would prune everything for an empty result."
            found.error(Place(), "the input holds no Kubernetes objects", remedy)
        settings = None
        with found.collect():
            files = ConfigFiles(self.disk, given.base if given else Path())
            settings = read_settings(given.resource if given else None, self.overrides, files)
        if settings is None:
            raise found.as_failure()
        if self.originals is not None:
            for each in resources:
                self.originals.append(copy := Resource(clone(each.body), each.origin))
                copy.body["metadata"]["namespace"] = each.namespace or settings.namespace
        return pipeline.render(resources, settings, self.keys, self.today, found, terminal.progress)


def today(given: str | None = None) -> date:
    text = given or os.environ.get("TLS_RENDER_NOW")
    if not text:
        return datetime.now(UTC).date()
    if day := config.parse_date(text):
        return day
    where = Place(field="--now" if given else "TLS_RENDER_NOW")
    raise failure(where, f"{text!r} is not a date from 2000 on", "Write it as 2026-12-01.")


def cluster_apis() -> frozenset[str]:
    return frozenset(os.environ.get("KUBE_API_VERSIONS", "").replace(",", " ").split())
