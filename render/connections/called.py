"""The Services that the annotation `calls` names, and the label that it gives for each."""

import re
from contextlib import suppress
from typing import NamedTuple

from render import annotations, codes
from render.connections.model import Call
from render.manifests.resource import Node, Resource
from render.manifests.shapes import LABEL
from render.problems import Failure, failure

LABEL_PREFIX = f"{annotations.CALLS}."
_MAX_NAME = 63 - len("calls.")  # of a label's key, after its slash
_ADDRESS = re.compile(r"(?:\w+://)?([-\w]+)(?:\.([-\w]+)(?:\.svc[-.\w]*)?)?(?::\d+)?(?:/.*)?")


class ServiceName(NamedTuple):
    """A Service's namespace and name."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def label(self) -> str:
        """The key of its callers' label. One key for each Service lets a pod call several."""
        name = f"{self.namespace}.{self.name}"
        if len(name) > _MAX_NAME:
            name = f"{name[: _MAX_NAME - 17]}-{annotations.digest(name)}"
        return LABEL_PREFIX + name

    def written_in(self, namespace: str) -> str:
        """Return the name as the annotation of a workload in `namespace` would have it."""
        return self.name if namespace == self.namespace else str(self)


def called_services(request: Node, namespace: str) -> list[ServiceName]:
    """Return each Service that a workload in `namespace` asks for, once and sorted."""
    found = set()
    for entry in request.text.replace(",", " ").split():
        parts = entry.split("/")
        if len(parts) > 2 or not all(map(LABEL.accepts, parts)):
            message = f"{entry} is not a Service's name"
            raise failure(codes.INVALID_FIELD, request, message, _instead_of(entry))
        found.add(ServiceName(*[namespace, *parts][-2:]))
    if not found:
        remedy = "Write [namespace/]SERVICE, or remove it."
        raise failure(codes.INVALID_FIELD, request, "names no Service", remedy)
    return sorted(found)


def _instead_of(entry: str) -> str:
    """Say what to write for an entry, which is often the address that the program dials."""
    address = _ADDRESS.fullmatch(entry) if re.match("[^/]*[.:]", entry) else None
    if address and all(map(LABEL.accepts, parts := list(filter(None, address.group(2, 1))))):
        return f"Write [namespace/]SERVICE, as in {'/'.join(parts)}."
    return "Write [namespace/]SERVICE in lower case with no port, and commas between several."


def named_by(resource: Resource) -> list[ServiceName]:
    """Return the Services in a rendered resource's annotation `calls`."""
    with suppress(Failure):  # an edit after the render is reported as that
        return called_services(resource.annotation(annotations.CALLS), resource.namespace)
    return []


def how_to_call(call: Call) -> str:
    """Say how a caller names its server in `calls`. It is empty if the caller does so."""
    caller, server = call.client, call.server
    namespace = server and next((pod.namespace for pod in server.pods), None)
    service = ServiceName(namespace or caller.namespace, (server and server.service) or "SERVICE")
    if call.source and service.label in call.source.labels.known:
        return ""
    name = service.written_in(caller.namespace)
    if annotations.is_skipped(caller):
        return f"Replace its {annotations.SKIP} with {annotations.CALLS}: {name}"
    if call.at.path[-2:] == ("http", "url"):  # a step that Argo runs in a pod of its own
        return f"Make that step a container, in a workflow with {annotations.CALLS}: {name}"
    if caller.annotation(annotations.CALLS):
        # An operator's pods lack the label, though their resource names the Service.
        is_named = annotations.is_rendered(caller) and service in named_by(caller)
        return "" if is_named else f"Add {name} to its {annotations.CALLS}"
    # A store's Deployment is not in the repository, and its FeatureStore is.
    return f"Annotate {annotations.owner_of(caller) or 'it'} {annotations.CALLS}: {name}"
