"""What a laptop needs in order to call a Ray cluster."""

from shlex import quote

from render import annotations, codes
from render.connections.catalog import Catalog
from render.connections.model import Call
from render.connections.servers import Servers
from render.issuers.base import CERT_MANAGER
from render.manifests.containers import Ref
from render.manifests.resource import Resource
from render.manifests.routes import GATEWAY
from render.problems import failure
from render.workloads.client_bundle import ClientBundle, RenderClient
from render.workloads.ray.model.endpoints import RayRole
from render.workloads.ray.spec.auth import TOKEN_PATH
from render.workloads.ray.spec.commands import SERVE_ADDRESS
from render.workloads.ray.spec.kinds import insists_on_https
from render.workloads.ray.spec.names import JOB_ADDRESS, head_service, ray_names
from render.workloads.ray.spec.ports import DEFAULT_PORTS
from render.workloads.ray.spec.rbac import USES_ACCOUNT
from render.workloads.ray.spec.sidecars import DASHBOARD_TLS_PORT

_DASHBOARD_PORT = DEFAULT_PORTS["dashboard-port"]
_RAY_FILES = {"CA_CERT": "ca.crt", "SERVER_CERT": "tls.crt", "SERVER_KEY": "tls.key"}
FILE_NAMES = ("ray_auth_token", *_RAY_FILES.values())


def export(cluster: Resource, namespace: str, render: RenderClient) -> ClientBundle:
    """Export a client pod's certificate and variables, with an address for outside callers."""
    request = {annotations.RAY_CLIENT: f"{cluster.kind}/{cluster.name}"}
    request[annotations.TRUST] = "false"  # a laptop keeps its own roots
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
            outside = _gateway_address(names.dashboard_route, namespace, catalog)
            address = _job_address(call, outside, connections.servers, bundle)
            for each in (JOB_ADDRESS, SERVE_ADDRESS):
                bundle.export(each, quote(address))
        elif name == SERVE_ADDRESS:
            continue
        elif name == USES_ACCOUNT:
            bundle.notes.append(
                f"This cluster asks RBAC. Log in as an account that is bound to Role "
                f"{names.user_role}:\n"
                f'  export RAY_AUTH_TOKEN="$(kubectl -n {namespace} create token ACCOUNT)"'
            )
        elif source:
            ref = Ref("Secret", namespace, source.name, source["key"].text)
            path = bundle.take(name.lower(), ref)
            if name.lower() in bundle.files:
                bundle.export(name, f'"$(cat "{path}")"')
            else:  # connect.sh runs in the background, and may fetch it after env.sh has run
                bundle.export(name, None)
                bundle.export(TOKEN_PATH, f'"{path}"')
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


def _job_address(call: Call, outside: str, servers: Servers, bundle: ClientBundle) -> str:
    """Return where the laptop finds the job API, and forward that port unless it is `outside`."""
    if plain := _plain_dashboard(call, servers):
        # The tunnel is encrypted and ends in the head's pod, so Ray's commands need no CA.
        bundle.forward(plain, _DASHBOARD_PORT)
        return f"http://localhost:{_DASHBOARD_PORT}"
    if not outside:
        bundle.forward(call, DASHBOARD_TLS_PORT)
    bundle.notes.append('Run a job with: ray job submit --verify "$RAY_TLS_CA_CERT" -- COMMAND')
    return f"https://{outside or f'localhost:{DASHBOARD_TLS_PORT}'}"


def _plain_dashboard(call: Call, servers: Servers) -> Call | None:
    """Return the call as made to the head's own Service, if `ray.https` is only `auto`."""
    if not call.server or insists_on_https(cluster := call.server.workload):
        return None
    service = servers.service(head_service(cluster), cluster.namespace)
    for port in service.ports if service else ():
        if port.server and port.server.role is RayRole.DASHBOARD:
            return call._replace(host=head_service(cluster), port=port.number)
    return None
