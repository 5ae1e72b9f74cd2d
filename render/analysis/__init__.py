"""The one analysis behind `build`, `preview`, `check` and `diff`.

It reads the manifests that come out, and names no kind: each workload answers for its own.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from render import codes
from render.analysis import between
from render.analysis.app import UNKNOWN_NAMESPACE, App
from render.analysis.group import AppGroup
from render.connections.databases import Database
from render.connections.model import Call, Endpoint
from render.manifests.resource import Node
from render.problems import Place, Problem, Problems, problem

_BY_NAMESPACE = (codes.BLOCKED_BY_POLICY, codes.ROUTE_REFUSED)  # these depend on where a caller is


class AppAnalysis(NamedTuple):
    """One app's share of an analysis."""

    app: App
    group: AppGroup  # holds this app, and those that it was analysed with
    conflicts: Sequence[Problem]  # with other apps, such as an object that both have

    @property
    def endpoints(self) -> list[Endpoint]:
        """The ports that the app's workloads serve."""
        return self.group.endpoints[self.app]

    @property
    def calls(self) -> list[Call]:
        """The calls that the app makes, each with its verdict."""
        return self.group.calls[self.app]

    @property
    def databases(self) -> list[Database]:
        """The connections that the app's workloads make to databases."""
        return self.group.databases[self.app]

    @property
    def render_findings(self) -> list[Problem]:
        """The app's findings that concern what tls-render renders, which `build` reports."""
        return self.group.render_findings[self.app]

    @property
    def is_left_out(self) -> bool:
        """Whether this is a folder with no config whose objects were not analysed."""
        return not self.app.has_config and not self.group.has(self.app)

    @property
    def accepted(self) -> Sequence[Node]:
        """The entries of `accept` for this app. With no config, those of its cluster's apps."""
        return list(self.app.spec["accept"]) if self.app.has_config else self.group.accepted

    def audit(self, within_days: int) -> list[Problem]:
        """Return every finding of the app. A certificate that ends `within_days` is a fault."""
        if not self.app.has_config:
            return [*self.conflicts, *self._of_a_folder()]
        from render.analysis.wiring import audit_connections  # most renders need no audit

        objects, problems = self.app.audit_objects(within_days), Problems()
        problems.extend(objects.problems)
        problems.extend(self.conflicts)
        problems.extend(audit_connections(self.app, self.group, objects.unread))
        problems.extend(self.group.findings[self.app])
        return list(problems)

    def _of_a_folder(self) -> Iterator[Problem]:
        """Yield the findings of a folder with no config. Only those of a render can be faults."""
        app, guessed = self.app, UNKNOWN_NAMESPACE
        ours = set(() if app.likely_namespace or app.may_differ else self.render_findings)
        for each in self.group.findings[app]:
            is_guess = each.at.resource and each.at.resource.namespace == guessed
            is_sure = each in ours and not (is_guess and each.code in _BY_NAMESPACE)
            if each.severity != "note":
                yield each if is_sure else each._replace(severity="warning")
        if likely := app.likely_namespace:
            message = f"names no namespace, so it was judged in {likely}, whose servers it names"
            yield problem(codes.NOT_CHECKED, Place(app.name), message)
        if app.may_differ and not self.is_left_out:
            message = "may be synced with values or patches that were not read"
            yield problem(codes.NOT_CHECKED, Place(app.name), message)
        pods = () if self.is_left_out else self.app.catalog.pods
        if any(pod.template.resource.namespace == guessed for pod in pods):
            message = "names no namespace, so only its calls that name one were judged"
            yield problem(codes.NOT_CHECKED, Place(self.app.name), message)


class Analysis(NamedTuple):
    """What some apps serve and call, and what is wrong with that."""

    apps: list[AppAnalysis]  # in the order given


def analyse(apps: Sequence[App]) -> Analysis:
    """Analyse apps together, as their clusters would hold them. Each object is surveyed once."""
    groups, conflicts = between.compare(apps)
    group_of = {app: each for each in map(AppGroup, groups) for app in each.apps}
    if left_out := [app for app in apps if app not in group_of]:
        group_of |= dict.fromkeys(left_out, AppGroup([App("", left_out[0].today)]))
    return Analysis([AppAnalysis(app, group_of[app], conflicts[app]) for app in apps])


def analyse_alone(app: App) -> AppAnalysis:
    """Analyse a list of one app."""
    return analyse([app]).apps[0]
