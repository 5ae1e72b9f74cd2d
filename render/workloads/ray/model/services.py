"""The Services that KubeRay makes for a cluster."""

from collections.abc import Iterator

from render.connections.model import Endpoint, Port, Service
from render.manifests.resource import Node
from render.workloads.ray.spec import kinds
from render.workloads.ray.spec.kinds import port_number
from render.workloads.ray.spec.names import head_service, serve_service
from render.workloads.ray.spec.ports import DEFAULT_PORTS, SERVE_PORT

_UNDECLARED = {  # the ports that KubeRay gives a Service while the Ray container declares none
    "dashboard": DEFAULT_PORTS["dashboard-port"],
    "client": DEFAULT_PORTS["ray-client-server-port"],
    "gcs-server": DEFAULT_PORTS["port"],
    "serve": SERVE_PORT,
}
_HEAD_LABELS = (
    *("ray.io/cluster", "ray.io/node-type", "ray.io/identifier"),
    *("app.kubernetes.io/name", "app.kubernetes.io/created-by"),
)


def services(endpoints: list[Endpoint]) -> Iterator[Service]:
    """Yield the Services that KubeRay makes for the resource that has these endpoints."""
    resource = endpoints[0].workload
    head = kinds.head_group(resource)
    own, automatic = head["headService"], _automatic_ports(head, endpoints)
    kind = own["spec"]["type"] or head["serviceType"]
    is_headless = own["spec"]["clusterIP"].text == "None" if own else kind.text in ("", "ClusterIP")
    # The port of a finding that stands for all should be the one that matters most.
    ports = [*_written_ports(own, endpoints), *automatic]
    ports.sort(key=lambda port: not (port.server and port.name == "dashboard"))
    labels = endpoints[0].pods[0].labels.known
    labels = {key: labels[key] for key in _HEAD_LABELS if labels.get(key)}
    service = Service(
        kind, head_service(resource), labels | _labels(own), ports, endpoints, is_headless
    )
    yield service
    if resource.kind in ("RayJob", "RayService") and kinds.own_head_service(resource):
        yield service._replace(name=f"{resource.name}-head-svc")
    if name := serve_service(resource):
        own = resource["spec"]["serveService"]
        written = {port.name: port for port in _written_ports(own, endpoints)}
        serving = (port for port in automatic if port.name.partition("-")[0] == "serve")
        ports = [written.get(port.name, port) for port in serving] or list(written.values())
        kind = own["spec"]["type"] or head["serviceType"]
        labels = {"ray.io/serve": f"{resource.name}-serve"} | _labels(own)
        yield Service(kind, name, labels, ports, endpoints)


def _labels(service: Node) -> dict[str, object]:
    return service["metadata"]["labels"].mapping


def _automatic_ports(head: Node, endpoints: list[Endpoint]) -> list[Port]:
    """Return the Ray container's ports, or else the defaults, and always one for metrics."""
    declared = {name or f"{number}-port": number for name, number in kinds.declared_ports(head)}
    numbers = dict(declared or _UNDECLARED)
    numbers.setdefault("metrics", DEFAULT_PORTS["metrics-export-port"])
    return [Port(name, each, each, _at(each, endpoints)) for name, each in numbers.items()]


def _written_ports(service: Node, endpoints: list[Endpoint]) -> Iterator[Port]:
    for port in service["spec"]["ports"]:
        target = port["targetPort"].value or port["port"].value
        number = endpoints[0].pods[0].port_named(target) if type(target) is str else target
        yield Port(port.name, port_number(port["port"]), target, _at(number, endpoints))


def _at(port: object, endpoints: list[Endpoint]) -> Endpoint | None:
    return next((each for each in endpoints if each.target_port == port), None)
