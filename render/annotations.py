"""The annotations and labels under tls-render.dev/: what users ask, and what we stamp."""

import hashlib

from render.identity import ResourceId
from render.manifests.resource import Resource

GROUP = "tls-render.dev"
PREFIX = f"{GROUP}/"

SKIP = PREFIX + "skip"
TRUST = PREFIX + "trust"
FEAST_CLIENT = PREFIX + "feast-client"
CALLS = PREFIX + "calls"
REGISTRY_TLS = PREFIX + "registry-tls"
RAY_CLIENT = PREFIX + "ray-client"
SERVING_CERT = PREFIX + "serving-cert"
INJECT_CA = PREFIX + "inject-ca"
WATCH_NAMESPACES = PREFIX + "watch-namespaces"
# A stored format: digests take requests in this order, and then any others by name.
_REQUESTS = [SKIP, TRUST, FEAST_CLIENT, REGISTRY_TLS]
_REQUESTS += [RAY_CLIENT, SERVING_CERT, INJECT_CA, WATCH_NAMESPACES, CALLS]
OUTERMOST = "List tls-render.yaml in the outermost overlay only, so that it renders last."

RENDERED_FOR = PREFIX + "rendered-for"  # [namespace/]name, to notice a later rename
FULFILLED = PREFIX + "fulfilled"  # a digest of the requests above, to notice a later edit
PLAN = PREFIX + "plan"  # digests of what was decided for a spec, for the same
SETTINGS = PREFIX + "settings"  # digests of the settings, to notice a render under others
OWNER = PREFIX + "owner"
SEALED = PREFIX + "sealed-hash"
VERIFY = PREFIX + "verify"  # a label of the Jobs that make trials, and of their pods

# On pod templates. Each changes when, and only when, its pods must restart.
TLS_HASH = PREFIX + "tls-hash"
TRUST_HASH = PREFIX + "trust-hash"
SERVING_HASH = PREFIX + "serving-cert-hash"
SIDECARS = PREFIX + "containers"  # the names of the containers that we put into a Ray pod

MANAGED_BY = "app.kubernetes.io/managed-by"
HELM_HOOK = "helm.sh/hook"
HELM_POLICY = "helm.sh/resource-policy"
SYNC_WAVE = "argocd.argoproj.io/sync-wave"
SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
# Client-side apply copies the object, as JSON, into an annotation of at most 256 KiB.
CLIENT_SIDE_LIMIT = 250_000


def digest(*parts: str) -> str:
    """16 hex digits that change with any part. A stored format: a change restarts every pod."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def is_request(key: str) -> bool:
    """Say whether users write this annotation. A client's annotation ends in -client."""
    return key in _REQUESTS or (key.startswith(PREFIX) and key.endswith("-client"))


def requests_digest(resource: Resource) -> str | None:
    """Digest what the user's annotations ask of us on a resource. Return None if nothing."""
    given = resource.annotations
    keys = dict.fromkeys([*_REQUESTS, *sorted(filter(is_request, given))])
    asked = [f"{key}={given[key]}" for key in keys if given.get(key) is not None]
    return digest(*asked) if asked else None


def is_rendered(resource: Resource) -> bool:
    """Say whether an earlier render made or edited a resource."""
    return resource.annotations.get(RENDERED_FOR) is not None


def is_copy(resource: Resource) -> bool:
    """Say whether a controller made a resource, and so may have copied its owner's annotations."""
    return any(each["controller"].value for each in resource["metadata"]["ownerReferences"])


def is_skipped(resource: Resource) -> bool:
    """Say whether the user has asked us to leave a resource alone."""
    return resource.annotations.get(SKIP) == "true"


def is_ours(resource: Resource) -> bool:
    """Say whether we made the object, and did not just edit it."""
    return resource.annotations.get(OWNER) is not None


def is_trial(resource: Resource) -> bool:
    """Say whether a resource is a Job or pod that tries an app's calls, and is no part of it."""
    return resource.kind in ("Job", "Pod") and VERIFY in resource.labels


def owner_of(resource: Resource) -> ResourceId | None:
    """Return the resource that we made this object for, if it is for just one."""
    return ResourceId.from_key(resource.annotation(OWNER).text)


def recorded_settings(resource: Resource) -> dict[str, str]:
    """Return the settings that a render recorded on a resource, each as a word or a digest."""
    words = (word.partition("/") for word in resource.annotation(SETTINGS).text.split())
    return {key: value for key, _, value in words}


def differing(old: dict[str, str], new: dict[str, str]) -> list[str]:
    """Name the settings in which two such records differ."""
    return [key for key in sorted(old | new) if old.get(key) != new.get(key)]


def is_our_secret(resource: Resource) -> bool:
    """Say whether a resource is a Secret that we made, and so holds a derived value."""
    return resource.is_a("", "Secret") and is_ours(resource)


def renamed_from(resource: Resource) -> str | None:
    """Return the name that a resource was rendered under, if it has another now."""
    stamp = resource.annotation(RENDERED_FOR).text
    # kustomize gives a namespace to cluster-scoped kinds that it does not know.
    current = resource.id.namespaced_name if "/" in stamp else resource.name_or_prefix
    return stamp if stamp and stamp != current else None
