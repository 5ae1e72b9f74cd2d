"""The calls that the annotation `calls` declares, read from the labels that it leaves on pods."""

from collections.abc import Iterator, Sequence

from render import annotations
from render.connections.called import LABEL_PREFIX, ServiceName, named_by
from render.connections.callers import ClientCAs
from render.connections.catalog import Catalog, Container
from render.connections.model import Call, Login, Port, Service, Via
from render.connections.servers import Servers
from render.manifests.resource import Node


def calls(servers: Servers, found: Sequence[Call]) -> Iterator[Call]:
    """Yield a call to each named Service, unless one of `found` shows how it is dialled."""
    if not (declared := declarations(servers)):
        return
    by_label = {ServiceName(*key).label: key for key in servers.services}
    seen = {(call.client, id(servers.service_of(call))) for call in found}
    for at, container, label in declared:
        namespace, name = by_label.get(label, ("", ""))
        service = servers.services.get((namespace, name))
        port = service and _likeliest_port(service)
        if not (port and (server := port.server)) or (at.resource, id(service)) in seen:
            continue
        seen.add((at.resource, id(service)))
        # The program chooses how it spells the name, so any that is in the certificate will do.
        names, usual = (
            server.certificate.names if server.certificate else (),
            f"{name}.{namespace}.svc",
        )
        host = min((each for each in names if each.startswith(usual)), default=usual)
        uses_tls = server.is_encrypted or bool(server.unmounted)
        call = Call(at, host, port.number, uses_tls, server, via=Via.ADDRESS, source=container.peer)
        call = ClientCAs(container).added_to(call._replace(is_declared=True))
        if call.unnamed_ca and _may_be_database(call, servers):
            call = call._replace(has_no_ca=False, unnamed_ca="")
        yield call


def declarations(servers: Servers) -> list[tuple[Node, Container, str]]:
    """Return the label of each named Service, after the field that asks and a main container."""
    return [*_labelled(servers.catalog), *_operated(servers)]


def _may_be_database(call: Call, servers: Servers) -> bool:
    """Say whether a database's settings, which get a verdict of their own, may dial the Service."""
    namespace, service = call.client.namespace, servers.service_of(call)
    return any(
        not each.verdict.hosts
        or any(servers.service(host, namespace) is service for host in each.verdict.hosts)
        for each in servers.databases.get(call.client, ())
    )


def _labelled(catalog: Catalog) -> Iterator[tuple[Node, Container, str]]:
    """Yield each label of `calls`, after the field that asks for it and its main container."""
    for pod in catalog.pods:
        for key in (key for key in pod.labels if key.startswith(LABEL_PREFIX)):
            at = pod.template.resource.annotation(annotations.CALLS) or pod.label(key)
            for main in catalog.containers_of(pod.template, init=False)[:1]:
                yield at, main, key


def _operated(servers: Servers) -> Iterator[tuple[Node, Container, str]]:
    """Yield what `_labelled` would for pods that an operator makes, which take no label."""
    catalog = servers.catalog
    asking = {
        e for e, pods in catalog.pods_of.items() if not pods and e.annotation(annotations.CALLS)
    }
    for container in servers.containers if asking else ():
        if (resource := container.node.resource) in asking and annotations.is_rendered(resource):
            at = resource.annotation(annotations.CALLS)
            yield from ((at, container, each.label) for each in named_by(resource))


def _likeliest_port(service: Service) -> Port | None:
    """Return the port for which a CA is of most use: one with TLS, and with no login of ours."""
    ranked = [
        (not server.is_encrypted, server.runs_code, number, port)
        for number, port in enumerate(service.ports)
        if (server := port.server) and server.login != Login.CERTIFICATE
    ]
    return min(ranked)[-1] if ranked else None
