"""What `verify` must know of a workload in order to try the calls to its servers."""

from collections.abc import Iterable
from typing import NamedTuple

from render.connections.catalog import Catalog, Container
from render.connections.model import Endpoint
from render.manifests.containers import Ref
from render.manifests.resource import Json, Node, Resource

ACCOUNT = "ServiceAccount"  # the kind of a Ref to a projected token, whose key is its audience


class PythonImage(NamedTuple):
    """An image that the input runs, and that surely has `python` on its PATH."""

    name: str
    container: Node  # gives its pull policy and its user
    pod: Node  # the spec that says how it is pulled, and on which nodes it runs
    user: int  # unless those two name another


class Credentials(NamedTuple):
    """Where a client's secrets come from. A trial mounts them, and nothing else reads them."""

    key: Ref | None = None
    token: Ref | None = None


class Probing:
    """What one workload knows of trying its servers. By default, a handshake is all."""

    def images(self, catalog: Catalog, /) -> Iterable[PythonImage]:
        """Yield the images of this workload's pods."""
        return ()

    def absence(self, resource: Resource, /) -> str:
        """Say why a resource's pods may not be running after a sync, if they may not."""
        if resource.kind in ("Job", "CronJob"):
            return "its server runs only as long as a job does"
        return "its server has no replicas" if resource["spec"]["replicas"].value == 0 else ""

    def is_always_open(self, endpoint: Endpoint, /) -> bool:
        """Say whether a port is worth trying even if the input shows no call to it."""
        return endpoint.is_encrypted

    def replicas(self, endpoint: Endpoint, /) -> int | None:
        """Return how many pods serve a port, if the manifests say."""
        count = endpoint.workload["spec"]["replicas"].value
        return count if type(count) is int else None

    def client_labels(self, endpoint: Endpoint, namespace: str, /) -> Json:
        """Return the labels by which our policy knows a client in the server's `namespace`."""
        return {}

    def guarded_request(self, endpoint: Endpoint, /) -> tuple[str, str] | None:
        """Return the method and path of a request that needs the token, and changes nothing."""
        return None

    def has_no_token(self, endpoint: Endpoint, catalog: Catalog, /) -> bool:
        """Say whether a server surely has no token now, though its running pods may ask for one."""
        return False

    def credentials(self, client: Container, /) -> Credentials:
        """Return the key and the token with which a container calls this workload's servers."""
        return Credentials()

    def own_token(self, endpoint: Endpoint, catalog: Catalog, /) -> Ref | None:
        """Return the Secret that holds the token which a server asks for."""
        return None

    def restart_advice(self, resource: Resource, namespace: str, /) -> str:
        """Say how to give a resource's pods what the last sync has changed."""
        if resource.kind in ("Deployment", "StatefulSet", "DaemonSet"):
            name = f"{resource.kind.lower()}/{resource.name}"
            return f"Restart its pods: kubectl rollout restart -n {namespace} {name}"
        return f"Restart the pods of {resource}."

    def kept_pods(self, resource: Resource, /) -> Json:
        """Return the labels of a resource's pods, if they outlive a change to their template."""
        return {}

    def lacks(self, resource: Resource, pods: list[Node], /) -> Iterable[tuple[str, list[str]]]:
        """Yield the name of each of the `kept_pods` in a cluster, and what a new pod has more."""
        return ()
