"""Which apps share a cluster, and what keeps them from fitting together."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from render import annotations, codes
from render.analysis.app import UNKNOWN_NAMESPACE, App
from render.analysis.roots import Roots, roots_of
from render.codes import Severity
from render.manifests.index import Key
from render.manifests.resource import Resource, is_same
from render.manifests.scopes import is_cluster_scoped
from render.problems import Place, Problem, problem
from render.words import counted, some

PLACE_IT = "Give it a tls-render.yaml, or put the name of its trust domain in its path."
# An operator names a resource's Services by adding two words, as in NAME-head-svc.
_SHORT_NAME = re.compile(r"(?<![\w.-])([a-z][a-z0-9-]{0,62}?)(?:-[a-z]++-svc)?(?![\w.-])")
_OWN_DOMAIN = "If the two go to different clusters, give each its own issuer.trustDomain."


def compare(apps: Sequence[App]) -> tuple[list[list[App]], dict[App, list[Problem]]]:
    """Group the apps that can be in one cluster, and find each app's conflicts with the others.

    A trust domain stands for a cluster. An app that can't be placed in one is a group of its own,
    and such a folder with no config is in no group.
    """
    groups: list[list[App]] = []
    conflicts: dict[App, list[Problem]] = defaultdict(list)
    domains: dict[str, list[App]] = defaultdict(list)
    folders: dict[str, list[App]] = defaultdict(list)
    for app in apps:
        if not app.has_config:
            if app.joins:
                folders[app.joins].append(app)
        elif app.settings and apps[1:]:
            domains[app.settings.issuer.trust_domain].append(app)
        else:
            groups.append([app])
    for name in dict.fromkeys([*domains, *folders]):
        domain = domains[name]
        together, first = list[App](), dict[Key, tuple[App, Resource]]()
        for app in domain:
            app.write_namespace()
            found = list(_unplaced(app) if domain[1:] else ()) or list(_shared_objects(app, first))
            conflicts[app] += found
            if all(each.severity == "warning" for each in found):
                together.append(app)
            else:
                groups.append([app])
        _put_beside_servers(folders[name], together)
        left_out = _in_other_clusters(folders[name], first)
        conflicts |= left_out
        together += (each for each in folders[name] if each not in left_out)
        groups += [together] if together else []
        for app, gap in _rollover_gaps(domain):
            conflicts[app].append(gap)
    return groups, conflicts


def _unplaced(app: App) -> Iterator[Problem]:
    # Other projects' kinds may be cluster-scoped.
    known = (each for each in app.resources if "." not in each.group)
    if loose := [r for r in known if not r.namespace and not is_cluster_scoped(r)]:
        message = "has no namespace, so this app was not compared with the others"
        yield problem(codes.NOT_CHECKED, loose[0], message, "Set spec.namespace.")


def _shared_objects(app: App, first: dict[Key, tuple[App, Resource]]) -> Iterator[Problem]:
    """Yield one problem for each earlier app, since a copied overlay shares all of its objects."""
    shared: dict[str, list[tuple[bool, Resource]]] = defaultdict(list)
    for resource in (each for each in app.resources if each.name):
        other, theirs = first.setdefault(_key(resource), (app, resource))
        if other is not app:
            shared[other.name].append((is_same(theirs.body, resource.body), resource))
    for name, objects in shared.items():
        is_equal, resource = min(objects, key=lambda each: (each[0], annotations.is_ours(each[1])))
        message = f"is also in {name}" + ("" if is_equal else ", with other content")
        if more := len(objects) - 1:
            message += f"; they share {counted(more, 'more object')}"
        remedy = f"Keep it in one app only, since each sync takes it from the other. {_OWN_DOMAIN}"
        severity: Severity = "warning" if is_equal else "error"
        yield problem(codes.SHARED_OBJECT, resource, message, remedy, severity=severity)


def _put_beside_servers(folders: list[App], apps: list[App]) -> None:
    """Put a folder that names no namespace in that of the servers which it names without one."""
    namespaces: dict[str, set[str]] = defaultdict(set)
    for resource in (each for app in apps for each in app.resources):
        if annotations.is_rendered(resource) and resource.namespace:
            namespaces[resource.name].add(resource.namespace)
    for folder in folders:
        # A policy stays where it is, since it could hide a fault of the apps.
        loose = [
            each
            for each in folder.resources
            if each.namespace == UNKNOWN_NAMESPACE and each.kind != "NetworkPolicy"
        ]
        words = _SHORT_NAME.findall(json.dumps([each["spec"].value for each in loose]))
        found = {each for word in words for each in namespaces.get(word, ())}
        if len(found) == 1:
            folder.likely_namespace = found.pop()
            for each in loose:
                each.body["metadata"]["namespace"] = folder.likely_namespace


def _in_other_clusters(
    folders: list[App], of_apps: dict[Key, tuple[App, Resource]]
) -> dict[App, list[Problem]]:
    """Find the folders with no config that can't all be in this cluster, each with its note."""
    found: dict[App, list[Problem]] = {}
    holders: dict[Key, list[tuple[App, Resource]]] = defaultdict(list)
    for folder in folders:
        own = [each for each in folder.resources if each.name and each.kind != "Namespace"]
        if any(annotations.is_rendered(each) and _key(each) in of_apps for each in own):
            found[folder] = []  # it holds an app's output, as `build --out` writes it
            continue
        for key, resource in {_key(each): each for each in own}.items():
            holders[key].append((folder, resource))
    for key, held in holders.items():
        first = of_apps.get(key, held[0])
        if odd := next((each for each in held if not is_same(each[1].body, first[1].body)), None):
            for folder, resource in held:
                other = odd if folder is first[0] else first
                message = (
                    f"was not judged: it may be for another cluster, since {other[0].name} "
                    f"also has {resource}"
                )
                note = problem(codes.FOLDER_NOT_READ, Place(folder.name), message, PLACE_IT)
                found.setdefault(folder, [note])
    return found


def _key(resource: Resource) -> Key:
    namespace = "" if is_cluster_scoped(resource) else resource.namespace
    return resource.group, resource.kind, namespace, resource.name


def _rollover_gaps(domain: list[App]) -> Iterator[tuple[App, Problem]]:
    steps: dict[Roots, list[App]] = defaultdict(list)
    folders = {app: os.path.realpath(app.name) for app in domain}
    used = {
        app: {os.path.realpath(Path(folders[app], entry.text)) for entry in app.spec["uses"]}
        for app in domain
    }
    for app in domain:
        if app.settings:
            steps[roots_of(app.settings)].append(app)
    remedy = "Take `rotate` steps in the apps that are behind, until they are one step apart."
    for own, apps in steps.items():
        for roots, app in product(filter(own.distrusts, steps), apps):
            # An app follows the roots of one that it uses. Calls the other way have their verdicts.
            apart = [
                other.name
                for other in steps[roots]
                if folders[other] not in used[app] and folders[app] not in used[other]
            ]
            if apart:
                message = f"does not trust {roots.signs}, which signs in {some(apart, 2)}"
                at = app.spec["issuer"]["alsoTrust"]
                yield app, problem(codes.ROLLOVER_GAP, at, message, remedy)
