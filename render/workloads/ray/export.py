"""What a laptop needs in order to call a Ray cluster."""

from shlex import quote

from render import annotations
from render.connections.catalog import Ref
from render.issuers.base import CERT_MANAGER
from render.manifests.resource import Resource
from render.problems import failure
from render.workloads.client_bundle import ClientBundle, RenderClient
from render.workloads.ray.names import ray_names

_RAY_FILES = {"CA_CERT": "ca.crt", "SERVER_CERT": "tls.crt", "SERVER_KEY": "tls.key"}
FILE_NAMES = ("ray_auth_token", *_RAY_FILES.values())


def export(cluster: Resource, namespace: str, render: RenderClient) -> ClientBundle:
    """A client pod's certificate and variables, with an address that works from outside."""
    request = {annotations.RAY_CLIENT: f"{cluster.kind}/{cluster.name}"}
    container, connections = render(namespace, request)
    catalog, bundle = container.catalog, ClientBundle(container.catalog, namespace)
    calls = [call for call in connections.calls if call.client is container.node.resource]
    if not calls or not calls[0].certificate:
        raise failure(cluster, "gets no TLS from tls-render, so there is nothing to export")
    secret = calls[0].certificate.ref
    if certificate := catalog.find(CERT_MANAGER, "Certificate", namespace, secret.name):
        bundle.request(certificate)
    for entry in container.node["env"]:
        name, source = entry["name"].text, entry["valueFrom"]["secretKeyRef"]
        if file := _RAY_FILES.get(name.removeprefix("RAY_TLS_")):
            bundle.export(name, f'"{bundle.take(file, secret._replace(key=file))}"')
        elif source:
            ref = Ref("Secret", namespace, source["name"].text, source["key"].text)
            bundle.export(name, f'"$(cat "{bundle.take(name.lower(), ref)}")"')
        else:
            bundle.export(name, quote(entry["value"].text))
    route = ray_names(cluster).client_route
    exposed = catalog.find("route.openshift.io", "Route", namespace, route)
    exposed = exposed or catalog.find("networking.k8s.io", "Ingress", namespace, route)
    if host := exposed and (exposed["spec"]["host"] or exposed["spec"]["rules"][0]["host"]).text:
        bundle.export("RAY_ADDRESS", quote(f"ray://{host}:443"))
    else:
        bundle.forward(calls[0], 10001)
        bundle.export("RAY_ADDRESS", "ray://localhost:10001")
    bundle.notes.append("tls.key lets its holder run code on the cluster. Keep it private.")
    return bundle.finish()
