"""Kubernetes' own types inside a FeatureStore, one level deep. The API server checks the rest."""

from render.manifests.shapes import (
    FLAG,
    INTEGER,
    MAPPING,
    MAPPINGS,
    TEXT,
    Shape,
    choice,
    list_of,
    partial,
    record,
)


def fields(shape: Shape, names: str) -> dict[str, Shape]:
    """Give one shape to several fields. `names` has spaces between them."""
    return dict.fromkeys(names.split(), shape)


ENVIRONMENT = {
    "env": list_of(record({**fields(TEXT, "name value"), "valueFrom": MAPPING}, "name")),
    "envFrom": list_of(record({"prefix": TEXT, **fields(MAPPING, "configMapRef secretRef")})),
}
CONTAINER = ENVIRONMENT | {
    "image": TEXT,
    "imagePullPolicy": choice("Always IfNotPresent Never"),
    "resources": record({**fields(MAPPING, "requests limits"), "claims": MAPPINGS}),
}
_MOUNT = {
    **fields(TEXT, "name mountPath subPath subPathExpr mountPropagation recursiveReadOnly"),
    "readOnly": FLAG,
}
MOUNTS = list_of(record(_MOUNT, "name mountPath"))
VOLUMES = list_of(partial({"name": TEXT}, "name"))
TOLERATIONS = list_of(
    record({**fields(TEXT, "key operator value effect"), "tolerationSeconds": INTEGER})
)
AFFINITY = record(fields(MAPPING, "nodeAffinity podAffinity podAntiAffinity"))
STRATEGY = record({"type": choice("Recreate RollingUpdate"), "rollingUpdate": MAPPING})
SECURITY_CONTEXT = record(
    {
        **fields(INTEGER, "runAsUser runAsGroup fsGroup"),
        **fields(TEXT, "fsGroupChangePolicy seLinuxChangePolicy supplementalGroupsPolicy"),
        **fields(MAPPING, "appArmorProfile seLinuxOptions seccompProfile windowsOptions"),
        "runAsNonRoot": FLAG,
        "supplementalGroups": list_of(INTEGER),
        "sysctls": MAPPINGS,
    }
)
