"""The pods that read a Secret, and their restart when it changes."""

from collections import defaultdict

from render import marks
from render.manifests import pods
from render.manifests.resource import Node
from render.shapes import require
from render.workspace import Workspace

SecretKey = tuple[str, str]  # namespace, name


class Readers:
    def __init__(self, work: Workspace) -> None:
        self._work = work
        self._templates: dict[SecretKey, list[Node]] = defaultdict(list)
        for resource in work:
            for template in pods.templates_in(resource):
                for secret in _secrets_in(template):
                    self._templates[work.namespace_of(resource), secret].append(template)

    def of(self, namespace: str, secret: str) -> list[Node]:
        return self._templates.get((namespace, secret), [])

    def restart_for(self, revisions: dict[SecretKey, str]) -> None:
        for key, revision in sorted(revisions.items()):
            for template in self.of(*key):
                # A Job's template can't change, and a RayService must not roll for a date.
                if template.resource.group == "apps" and not marks.is_skipped(template.resource):
                    with self._work.problems.collect():
                        self._stamp(template, revision)

    def _stamp(self, template: Node, revision: str) -> None:
        require(pods.TEMPLATE, template)
        if not marks.is_rendered(template.resource):
            self._work.claim(template.resource)  # it must land in its Secret's namespace
        annotations = template.ensure("metadata", {}).ensure("annotations", {})
        # A pod may read several Secrets, some of them from an earlier render.
        earlier = annotations[marks.SERVING_HASH].text
        annotations.value[marks.SERVING_HASH] = marks.digest(earlier, revision)


def _secrets_in(template: Node) -> set[str]:
    found = pods.mounted_secrets(template)
    for container in pods.Pod(template).all_containers:
        found |= {reference["name"].text for reference in pods.secret_references(container)}
    return found
