"""What the steps of one render work with. A function that needs one part takes just that."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from render.config.per_resource import settings_for
from render.config.settings import Settings
from render.issuers.base import Issuer
from render.managed import ManagedObjects, Owner
from render.manifests.index import Index
from render.manifests.injection import inject_env_and_mounts
from render.manifests.pods import Pod
from render.manifests.resource import Node, Resource
from render.manifests.routes import ServiceKey
from render.problems import Problems
from render.templating import Templates
from render.used import UsedApp

Progress = Callable[[list[Resource]], Iterable[Resource]]  # lets a host watch a long loop


@dataclass(frozen=True, slots=True)
class Context:
    """The parts that the steps share. Steps leave nothing here for each other: they return it."""

    settings: Settings
    today: date
    problems: Problems
    index: Index
    inputs: Collection[Resource]  # those that steps may edit
    templates: Templates
    managed: ManagedObjects
    issuer: Issuer
    progress: Progress
    passthrough: Mapping[ServiceKey, set[str]]
    used: Sequence[UsedApp] = ()

    def for_resource(self, resource: Resource) -> "Context":
        """Return the context with the settings that `spec.overrides` gives this resource."""
        settings = settings_for(self.settings, *self.index.id_of(resource))
        return self if settings is self.settings else replace(self, settings=settings)

    def for_client(self, client: Owner, server: Owner, app: UsedApp | None) -> "Context":
        """Return the context with the settings and issuer of a server, of `app` or of this app."""
        settings = settings_for(app.settings if app else self.settings, *server.id)
        issuer = app.issuer.lent_to(self.issuer, client) if app else self.issuer
        return replace(self, settings=settings, issuer=issuer)

    def passthrough_hosts(self, namespace: str, services: Iterable[str]) -> list[str]:
        """Return the hosts by which users' routes pass TLS through to these Services."""
        hosts = (self.passthrough.get((namespace, service), ()) for service in services)
        return sorted({host for each in hosts for host in each})

    def requests(self, annotation: str) -> Iterator[tuple[Resource, Node]]:
        """Yield each editable resource that has this annotation, with its value."""
        for resource in self.inputs:
            if resource.annotations.get(annotation) is not None:
                yield resource, resource.annotation(annotation)

    def patch(self, pod: Pod, containers: list[Node], template: str, /, **values: Any) -> None:
        """Add a template's fields to a pod, and its variables and mounts to `containers`."""
        fragment = self.templates.fragment(template, **values)
        inject_env_and_mounts(containers, fragment, self.index, self.problems)
        pod.add(fragment, [], self.problems)
