"""What the operator makes of a FeatureStore that is kept: servers, Services, pods and calls."""

import re
from collections.abc import Iterator

from render import annotations, codes
from render.connections.catalog import Catalog, Container
from render.connections.certificates import CertificateFile, service_ca
from render.connections.labels import Labels
from render.connections.model import (
    Call,
    CommonRole,
    Endpoint,
    Finding,
    Login,
    Security,
    Service,
    Via,
    services_named_by,
)
from render.connections.policies import Peer
from render.connections.servers import Servers
from render.manifests.containers import Ref
from render.manifests.resource import Node, Resource
from render.workloads.feast import logins
from render.workloads.feast.names import (
    CONTAINER_PORTS,
    GROUP,
    KIND,
    METRICS_PORT,
    NAME_LABEL,
    STORES,
    TYPE_LABEL,
    host_of,
    object_name,
    split_address,
)
from render.workloads.feast.spec import auth_type, stores_in

_CLIENT_CONFIG = re.compile("feast-(.*)-client")
_NAME_THE_CA = "Name the registry's CA in remote.tls."
_DOMAIN = "cluster.local"  # the operator's client config knows no other


def endpoints(catalog: Catalog) -> Iterator[Endpoint]:
    """The servers of every kept store."""
    for store in catalog.index.of_kind(GROUP, KIND):
        for role, server in servers_of(store).items():
            yield from _endpoints(role, server, catalog)


def services(endpoints: list[Endpoint]) -> Iterator[Service]:
    """One for each server, with the labels that a ServiceMonitor selects."""
    for service in services_named_by(endpoints):
        role = service.behind[0].role.value.removesuffix("-rest")
        labels = {NAME_LABEL: endpoints[0].workload.name, TYPE_LABEL: role}
        yield service._replace(labels=labels)


def containers(catalog: Catalog) -> Iterator[Container]:
    """Each server's `env` and mounts, as its container will have them."""
    for store in catalog.index.of_kind(GROUP, KIND):
        template = Node(store, (), {"spec": store["spec"]["services"].value})
        for role, server in servers_of(store).items():
            yield Container(server, template, catalog, _pod(store, role, catalog))


def calls(catalog: Catalog, servers: Servers) -> Iterator[Call]:
    """Those of each store's pods, of its client config, and of its Route."""
    for store in catalog.index.of_kind(GROUP, KIND):
        if remote := store["spec"]["services"]["registry"]["remote"]:
            yield _to_remote_registry(remote, servers)
        written, namespace = servers_of(store), catalog.index.namespace_of(store)
        for server in (each for each in servers.of(store) if each.role.value in written):
            role = server.role.value
            at, host = written[role], host_of(store.name, namespace, role, _DOMAIN)
            call = Call(at, host, server.port, server.is_encrypted, server)
            if role in STORES and namespace:
                yield call._replace(via=Via.UNMOUNTED, caller="the operator's client config")
            elif server.role is logins.FeastRole.UI and _has_open_route(store, catalog):
                call = call._replace(via=Via.ROUTE, caller="the operator's Route")
                yield call._replace(source=servers.stranger, server_name="")


def _has_open_route(store: Resource, catalog: Catalog) -> bool:
    """On OpenShift the UI always has a Route. By default our policy closes it, as is meant."""
    settings = catalog.settings_of(store)
    if not settings or not settings.openshift:
        return False
    return logins.router_reaches_ui(settings) or not annotations.is_rendered(store)


def client_calls(container: Container, servers: Servers) -> Iterator[Call]:
    """The operator makes this client's config, so its store's servers stand in for it."""
    catalog = container.catalog
    namespace = catalog.index.namespace_of(container.node.resource)
    for mount, volume in container.mounts:
        match = _CLIENT_CONFIG.fullmatch(volume.node["configMap"].name)
        if not match or not catalog.find(GROUP, KIND, namespace, match[1]):
            continue
        for role in ("registry", "online", "offline"):
            host = host_of(match[1], namespace, role, _DOMAIN)
            if server := servers.at(host, None, namespace):
                served = server.certificate
                path = f"/tls/{role}/{served.ref.key}" if served else ""
                anchors, source = container.read(path) if path else None, container.peer
                call = Call(mount, host, server.port, bool(served), server, anchors, source=source)
                if path and not container.locate(path).is_mounted:
                    message = (
                        f"container {container.name} reads {path}, and nothing is mounted there"
                    )
                    remedy = (
                        f"Remove this mount, and annotate it {annotations.FEAST_CLIENT}: {match[1]}"
                    )
                    # On OpenShift the operator's config names a file of the service CA instead.
                    is_certain = bool(served and served.source != "service-ca")
                    found = Finding(codes.MISSING_FILE, message, remedy)
                    call = call._replace(findings=(found,) if is_certain else ())
                yield call


def claims(resource: Resource) -> list[str]:
    """One for each `pvc.create`. The operator deletes a claim that is not asked for."""
    stores = stores_in(resource["spec"])
    asked = (role for role, each in stores.items() if each["persistence"]["file"]["pvc"]["create"])
    return [object_name(resource.name, role) for role in asked]


def is_flat(store: Resource) -> bool:
    """Say whether a kept store has the flat layout."""
    registry, *stores = stores_in(store["spec"]).values()
    keys = {key for each in (registry, *stores) for key in each.mapping}
    if store.version == "v1" or "server" in keys:
        return False
    has_own_fields = keys - {"persistence", "disabled"} or any(each.value == {} for each in stores)
    return bool(has_own_fields) or annotations.is_rendered(store)


def servers_of(store: Resource) -> dict[str, Node]:
    """Return the settings of each server that runs. A default server's may be missing."""
    services, flat = store["spec"]["services"], is_flat(store)
    stores = stores_in(store["spec"])
    found = {role: each if flat else each["server"] for role, each in stores.items()}
    default = "online" if not flat else "" if services["registry"]["remote"] else "registry"
    found = {role: each for role, each in found.items() if each or role == default}
    if services["onlineStore"]["disabled"].value:
        found.pop("online", None)
    if services["ui"]:
        found["ui"] = services["ui"]
    if lineage := store["spec"]["openlineage"]["consumer"]["lineageServer"]:
        found["lineage"] = lineage["server"]
    return found


def _endpoints(role: str, server: Node, catalog: Catalog) -> Iterator[Endpoint]:
    store, tls = server.resource, server["tls"]
    serves = {role: role != "registry" or server["grpc"].value is not False}
    serves["registry-rest"] = role == "registry" and bool(server["restAPI"].value)
    titles = [title for title, is_on in serves.items() if is_on]
    # With both, the operator asks service-ca only for the first Service.
    certificate = _certificate(server, object_name(store.name, (titles or [role])[0]), catalog)
    # Only the cluster knows whether it is OpenShift, where a server with no `tls` gets some.
    is_guess = not tls and not certificate and not catalog.settings
    pod, has_tls_ports = _pod(store, role, catalog), bool(certificate)
    if role == "lineage":  # its Service follows `tls`, but it is started without the certificate
        certificate, has_tls_ports = None, bool(tls["secretRef"]) and has_tls_ports
    for title in titles:
        found = Endpoint(
            store,
            title,
            443 if has_tls_ports else 80,
            Security.TLS if certificate else Security.PLAINTEXT,
            certificate,
            object_name(store.name, title),
            pods=(pod,),
            target_port=CONTAINER_PORTS[title][has_tls_ports],
            is_guess=is_guess,
            role=logins.FeastRole(title),
        )
        yield logins.with_login(found, _login(store, catalog))
    is_served = store["spec"]["services"]["onlineStore"]["serving"]["metrics"]["enabled"].value
    if role == "online" and (server["metrics"].value or is_served):
        service = object_name(store.name, role)
        metrics = Endpoint(store, "metrics", METRICS_PORT, Security.PLAINTEXT, None, service)
        metrics = metrics._replace(role=CommonRole.METRICS)
        yield metrics._replace(pods=(pod,), target_port=METRICS_PORT, login=Login.NONE)


def _certificate(server: Node, service: str, catalog: Catalog) -> CertificateFile | None:
    store, tls = server.resource, server["tls"]
    key = tls["secretKeyNames"]["tlsCrt"].text or "tls.crt"
    ref = Ref("Secret", catalog.index.namespace_of(store), tls["secretRef"].name, key)
    if tls:
        return catalog.read(ref) if ref.name and not tls["disable"].value else None
    # A render leaves `tls` out only so that the operator asks service-ca.
    if annotations.is_rendered(store) or (catalog.settings and catalog.settings.openshift):
        names = tuple(f"{service}.{ref.namespace}.svc{end}" for end in ("", f".{_DOMAIN}"))
        return service_ca(ref._replace(name=f"{service}-tls"), store, names)
    return None


def _login(store: Resource, catalog: Catalog) -> Login:
    authz, settings = store["spec"]["authz"], catalog.settings_of(store)
    if not authz and is_flat(store):
        return Login.NONE
    if not authz and not settings:
        return Login.UNKNOWN
    return logins.BY_TYPE[auth_type(authz, settings.feast.version if settings else ())]


def _pod(store: Resource, role: str, catalog: Catalog) -> Peer:
    """Each release of the operator adds other labels."""
    labels = {NAME_LABEL: f"{store.name}-lineage" if role == "lineage" else store.name}
    if role == "lineage" or is_flat(store):
        labels[TYPE_LABEL] = role
    never = (annotations.PREFIX,)
    return Peer(catalog.index.namespace_of(store), Labels(labels, is_partial=True, never=never))


def _to_remote_registry(remote: Node, servers: Servers) -> Call:
    store, catalog = remote.resource, servers.catalog
    namespace, target, tls = catalog.index.namespace_of(store), remote["feastRef"], remote["tls"]
    host, port = split_address(remote["hostname"].text)
    if target:
        where = target["namespace"].text or namespace
        host, port = f"{object_name(target.name, 'registry')}.{where}.svc", None
    server = servers.at(host, port, namespace)
    call = Call(tls or remote["hostname"] or target, host, port, bool(tls), server)
    served = server.certificate if server else None
    if tls:
        ref = Ref("ConfigMap", namespace, tls["configMapRef"].name, tls["certName"].text)
        call = call._replace(anchors=catalog.read(ref))
    elif target and served and served.source == "service-ca":
        call = call._replace(uses_tls=True, anchors=served)  # the operator mounts that CA itself
    elif target and not served:
        call = call._replace(uses_tls=None)
    call = call._replace(source=_pod(store, "online", catalog), advice=_NAME_THE_CA)
    return logins.showing(call, _login(store, catalog))
