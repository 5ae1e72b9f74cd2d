"""The kind, and the names that the operator gives to what it makes. Standalone mode keeps them."""

from render import annotations

GROUP, KIND = "feast.dev", "FeatureStore"
NAME_LABEL, TYPE_LABEL = "feast.dev/name", "feast.dev/service-type"
STORES = ("registry", "offline", "online")
SECTIONS = {"registry": "registry", "online": "online_store", "offline": "offline_store"}
SERVERS_WITHOUT_AUTH = ("ui", "lineage")  # `authz` does not cover them
SERVERS_THAT_RUN_CODE = ("registry", "registry-rest")  # it holds pickled functions, and loads them
DATA_PATH = "/feast-data"
CONFIG_FILE = "feature_store.yaml"
ISSUED = "-issued-tls"  # ends a server's Secret where service-ca may own the one that ends in -tls
HASH_VARIABLE = "TLS_RENDER_TLS_HASH"  # restarts the pods of an operator with no podAnnotations
METRICS_PORT = 8000
# Plaintext, then TLS.
CONTAINER_PORTS = {
    "registry": (6570, 6571),
    "registry-rest": (6572, 6573),
    "online": (6566, 6567),
    "offline": (8815, 8816),
    "ui": (8888, 8443),
    "lineage": (6580, 6581),
}


def object_name(store: str, *suffixes: str) -> str:
    """Return the name of an object of a store, such as feast-example-online."""
    return "-".join(("feast", store, *suffixes))


def client_labels(namespace: str, store: str) -> dict[str, str]:
    """Return the labels by which a store's NetworkPolicy knows the pods of its clients."""
    value = f"{namespace}.{store}"
    if len(value) > 63:
        value = f"{value[:46]}-{annotations.digest(value)}"
    return {f"{annotations.FEAST_CLIENT}-of": value}


def host_of(store: str, namespace: str, role: str, cluster_domain: str) -> str:
    """Return the name by which clients call a server."""
    return f"{object_name(store, role)}.{namespace}.svc.{cluster_domain}"


def split_address(text: str) -> tuple[str, int | None]:
    """Return the host and port of a URL, or of host:port."""
    host, _, port = text.rpartition("://")[2].partition("/")[0].partition(":")
    return host, int(port) if port.isdecimal() and len(port) < 6 else None


def is_within(path: str, folder: str) -> bool:
    """Say whether the path is the folder, or is under it."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
