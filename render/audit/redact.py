"""The one place that makes an object safe to show."""

import re
from typing import Any

from render.manifests.resource import LAST_APPLIED, Json, Resource

HIDDEN = "(hidden)"
_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|\Z)", re.DOTALL)
# "PRIVATE KEY" in base64, at each of the three offsets.
_ENCODED_KEY = re.compile("UFJJVkFURSBLRV|BSSVZBVEUgS0VZ|QUklWQVRFIEtFW")


def redacted(resource: Resource) -> Json:
    """A copy of its body with no Secret value and no private key."""
    body: Json = _without_keys(resource.body)
    for section in ("data", "stringData") if resource.kind == "Secret" else ():
        if body.get(section):
            body[section] = dict.fromkeys(resource[section].mapping, HIDDEN) or HIDDEN
    return body


def _without_keys(value: Any) -> Any:
    if type(value) is dict:
        return {k: HIDDEN if k == LAST_APPLIED else _without_keys(v) for k, v in value.items()}
    if type(value) is list:
        return [_without_keys(item) for item in value]
    if type(value) is str and len(value) > 40:
        return HIDDEN if _ENCODED_KEY.search(value) else _KEY.sub(HIDDEN, value)
    return value
