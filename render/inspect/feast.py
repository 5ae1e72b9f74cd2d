"""Feast's part of a survey: the servers of a kept FeatureStore, and every feature_store.yaml."""

import re
from collections.abc import Iterator
from contextlib import suppress

from render.inspect.catalog import Catalog, Ref, service_ca
from render.inspect.model import Call, Endpoint
from render.inspect.mounts import Container
from render.inspect.servers import Servers
from render.manifests import reader
from render.manifests.resource import Json, Node, Resource, unbase64
from render.manifests.text import decode
from render.problems import Failure

GROUP, KIND = "feast.dev", "FeatureStore"
CONFIG_FILE = "feature_store.yaml"
_SECTIONS = {"registry": "registry_type", "online_store": "type", "offline_store": "type"}


def operated_endpoints(store: Resource, catalog: Catalog, *, openshift: bool) -> Iterator[Endpoint]:
    services = store["spec"]["services"]
    sections = {"registry": services["registry"]["local"], "online": services["onlineStore"]}
    sections |= {"offline": services["offlineStore"], "ui": services["ui"]}
    is_flat = store.version != "v1" and not any(each["server"] for each in sections.values())
    for role, section in sections.items():
        server = section if is_flat or role == "ui" else section["server"]
        if not server:
            continue
        titles = [role] * (server["grpc"].value is not False)
        titles += [f"{role}-rest"] * bool(server["restAPI"].value)
        # With both, the operator asks service-ca only for the first Service.
        service, tls = f"feast-{store.name}-{(titles or [role])[0]}", server["tls"]
        key = tls["secretKeyNames"]["tlsCrt"].text or "tls.crt"
        ref = Ref("Secret", catalog.namespace_of(store), tls["secretRef"]["name"].text, key)
        found = catalog.read(ref) if ref.name else None
        if openshift and not tls:
            names = tuple(f"{service}.{ref.namespace}.svc{end}" for end in ("", ".cluster.local"))
            found = service_ca(ref._replace(name=f"{service}-tls"), store)._replace(names=names)
        for title in titles:
            if found and not tls["disable"].value:
                yield Endpoint(store, title, 443, "TLS", found, f"feast-{store.name}-{title}")
            else:
                yield Endpoint(store, title, 80, "plaintext", None, f"feast-{store.name}-{title}")


def operated_calls(store: Resource, catalog: Catalog, servers: Servers) -> Iterator[Call]:
    remote, namespace = store["spec"]["services"]["registry"]["remote"], catalog.namespace_of(store)
    target, tls = remote["feastRef"], remote["tls"]
    if not tls:
        return
    host, port = _address(remote["hostname"].text)
    if target:
        where = target["namespace"].text or namespace
        host, port = f"feast-{target['name'].text}-registry.{where}.svc", None
    ref = Ref("ConfigMap", namespace, tls["configMapRef"]["name"].text, tls["certName"].text)
    yield Call(tls, host, port, True, servers.at(host, port, namespace), catalog.read(ref))


def calls_to_operated(container: Container, servers: Servers) -> Iterator[Call]:
    """The operator makes this client's config, so its store's servers stand in for it."""
    catalog = container.catalog
    namespace = catalog.namespace_of(container.node.resource)
    for mount, volume in container.volumes():
        match = re.fullmatch("feast-(.*)-client", volume["configMap"]["name"].text)
        if not match or not catalog.find(GROUP, KIND, namespace, match[1]):
            continue
        for role in ("registry", "online", "offline"):
            host = f"feast-{match[1]}-{role}.{namespace}.svc.cluster.local"
            if server := servers.at(host, None, namespace):
                served = server.certificate
                anchors = container.read(f"/tls/{role}/{served.ref.key}") if served else None
                yield Call(mount, host, server.port, bool(served), server, anchors)


def configs_of(container: Container, others: list[Container]) -> Iterator[tuple[Node, Json]]:
    """Each Feast config that a container reads, with the field that gives it."""
    for entry in container.node["env"]:
        if entry["name"].text.endswith("FEATURE_STORE_YAML_BASE64"):
            yield entry, read_config(unbase64(entry["value"].text))
    # The container that merges Secrets into a config passes it on, and connects to nothing.
    merger = next((each for each in others if each.name == "feast-config"), None)
    mounts = [mount for mount, _ in container.volumes() if mount["name"].text == "feast-config"]
    source = merger if merger and mounts else container
    for mount, ref in source.files() if container is not merger else ():
        if ref.key == CONFIG_FILE and (holder := container.catalog.holder(ref)):
            yield (mounts or [mount])[0], read_config(holder.files().get(CONFIG_FILE, b""))


def read_config(data: bytes) -> Json:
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


def calls_from(container: Container, at: Node, config: Json, servers: Servers) -> Iterator[Call]:
    namespace = container.catalog.namespace_of(at.resource)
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
