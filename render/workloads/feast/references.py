"""Where a FeatureStore names other objects. overlays/references/feast.yaml is made from this."""

from render.manifests.references import CLAIM, CONFIG_MAP, CONTAINER, SECRET, VOLUME, Fields, under

_SERVER = CONTAINER | {"tls/secretRef/name": SECRET}
_PERSISTENCE: Fields = {"store/secretRef/name": SECRET, "file/pvc/ref/name": CLAIM}
# The flat layout has a server's fields in the service itself.
_SERVICE = _SERVER | under("server", _SERVER) | under("persistence", _PERSISTENCE)
_SPEC = {
    **under("services/offlineStore services/onlineStore services/registry/local", _SERVICE),
    **under("services/ui openlineage/consumer/lineageServer/server", _SERVER),
    **under("services/volumes", VOLUME),
    **under("cronJob/containerConfigs feastProjectDir/git", CONTAINER),
    **under("openlineage openlineage/consumer", {"apiKeySecretRef/name": SECRET}),
    "openlineage/consumer/connectionStringSecretRef/name": SECRET,
    "authz/oidc/caCertConfigMap/name": CONFIG_MAP,
    "authz/oidc/secretRef/name": SECRET,
    "batchEngine/configMapRef/name": CONFIG_MAP,
    "services/registry/remote/tls/configMapRef/name": CONFIG_MAP,
    "services/registry/remote/feastRef": ("FeatureStore",),
}

REFERENCES: dict[str, Fields] = {  # by the kind that holds them; "" is any kind
    "FeatureStore": under("spec", _SPEC),
    "": {r"metadata/annotations/tls-render.dev\/feast-client": ("FeatureStore",)},
}
