"""The formats of `preview`."""

import json
from collections.abc import Callable
from datetime import date

from click import style

from render.manifests import writer
from render.manifests.resource import Json
from render.problems import mask
from render.reports.data import as_data
from render.reports.preview import graph, tree
from render.reports.preview.result import AppPreview, Certificate, Preview, WorkloadPreview
from render.reports.redact import redacted

_HEADINGS = ("APP", "CERTIFICATE", "ISSUER", "RENEWAL", "END")


def _text(preview: Preview) -> str:
    blocks = []
    for each in preview.apps:
        blocks += [style(f"==> {mask(each.app)}", bold=True)] if preview.is_recursive else []
        blocks.append(tree.draw(each))
    return "\n\n".join(blocks)


def _json(preview: Preview) -> str:
    if not preview.is_recursive:
        return json.dumps(_app_data(preview.apps[0]), indent=2)
    apps = [{"app": each.app} | _app_data(each) for each in preview.apps]
    return json.dumps({"apps": apps}, indent=2)


def _app_data(app: AppPreview) -> Json:
    workloads = list(map(_workload_data, app.workloads))
    return {"date": str(app.date), "issuer": app.issuer, "workloads": workloads}


def _workload_data(workload: WorkloadPreview) -> Json:
    data = as_data(workload)
    del data["owner"]
    return {"name": data["name"], "from": workload.owner and mask(workload.owner.key), **data}


def _yaml(preview: Preview) -> str:
    documents = []
    for each in preview.apps:
        comment = f"# {json.dumps(each.app)}\n" if preview.is_recursive else ""
        text = "".join(writer.dump_all(redacted(each.resources)))
        documents.append(comment + text.removesuffix("\n"))
    return "\n---\n".join(documents)


def _table(preview: Preview) -> str:
    """Write a row for each certificate, with the one that needs attention first on top."""
    found = [(each.app, certificate) for each in preview.apps for certificate in each.certificates]
    found.sort(key=lambda pair: (_due(pair[1]), pair[0], str(pair[1].secret)))
    rows = [_HEADINGS, *(_row(*pair) for pair in found)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    head, *lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join([style(head, bold=True), *lines])


def _renewal(certificate: Certificate) -> date | None:
    """Return the day on which a render renews a certificate, unless the cluster does that."""
    return certificate.next_renewal if certificate.not_after else None


def _due(certificate: Certificate) -> date:
    return min(filter(None, (_renewal(certificate), certificate.not_after)), default=date.max)


def _row(app: str, certificate: Certificate) -> tuple[str, ...]:
    secret = certificate.secret
    cells = (
        app,
        secret.namespaced_name if secret.kind == "Secret" else secret,
        certificate.issuer or "-",
        _renewal(certificate) or f"by {certificate.renewed_by}",
        certificate.not_after or "-",
    )
    return tuple(" ".join(mask(str(cell)).split()) for cell in cells)


FORMATS: dict[str, Callable[[Preview], str]] = {
    "text": _text,
    "json": _json,
    "yaml": _yaml,
    "mermaid": graph.draw,
    "table": _table,
}
