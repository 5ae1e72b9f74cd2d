"""The kind, and the names that the operator gives to what it makes. Standalone mode keeps them."""

GROUP, KIND = "feast.dev", "FeatureStore"
NAME_LABEL, TYPE_LABEL = "feast.dev/name", "feast.dev/service-type"
STORES = ("registry", "offline", "online")
CONFIG_FILE = "feature_store.yaml"
ISSUED = "-issued-tls"  # ends a server's Secret where service-ca may own the one that ends in -tls


def object_name(store: str, *suffixes: str) -> str:
    """As in feast-example-online."""
    return "-".join(("feast", store, *suffixes))


def host_of(store: str, namespace: str, role: str, cluster_domain: str) -> str:
    """The name by which clients call a server."""
    return f"{object_name(store, role)}.{namespace}.svc.{cluster_domain}"
