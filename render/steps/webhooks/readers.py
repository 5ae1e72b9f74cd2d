"""The pods that read a Secret, and their restart when it changes."""

import re
from collections import defaultdict

from render import annotations
from render.managed import ManagedObjects
from render.manifests import pods
from render.manifests.index import Index
from render.manifests.kinds import BATCH_KINDS
from render.manifests.resource import Node, Resource
from render.manifests.shapes import require

SecretKey = tuple[str, str]  # namespace, name

_SECRET_FLAG = re.compile(r"--?[\w.-]*secret[\w.-]*[= ]([-.a-z0-9]+)", re.IGNORECASE)


def secret_readers(index: Index) -> defaultdict[SecretKey, list[Node]]:
    """Return the pod templates that name each Secret in a volume, a variable or a flag."""
    readers = defaultdict(list)
    for resource in index:
        for template in index.pod_templates(resource):
            for secret in _secrets_in(template):
                readers[index.namespace_of(resource), secret].append(template)
    return readers


def stamp_revision(template: Node, revision: str, managed: ManagedObjects) -> None:
    """Put a Secret's revision into a reader that takes one, so that a new one rolls it."""
    if not _takes_revision(template.resource):
        return
    require(pods.TEMPLATE, template)
    if not annotations.is_rendered(template.resource):
        managed.take_ownership(template.resource)  # it must land in its Secret's namespace
    written = template.ensure("metadata", {}).ensure("annotations", {})
    # A pod may read several Secrets, some of them from an earlier render.
    earlier = written[annotations.SERVING_HASH].text
    written.value[annotations.SERVING_HASH] = annotations.digest(earlier, revision)


def rolls(reader: Resource) -> bool:
    """Return whether a new revision replaces the reader's running pods."""
    is_manual = reader["spec"]["updateStrategy"]["type"].text == "OnDelete"
    return _takes_revision(reader) and reader.kind != "ReplicaSet" and not is_manual


def keeps_running(reader: Resource) -> bool:
    """Return whether one of the reader's pods can outlive a certificate."""
    return not reader.kind.endswith(BATCH_KINDS)


def _takes_revision(reader: Resource) -> bool:
    """Return whether to stamp the reader. A Job can't change, and no date may roll Ray."""
    return reader.group == "apps" and not annotations.is_skipped(reader)


def _secrets_in(template: Node) -> set[str]:
    found = pods.mounted_secrets(template)
    for container in pods.Pod(template).all_containers:
        found |= {reference.name for reference in pods.secret_references(container)}
        # Some operators, such as Spark's, fetch their Secret from the API server, once.
        words = (word.text for key in ("command", "args") for word in container[key])
        found.update(_SECRET_FLAG.findall(" ".join(words)))
    return found
