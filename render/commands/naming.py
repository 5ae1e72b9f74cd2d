"""The resource that a person means by [Kind/][namespace/]name."""

from collections.abc import Iterable

from render import codes
from render.problems import Place, failure, nearest


def choose(name: str, owners: Iterable[str], what: str) -> str:
    """The one of `owners`, each Kind/namespace/name, that `name` fits. Errors call it a `what`."""
    known = sorted(set(owners))
    found = [owner for owner in known if name.lower() in _spellings(owner)]
    if len(found) == 1:
        return found[0]
    if found:
        raise failure(
            codes.AMBIGUOUS_NAME,
            Place(field=name),
            "fits more than one",
            f"Write {' or '.join(found[:5])}.",
        )
    spelt = {spelling: owner for owner in known for spelling in _spellings(owner)}
    match = nearest(name, spelt)
    remedy = f"Did you mean {spelt[match]}?" if match else f"It has: {', '.join(known[:20])}."
    raise failure(
        codes.INVALID_OPTION,
        Place(field=name),
        f"the input has no such {what}",
        remedy if known else "",
    )


def _spellings(owner: str) -> tuple[str, ...]:
    kind, namespace, name = owner.lower().split("/")
    return name, f"{kind}/{name}", f"{namespace}/{name}", f"{kind}/{namespace}/{name}"
