"""Private keys outside Secrets, where far more people may read them."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from render.manifests.resource import Path, Resource
from render.pki.private_keys import holds_private_key
from render.problems import Problems

_REMEDY = "Move it to a Secret, and replace the key."
# OpenShift documents a Route's key as a field of the Route.
_ROUTE_KEY = ("spec", "tls", "key")


def report_exposed_keys(resource: Resource, problems: Problems) -> None:
    """A key in a ConfigMap is a fault. Another kind may have a use for one, so it is a warning."""
    report = problems.error if resource.is_a("", "ConfigMap") else problems.warn
    for path in _keys_in(resource.body, ()):
        if path != _ROUTE_KEY:
            report(resource.at(path), "holds a private key", _REMEDY, code="key-exposed")


def _keys_in(value: Any, path: Path) -> Iterator[Path]:
    if type(value) is dict and value.get("kind") != "Secret":
        for key, item in value.items():
            yield from _keys_in(item, (*path, key))
    elif type(value) is list:
        for index, item in enumerate(value):
            yield from _keys_in(item, (*path, index))
    elif type(value) is str and _holds_key(value):
        yield path


@lru_cache(maxsize=1024)  # a fleet repeats its scripts and bundles
def _holds_key(text: str) -> bool:
    return holds_private_key(text.encode(errors="replace"))
