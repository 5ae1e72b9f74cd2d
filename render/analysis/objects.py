"""`check`: audit manifests as they stand. A fault is an error; what we can't see is a note."""

from collections.abc import Iterable, Mapping
from datetime import date

from render import annotations
from render.analysis.files import FileAudit
from render.analysis.wiring import WiringAudit
from render.config.settings import Settings
from render.connections import findings
from render.connections.catalog import Catalog
from render.connections.survey import Connections, survey
from render.intake import changes_since_render
from render.manifests.index import Index
from render.manifests.resource import Json, Resource
from render.problems import Problem, Problems
from render.workloads.registry import Workloads


def check(
    resources: list[Resource],
    today: date,
    within_days: int,
    namespace: str | None,
    pod_templates: Iterable[Json] = (),
    used: Mapping[Resource, Settings] = {},
) -> list[Problem]:
    """Every problem of these manifests. A certificate that ends `within_days` is a fault."""
    workloads = Workloads(pod_templates)
    audit = Audit(Catalog(Index(namespace, workloads.pods, resources), used=used), workloads)
    audit.objects(resources, today, within_days)
    audit.connections(survey(audit.catalog, workloads))
    return list(audit.problems)


class Audit:
    """The two parts of `check`, which add to `problems`. Only the second needs other apps."""

    def __init__(self, catalog: Catalog, workloads: Workloads) -> None:
        self.catalog, self._workloads, self.problems = catalog, workloads, Problems()
        self._wiring = WiringAudit(catalog, workloads, self.problems)

    def objects(self, resources: list[Resource], today: date, within_days: int) -> None:
        """Each of these, the files that it holds, and those that its containers read."""
        catalog, problems = self.catalog, self.problems
        files = FileAudit(catalog, today, within_days, problems)
        for resource in resources:
            if annotations.is_rendered(resource) and not annotations.is_copy(resource):
                problems.extend(changes_since_render(resource))
            self._workloads.of(resource).audit(resource, catalog, problems)
            files.audit(resource)
            for pod in catalog.pods_of[resource]:
                for container in catalog.containers_of(pod.template):
                    self._wiring.paths(container)

    def connections(self, found: Connections) -> None:
        """The endpoints and calls in a survey of the catalog."""
        self._wiring.names(found)
        self._wiring.client_cas(found.endpoints)
        for call in found.calls:
            self._wiring.unchecked(call)
        self.problems.extend(findings.faults_and_warnings(found))
        self.problems.extend(findings.of_databases(found))
