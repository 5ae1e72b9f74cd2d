"""The FeatureStore CRD's fields and rules, for each layout. A test holds this against the CRD."""

import posixpath

from render.manifests.resource import Node
from render.manifests.shapes import (
    FLAG,
    INTEGER,
    KEY,
    LABEL,
    MAPPING,
    MAPPINGS,
    NAME,
    TEXT,
    TEXT_MAP,
    TEXTS,
    Rule,
    Shape,
    at_least,
    choice,
    either,
    list_of,
    map_of,
    matching,
    record,
)
from render.workloads.feast.spec import pod_schema
from render.workloads.feast.spec.pod_schema import fields

_OBJECT_STORES = ("s3://", "gs://")
_POSITIVE, _NATURAL = at_least(1), at_least(0)
_REF = record({"name": NAME}, "name")
_OPTIONAL_KEY = KEY._replace(pattern=f"|{KEY.pattern}")
_OPTIONAL_LABEL = LABEL._replace(pattern=f"|{LABEL.pattern}")


def _tls_has_secret(tls: Node) -> str | None:
    only_verifies = tls["verifyClient"] and not tls["secretKeyNames"]
    if tls["disable"].value or tls["secretRef"] or only_verifies:
        return None
    return "needs secretRef, or disable: true; leave tls out to use the issuer"


def _file_path(*object_stores: str) -> Rule:
    def rule(file: Node) -> str | None:
        path = file["path"].text
        if path.startswith(_OBJECT_STORES) and (file["pvc"] or not object_stores):
            return "path can't be in an object store here"
        if file["pvc"] and path.startswith("/"):
            return "path must be relative to the PVC's mountPath"
        if file["path"] and not file["pvc"] and not path.startswith(("/", *object_stores)):
            return "path must be absolute when there is no pvc"
        if file["s3_additional_kwargs"] and file["path"] and not path.startswith("s3://"):
            return "s3_additional_kwargs needs a path that starts with s3://"
        return None

    return rule


def _registry_serves(server: Node) -> str | None:
    if server["grpc"].value is False and not server["restAPI"].value:
        return "needs grpc or restAPI to be true"
    if server["mcp"]["enabled"].value and not server["restAPI"].value:
        return "mcp needs restAPI: true"
    return None


def _is_canonical(path: Node) -> str | None:
    clean = path.text == posixpath.normpath(path.text) and path.text[:2] not in ("/", "//")
    return None if clean and path.text[:1] == "/" else "must be a clean absolute path other than /"


def _can_scale(spec: Node) -> str | None:
    services, replicas = spec["services"], spec["replicas"].value or 1
    autoscaling, registry = services["scaling"]["autoscaling"], services["registry"]
    if replicas > 1 and autoscaling:
        return "replicas above 1 and services.scaling.autoscaling exclude each other"
    if replicas == 1 and not autoscaling:
        return None
    persistence = registry["local"]["persistence"]
    in_bucket = persistence["file"]["path"].text.startswith(_OBJECT_STORES)
    offline = services["offlineStore"]
    if not services["onlineStore"]["persistence"]["store"]:
        return "scaling needs services.onlineStore.persistence.store"
    if offline and not offline["persistence"]["store"]:
        return "scaling needs services.offlineStore.persistence.store"
    if not (registry["remote"] or persistence["store"] or in_bucket):
        return "scaling needs a registry that is remote, in a database, or in S3 or GCS"
    return None


def _is_a_range(scaling: Node) -> str | None:
    is_empty = (scaling["minReplicas"].value or 1) > scaling["maxReplicas"].value
    return "minReplicas must not exceed maxReplicas" if is_empty else None


def _no_reserved_keys(mlflow: Node) -> str | None:
    reserved = (
        "enabled tracking_uri ui_url tracking_auth auto_log auto_log_entity_df "
        "entity_df_max_rows log_operations ops_experiment_suffix"
    )
    clashes = sorted(mlflow["extraConfig"].mapping.keys() & reserved.split())
    return f"extraConfig can't set {clashes[0]}, which has its own field" if clashes else None


_TLS = {
    **fields(FLAG, "disable verifyClient"),
    "secretRef": _REF,
    "secretKeyNames": record(fields(_OPTIONAL_KEY, "tlsCrt tlsKey")),
}
_FLAT_SERVER = pod_schema.CONTAINER | {
    "logLevel": choice("debug info warning error critical"),
    "tls": record(_TLS).checked(_tls_has_secret),
}
_WORKERS = {
    "workers": at_least(-1),
    **fields(_POSITIVE, "workerConnections keepAliveTimeout"),
    **fields(_NATURAL, "maxRequests maxRequestsJitter registryTTLSeconds"),
}
_SERVER = _FLAT_SERVER | {
    "nodeSelector": TEXT_MAP,
    "metrics": FLAG,
    "volumeMounts": pod_schema.MOUNTS,
    "workerConfigs": record(_WORKERS),
}
_MCP = record(
    {"enabled": FLAG, "transport": choice("sse http"), **fields(TEXT, "serverName serverVersion")},
    "enabled",
)

_PVC = record(
    {
        "ref": _REF,
        "create": record(
            {
                "accessModes": TEXTS,
                "storageClassName": TEXT,
                "resources": record(fields(MAPPING, "requests limits")),
            }
        ),
        "mountPath": matching("/[^:]*", "an absolute path with no colon"),
    },
    "mountPath",
    one_of="ref create",
)


def _persistence(file: Shape, types: str) -> Shape:
    store = {"type": choice(types), "secretRef": _REF, "secretKeyName": _OPTIONAL_KEY}
    return record({"file": file, "store": record(store, "type secretRef")}, one_of="file store")


_OFFLINE_FILE = record({"type": choice("file dask duckdb"), "pvc": _PVC})
_OFFLINE_TYPES = (
    "snowflake.offline bigquery redshift spark postgres trino athena mssql couchbase.offline "
    "clickhouse ray hybrid"
)
_OFFLINE = _persistence(_OFFLINE_FILE, _OFFLINE_TYPES)
_V1_OFFLINE = _persistence(_OFFLINE_FILE, f"{_OFFLINE_TYPES} oracle")
_ONLINE = _persistence(
    record({"path": TEXT, "pvc": _PVC}).checked(_file_path()),
    "snowflake.online redis datastore dynamodb bigtable postgres cassandra mysql hazelcast "
    "singlestore hbase elasticsearch qdrant couchbase.online milvus hybrid mongodb aerospike "
    "scylladb",
)
_REGISTRY_FILE = {
    "path": TEXT,
    "pvc": _PVC,
    "s3_additional_kwargs": TEXT_MAP,
    "cache_ttl_seconds": _NATURAL,
    "cache_mode": choice("none sync thread"),
}
_REGISTRY = _persistence(
    record(_REGISTRY_FILE).checked(_file_path(*_OBJECT_STORES)), "sql snowflake.registry"
)
_REMOTE = record(
    {
        "hostname": matching(
            r"(\[[\w:.]+\]|[\w.-]+)(:[0-9]{1,5})?", "a host and port, with no scheme"
        ),
        "feastRef": record({"name": LABEL, "namespace": _OPTIONAL_LABEL}, "name"),
        "tls": record({"configMapRef": _REF, "certName": KEY}, "configMapRef certName"),
    },
    one_of="hostname feastRef",
)
_SERVING = {
    "mcp": _MCP,
    "metrics": record({"enabled": FLAG, "categories": map_of(FLAG)}, "enabled"),
    "offlinePushBatching": record(
        {"enabled": FLAG, **fields(_POSITIVE, "batchSize batchIntervalSeconds")}, "enabled"
    ),
}
_AUTOSCALING = {
    **fields(_POSITIVE, "minReplicas maxReplicas"),
    "metrics": MAPPINGS,
    "behavior": MAPPING,
}
_GIT = {
    "url": TEXT,
    "ref": matching("(?!-).*", "a branch, tag or commit"),
    "featureRepoPath": matching("(?!/).*", "a relative path"),
    "configs": TEXT_MAP,
    **pod_schema.ENVIRONMENT,
}
_INIT_TEMPLATES = (
    "local gcp aws snowflake spark postgres hbase cassandra hazelcast couchbase clickhouse "
    "milvus ray ray_rag pytorch_nlp"
)
_PROJECT_DIR = {
    "git": record(_GIT, "url"),
    "init": record({"minimal": FLAG, "template": choice(_INIT_TEMPLATES)}),
    "packaged": record(
        {"image": TEXT, "featureRepoPath": TEXT.checked(_is_canonical)}, "featureRepoPath"
    ),
}
_JOB = {
    **fields(INTEGER, "activeDeadlineSeconds backoffLimit backoffLimitPerIndex completions"),
    **fields(INTEGER, "maxFailedIndexes parallelism ttlSecondsAfterFinished"),
    **fields(TEXT, "completionMode podReplacementPolicy"),
    "podFailurePolicy": MAPPING,
    "podTemplateAnnotations": TEXT_MAP,
    "suspend": FLAG,
}
_CRON_JOB = {
    **fields(TEXT, "schedule timeZone concurrencyPolicy"),
    **fields(INTEGER, "startingDeadlineSeconds successfulJobsHistoryLimit failedJobsHistoryLimit"),
    "annotations": TEXT_MAP,
    "suspend": FLAG,
    "containerConfigs": record(
        pod_schema.CONTAINER | {"commands": TEXTS, "nodeSelector": TEXT_MAP}
    ),
    "jobSpec": record(_JOB),
}
_OIDC = {
    "secretRef": _REF,
    "secretKeyName": _OPTIONAL_KEY,
    "issuerUrl": matching(r"https://\S+", "an https:// URL"),
    "caCertConfigMap": record({"name": NAME, "key": _OPTIONAL_KEY}, "name"),
    **fields(_POSITIVE, "jwksCacheLifespanSeconds jwksRequestTimeoutSeconds"),
    "tokenEnvVar": TEXT,
    "verifySSL": FLAG,
}
_CONSUMER = {
    "enabled": FLAG,
    "storeType": choice("sql"),
    **fields(_REF, "apiKeySecretRef connectionStringSecretRef"),
    "namespaceMapping": TEXT_MAP,
    "retentionDays": _NATURAL,
    "retentionCheckIntervalHours": _POSITIVE,
    "lineageServer": record({"replicas": _POSITIVE, "server": record(_SERVER)}),
}
_OPENLINEAGE = {
    "enabled": FLAG,
    "transportType": choice("http console file kafka"),
    **fields(TEXT, "transportUrl transportEndpoint"),
    "apiKeySecretRef": _REF,
    "extraConfig": TEXT_MAP,
    "consumer": record(_CONSUMER, "enabled"),
}
_MLFLOW = {
    **fields(FLAG, "enabled autoLog autoLogEntityDf logOperations"),
    **fields(TEXT, "trackingUri uiUrl trackingAuth opsExperimentSuffix"),
    "entityDfMaxRows": _POSITIVE,
    "extraConfig": TEXT_MAP,
}
_PROJECT = matching("[A-Za-z0-9][A-Za-z0-9_-]*", "a letter or digit, then also _ and -")
_KUBERNETES = record({"roles": list_of(matching(r"(?!\.\.?$)[^/%]+", "a Role's name"))})
_OLD_AUTHZ = {"kubernetes": _KUBERNETES, "oidc": record({"secretRef": _REF}, "secretRef")}


def _registry(local: dict[str, Shape]) -> Shape:
    kinds = {"local": record(local | {"persistence": _REGISTRY}), "remote": _REMOTE}
    return record(kinds, one_of="local remote")


def _nested(services: dict[str, Shape], online: dict[str, Shape], mcp: dict[str, Shape]) -> Shape:
    registry = record(_SERVER | fields(FLAG, "grpc restAPI") | mcp).checked(_registry_serves)
    common = {
        "offlineStore": record({"server": record(_SERVER), "persistence": _OFFLINE}),
        "onlineStore": record({"server": record(_SERVER), "persistence": _ONLINE} | online),
        "registry": _registry({"server": registry}),
        "ui": record(_SERVER),
        "deploymentStrategy": pod_schema.STRATEGY,
        "securityContext": pod_schema.SECURITY_CONTEXT,
        **fields(FLAG, "disableInitContainers runFeastApplyOnInit"),
        "volumes": pod_schema.VOLUMES,
        "nodeSelector": TEXT_MAP,
        "tolerations": pod_schema.TOLERATIONS,
    }
    return record(common | services)


_FLAT_SERVICES = {
    "offlineStore": record(_FLAT_SERVER | {"persistence": _OFFLINE}),
    "onlineStore": record(_FLAT_SERVER | {"persistence": _ONLINE}),
    "registry": _registry(_FLAT_SERVER),
    "ui": record(_FLAT_SERVER),
    "deploymentStrategy": pod_schema.STRATEGY,
    "disableInitContainers": FLAG,
}
FLAT = record(
    {
        "feastProject": _PROJECT,
        "services": record(_FLAT_SERVICES),
        "authz": record(_OLD_AUTHZ, one_of="kubernetes oidc"),
    },
    "feastProject",
)

_NESTED_FIELDS = {
    "feastProject": _PROJECT,
    "feastProjectDir": record(_PROJECT_DIR, one_of="git init packaged"),
    "services": _nested({}, {}, {}),
    "authz": record(_OLD_AUTHZ | {"noAuth": FLAG}, one_of="kubernetes oidc noAuth"),
    "cronJob": record(_CRON_JOB),
}
NESTED = record(_NESTED_FIELDS, "feastProject")

_V1_SERVICES = {
    "offlineStore": record({"server": record(_SERVER), "persistence": _V1_OFFLINE}),
    "initImage": TEXT,
    "affinity": pod_schema.AFFINITY,
    "podAnnotations": TEXT_MAP,
    **fields(MAPPINGS, "resourceClaims topologySpreadConstraints"),
    "scaling": record({"autoscaling": record(_AUTOSCALING, "maxReplicas").checked(_is_a_range)}),
    "podDisruptionBudgets": record(
        fields(either(INTEGER, TEXT), "minAvailable maxUnavailable"),
        one_of="minAvailable maxUnavailable",
    ),
}
_V1_FIELDS = {
    "services": _nested(
        _V1_SERVICES, {"disabled": FLAG, "serving": record(_SERVING)}, {"mcp": _MCP}
    ),
    "authz": record(
        {"kubernetes": _KUBERNETES, "oidc": record(_OIDC), "noAuth": FLAG},
        one_of="kubernetes oidc noAuth",
    ),
    "replicas": _POSITIVE,
    "batchEngine": record({"configMapRef": _REF, "configMapKey": _OPTIONAL_KEY}),
    "dataQualityMonitoring": record({"autoBaseline": FLAG}),
    "materialization": record({"onlineWriteBatchSize": _POSITIVE, "extraConfig": TEXT_MAP}),
    "mlflow": record(_MLFLOW, "enabled").checked(_no_reserved_keys),
    "openlineage": record(_OPENLINEAGE, "enabled"),
}
V1 = record(_NESTED_FIELDS | _V1_FIELDS, "feastProject").checked(_can_scale)
