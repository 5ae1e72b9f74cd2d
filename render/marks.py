"""The annotations and labels under tls-render.dev/: what users ask, and what we stamp."""

import hashlib

from render.manifests.resource import Resource

GROUP = "tls-render.dev"
PREFIX = f"{GROUP}/"

SKIP = PREFIX + "skip"
TRUST = PREFIX + "trust"
FEAST_CLIENT = PREFIX + "feast-client"
REGISTRY_TLS = PREFIX + "registry-tls"
RAY_CLIENT = PREFIX + "ray-client"
SERVING_CERT = PREFIX + "serving-cert"
INJECT_CA = PREFIX + "inject-ca"
WATCH_NAMESPACES = PREFIX + "watch-namespaces"
REQUESTS = (
    *(SKIP, TRUST, FEAST_CLIENT, REGISTRY_TLS),
    *(RAY_CLIENT, SERVING_CERT, INJECT_CA, WATCH_NAMESPACES),
)

RENDERED_FOR = PREFIX + "rendered-for"  # [namespace/]name, to notice a later rename
FULFILLED = PREFIX + "fulfilled"  # a digest of the requests above, to notice a later edit
OWNER = PREFIX + "owner"
SEALED = PREFIX + "sealed-hash"

# On pod templates. Each changes when, and only when, its pods must restart.
TLS_HASH = PREFIX + "tls-hash"
TRUST_HASH = PREFIX + "trust-hash"
SERVING_HASH = PREFIX + "serving-cert-hash"
WIRING = PREFIX + "wiring"  # a digest of what we put into a Ray pod

MANAGED_BY = "app.kubernetes.io/managed-by"
SYNC_WAVE = "argocd.argoproj.io/sync-wave"
SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
# Client-side apply copies the object, as JSON, into an annotation of at most 256 KiB.
CLIENT_SIDE_LIMIT = 250_000


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def identity(resource: Resource) -> str:
    return str(resource).partition(" ")[2]


def requests_digest(resource: Resource) -> str | None:
    annotations = resource.annotations
    asked = [f"{key}={annotations[key]}" for key in REQUESTS if annotations.get(key) is not None]
    return digest(*asked) if asked else None


def is_rendered(resource: Resource) -> bool:
    return resource.annotations.get(RENDERED_FOR) is not None


def is_skipped(resource: Resource) -> bool:
    return resource.annotations.get(SKIP) == "true"


def is_ours(resource: Resource) -> bool:
    """Whether we made the object, and did not just edit it."""
    return resource.annotations.get(OWNER) is not None


def is_our_secret(resource: Resource) -> bool:
    return resource.is_a("", "Secret") and is_ours(resource)


def renamed_from(resource: Resource) -> str | None:
    stamp = resource.annotation(RENDERED_FOR).text
    # kustomize gives a namespace to cluster-scoped kinds that it does not know.
    current = identity(resource) if "/" in stamp else identity(resource).rpartition("/")[2]
    return stamp if stamp and stamp != current else None
