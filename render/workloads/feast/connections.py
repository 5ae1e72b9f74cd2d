"""Feast's part of a survey: the servers of a kept FeatureStore, and every feature_store.yaml."""

import re
from collections.abc import Iterator
from contextlib import suppress

from render.connections.catalog import Catalog, Ref, service_ca
from render.connections.model import Call, Endpoint, Security
from render.connections.mounts import Container, all_containers, containers_of
from render.connections.servers import Servers
from render.manifests import reader
from render.manifests.resource import Json, Node, Resource, unbase64
from render.manifests.text import decode
from render.problems import Failure
from render.workloads.feast.names import CONFIG_FILE, GROUP, KIND, host_of, object_name

_SECTIONS = {"registry": "registry_type", "online_store": "type", "offline_store": "type"}


def endpoints(catalog: Catalog) -> Iterator[Endpoint]:
    """The servers that the operator runs. A standalone store's are found behind its Services."""
    for store in catalog.index.of_kind(GROUP, KIND):
        yield from _operated_endpoints(store, catalog)


def calls(catalog: Catalog, servers: Servers) -> Iterator[Call]:
    """Those that a kept FeatureStore, or any container's Feast config, makes."""
    for store in catalog.index.of_kind(GROUP, KIND):
        yield from _operated_calls(store, catalog, servers)
    for container in all_containers(catalog):
        for at, config in configs_of(container):
            yield from _calls_from(container, at, config, servers)
        yield from _calls_to_operated(container, servers)


def _operated_endpoints(store: Resource, catalog: Catalog) -> Iterator[Endpoint]:
    services = store["spec"]["services"]
    sections = {"registry": services["registry"]["local"], "online": services["onlineStore"]}
    sections |= {"offline": services["offlineStore"], "ui": services["ui"]}
    is_flat = store.version != "v1" and not any(each["server"] for each in sections.values())
    for role, section in sections.items():
        server = section if is_flat or role == "ui" else section["server"]
        if not server:
            continue
        serves = {role: server["grpc"].value is not False, f"{role}-rest": server["restAPI"].value}
        titles = [title for title, is_on in serves.items() if is_on]
        # With both, the operator asks service-ca only for the first Service.
        service, tls = object_name(store.name, (titles or [role])[0]), server["tls"]
        key = tls["secretKeyNames"]["tlsCrt"].text or "tls.crt"
        ref = Ref("Secret", catalog.index.namespace_of(store), tls["secretRef"]["name"].text, key)
        found = catalog.read(ref) if ref.name else None
        if catalog.uses_service_ca and not tls:
            names = tuple(f"{service}.{ref.namespace}.svc{end}" for end in ("", ".cluster.local"))
            found = service_ca(ref._replace(name=f"{service}-tls"), store)._replace(names=names)
        for title in titles:
            if found and not tls["disable"].value:
                yield Endpoint(
                    store, title, 443, Security.TLS, found, object_name(store.name, title)
                )
            else:
                yield Endpoint(
                    store, title, 80, Security.PLAINTEXT, None, object_name(store.name, title)
                )


def _operated_calls(store: Resource, catalog: Catalog, servers: Servers) -> Iterator[Call]:
    remote, namespace = (
        store["spec"]["services"]["registry"]["remote"],
        catalog.index.namespace_of(store),
    )
    target, tls = remote["feastRef"], remote["tls"]
    if not tls:
        return
    host, port = _address(remote["hostname"].text)
    if target:
        where = target["namespace"].text or namespace
        host, port = f"{object_name(target['name'].text, 'registry')}.{where}.svc", None
    ref = Ref("ConfigMap", namespace, tls["configMapRef"]["name"].text, tls["certName"].text)
    yield Call(tls, host, port, True, servers.at(host, port, namespace), catalog.read(ref))


def _calls_to_operated(container: Container, servers: Servers) -> Iterator[Call]:
    """The operator makes this client's config, so its store's servers stand in for it."""
    catalog = container.catalog
    namespace = catalog.index.namespace_of(container.node.resource)
    for mount, volume in container.volumes():
        match = re.fullmatch("feast-(.*)-client", volume["configMap"]["name"].text)
        if not match or not catalog.find(GROUP, KIND, namespace, match[1]):
            continue
        for role in ("registry", "online", "offline"):
            host = host_of(match[1], namespace, role, "cluster.local")
            if server := servers.at(host, None, namespace):
                served = server.certificate
                anchors = container.read(f"/tls/{role}/{served.ref.key}") if served else None
                yield Call(mount, host, server.port, bool(served), server, anchors)


def configs_of(container: Container) -> Iterator[tuple[Node, Json]]:
    """Each Feast config that a container reads, with the field that gives it."""
    for entry in container.node["env"]:
        if entry["name"].text.endswith("FEATURE_STORE_YAML_BASE64"):
            yield entry, _read_config(unbase64(entry["value"].text))
    # The container that merges Secrets into a config passes it on, and connects to nothing.
    others = containers_of(container.template, container.catalog)
    merger = next((each for each in others if each.name == "feast-config"), None)
    mounts = [mount for mount, _ in container.volumes() if mount["name"].text == "feast-config"]
    source = merger if merger and mounts else container
    for mount, ref in source.files() if container.name != "feast-config" else ():
        if ref.key == CONFIG_FILE and (holder := container.catalog.holder(ref)):
            yield (mounts or [mount])[0], _read_config(holder.files().get(CONFIG_FILE, b""))


def _read_config(data: bytes) -> Json:
    with suppress(Failure):
        match reader.documents(decode(data, CONFIG_FILE), CONFIG_FILE):
            case [reader.Document(dict() as config)]:
                return config
    return {}


def remote_stores(config: Json) -> Iterator[tuple[str, str, int | None, str]]:
    """Section, host, port and certificate path."""
    for section, selector in _SECTIONS.items():
        store = config.get(section)
        if type(store) is dict and store.get(selector) == "remote":
            address = store.get("path") or f"{store.get('host')}:{store.get('port')}"
            yield section, *_address(str(address)), str(store.get("cert") or "")


def _calls_from(container: Container, at: Node, config: Json, servers: Servers) -> Iterator[Call]:
    namespace = container.catalog.index.namespace_of(at.resource)
    for section, host, port, path in remote_stores(config):
        # With no `cert`, a client that speaks TLS trusts what its image does.
        store = config[section]
        scheme = str(store.get("scheme") or store.get("path"))
        secure = store.get("is_tls") or scheme.startswith("https")
        anchors = container.read(path) if path else None
        yield Call(at, host, port, bool(path or secure), servers.at(host, port, namespace), anchors)


def _address(text: str) -> tuple[str, int | None]:
    host, _, port = text.rpartition("://")[2].partition("/")[0].partition(":")
    return host, int(port) if port.isdecimal() and len(port) < 6 else None
