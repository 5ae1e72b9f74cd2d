"""`client`: the input is rendered with one more pod, annotated as a client of the target.

The laptop gets what that pod does.
"""

from collections.abc import Callable

from render import annotations
from render.connections.catalog import Container
from render.connections.survey import Connections
from render.manifests.resource import Json, Resource
from render.pipeline import Rendered
from render.workloads import client_bundle
from render.workloads.registry import Workloads


def can_export(resource: Resource) -> bool:
    """Whether `client` may name this resource."""
    is_ours = bool(resource.name) and not annotations.is_skipped(resource)
    return is_ours and Workloads().of(resource).can_export(resource)


def target_titles() -> str:
    """What `client` may name, for a message."""
    return " or ".join(sorted(each.title for each in Workloads() if each.client_files))


def file_names() -> set[str]:
    """All that any export may write, or its connect.sh fetch."""
    return {
        *client_bundle.FILE_NAMES,
        *(name for each in Workloads() for name in each.client_files),
    }


def export(
    target: Resource, namespace: str, render: Callable[[Resource], Rendered]
) -> client_bundle.ClientBundle:
    """`render` renders the input together with one more resource."""

    def render_client(where: str, request: Json) -> tuple[Container, Connections]:
        metadata = {"name": "tls-render-client", "namespace": where, "annotations": dict(request)}
        spec = {"containers": [{"name": "laptop"}]}
        pod = Resource({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        found = render(pod).connections()
        return found.catalog.containers_of(pod.root, init=False)[0], found

    return Workloads().of(target).export_client(target, namespace, render_client)
