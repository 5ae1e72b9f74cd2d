"""The calls that the annotation `calls` declares, read from the labels that it leaves on pods."""

from collections.abc import Iterator, Sequence

from render import annotations
from render.connections.called import LABEL_PREFIX, ServiceName
from render.connections.callers import ClientCAs
from render.connections.model import Call, Login, Port, Service, Via
from render.connections.servers import Servers


def calls(servers: Servers, found: Sequence[Call]) -> Iterator[Call]:
    """Yield a call to each named Service, unless one of `found` shows how it is dialled."""
    catalog = servers.catalog
    labelled = [(p, key) for p in catalog.pods for key in p.labels if key.startswith(LABEL_PREFIX)]
    if not labelled:
        return
    by_label = {ServiceName(*key).label: key for key in servers.services}
    seen = {(call.client, id(servers.service_of(call))) for call in found}
    for pod, key in labelled:
        resource, service = pod.template.resource, servers.services.get(by_label.get(key, ("", "")))
        main = catalog.containers_of(pod.template, init=False)[:1]
        port = service and _likeliest_port(service)
        if not (service and port and port.server and main) or (resource, id(service)) in seen:
            continue
        at = resource.annotation(annotations.CALLS) or pod.label(key)
        server, usual = port.server, f"{service.name}.{by_label[key][0]}.svc"
        # The program chooses how it spells the name, so any that is in the certificate will do.
        names = server.certificate.names if server.certificate else ()
        host = min((each for each in names if each.startswith(usual)), default=usual)
        uses_tls = server.is_encrypted or bool(server.unmounted)
        call = Call(at, host, port.number, uses_tls, server, via=Via.ADDRESS, source=main[0].peer)
        yield ClientCAs(main[0]).added_to(call)


def _likeliest_port(service: Service) -> Port | None:
    """Return the port for which a CA is of most use: one with TLS, and with no login of ours."""
    ranked = [
        (not server.is_encrypted, server.runs_code, number, port)
        for number, port in enumerate(service.ports)
        if (server := port.server) and server.login != Login.CERTIFICATE
    ]
    return min(ranked)[-1] if ranked else None
