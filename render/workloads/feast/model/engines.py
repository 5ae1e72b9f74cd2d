"""The calls that Feast's Ray offline store and Ray batch engine make to a Ray cluster."""

from collections.abc import Iterator, Sequence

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

_SECTIONS = ("offline_store", "batch_engine")
_CLIENT_PORT = 10001
_ADVICE = (
    "Mount what `tls-render client` exports for that cluster in Feast's pods, "
    "and set the variables of its env.sh there, the token included."
)


def calls(catalog: Catalog, servers: Servers) -> Iterator[Call]:
    """Yield one call for each resource and cluster. Feast dials only once it has work for Ray."""
    found: dict[object, Call] = {}
    for at, settings, container in _engines(catalog, servers):
        address = _address(Node(at.resource, (), settings), container)
        if address and (call := call_to(at, address, container, servers)):
            found.setdefault((at.resource, call.host), call._replace(advice=_ADVICE))
    return iter(found.values())


def _engines(catalog: Catalog, servers: Servers) -> Iterator[tuple[Node, Json, Container]]:
    """Yield the settings of each Ray store or engine, with a field that stands for them."""
    for container in (*catalog.containers, *servers.unlisted_containers):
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
        containers: Sequence[Container] = list(operated.containers_of(spec, catalog))
        yield from ((at, each, c) for at, each in given if _is_ray(each) for c in containers)


def _read(ref: Ref | None, catalog: Catalog) -> Json:
    holder = catalog.holder(ref) if ref else None
    return read_config(holder.file(ref.key)) if ref and holder else {}


def _is_ray(settings: Json) -> bool:
    return settings.get("type") in ("ray", "ray.engine")


def _address(settings: Node, container: Container) -> Address | None:
    """Return where Feast finds Ray. A cluster's name beats an address, and a variable a setting."""
    kuberay = settings["kuberay_conf"]
    if name := container.value_of("FEAST_RAY_CLUSTER_NAME") or kuberay["cluster_name"].text:
        namespace = container.value_of("FEAST_RAY_NAMESPACE") or kuberay["namespace"].text
        host = f"{name}-head-svc.{namespace or 'default'}.svc"
        # CodeFlare's SDK reads the cluster's CA from its Secret, and signs its own certificate.
        return Address(host, _CLIENT_PORT, "grpcs", is_guess=True)
    found = parse_address(settings["ray_address"].text)
    return found._replace(purpose="RAY_ADDRESS", is_guess=True) if found else None
