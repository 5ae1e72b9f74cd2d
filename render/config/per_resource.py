"""`spec.overrides`: the settings of one resource, where they differ from its app's."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from render.config import settings as declared
from render.config.sections import read_section
from render.config.settings import Settings
from render.manifests.resource import Node
from render.manifests.target import Target

_FEAST_ON_QUAY = (0, 47)
_SECTIONS = ("feast", "ray")


def workload_sections(at: Node, *, openshift: bool) -> dict[str, Any]:
    """Return the fields of `Settings` that an override can change, as the spec `at` gives them."""
    version = at["feast"]["version"].text.removeprefix("v") or declared.DEFAULT_FEAST_VERSION
    release = tuple(map(int, version.split(".")))
    registry = "docker.io" if release < _FEAST_ON_QUAY else "quay.io"
    image = at["images"]["feast"].text or f"{registry}/feastdev/feature-server:{version}"
    oauth = at["ray"]["oauth"].value
    return {
        "feast": read_section(declared.FeastSettings, at["feast"], version=release),
        "ray": read_section(
            declared.RaySettings, at["ray"], oauth=oauth if type(oauth) is bool else openshift
        ),
        "images": read_section(declared.Images, at["images"], feast=image),
    }


def by_name(entries: Node) -> dict[Target, list[Node]]:
    """Return the entries of `overrides`, by the target that they name."""
    found = defaultdict(list)
    for entry in entries:
        found[Target.parse(entry["target"].text)].append(entry)
    return dict(found)


def entries_for(settings: Settings, kind: str, namespace: str, name: str) -> list[Node]:
    """Return the entries of `overrides` whose target fits a resource, in the order written."""
    if not settings.overrides:
        return []
    targets = {Target(k, n, name) for k in (kind, "") for n in (namespace, "")}
    found = (entry for target in targets for entry in settings.overrides.get(target, ()))
    return sorted(found, key=lambda entry: entry.path)


def variants(settings: Settings) -> Iterator[Settings]:
    """Yield each way in which the entries of `overrides` can add up for a resource."""
    in_any_namespace = defaultdict(list)  # the kinds of such targets, by name
    for target in settings.overrides:
        if target.kind and not target.namespace:
            in_any_namespace[target.name].append(target.kind)
    for target in settings.overrides:
        for kind in [target.kind, *([] if target.kind else in_any_namespace[target.name])]:
            yield settings_for(settings, kind, target.namespace, target.name)


def settings_for(settings: Settings, kind: str, namespace: str, name: str) -> Settings:
    """Return an app's settings as they hold for one resource.

    Each key of an entry replaces the same key of the app, and of the entries before it.
    """
    at = settings.at
    for entry in entries_for(settings, kind, namespace, name):
        at = _Layers(at, entry)
    if at is settings.at:
        return settings
    return settings._replace(at=at, **workload_sections(at, openshift=settings.openshift))


class _Layers(Node):
    """Two mappings as one. Each field keeps the place where it was written, for messages."""

    __slots__ = ("_lower", "_upper")

    def __init__(self, lower: Node, upper: Node) -> None:
        given = {key: value for key, value in upper.mapping.items() if value is not None}
        super().__init__(lower.resource, lower.path, lower.mapping | given)
        self._lower, self._upper = lower, upper

    def __getitem__(self, key: str | int) -> Node:
        lower, upper = self._lower[key], self._upper[key]
        if key in _SECTIONS and upper:  # a setting that is a mapping is replaced as a whole
            return _Layers(lower, upper)
        return upper or lower
