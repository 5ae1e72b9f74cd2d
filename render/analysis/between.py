"""`check --recursive`: what no app shows alone."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from render import codes
from render.analysis.app import App, Cluster, by_trust_domain, clusters_of
from render.analysis.objects import Audit
from render.analysis.roots import Roots
from render.identity import ResourceId
from render.problems import Place, Problem, problem
from render.words import some


def problems_of(apps: list[App]) -> Iterator[tuple[App, Problem]]:
    """The problems of all connections, within apps too, and of apps that don't fit together."""
    for domain in by_trust_domain(apps).values():
        clusters, fights = clusters_of(domain)
        yield from fights
        yield from _rollover_gaps(domain)
        for cluster in clusters:
            yield from _connections(cluster)


def _connections(cluster: Cluster) -> Iterator[tuple[App, Problem]]:
    found = cluster.connections
    by_id: dict[ResourceId | None, App] = {each.id: app for each, app in cluster.apps.items()}
    unsure: set[Place] = {
        call.at.place() for call in found.calls if call.findings and cluster.needs_the_seed(call)
    }
    audit = Audit(found.catalog, cluster.workloads)
    audit.connections(found)
    for each in audit.problems:
        if each.code == codes.UNTRUSTED_CA and each.at in unsure:
            message = "calls an app that names another seed, so its CA was not checked"
            remedy = "Give both apps the same issuer.seedFingerprint."
            each = problem(codes.NOT_CHECKED, each.at, message, remedy)
        yield by_id[each.at.resource], each


def _rollover_gaps(domain: list[App]) -> Iterator[tuple[App, Problem]]:
    steps: dict[Roots, list[App]] = defaultdict(list)
    for app in domain:
        steps[app.roots].append(app)
    remedy = "Take `rotate` steps in the apps that are behind, until they are one step apart."
    for own, apps in steps.items():
        for other, app in product(filter(own.distrusts, steps), apps):
            # An app follows the roots of one that it uses. Calls the other way have their verdicts.
            if apart := [e.name for e in steps[other] if not (app.uses(e) or e.uses(app))]:
                message = f"does not trust {other.signs}, which signs in {some(apart, 2)}"
                at = app.spec["issuer"]["alsoTrust"].place()
                yield app, problem(codes.ROLLOVER_GAP, at, message, remedy)
