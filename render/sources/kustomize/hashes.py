"""The suffix that kustomize gives a generated ConfigMap or Secret once every function has run."""

import hashlib
import json

from render.manifests.resource import Resource

# Go's JSON escapes these, and kustomize swaps the digits that could spell a word.
_ESCAPES = str.maketrans({each: f"\\u{ord(each):04x}" for each in "<>&\u2028\u2029"})
_DIGITS = str.maketrans("013ae", "ghkmt")


def hashed_name(resource: Resource) -> str:
    """The name that it will have, unless its data changes before the build ends."""
    body = resource.body
    hashed = {"kind": resource.kind, "name": "", "data": body.get("data", "")}
    if resource.kind == "Secret":
        hashed["type"] = body.get("type", "")
    more = "stringData" if resource.kind == "Secret" else "binaryData"
    if type(body.get(more)) is dict:
        hashed[more] = body[more]
    text = json.dumps(hashed, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    digest = hashlib.sha256(text.translate(_ESCAPES).encode()).hexdigest()
    return f"{resource.name}-{digest[:10].translate(_DIGITS)}"
