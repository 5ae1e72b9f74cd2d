"""What a laptop needs in order to call a Ray cluster."""

from shlex import quote

from render import annotations, codes
from render.connections.catalog import Catalog
from render.connections.model import Call
from render.issuers.base import CERT_MANAGER
from render.manifests.containers import Ref
from render.manifests.resource import Resource
from render.manifests.routes import GATEWAY
from render.problems import failure
from render.workloads.client_bundle import ClientBundle, RenderClient
from render.workloads.ray.spec.names import JOB_ADDRESS, ray_names
from render.workloads.ray.spec.sidecars import DASHBOARD_TLS_PORT

_RAY_FILES = {"CA_CERT": "ca.crt", "SERVER_CERT": "tls.crt", "SERVER_KEY": "tls.key"}
FILE_NAMES = ("ray_auth_token", *_RAY_FILES.values())


def export(cluster: Resource, namespace: str, render: RenderClient) -> ClientBundle:
    """Export a client pod's certificate and variables, with an address for outside callers."""
    request = {annotations.RAY_CLIENT: f"{cluster.kind}/{cluster.name}"}
    container, connections = render(namespace, request)
    catalog, bundle = container.catalog, ClientBundle(container.catalog, namespace)
    calls = [call for call in connections.calls if call.client is container.node.resource]
    if not calls or not calls[0].certificate:
        raise failure(
            codes.NO_SERVER, cluster, "gets no TLS from tls-render, so there is nothing to export"
        )
    secret, names = calls[0].certificate.ref, ray_names(cluster)
    if certificate := catalog.find(CERT_MANAGER, "Certificate", namespace, secret.name):
        bundle.request(certificate)
    for entry in container.node["env"]:
        name, source = entry.name, entry["valueFrom"]["secretKeyRef"]
        if file := _RAY_FILES.get(name.removeprefix("RAY_TLS_")):
            bundle.export(name, f'"{bundle.take(file, secret._replace(key=file))}"')
        elif name == JOB_ADDRESS:
            call = next(c for c in calls if c.at.path == entry.path)
            _export_job_address(
                call, _gateway_address(names.dashboard_route, namespace, catalog), bundle
            )
        elif source:
            ref = Ref("Secret", namespace, source.name, source["key"].text)
            bundle.export(name, f'"$(cat "{bundle.take(name.lower(), ref)}")"')
        else:
            bundle.export(name, quote(entry["value"].text))
    if address := _outside_address(names.client_route, namespace, catalog):
        bundle.export("RAY_ADDRESS", quote(f"ray://{address}"))
    else:
        bundle.forward(calls[0], 10001)
        bundle.export("RAY_ADDRESS", "ray://localhost:10001")
    bundle.notes.append("tls.key lets its holder run code on the cluster. Keep it private.")
    return bundle.finish()


def _outside_address(route: str, namespace: str, catalog: Catalog) -> str:
    """Return the host and port of a route of ours, if there is one and it names a host."""
    found = catalog.find("route.openshift.io", "Route", namespace, route)
    found = found or catalog.find("networking.k8s.io", "Ingress", namespace, route)
    host = found and (found["spec"]["host"] or found["spec"]["rules"][0]["host"]).text
    return f"{host}:443" if host else _gateway_address(route, namespace, catalog)


def _gateway_address(route: str, namespace: str, catalog: Catalog) -> str:
    if not (found := catalog.find(GATEWAY, "TLSRoute", namespace, route)):
        return ""
    ports = (each["port"].value for each in found["spec"]["parentRefs"] if each["port"])
    return f"{found['spec']['hostnames'][0].text}:{next(ports, 443)}"


def _export_job_address(call: Call, outside: str, bundle: ClientBundle) -> None:
    if not outside:
        bundle.forward(call, DASHBOARD_TLS_PORT)
    bundle.export(JOB_ADDRESS, quote(f"https://{outside or f'localhost:{DASHBOARD_TLS_PORT}'}"))
    bundle.notes.append('Run a job with: ray job submit --verify "$RAY_TLS_CA_CERT" -- COMMAND')
