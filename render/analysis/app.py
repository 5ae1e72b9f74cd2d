"""One app, as the analysis takes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from render import annotations
from render.config.settings import Settings
from render.connections.catalog import Catalog
from render.identity import ResourceId
from render.manifests.index import Index
from render.manifests.resource import Json, Node, Resource
from render.manifests.scopes import is_cluster_scoped
from render.pipeline import Rendered
from render.problems import Failure, Problem
from render.workloads.registry import Workloads

if TYPE_CHECKING:
    from render.analysis.objects import ObjectAudit

NO_CONFIG = Resource({})["spec"]
UNKNOWN_NAMESPACE = "unknown-namespace"  # where a folder with no config names none


@dataclass(eq=False)
class App:
    """The objects that one sync applies. They may be rendered, or as somebody wrote them."""

    name: str
    today: date
    resources: list[Resource] = field(default_factory=list)
    namespace: str | None = None  # for resources that name none
    spec: Node = NO_CONFIG  # of its config
    problems: Sequence[Problem] = ()  # of reading and rendering it
    is_rendered: bool = False  # by this command
    settings: Settings | None = None  # if they are known
    used: Mapping[Resource, Settings] = field(default_factory=dict)  # the objects of `spec.uses`
    validators: Sequence[Resource] = ()  # its TLSCheck objects
    files: Sequence[Path] = ()  # that were read for it, if the command has kept a list
    has_config: bool = True  # False for a folder that --recursive finds beside the apps
    joins: str | None = None  # the trust domain of such a folder, if it could be read
    likely_namespace: str = ""  # where such a folder was put, if it names none
    may_differ: bool = False  # whether it may be synced with values or patches that were not read
    _audits: dict[int, "ObjectAudit"] = field(default_factory=dict, init=False, repr=False)
    hooks: list[Resource] = field(init=False)  # of `spec.verify`, which no analysis looks at

    def __post_init__(self) -> None:
        self.hooks = list(filter(annotations.is_trial, self.resources))
        if self.hooks:
            self.resources = [each for each in self.resources if not annotations.is_trial(each)]

    @classmethod
    def of(
        cls, rendered: Rendered, today: date, name: str = "", validators: Sequence[Resource] = ()
    ) -> Self:
        """Make the app that a render has given."""
        resources, settings = rendered.resources, rendered.settings
        return cls(
            name,
            today,
            resources,
            settings.namespace,
            settings.at,
            rendered.problems,
            is_rendered=True,
            settings=settings,
            used=rendered.used,
            validators=validators,
        )

    @property
    def is_broken(self) -> bool:
        """Whether it could not be read or rendered, and so holds only its problems."""
        return any(each.severity == "error" for each in self.problems)

    def stop_if_broken(self) -> None:
        """Raise the problems of an app that could not be read or rendered."""
        if self.is_broken:
            raise Failure(self.problems)

    @property
    def pod_templates(self) -> Sequence[Json]:
        """The kinds that the app's config lists as carrying pods."""
        return self.spec["podTemplates"].value or ()

    @cached_property
    def workloads(self) -> Workloads:
        return Workloads(self.pod_templates)

    @cached_property
    def catalog(self) -> Catalog:
        """The app's objects, beside those of the apps that it uses."""
        index = Index(self.namespace, self.workloads.pods, self.resources)
        return Catalog(index, self.settings, self.used)

    def audit_objects(self, within_days: int) -> "ObjectAudit":
        """Run, once, the checks that need no other app. A worker process can do this early."""
        from render.analysis.objects import audit_objects  # most renders need no audit

        if within_days not in self._audits:
            self._audits[within_days] = audit_objects(
                self.resources, self.catalog, self.workloads, self.today, within_days
            )
        return self._audits[within_days]

    def write_namespace(self) -> None:
        """Write the namespace into the objects that name none, to tell them from another app's."""
        renamed: dict[ResourceId | None, ResourceId] = {}
        for resource in self.resources if self.namespace else ():
            if not resource.namespace and not is_cluster_scoped(resource):
                before = resource.id
                resource.body["metadata"]["namespace"] = self.namespace
                renamed[before] = resource.id
        self.problems = [
            each._replace(at=each.at._replace(resource=renamed[each.at.resource]))
            if each.at.resource in renamed
            else each
            for each in self.problems
        ]

    def __getstate__(self) -> dict[str, Any]:
        """Leave out of a pickle what holds functions. It is made again if it is needed."""
        return {k: v for k, v in vars(self).items() if k not in ("catalog", "workloads")}
