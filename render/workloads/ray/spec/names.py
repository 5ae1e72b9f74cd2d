"""The names of what we make for a Ray resource. A RayCluster's are CodeFlare's."""

import hashlib
import re
from typing import NamedTuple

from render import annotations
from render.manifests.resource import Json, Resource
from render.workloads.ray.spec.kinds import own_head_service

CLUSTER_LABEL = annotations.PREFIX + "ray"
CLIENT_LABEL = annotations.PREFIX + "ray-client-of"
SUBMITTER_LABEL = annotations.PREFIX + "ray-submitter-of"
JOB_ADDRESS = "RAY_API_SERVER_ADDRESS"  # the variable that tells `ray job` where to call
MAX_KUBERAY_NAME = 50  # KubeRay cuts a longer name of a Secret or ServiceAccount
_CODEFLARE_SALT = "codeflare-raycluster-controller"


class Names(NamedTuple):
    kind: str
    name: str  # ends in * for a generateName

    @property
    def is_generated(self) -> bool:
        return self.name.endswith("*")

    @property
    def stem(self) -> str:
        return self.name.rstrip("-.*")

    @property
    def is_plain_cluster(self) -> bool:
        """Whether KubeRay's cluster has exactly this name, with no random suffix."""
        return self.kind == "RayCluster" and not self.is_generated

    def of(self, purpose: str = "") -> str:
        """Return the name of our object for a purpose. The salt keeps two kinds apart."""
        salt = _CODEFLARE_SALT if self.is_plain_cluster else f"{self.kind}/{self.name}"
        text = f"{self.stem}-{purpose}" if purpose else self.stem
        return f"{text}-{hashlib.sha256((salt + text).encode()).hexdigest()[:8]}"

    def client_label(self, namespace: str = "") -> str:
        """Return the value of CLIENT_LABEL, which for a distant pod starts with `namespace`.

        Without that, a cluster of the same name in their own namespace would admit them.
        """
        value = f"{namespace}.{self.of()}" if namespace else self.of()
        return value if len(value) <= 63 else f"{value[:46]}-{annotations.digest(value)}"

    @property
    def ca_secret(self) -> str:
        return self.of("ca-secret")

    @property
    def token_secret(self) -> str:
        return self.of("auth-token")

    @property
    def user_role(self) -> str:
        """The Role whose subjects may run code, under `enableK8sTokenAuth`."""
        return self.of("user")

    @property
    def https_service(self) -> str:
        return _service_name(self.of("https"))

    @property
    def api_service(self) -> str:
        """The twin of `https_service` at which the proxy presents the issuer's certificate."""
        return _service_name(self.of("api"))

    @property
    def dashboard_route(self) -> str:
        prefix = "ray" if self.kind == "RayCluster" else self.kind.lower()
        return f"{prefix}-dashboard-{self._in_routes}"

    @property
    def client_route(self) -> str:
        prefix = "rayclient" if self.kind == "RayCluster" else f"{self.kind.lower()}-client"
        return f"{prefix}-{self._in_routes}"

    @property
    def _in_routes(self) -> str:
        return self.of() if self.is_generated else self.name

    @property
    def selector(self) -> Json:
        """The labels of the cluster's pods: KubeRay's where known, since running pods have it."""
        return (
            {"ray.io/cluster": self.name} if self.is_plain_cluster else {CLUSTER_LABEL: self.of()}
        )


def _service_name(name: str) -> str:
    """Cut a name that is too long for a Service, and keep its hash."""
    return name if len(name) <= 63 else name[:54].rstrip("-") + name[-9:]


def ray_names(resource: Resource) -> Names:
    """Return the names of what we make for this resource."""
    return Names(resource.kind, resource.name_or_prefix)


def clipped(name: str) -> str:
    """Cut a name as KubeRay does: from the front, with an `r` for a first digit or dash."""
    return re.sub("^[-0-9]", "r", name[-MAX_KUBERAY_NAME:])


def head_service(resource: Resource) -> str:
    """Return the name by which callers know the head."""
    return own_head_service(resource) or f"{resource.name_or_prefix}-head-svc"


def serve_service(resource: Resource) -> str:
    """Return the name of the Service for Ray Serve, if KubeRay makes one."""
    is_asked = resource.annotation("ray.io/enable-serve-service").text == "true"
    if resource.kind != "RayService" and not is_asked:
        return ""
    return resource["spec"]["serveService"]["metadata"].name or f"{resource.name}-serve-svc"


def has_known_serve_service(resource: Resource) -> bool:
    """Say whether KubeRay makes a Serve Service under a name with no random part."""
    is_named = resource.name or resource["spec"]["serveService"]["metadata"].name
    return bool(serve_service(resource) and is_named) and not resource.kind.endswith("Job")
