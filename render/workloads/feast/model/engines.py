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
from render.workloads.feast.spec.config import read_config
from render.workloads.feast.spec.engines import WITHOUT_ENGINES, Engine, ray_engines

_SECTIONS = ("offline_store", "batch_engine")
_CLIENT_PORT = 10001


def calls(catalog: Catalog, servers: Servers) -> Iterator[Call]:
    """Yield one call for each resource and cluster. Feast dials only once it has work for Ray."""
    found: dict[object, Call] = {}
    for engine, container in (*_in_configs(catalog, servers), *_in_specs(catalog, servers)):
        address = _address(engine, container)
        if address and (call := call_to(engine.at, address, container, servers)):
            found.setdefault((call.client, call.host), call)
    return iter(found.values())


def _in_configs(catalog: Catalog, servers: Servers) -> Iterator[tuple[Engine, Container]]:
    """Yield each Ray store or engine in a feature_store.yaml, with the container that reads it."""
    for container in (*catalog.containers, *servers.unlisted_containers):
        if container.name in WITHOUT_ENGINES and annotations.is_ours(container.node.resource):
            continue
        for at, config in configs_of(container):
            merger = merger_beside(container)
            for name in _SECTIONS:
                section = Node(at.resource, (), config)[name]
                ref = merger.locate(f"/feast-secrets/{name}/settings.yaml").ref if merger else None
                if (engine := Engine(at, _read(ref, catalog) | section.mapping)).is_ray:
                    yield engine, container


def _in_specs(catalog: Catalog, servers: Servers) -> Iterator[tuple[Engine, Container]]:
    """Yield each Ray store or engine of a kept FeatureStore, with each of its servers."""
    by_field = {(each.node.resource, each.node.path): each for each in servers.containers}
    for spec in operated.kept_stores(catalog):
        dialling = [each for role, each in spec.servers.items() if role not in WITHOUT_ENGINES]
        for engine in ray_engines(spec, catalog.index):
            yield from ((engine, by_field[spec.resource, each.at.path]) for each in dialling)


def _read(ref: Ref | None, catalog: Catalog) -> Json:
    holder = catalog.holder(ref) if ref else None
    return read_config(holder.file(ref.key)) if ref and holder else {}


def _address(engine: Engine, container: Container) -> Address | None:
    """Return the address that an engine's settings give. RAY_ADDRESS is found as any other is."""
    namespace, name = engine.cluster(container)
    by_mode = {
        "remote": engine.address,
        "kuberay": f"ray://{name}-head-svc.{namespace}.svc:{_CLIENT_PORT}" if name else "",
    }
    found = parse_address(by_mode.get(engine.mode(container), ""))
    return found._replace(purpose="RAY_ADDRESS", is_guess=True) if found else None
