"""The calls that Prometheus makes for a ServiceMonitor or a PodMonitor."""

from collections.abc import Iterator

from render.connections.labels import LabelIndex
from render.connections.model import Call, Endpoint, Login, Via
from render.connections.servers import Servers
from render.manifests.resource import Node, Resource

_GROUP = "monitoring.coreos.com"


def calls(servers: Servers) -> Iterator[Call]:
    """Yield a call for each endpoint of a monitor, and each Service or pod that it selects."""
    index = servers.catalog.index
    if monitors := index.of_kind(_GROUP, "ServiceMonitor"):
        yield from _by_service(monitors, servers)
    if monitors := index.of_kind(_GROUP, "PodMonitor"):
        yield from _by_pod(monitors, servers)


def _by_service(monitors: list[Resource], servers: Servers) -> Iterator[Call]:
    services = LabelIndex(
        (namespace, each.labels, (f"{name}.{namespace}".rstrip("."), each))
        for (namespace, name), each in servers.services.items()
    )
    for monitor in monitors:
        selector = monitor["spec"]["selector"]
        found = [s for n in _namespaces(monitor, servers) for s in services.selected(n, selector)]
        for at in monitor["spec"]["endpoints"]:
            name, target = at["port"].text, at["targetPort"].value
            ports = [
                (host, port)
                for host, service in found
                for port in service.ports
                if (port.name == name if name else target in (None, port.target))
            ]
            yield from (_scrape(at, host, p.server, servers) for host, p in ports if p.server)
            # A monitor often lists ports that only some of its Services have.
            if name and found and not ports:
                yield _scrape(at, found[0][0], None, servers)._replace(port_name=name)


def _by_pod(monitors: list[Resource], servers: Servers) -> Iterator[Call]:
    endpoints = LabelIndex(
        (pod.namespace or "", pod.labels.known, each._replace(pods=(pod,)))
        for each in servers.endpoints
        for pod in each.pods
    )
    for monitor in monitors:
        selector = monitor["spec"]["selector"]
        found = [e for n in _namespaces(monitor, servers) for e in endpoints.selected(n, selector)]
        for at in monitor["spec"]["podMetricsEndpoints"]:
            wanted = at["port"].value or at["portNumber"].value or at["targetPort"].value
            for each in found:
                number = each.pods[0].port_named(wanted) if type(wanted) is str else wanted
                if number and number == each.target_port:
                    yield _scrape(at, each.service or each.workload.name, each, servers)


def _namespaces(monitor: Resource, servers: Servers) -> list[str | None]:
    """Return the namespaces that a monitor looks in. None stands for all of them."""
    selector = monitor["spec"]["namespaceSelector"]
    listed: list[str | None] = [each.text for each in selector["matchNames"]]
    own = servers.catalog.index.namespace_of(monitor)
    return [None] if selector["any"].value else listed or [own]


def _scrape(at: Node, host: str, server: Endpoint | None, servers: Servers) -> Call:
    tls = at["tlsConfig"]
    sends_token = any(at[key] for key in ("authorization", "bearerTokenSecret", "bearerTokenFile"))
    is_refused = server and server.login == Login.TOKEN and not sends_token
    is_set_up = tls["insecureSkipVerify"].value or (
        tls["serverName"] and (tls["ca"] or tls["caFile"])
    )
    rest = "" if is_set_up else ", with the CA and the serverName in tlsConfig"
    return Call(
        at,
        host,
        server.port if server else None,
        at["scheme"].text.lower() == "https",
        server,
        via=Via.SCRAPE,
        source=servers.stranger,
        server_name="" if tls["insecureSkipVerify"].value else tls["serverName"].text,
        lacks=Login.TOKEN if is_refused else None,
        is_guess=not server or bool(at["relabelings"]),  # which can change the address and scheme
        advice=f"Set scheme: https{rest}.",
    )
