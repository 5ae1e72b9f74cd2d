"""The apps that share a cluster, and the one survey of their connections."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import TypeVar

from render import codes
from render.analysis.app import App
from render.analysis.architecture import architecture_problems
from render.analysis.roots import roots_of
from render.config.per_resource import settings_for
from render.config.settings import Settings
from render.connections import findings
from render.connections.catalog import Catalog, Container, Relation
from render.connections.databases import Database
from render.connections.declared import declarations
from render.connections.model import Call, Endpoint
from render.connections.survey import survey
from render.identity import ResourceId
from render.manifests.index import Index
from render.manifests.resource import Node, Resource
from render.problems import Place, Problem, problem
from render.workloads.registry import Workloads

Item = TypeVar("Item")


class AppGroup:
    """Apps of one trust domain whose objects can all be in a cluster at once.

    Each view of the survey is made when a report first asks for it, and is split by app.
    """

    def __init__(self, apps: list[App]) -> None:
        self.apps = apps
        if apps[1:]:
            listed = {str(kind): kind for app in apps for kind in app.pod_templates}
            self.workloads = Workloads(listed.values())
            self.catalog: Catalog = _SharedCatalog(apps, self.workloads)
        else:
            self.workloads, self.catalog = apps[0].workloads, apps[0].catalog
        self.connections = survey(self.catalog, self.workloads)
        # An object of an app that is only in `uses` counts as its caller's.
        self._owners = {each: app for app in apps for each in (*app.used, *app.resources)}

    def app_of(self, resource: Resource) -> App:
        """Return the app that has this object."""
        return self._owners.get(resource, self.apps[0])

    def has(self, app: App) -> bool:
        """Tell whether this app's objects were surveyed here."""
        return bool(app.resources) and self._owners.get(app.resources[0]) is app

    @cached_property
    def accepted(self) -> list[Node]:
        """The entries of `accept` in all the configs."""
        return [entry for app in self.apps for entry in app.spec["accept"]]

    @cached_property
    def endpoints(self) -> dict[App, list[Endpoint]]:
        return _grouped(self.connections.endpoints, lambda each: self.app_of(each.workload))

    @cached_property
    def calls(self) -> dict[App, list[Call]]:
        return _grouped(self.connections.calls, lambda each: self.app_of(each.client))

    @cached_property
    def declared(self) -> dict[tuple[Resource, str], Container]:
        """A container of each workload with the annotation `calls`, for each Service's label."""
        found = declarations(self.connections.servers)
        return {(at.resource, label): container for at, container, label in found}

    @cached_property
    def databases(self) -> dict[App, list[Database]]:
        return _grouped(self.connections.databases, lambda each: self.app_of(each.at.resource))

    @cached_property
    def render_findings(self) -> dict[App, list[Problem]]:
        """The findings that a render reports."""
        sure = (each for each in self._architectures if each.severity != "note")
        return self._by_app([*findings.of_a_render(self.connections), *sure])

    @cached_property
    def findings(self) -> dict[App, list[Problem]]:
        """The findings that an audit reports."""
        found = self.connections
        of_calls = *findings.faults_and_warnings(found), *findings.of_databases(found)
        return self._by_app([*of_calls, *self._architectures])

    @cached_property
    def _architectures(self) -> list[Problem]:
        own = (each for app in self.apps for each in app.resources)
        pods = (pod for each in own for pod in self.catalog.pods_of.get(each, ()))
        return [found for pod in pods for found in architecture_problems(pod)]

    @cached_property
    def outside_hosts(self) -> list[str]:
        """The hosts that Routes and Ingresses publish."""
        routes = self.catalog.index.of_kind("route.openshift.io", "Route")
        ingresses = self.catalog.index.of_kind("networking.k8s.io", "Ingress")
        hosts = [route["spec"]["host"].text for route in routes]
        return hosts + [rule["host"].text for each in ingresses for rule in each["spec"]["rules"]]

    def needs_the_seed(self, call: Call) -> bool:
        """Tell whether only the real seeds could show that a call's client trusts its server.

        Apps that name different seeds get different stand-ins, though the seeds may be one.
        """
        if not call.server:
            return False
        ours, theirs = (self.app_of(each).settings for each in (call.client, call.server.workload))
        if not ours or not theirs or ours is theirs:
            return False
        client, server = roots_of(ours), roots_of(theirs)
        return client.seed != server.seed and client.may_share_a_seed(server)

    def _by_app(self, problems: Iterable[Problem]) -> dict[App, list[Problem]]:
        found = map(self._in_doubt, problems)
        return _grouped(found, lambda each: self._by_id.get(each.at.resource, self.apps[0]))

    def _in_doubt(self, found: Problem) -> Problem:
        """Make a note of a CA that may be wrong only because its seed is a stand-in."""
        if found.code != codes.UNTRUSTED_CA or found.at not in self._unsure:
            return found
        message = "calls an app that names another seed, so its CA was not checked"
        remedy = "Give both apps the same issuer.seedFingerprint."
        return problem(codes.NOT_CHECKED, found.at, message, remedy)

    @cached_property
    def _unsure(self) -> set[Place]:
        failing = (call for call in self.connections.calls if call.findings)
        return {call.at.place() for call in failing if self.needs_the_seed(call)}

    @cached_property
    def _by_id(self) -> dict[ResourceId | None, App]:
        return {each.id: self.app_of(each) for each in self.catalog.index}


class _SharedCatalog(Catalog):
    """The objects of several apps. An object that two of them have is the first one's."""

    def __init__(self, apps: list[App], workloads: Workloads) -> None:
        index = Index(None, workloads.pods).joined(each for app in apps for each in app.resources)
        known = {app: app.settings for app in apps if app.settings}
        # The apps share a cluster, so it is OpenShift if any of them says so.
        cluster = max(known.values(), key=lambda settings: settings.openshift, default=None)
        used = {each: settings for app in apps for each, settings in app.used.items()}
        super().__init__(index, cluster, used)
        self._settings = used | {each: known[app] for app in known for each in app.resources}
        self._apps = {each: app for app in apps for each in app.resources}
        self._used_by = cache(lambda app: set(map(index.key, app.used)))

    def relation(self, caller: Resource, server: Resource) -> Relation:
        if (app := self._apps.get(caller)) is self._apps.get(server):
            return Relation.SAME_APP
        if not app or not app.has_config:
            return Relation.NO_CONFIG
        return Relation.USES if self.index.key(server) in self._used_by(app) else Relation.UNRELATED

    def settings_of(self, resource: Resource) -> Settings | None:
        settings = self._settings.get(resource)
        return settings_for(settings, *self.index.id_of(resource)) if settings else None


def _grouped(items: Iterable[Item], app_of: Callable[[Item], App]) -> dict[App, list[Item]]:
    found = defaultdict(list)
    for item in items:
        found[app_of(item)].append(item)
    return found
