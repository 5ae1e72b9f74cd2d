"""The resource that a person means by [Kind/][namespace/]name."""

from collections.abc import Iterable

from render import codes
from render.identity import ResourceId
from render.problems import Place, failure, nearest


def choose(name: str, candidates: Iterable[ResourceId], what: str) -> ResourceId:
    """Return the one candidate that `name` fits. An error calls the candidates a `what`."""
    known, at = sorted(set(candidates)), Place(field=name)
    found = [each for each in known if name.lower() in _spellings(each)]
    if len(found) == 1:
        return found[0]
    if found:
        remedy = f"Write {' or '.join(each.key for each in found[:5])}."
        raise failure(codes.AMBIGUOUS_NAME, at, "fits more than one", remedy)
    spelt = {spelling: each for each in known for spelling in _spellings(each)}
    remedy = f"It has: {', '.join(each.key for each in known[:20])}." if known else ""
    if match := nearest(name, spelt):
        remedy = f"Did you mean {spelt[match].key}?"
    raise failure(codes.INVALID_OPTION, at, f"the input has no such {what}", remedy)


def _spellings(resource: ResourceId) -> tuple[str, ...]:
    kind, namespace, name = map(str.lower, resource)
    return name, f"{kind}/{name}", f"{namespace}/{name}", f"{kind}/{namespace}/{name}"
