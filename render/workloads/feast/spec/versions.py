"""The Feast releases that changed something that we render or judge."""

NO_CLIENT_CERTIFICATES = (0, 43)
LAST_FLAT = (0, 45)
NESTED_LAYOUT = (0, 46)
CRON_JOB = (0, 48)
GRPC_FLAG = (0, 50)
NO_DASH_IN_PROJECT = (0, 58)
LAST_WITHOUT_POD_ANNOTATIONS = (0, 61)
APPLY_ON_INIT = POD_ANNOTATIONS = POSTGRES_REQUIRES_TLS = (0, 62)
KUBERNETES_AUTH_BY_DEFAULT = OPTIONAL_ONLINE_SERVER = (0, 66)
LAST_WITHOUT_GLIDE = (0, 66)
FIRST_UNKNOWN = (0, 67)  # whose CRD may have more than our schema


# The minor release of the operator that brought a field, or a `field=value`, by how its path ends.
SINCE = {
    43: "deploymentStrategy disableInitContainers envFrom logLevel create.accessModes "
    "file.type=file type=athena type=mssql type=trino type=elasticsearch type=hbase type=milvus "
    "type=qdrant",
    44: "services.ui",
    46: "server services.volumes",
    47: "feastProjectDir type=couchbase.offline type=couchbase.online",
    48: "cronJob",
    50: "grpc restAPI services.securityContext template=clickhouse type=clickhouse",
    52: "type=ray",
    56: "server.nodeSelector ui.nodeSelector containerConfigs.nodeSelector",
    57: "cronJob.annotations",
    58: "apiVersion=feast.dev/v1 podTemplateAnnotations server.metrics ui.metrics cache_mode "
    "cache_ttl_seconds",
    59: "onlineStore.persistence.store.type=hybrid",
    60: "batchEngine workerConfigs",
    61: "spec.replicas affinity podDisruptionBudgets scaling topologySpreadConstraints "
    "type=mongodb",
    62: "caCertConfigMap issuerUrl oidc.secretKeyName tokenEnvVar verifySSL podAnnotations "
    "runFeastApplyOnInit type=oracle",
    63: "materialization openlineage serving",
    64: "dataQualityMonitoring server.mcp resourceClaims template=milvus template=pytorch_nlp "
    "template=ray template=ray_rag",
    65: "consumer type=aerospike type=scylladb",
    66: "noAuth jwksCacheLifespanSeconds jwksRequestTimeoutSeconds packaged mlflow lineageServer "
    "retentionCheckIntervalHours retentionDays initImage onlineStore.disabled "
    "offlineStore.persistence.store.type=hybrid",
    67: "services.nodeSelector services.tolerations",
}
