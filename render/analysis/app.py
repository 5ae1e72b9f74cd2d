"""Several apps, as the clusters that they are synced to would hold them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from render import annotations, codes
from render.analysis.roots import Roots, roots_of
from render.codes import Severity
from render.connections.catalog import Catalog
from render.connections.model import Call
from render.connections.survey import survey
from render.manifests.index import Index, Key
from render.manifests.resource import Node, Resource
from render.manifests.scopes import is_cluster_scoped
from render.pipeline import Rendered
from render.problems import Problem, problem
from render.words import counted
from render.workloads.registry import Workloads

_OWN_DOMAIN = "If the two go to different clusters, give each its own issuer.trustDomain."


class App(NamedTuple):
    """As much of a render as is needed beside the other apps."""

    name: str
    trust_domain: str
    roots: Roots
    spec: Node
    resources: list[Resource]  # each names its namespace, if the app has one
    folder: str  # its real path
    used: frozenset[str]  # those of the apps in its `uses`

    @classmethod
    def of(cls, name: str, rendered: Rendered) -> "App":
        """Takes over the resources."""
        settings = rendered.settings
        for resource in rendered.resources if settings.namespace else ():
            if not resource.namespace and not is_cluster_scoped(resource):
                resource.body["metadata"]["namespace"] = settings.namespace
        domain = settings.issuer.trust_domain
        folder = os.path.realpath(name)
        used = frozenset(os.path.realpath(Path(folder, each)) for each in settings.uses)
        return cls(name, domain, roots_of(settings), settings.at, rendered.resources, folder, used)

    def uses(self, other: "App") -> bool:
        """Whether its `uses` lists the other."""
        return other.folder in self.used


class Cluster:
    """Apps of one trust domain whose objects can all be there at once."""

    def __init__(self, apps: list[App]) -> None:
        """An object that several have is the first one's."""
        listed = {str(k.value): k.value for app in apps for k in app.spec["podTemplates"]}
        self.workloads = Workloads(listed.values())
        owners = {resource: app for app in apps for resource in app.resources}
        index = Index(None, self.workloads.pods).joined(owners)
        self.apps = {resource: owners[resource] for resource in index}
        self.connections = survey(Catalog(index), self.workloads)

    def needs_the_seed(self, call: Call) -> bool:
        """Whether its two ends have other stand-ins for seeds that may be one, or be linked."""
        if not call.server:
            return False
        client, server = (self.apps[each].roots for each in (call.client, call.server.workload))
        return client.seed != server.seed and client.may_share_a_seed(server)


def by_trust_domain(apps: Iterable[App]) -> dict[str, list[App]]:
    """Sorted by domain, each with its apps in their order."""
    found: dict[str, list[App]] = defaultdict(list)
    for app in apps:
        found[app.trust_domain].append(app)
    return dict(sorted(found.items()))


def clusters_of(domain: list[App]) -> tuple[Iterator[Cluster], list[tuple[App, Problem]]]:
    """The apps of a trust domain together, and the objects that they would fight over.

    An app that can't be placed beside the others gets a cluster of its own.
    """
    groups, found = [list[App]()], list[tuple[App, Problem]]()
    first: dict[Key, tuple[App, Resource]] = {}
    for app in domain:
        problems = list(_unplaced(app) if domain[1:] else ()) or list(_fights(app, first))
        found += ((app, problem) for problem in problems)
        if any(problem.severity != "warning" for problem in problems):
            groups.append([app])
        else:
            groups[0].append(app)
    return map(Cluster, groups), found


def _unplaced(app: App) -> Iterator[Problem]:
    # Other projects' kinds may be cluster-scoped.
    known = (each for each in app.resources if "." not in each.group)
    if loose := [r for r in known if not r.namespace and not is_cluster_scoped(r)]:
        message = "has no namespace, so this app was not compared with the others"
        yield problem(codes.NOT_CHECKED, loose[0], message, "Set spec.namespace.")


def _fights(app: App, first: dict[Key, tuple[App, Resource]]) -> Iterator[Problem]:
    """One problem for each earlier app, since a copied overlay shares all of its objects."""
    shared: dict[str, list[tuple[bool, Resource]]] = defaultdict(list)
    for resource in (each for each in app.resources if each.name):
        namespace = "" if is_cluster_scoped(resource) else resource.namespace
        key = resource.group, resource.kind, namespace, resource.name
        other, theirs = first.setdefault(key, (app, resource))
        if other is not app:
            shared[other.name].append((theirs.body == resource.body, resource))
    for name, objects in shared.items():
        is_same, resource = min(objects, key=lambda each: (each[0], annotations.is_ours(each[1])))
        message = f"is also in {name}" + ("" if is_same else ", with other content")
        if more := len(objects) - 1:
            message += f"; they share {counted(more, 'more object')}"
        remedy = f"Leave it to one app, or each sync takes it from the other. {_OWN_DOMAIN}"
        severity: Severity = "warning" if is_same else "error"
        yield problem(codes.SHARED_OBJECT, resource, message, remedy, severity=severity)
