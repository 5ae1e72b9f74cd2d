"""`check`: audit manifests as they stand. A fault is an error; what we can't see is a note."""

import json
from collections import Counter
from collections.abc import Callable
from datetime import date

from render.inspect.audit_files import FileAudit
from render.inspect.audit_stamps import audit_stamps
from render.inspect.audit_wiring import WiringAudit
from render.inspect.catalog import Catalog
from render.inspect.mounts import containers_of
from render.inspect.survey import survey
from render.inspect.words import counted
from render.manifests import pods
from render.manifests.resource import Resource
from render.problems import Problem, Problems, mask


def check(
    resources: list[Resource], today: date, within_days: int, namespace: str | None
) -> list[Problem]:
    catalog, problems = Catalog(resources, namespace), Problems()
    files, wiring = FileAudit(catalog, today, within_days, problems), WiringAudit(catalog, problems)
    for resource in resources:
        audit_stamps(resource, catalog, problems)
        files.audit(resource)
        for template in pods.templates_in(resource):
            containers = containers_of(template, catalog)
            for container in containers:
                wiring.paths(container, containers)
    found = survey(catalog)
    for endpoint in found.endpoints:
        wiring.endpoint(endpoint)
    wiring.client_cas(found.endpoints)
    for call in found.calls:
        wiring.call(call)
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
