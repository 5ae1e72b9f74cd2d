"""The one analysis behind `build`, `preview`, `check` and `diff`.

It reads the manifests that come out, and names no kind: each workload answers for its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

from render.analysis import between
from render.analysis.app import App
from render.analysis.group import AppGroup
from render.connections.databases import Database
from render.connections.model import Call, Endpoint
from render.problems import Problem, Problems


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
    def warnings(self) -> list[Problem]:
        """The app's findings about servers that tls-render has wired, which a render reports."""
        return self.group.warnings[self.app]

    def audit(self, within_days: int) -> list[Problem]:
        """Return every finding of the app. A certificate that ends `within_days` is a fault."""
        from render.analysis.wiring import audit_connections  # most renders need no audit

        objects, problems = self.app.audit_objects(within_days), Problems()
        problems.extend(objects.problems)
        problems.extend(self.conflicts)
        problems.extend(audit_connections(self.app, self.group, objects.unread))
        problems.extend(self.group.findings[self.app])
        return list(problems)


class Analysis(NamedTuple):
    """What some apps serve and call, and what is wrong with that."""

    apps: list[AppAnalysis]  # in the order given


def analyse(apps: Sequence[App]) -> Analysis:
    """Analyse apps together, as their clusters would hold them. Each object is surveyed once."""
    groups, conflicts = between.compare(apps)
    group_of = {app: each for each in map(AppGroup, groups) for app in each.apps}
    return Analysis([AppAnalysis(app, group_of[app], conflicts[app]) for app in apps])


def analyse_alone(app: App) -> AppAnalysis:
    """Analyse a list of one app."""
    return analyse([app]).apps[0]
