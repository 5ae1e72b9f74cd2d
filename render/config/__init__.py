"""tls-render.yaml: its names here, its keys in `settings`, and how it is read in `reading`."""

import json
from datetime import date

from render import annotations
from render.manifests.resource import Resource, without_nulls
from render.manifests.shapes import MAPPING, at_least, choice, record
from render.pki.validity import EARLIEST, LATEST

API_VERSION = f"{annotations.GROUP}/v1alpha1"
KIND = "TLSRender"
CHECK_KIND = "TLSCheck"
MARKER_KIND = "RanWithEnableExec"  # named for the error that kustomize gives when it is missing
FILE_NAME = "tls-render.yaml"
FILE_NAMES = (FILE_NAME, "tls-render.yml")
EXPIRES_WITHIN = 30  # days
ONE_CONFIG = "One build has one configuration: keep the outermost, or make them equal."


def parse_date(text: str) -> date | None:
    """Parse a date, or the timestamp that kustomize rewrites a date as."""
    try:
        day = date.fromisoformat(text.removesuffix("T00:00:00Z"))
    except ValueError:
        return None
    return day if EARLIEST <= day <= LATEST else None


def digest(resource: Resource) -> str:
    """Return a digest that configs share if they render alike, however kustomize respelt them."""
    spec = without_nulls(resource["spec"].mapping) | {"resources": None}
    spec.pop("helm", None)  # like resources, it says what to read and not how to render
    return "c" + annotations.digest(json.dumps(spec, sort_keys=True).replace("T00:00:00Z", ""))


CHECK = record(
    {
        "apiVersion": choice(API_VERSION),
        "kind": choice(CHECK_KIND),
        "metadata": MAPPING,
        "spec": record({"expiresWithin": at_least(0)}),
    }
)
