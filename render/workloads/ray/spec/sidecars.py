"""The containers that we add to Ray's pods. The clash check, policies and audit read this."""

from typing import NamedTuple

from render import annotations
from render.manifests.resource import Node


class Sidecar(NamedTuple):
    name: str
    template: str
    setting: str  # the key that turns it off
    ports: tuple[int, ...] = ()  # open to anyone, so whatever runs code must ask for a login


CA_VOLUME = "ca-vol"
CREATE_CERT = Sidecar("create-cert", "ray/pod-mtls", "ray.mtls")
OAUTH_PROXY = Sidecar("oauth-proxy", "ray/pod-oauth", "ray.oauth", (8443,))
DASHBOARD_TLS_PORT, SERVE_TLS_PORT, SERVE_TLS_NAME = 8266, 8444, "serve-https"
HTTPS_PROXY = Sidecar(
    "https-proxy", "ray/pod-https", "ray.https", (DASHBOARD_TLS_PORT, SERVE_TLS_PORT)
)
ISSUED_CERTIFICATE = "/etc/https-proxy/issued/tls.crt"
SIDECARS = (CREATE_CERT, OAUTH_PROXY, HTTPS_PROXY)


def added_containers(template: Node) -> tuple[str, ...]:
    """Name the containers that we added to a pod template. A user's may have the same names."""
    return tuple(template.at("metadata", "annotations", annotations.SIDECARS).text.split())


def note_added(template: Node, name: str) -> None:
    """Record that the container with this name is ours."""
    names = " ".join(dict.fromkeys([*added_containers(template), name]))
    template.ensure("metadata", {}).ensure("annotations", {}).value[annotations.SIDECARS] = names


def sidecars_in(template: Node) -> list[Sidecar]:
    """Return the sidecars that we added to a pod template."""
    names = added_containers(template)
    return [sidecar for sidecar in SIDECARS if sidecar.name in names]


def issued_names(template: Node) -> tuple[str, ...]:
    """Return the names for which a pod's https-proxy presents the issuer's certificate."""
    containers = (*template["spec"]["initContainers"], *template["spec"]["containers"])
    proxies = (each for each in containers if each.name == HTTPS_PROXY.name)
    given = (entry for each in proxies for entry in each["env"] if entry.name == "ISSUED_NAMES")
    return tuple(name for entry in given for name in entry["value"].text.split())


def ca_file(create_cert: Node) -> str:
    """Return where create-cert finds the CA's certificate, which depends on its template."""
    mounts = (each for each in create_cert["volumeMounts"] if each.name == CA_VOLUME)
    return next((f"{each['mountPath'].text}/ca.crt" for each in mounts), "")
