"""`preview -o table`: a row for each certificate, the one that needs attention first on top."""

from collections.abc import Mapping

from click import style

from render.manifests.resource import Json
from render.problems import mask

_HEADINGS = ("APP", "CERTIFICATE", "ISSUER", "RENEWAL", "END")


def table(by_app: Mapping[str, list[Json]]) -> str:
    """Of each app's certificates, as a preview describes them."""
    found = [(app, each) for app, certificates in by_app.items() for each in certificates]
    found.sort(key=lambda pair: (_due(pair[1]), pair[0], pair[1]["secret"]))
    rows = [_HEADINGS, *(_row(*pair) for pair in found)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    head, *lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join([style(head, bold=True), *lines])


def _renewal(certificate: Json) -> str | None:
    """For one that the cluster renews, `nextRenewal` is only the day when its pods restart."""
    return certificate["nextRenewal"] if certificate["notAfter"] else None


def _due(certificate: Json) -> str:
    return min(filter(None, (_renewal(certificate), certificate["notAfter"])), default="unknown")


def _row(app: str, certificate: Json) -> tuple[str, ...]:
    cells = (
        app,
        certificate["secret"].removeprefix("Secret "),
        certificate["issuer"] or "-",
        _renewal(certificate) or f"by {certificate['renewedBy']}",
        certificate["notAfter"] or "-",
    )
    return tuple(" ".join(mask(cell).split()) for cell in cells)
