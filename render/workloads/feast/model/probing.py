"""How `verify` tries a store's servers."""

from collections.abc import Iterator

from render import annotations
from render.connections.catalog import Catalog
from render.connections.model import Endpoint
from render.manifests.resource import Json
from render.workloads.feast.model import operated
from render.workloads.feast.model.logins import FeastRole
from render.workloads.feast.spec.names import CONTAINER_PORTS, NAME_LABEL, client_labels
from render.workloads.probing import Probing, PythonImage

_USER = 1001  # of Feast's image


class FeastProbing(Probing):
    """Trials of Feast make a handshake. They read no feature, and fetch no OIDC token."""

    def images(self, catalog: Catalog) -> Iterator[PythonImage]:
        for each in catalog.containers:
            resource = each.node.resource
            is_ours = annotations.is_ours(resource) and NAME_LABEL in resource.labels
            if is_ours and each.name in CONTAINER_PORTS:
                yield PythonImage(each.node["image"].text, each.node, each.pod_spec, _USER)
        for spec in operated.kept_stores(catalog):
            settings = catalog.settings_of(spec.resource)
            for server in spec.servers.values():
                name = server.config["image"].text or (settings.images.feast if settings else "")
                yield PythonImage(name, server.at, spec.resource["spec"]["services"], _USER)

    def is_always_open(self, endpoint: Endpoint) -> bool:
        return isinstance(endpoint.role, FeastRole)

    def client_labels(self, endpoint: Endpoint, namespace: str) -> Json:
        owner = annotations.owner_of(endpoint.workload) or endpoint.workload.id
        return client_labels(namespace, owner.name)

    def guarded_request(self, endpoint: Endpoint) -> tuple[str, str] | None:
        # The request has no body, so a server that lets it in refuses it as malformed.
        return ("POST", "/get-online-features") if endpoint.role is FeastRole.ONLINE else None
