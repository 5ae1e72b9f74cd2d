"""The connection of a Ray cluster with GCS fault tolerance to its Redis."""

from collections.abc import Iterator

from render.connections.catalog import Catalog
from render.connections.databases import BY_VARIABLE, Database, Protection, Verdict
from render.workloads.ray.spec.kinds import CLUSTER_SPECS, GROUP, cluster_spec

_ADDRESS = "RAY_REDIS_ADDRESS"


def connections(catalog: Catalog) -> Iterator[Database]:
    """Yield a connection for each head that has a Redis address."""
    for resource in catalog.index.of_kind(GROUP, *CLUSTER_SPECS):
        at = cluster_spec(resource)["gcsFaultToleranceOptions"]["redisAddress"]
        address = at.text
        for head in catalog.pods_of[resource][:1] if not at else ():
            for ray in catalog.containers_of(head.template, init=False)[:1]:
                if found := ray.variables.get(_ADDRESS):
                    at, address = found.at, "$" if found.value is None else found.value
        if at:
            yield Database(at, "GCS state", "Redis", _verdict(address))


def _verdict(address: str) -> Verdict:
    if address.startswith("rediss://"):
        host = address.removeprefix("rediss://").rpartition("@")[2].partition(":")[0]
        reason = "Ray checks the server's CA, and never its name"
        return Verdict(Protection.UNVERIFIED, reason, hosts=(host,))
    if address.startswith("$") and ":" not in address:
        return BY_VARIABLE
    remedy = "Start it with rediss://, and set RAY_REDIS_CA_CERT for a private CA."
    return Verdict(Protection.PLAINTEXT, "its address asks for no TLS", remedy)
