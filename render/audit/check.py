"""`check`: audit manifests as they stand. A fault is an error; what we can't see is a note."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import date

from render import annotations
from render.audit.files import FileAudit
from render.audit.wiring import WiringAudit
from render.connections import findings
from render.connections.catalog import Catalog
from render.connections.mounts import containers_of
from render.connections.survey import survey
from render.intake import changes_since_render
from render.manifests.index import Index
from render.manifests.resource import Json, Resource
from render.problems import Problem, Problems, mask
from render.words import counted
from render.workloads.registry import Workloads


def check(
    resources: list[Resource],
    today: date,
    within_days: int,
    namespace: str | None,
    pod_templates: Iterable[Json] = (),
) -> list[Problem]:
    """Every problem of these manifests. A certificate that ends `within_days` is a fault."""
    workloads, problems = Workloads(pod_templates), Problems()
    catalog = Catalog(Index(namespace, workloads.pods, resources))
    files = FileAudit(catalog, today, within_days, problems)
    wiring = WiringAudit(catalog, workloads, problems)
    for resource in resources:
        if annotations.is_rendered(resource) and not annotations.is_copy(resource):
            problems.extend(changes_since_render(resource))
        workloads.of(resource).audit(resource, catalog, problems)
        files.audit(resource)
        for template in catalog.index.pod_templates(resource):
            for container in containers_of(template, catalog):
                wiring.paths(container)
    found = survey(catalog, workloads)
    wiring.names(found)
    wiring.client_cas(found.endpoints)
    for call in found.calls:
        wiring.unchecked(call)
    problems.extend(findings.faults_and_warnings(found))
    problems.extend(findings.of_databases(found))
    return list(problems)


def _text(found: list[Problem], objects: int) -> str:
    order = ("note", "warning", "error")
    lines = [each.styled() for each in sorted(found, key=lambda each: order.index(each.severity))]
    counts = Counter(each.severity for each in found)
    parts = [counted(counts["error"], "fault")]
    parts += [counted(counts[name], name) for name in ("warning", "note") if counts[name]]
    return "\n".join([*lines, f"{counted(objects, 'object')} checked: {', '.join(parts)}"])


def _json(found: list[Problem], objects: int) -> str:
    problems = [
        {
            "severity": each.severity,
            "code": each.code,
            "file": mask(each.at.file),
            "line": each.at.line or None,
            "resource": mask(each.at.resource),
            "field": mask(each.at.field),
            "message": mask(each.message),
            "remedy": mask(each.remedy),
        }
        for each in found
    ]
    faults = sum(each.severity == "error" for each in found)
    return json.dumps({"objects": objects, "faults": faults, "problems": problems}, indent=2)


FORMATS: dict[str, Callable[[list[Problem], int], str]] = {"text": _text, "json": _json}
