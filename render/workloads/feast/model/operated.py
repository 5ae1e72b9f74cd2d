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
from render.manifests.containers import Environment, Ref
from render.manifests.resource import Node, Resource
from render.workloads.feast.model import logins
from render.workloads.feast.spec import versions
from render.workloads.feast.spec.config import may_ignore_spec
from render.workloads.feast.spec.names import (
    CONTAINER_PORTS,
    GROUP,
    HASH_VARIABLE,
    KIND,
    METRICS_PORT,
    NAME_LABEL,
    STORES,
    TYPE_LABEL,
    host_of,
    object_name,
    split_address,
)
from render.workloads.feast.spec.store import Server, Spec, read_spec

_CLIENT_CONFIG = re.compile("feast-(.*)-client")
_NAME_THE_CA = "Name the registry's CA in remote.tls."
_DOMAIN = "cluster.local"  # the operator's client config knows no other


def kept_stores(catalog: Catalog) -> Iterator[Spec]:
    """Yield the spec of each FeatureStore that is left for the operator."""
    return map(read_spec, catalog.index.of_kind(GROUP, KIND))


def endpoints(catalog: Catalog) -> Iterator[Endpoint]:
    """Yield the servers of every kept store."""
    for spec in kept_stores(catalog):
        for server in spec.servers.values():
            yield from _endpoints(spec, server, catalog)


def services(endpoints: list[Endpoint]) -> Iterator[Service]:
    """Yield a Service for each server, with the labels that a ServiceMonitor selects."""
    for service in services_named_by(endpoints):
        role = service.behind[0].role.value.removesuffix("-rest")
        labels = {NAME_LABEL: endpoints[0].workload.name, TYPE_LABEL: role}
        yield service._replace(labels=labels)


def containers(catalog: Catalog) -> Iterator[Container]:
    """Yield a container for each server of every kept store."""
    for spec in kept_stores(catalog):
        yield from containers_of(spec, catalog)


def containers_of(spec: Spec, catalog: Catalog) -> Iterator[Container]:
    """Yield each server with the variables and mounts that its container will have."""
    template = Node(spec.resource, (), {"spec": spec.resource["spec"]["services"].value})
    for role, server in spec.servers.items():
        yield Container(server.at, template, catalog, _pod(spec, role, catalog))


def calls(catalog: Catalog, servers: Servers) -> Iterator[Call]:
    """Yield the calls of each kept store's pods, of its client config, and of its Route."""
    for spec in kept_stores(catalog):
        if spec.remote_registry:
            yield _to_remote_registry(spec, servers)
        store, namespace = spec.resource, catalog.index.namespace_of(spec.resource)
        for server in (each for each in servers.of(store) if each.role.value in spec.servers):
            role = server.role.value
            at, host = spec.servers[role].at, host_of(store.name, namespace, role, _DOMAIN)
            call = Call(at, host, server.port, server.is_encrypted, server)
            if role in STORES and namespace:
                yield call._replace(via=Via.UNMOUNTED, caller="the operator's client config")
            elif server.role is logins.FeastRole.UI and _has_open_route(store, catalog):
                call = call._replace(via=Via.ROUTE, caller="the operator's Route")
                yield call._replace(source=servers.stranger, server_name="")


def _has_open_route(store: Resource, catalog: Catalog) -> bool:
    """Say whether the router reaches the UI, to which the operator always gives a Route."""
    settings = catalog.settings_of(store)
    if not settings or not settings.openshift:
        return False
    return logins.router_reaches_ui(settings) or not annotations.is_rendered(store)


def client_calls(container: Container, servers: Servers) -> Iterator[Call]:
    """Yield the calls of a container that mounts a client config which the operator makes."""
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
                    remedy = "Remove this mount"
                    if mount.resource.annotation(annotations.FEAST_CLIENT):
                        remedy += ": its annotation gives it the config and the CAs."
                    else:
                        remedy += f", and annotate it {annotations.FEAST_CLIENT}: {match[1]}"
                    # On OpenShift the operator's config names a file of the service CA instead.
                    is_certain = bool(served and served.source != "service-ca")
                    found = Finding(codes.MISSING_FILE, message, remedy)
                    call = call._replace(findings=(found,) if is_certain else ())
                yield call


def claims(resource: Resource) -> list[str]:
    """Return a claim for each `pvc.create`. The operator deletes a claim that is not asked for."""
    spec = read_spec(resource)
    asked = (role for role in spec.stores if spec.persistence(role).claim["create"])
    return [object_name(resource.name, role) for role in asked]


def operator_version(spec: Spec, catalog: Catalog) -> tuple[int, ...]:
    """Return the newest operator that the store may be for. Rendered output has no config."""
    settings = catalog.settings_of(spec.resource)
    version = settings.feast.version if settings else versions.FIRST_UNKNOWN
    if spec.is_flat:
        return min(version, versions.LAST_FLAT)
    environments = (Environment(each.config, catalog.index) for each in spec.servers.values())
    if spec.resource.version == "v1" and any(HASH_VARIABLE in e.variables for e in environments):
        return min(version, versions.LAST_WITHOUT_POD_ANNOTATIONS)
    return version


def _endpoints(spec: Spec, server: Server, catalog: Catalog) -> Iterator[Endpoint]:
    store, role, tls, titles = spec.resource, server.role, server.config["tls"], server.services
    # With both, the operator asks service-ca only for the first Service.
    certificate = _certificate(server, object_name(store.name, (titles or [role])[0]), catalog)
    # Only the cluster knows whether it is OpenShift, where a server with no `tls` gets some.
    is_guess = not tls and not certificate and not catalog.settings
    pod, has_tls_ports = _pod(spec, role, catalog), bool(certificate)
    if role == "lineage":  # its Service follows `tls`, but it is started without the certificate
        certificate, has_tls_ports = None, bool(tls["secretRef"]) and has_tls_ports
    login = _login(spec, catalog)
    if login == Login.OIDC and may_ignore_spec(spec, server, catalog.index, is_operated=True):
        login = Login.UNKNOWN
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
        yield logins.with_login(found, login)
    if role == "online" and spec.has_metrics:
        service = object_name(store.name, role)
        metrics = Endpoint(store, "metrics", METRICS_PORT, Security.PLAINTEXT, None, service)
        metrics = metrics._replace(role=CommonRole.METRICS)
        yield metrics._replace(pods=(pod,), target_port=METRICS_PORT, login=Login.NONE)


def _certificate(server: Server, service: str, catalog: Catalog) -> CertificateFile | None:
    store = server.at.resource
    ref = Ref(
        "Secret", catalog.index.namespace_of(store), server.own_secret, server.certificate_key
    )
    if server.config["tls"]:
        return catalog.read(ref) if ref.name else None
    # A render leaves `tls` out only so that the operator asks service-ca.
    if annotations.is_rendered(store) or (catalog.settings and catalog.settings.openshift):
        names = tuple(f"{service}.{ref.namespace}.svc{end}" for end in ("", f".{_DOMAIN}"))
        return service_ca(ref._replace(name=f"{service}-tls"), store, names)
    return None


def _login(spec: Spec, catalog: Catalog) -> Login:
    settings = catalog.settings_of(spec.resource)
    if not spec["authz"] and not settings:
        return Login.UNKNOWN
    return logins.BY_TYPE[spec.auth(settings.feast.version if settings else ())]


def _pod(spec: Spec, role: str, catalog: Catalog) -> Peer:
    """Return a server's pod. Its labels are partial, since each operator release adds others."""
    store = spec.resource
    labels = {NAME_LABEL: f"{store.name}-lineage" if role == "lineage" else store.name}
    if role == "lineage" or spec.is_flat:
        labels[TYPE_LABEL] = role
    never = (annotations.PREFIX,)
    return Peer(catalog.index.namespace_of(store), Labels(labels, is_partial=True, never=never))


def _to_remote_registry(spec: Spec, servers: Servers) -> Call:
    store, remote, catalog = spec.resource, spec.remote_registry, servers.catalog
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
    call = call._replace(source=_pod(spec, "online", catalog), advice=_NAME_THE_CA)
    return logins.with_client_login(call, _login(spec, catalog))
