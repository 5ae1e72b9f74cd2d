"""The apps in `spec.uses`, as the steps of the app that calls them may see them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from render import codes
from render.config.settings import Settings
from render.issuers.base import Issuer
from render.manifests.index import Index
from render.manifests.resource import Node, Resource
from render.problems import Failure, Problem, failure


@dataclass(frozen=True, eq=False, slots=True)
class UsedApp:
    """Another app, rendered as far as its errors allow. None of it is ever written."""

    at: Node  # the entry of `uses` that names it
    settings: Settings
    issuer: Issuer
    specs: Index  # its input, with the resources that its render has replaced
    index: Index  # its output
    plans: Mapping[Resource, object]  # that its workloads returned, for clients to follow
    errors: tuple[Problem, ...]
    used: Sequence["UsedApp"]  # the apps that it uses in its turn

    def errors_about(self, kinds: Collection[str], name: str) -> list[Problem]:
        """Return the app's errors, except those that are plainly about another resource."""
        if not self.errors:
            return []
        others = {each.id for each in self.specs if each.kind not in kinds or each.name != name}
        return [each for each in self.errors if each.at.resource not in others]


class Found(NamedTuple):
    app: UsedApp
    resource: Resource


def find_used(
    apps: Sequence[UsedApp], at: Node, group: str, kinds: Collection[str], namespace: str, name: str
) -> list[Found]:
    """Return the resources of these kinds that `at` may mean.

    Raise if errors of their app concern them, or may have hidden them. The app's other errors are
    its own team's to mend, and stop nobody else.
    """
    found = [
        Found(app, resource)
        for app in apps
        for kind in kinds
        if (resource := app.specs.find(group, kind, namespace, name))
    ]
    for app in [each.app for each in found] or apps:
        if errors := app.errors_about(kinds, name):
            message = f"needs the app in {app.at.text}, which does not render"
            raise Failure(
                [
                    *failure(codes.USED_APP_FAILS, at, message, "Fix that app first.").problems,
                    *errors,
                ]
            )
    for first, second in pairwise(found):
        if first.app is not second.app:
            message = f"names a resource of both {first.app.at.text} and {second.app.at.text}"
            raise failure(codes.CLASH, at, message, "List only one of them in spec.uses.")
    return found


def surroundings(apps: Sequence[UsedApp]) -> Iterator[tuple[Resource, Settings]]:
    """Yield each object of the apps that render, with its app's settings."""
    for app in apps:
        for resource in () if app.errors else app.index:
            if namespace := app.index.namespace_of(resource):
                resource.body["metadata"]["namespace"] = namespace
            yield resource, app.settings
