"""The calls that Feast's Ray offline store and Ray batch engine make to a Ray cluster."""

from collections.abc import Iterator

from render import annotations
from render.connections.addresses import Address, parse_address
from render.connections.callers import call_to
from render.connections.catalog import Catalog, Container
from render.connections.model import Call
from render.connections.servers import Servers
from render.manifests.containers import Ref
from render.manifests.resource import Json, Node
from render.workloads.feast.model import operated
from render.workloads.feast.model.calls import configs_of, merger_beside
from render.workloads.feast.spec.config import WITHOUT_ENGINES, read_config

_SECTIONS = ("offline_store", "batch_engine")
_CLIENT_PORT = 10001


def calls(catalog: Catalog, servers: Servers) -> Iterator[Call]:
    """Yield one call for each resource and cluster. Feast dials only once it has work for Ray."""
    found: dict[object, Call] = {}
    for at, settings, container in _engines(catalog, servers):
        address = _address(Node(at.resource, (), settings), container)
        if address and (call := call_to(at, address, container, servers)):
            found.setdefault((at.resource, call.host), call)
    return iter(found.values())


def _engines(catalog: Catalog, servers: Servers) -> Iterator[tuple[Node, Json, Container]]:
    """Yield the settings of each Ray store or engine, with a field that stands for them."""
    by_field = {(each.node.resource, each.node.path): each for each in servers.containers}
    for container in (*catalog.containers, *servers.unlisted_containers):
        if container.name in WITHOUT_ENGINES and annotations.is_ours(container.node.resource):
            continue
        for at, config in configs_of(container):
            merger = merger_beside(container)
            for name in _SECTIONS:
                section = Node(at.resource, (), config)[name]
                ref = merger.locate(f"/feast-secrets/{name}/settings.yaml").ref if merger else None
                settings = _read(ref, catalog) | section.mapping
                if _is_ray(settings):
                    yield at, settings, container
    for spec in operated.kept_stores(catalog):
        namespace, engine = catalog.index.namespace_of(spec.resource), spec["batchEngine"]
        name, key = engine["configMapRef"].name, engine["configMapKey"].text or "config"
        given = [(engine, _read(Ref("ConfigMap", namespace, name, key), catalog))]
        for each in map(spec.persistence, spec.stores):
            ref = Ref("Secret", namespace, each.database["secretRef"].name, each.secret_key)
            given.append((each.database, _read(ref, catalog) | each.database.mapping))
        dialling = (each for role, each in spec.servers.items() if role not in WITHOUT_ENGINES)
        containers = [by_field[spec.resource, each.at.path] for each in dialling]
        yield from ((at, each, c) for at, each in given if _is_ray(each) for c in containers)


def _read(ref: Ref | None, catalog: Catalog) -> Json:
    holder = catalog.holder(ref) if ref else None
    return read_config(holder.file(ref.key)) if ref and holder else {}


def _is_ray(settings: Json) -> bool:
    return settings.get("type") in ("ray", "ray.engine")


def _address(settings: Node, container: Container) -> Address | None:
    """Return where Feast finds Ray. A cluster's name beats an address, and a variable a setting."""
    kuberay, mode = settings["kuberay_conf"], container.value_of("FEAST_RAY_EXECUTION_MODE").lower()
    if mode == "local":
        return None
    name = container.value_of("FEAST_RAY_CLUSTER_NAME") or kuberay["cluster_name"].text
    if name and mode != "remote":
        namespace = container.value_of("FEAST_RAY_NAMESPACE") or kuberay["namespace"].text
        host = f"{name}-head-svc.{namespace or 'default'}.svc"
        # With no client's certificate, CodeFlare's SDK would have to read the key of the CA.
        found = parse_address(f"ray://{host}:{_CLIENT_PORT}")
    else:
        found = parse_address((settings["ray_conf"]["address"] or settings["ray_address"]).text)
    return found._replace(purpose="RAY_ADDRESS", is_guess=True) if found else None
