"""The pods that read a Secret, and their restart when it changes."""

from collections import defaultdict

from render import annotations
from render.context import Context
from render.managed import ManagedObjects
from render.manifests import pods
from render.manifests.index import Index
from render.manifests.resource import Node
from render.shapes import require

SecretKey = tuple[str, str]  # namespace, name


class Readers:
    def __init__(self, index: Index) -> None:
        self._templates: dict[SecretKey, list[Node]] = defaultdict(list)
        for resource in index:
            for template in index.pod_templates(resource):
                for secret in _secrets_in(template):
                    self._templates[index.namespace_of(resource), secret].append(template)

    def of(self, namespace: str, secret: str) -> list[Node]:
        """The pod templates that mount this Secret, or take variables from it."""
        return self._templates.get((namespace, secret), [])

    def restart_for(self, revisions: dict[SecretKey, str], ctx: Context) -> None:
        """Put each Secret's revision into its readers, so that a new one rolls them."""
        for key, revision in sorted(revisions.items()):
            for template in self.of(*key):
                # A Job's template can't change, and a RayService must not roll for a date.
                if template.resource.group == "apps" and not annotations.is_skipped(
                    template.resource
                ):
                    with ctx.problems.collect():
                        self._stamp(template, revision, ctx.managed)

    def _stamp(self, template: Node, revision: str, managed: ManagedObjects) -> None:
        require(pods.TEMPLATE, template)
        if not annotations.is_rendered(template.resource):
            managed.take_ownership(template.resource)  # it must land in its Secret's namespace
        written = template.ensure("metadata", {}).ensure("annotations", {})
        # A pod may read several Secrets, some of them from an earlier render.
        earlier = written[annotations.SERVING_HASH].text
        written.value[annotations.SERVING_HASH] = annotations.digest(earlier, revision)


def _secrets_in(template: Node) -> set[str]:
    found = pods.mounted_secrets(template)
    for container in pods.Pod(template).all_containers:
        found |= {reference["name"].text for reference in pods.secret_references(container)}
    return found
