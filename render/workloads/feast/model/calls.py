"""The calls that each feature_store.yaml makes, and the servers that read one."""

from collections.abc import Iterator, Sequence

from render import annotations
from render.connections.called import how_to_call
from render.connections.callers import ClientCAs
from render.connections.catalog import Catalog, Container, Relation
from render.connections.joined import joined_parts
from render.connections.model import Call, CommonRole, Endpoint, Login, Security, Via
from render.connections.servers import Servers
from render.manifests.resource import Json, Node, unbase64
from render.workloads.feast.model import logins, operated
from render.workloads.feast.spec.config import names_other_config, read_config, remote_stores
from render.workloads.feast.spec.names import (
    CONFIG_FILE,
    CONTAINER_PORTS,
    GROUP,
    KIND,
    SERVERS_THAT_RUN_CODE,
)

_MERGER = "feast-config"


def describe(endpoint: Endpoint, container: Container) -> Endpoint:
    """Describe a standalone store's server. Its flags show its TLS, and its config the login."""
    config = next((config for _, config in configs_of(container)), {})
    found = endpoint._replace(is_guess=endpoint.security == Security.UNKNOWN)
    # One container may serve the registry's gRPC and its REST API.
    roles = (role for role, ports in CONTAINER_PORTS.items() if endpoint.target_port in ports)
    if (role := next(roles, container.name)) in CONTAINER_PORTS and found.role is CommonRole.OTHER:
        found = found._replace(role=logins.FeastRole(role))
    login = logins.of_config(config)
    if login == Login.OIDC and _may_ignore_our_config(container):
        login = Login.UNKNOWN
    return logins.with_login(found, login)


def _may_ignore_our_config(container: Container) -> bool:
    if not annotations.is_ours(container.node.resource):
        return False
    if container.value_of("FEAST_FS_YAML_FILE_PATH") == f"/feast-config/{CONFIG_FILE}":
        return False
    # With neither that variable nor an init container, the image's config is read.
    is_prepared = container.pod_spec["initContainers"]
    return not is_prepared or names_other_config(container.node, container.index)


def calls(catalog: Catalog, servers: Servers) -> Iterator[Call]:
    """Yield the calls that a kept FeatureStore, or any Feast config, makes."""
    yield from operated.calls(catalog, servers)
    mounted, has_operated_stores = set(), bool(catalog.index.of_kind(GROUP, KIND))
    for container in (*catalog.containers, *servers.unlisted_containers):
        for at, config in configs_of(container):
            for call, path in _calls_in(config, at, servers):
                # With no `cert`, a client that speaks TLS trusts what its image does.
                anchors = container.read(path) if path else None
                mounted.add((call.host, call.port, call.uses_tls))
                made = call._replace(anchors=anchors, source=container.peer)
                is_read = path and not joined_parts(container, path)
                yield made if is_read else ClientCAs(container).added_to(made)
        if has_operated_stores:
            yield from operated.client_calls(container, servers)
    for holder in catalog.index.of_kind("", "ConfigMap"):
        for key, at in holder["data"].entries():
            is_config = key.endswith(CONFIG_FILE)
            config = read_config(at.text.encode()) if is_config else {}
            for call, _ in _calls_in(config, at, servers):
                if (call.host, call.port, call.uses_tls) not in mounted:
                    yield call._replace(via=Via.UNMOUNTED)


def advice(call: Call, catalog: Catalog) -> str:
    """Say how a caller gets past a store's policy, or gets a config that fits it."""
    if call.lacks:
        return "Set `auth` in its feature_store.yaml to the type that the store has."
    if call.is_public or call.via == Via.SCRAPE:
        return "List the pods or addresses that it calls from in feast.peers."
    if call.client.annotation(annotations.FEAST_CLIENT):
        return "List its namespace in feast.peers, in the store's app."
    server = call.server
    is_apart = server and catalog.relation(call.client, server.workload) is not Relation.SAME_APP
    where = ", in the store's app" if is_apart else ""
    if not server or server.role.value not in CONTAINER_PORTS or call.client.is_a(GROUP, KIND):
        return f"List it in feast.peers{where}."  # the operator's pods take no label
    role, namespace_of = server.role.value, catalog.index.namespace_of
    # The policy admits our labels from its own namespace, and from those of its own app's callers.
    is_far = is_apart and namespace_of(call.client) != namespace_of(server.workload)
    if role in SERVERS_THAT_RUN_CODE and server.login != Login.OIDC:
        reason = f"The registry runs code and has no login, so {annotations.CALLS} is not enough"
        annotate = "" if is_far else f"annotate it {annotations.FEAST_CLIENT}, or "
        return f"{reason}: {annotate}list it in feast.peers{where}."
    admit = f"its namespace in feast.callers.{role}, in the store's app"
    if not (annotate := how_to_call(call)):
        return f"List {admit}."
    if is_far:
        return f"{annotate}, and list {admit}."
    return f"{annotate}, or list it in feast.peers{where}."


def configs_of(container: Container) -> Iterator[tuple[Node, Json]]:
    """Yield each Feast config that a container reads, with the field that gives it."""
    return ((at, read_config(data)) for at, data in _config_files(container))


def _config_files(container: Container) -> Sequence[tuple[Node, bytes]]:
    found = [
        (each.at, unbase64(each.value or ""))
        for name, each in container.variables.items()
        if name.endswith("FEATURE_STORE_YAML_BASE64")
    ]
    if container.name == _MERGER:  # it passes the config on, and connects to nothing
        return found
    mounts = [mount for mount, _ in container.mounts if mount.name == "feast-config"]
    merger = merger_beside(container) if mounts else None
    for mount, ref in (merger or container).files():
        if ref.key == CONFIG_FILE and (holder := container.catalog.holder(ref)):
            found.append(((mounts or [mount])[0], holder.file(CONFIG_FILE)))
    return found


def is_merger(container: Container) -> bool:
    """Say whether this is our container that merges Secrets into the config."""
    return container.name == _MERGER and annotations.is_ours(container.node.resource)


def merger_beside(container: Container) -> Container | None:
    """Return the container in the same pod that merges Secrets into the config, if any."""
    others = container.catalog.containers_of(container.template)
    return next((each for each in others if each.name == _MERGER), None)


def _calls_in(config: Json, at: Node, servers: Servers) -> Iterator[tuple[Call, str]]:
    """Yield a config's calls, each with the path of its CA."""
    namespace = servers.catalog.index.namespace_of(at.resource)
    for section, host, port, path in remote_stores(config):
        store = config[section]
        scheme = str(store.get("scheme") or store.get("path"))
        uses_tls = bool(path or store.get("is_tls") or scheme.startswith("https"))
        if section == "online_store" and scheme.startswith(("http://", "https://")):
            uses_tls = scheme.startswith("https")  # whatever `cert` says
            port = port or (443 if uses_tls else 80)
        call = Call(at, host, port, uses_tls, servers.at(host, port, namespace))
        yield logins.with_client_login(call, logins.of_config(config)), path
