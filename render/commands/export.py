"""What `client` exports: the laptop gets what a pod that is annotated as a client would."""

from collections.abc import Callable

from render import annotations
from render.analysis import analyse_alone
from render.analysis.app import App
from render.connections.catalog import Container
from render.connections.survey import Connections
from render.manifests.resource import Json, Resource
from render.workloads import client_bundle
from render.workloads.registry import Workloads


def can_export(resource: Resource) -> bool:
    """Tell whether `client` may name this resource."""
    is_ours = bool(resource.name) and not annotations.is_skipped(resource)
    offered = Workloads().of(resource).export
    return is_ours and bool(offered and offered.accepts(resource))


def target_titles() -> str:
    """Say what `client` may name, for a message."""
    return " or ".join(sorted(each.title for each in Workloads() if each.export))


def file_names() -> set[str]:
    """Return the name of each file that an export may write, or its connect.sh may fetch."""
    return {
        *client_bundle.FILE_NAMES,
        *(name for each in Workloads() if each.export for name in each.export.files),
    }


def export(
    target: Resource, namespace: str, render: Callable[[Resource], App]
) -> client_bundle.ClientBundle:
    """Return a laptop's files for `target`. `render` renders the input with one more resource."""

    def render_client(where: str, request: Json) -> tuple[Container, Connections]:
        metadata = {"name": "tls-render-client", "namespace": where, "annotations": dict(request)}
        spec = {"containers": [{"name": "laptop"}]}
        pod = Resource({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        found = analyse_alone(render(pod)).group.connections
        return found.catalog.containers_of(pod.root, init=False)[0], found

    offered = Workloads().of(target).export
    assert offered, "`can_export` has chosen the target"
    return offered.bundle(target, namespace, render_client)
