"""Private keys outside Secrets, where far more people may read them."""

from functools import lru_cache
from typing import Any

from render import codes
from render.codes import Severity
from render.manifests.resource import Json, Path, Resource
from render.pki.private_keys import SHORTEST, holds_private_key
from render.problems import Problems

_REMEDY = "Move it to a Secret, and replace the key."
# OpenShift documents a Route's key as a field of the Route.
_ROUTE_KEY = ("spec", "tls", "key")


def report_exposed_keys(resource: Resource, problems: Problems) -> None:
    """A key in a ConfigMap is a fault. Another kind may have a use for one, so it is a warning."""
    severity: Severity = "error" if resource.is_a("", "ConfigMap") else "warning"
    for path in _keys_in(resource.body, ()):
        if path != _ROUTE_KEY:
            at = resource.at(path)
            problems.add(codes.KEY_EXPOSED, at, "holds a private key", _REMEDY, severity=severity)


def _keys_in(holder: Json | list[Any], path: Path) -> list[Path]:
    if isinstance(holder, dict) and holder.get("kind") == "Secret":
        return []
    found = []
    for step, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if type(value) is str:
            if len(value) >= SHORTEST and _holds_key(value):
                found.append((*path, step))
        elif type(value) in (dict, list):
            found += _keys_in(value, (*path, step))
    return found


@lru_cache(maxsize=1024)  # a fleet repeats its scripts and bundles
def _holds_key(text: str) -> bool:
    return holds_private_key(text.encode(errors="replace"))
