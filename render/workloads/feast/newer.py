"""In operator mode: fields and values that are newer than the operator, or than tls-render."""

from render import codes
from render.manifests.resource import Node
from render.manifests.shapes import Shape
from render.problems import Problems, nearest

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
_TYPO = 0.85  # how like a known name an unknown one must be


def warn_of_newer(spec: Node, shape: Shape, version: tuple[int, ...], problems: Problems) -> None:
    """Warn of each outermost field or value that the operator of this version lacks."""
    lacking = {
        f".{ending}": minor
        for minor, endings in SINCE.items()
        if (0, minor) > version
        for ending in endings.split()
    }

    def is_lacking(node: Node) -> bool:
        path = "".join(f".{step}" for step in node.path)
        for ending, minor in lacking.items():
            field, _, value = ending.partition("=")
            if path.endswith(field) and value in ("", node.text):
                message = "is newer than feast.version, so the cluster will drop or refuse it"
                remedy = f"Use the operator 0.{minor} or later, and set feast.version."
                problems.add(codes.WRONG_VERSION, node, message, remedy)
                return True
        return False

    def visit(node: Node, known: Shape) -> None:
        for key, field in (known.fields or {}).items():
            if node[key] and not is_lacking(node[key]):
                visit(node[key], field)

    is_lacking(spec.resource["apiVersion"])
    visit(spec, shape)


def admitting(shape: Shape, node: Node, problems: Problems, *, slips_too: bool = False) -> Shape:
    """The shape, widened to take what `node` has that may be newer than it. Each gets a warning.

    What looks like a slip stays an error, unless `slips_too`.
    """

    def admits(at: Node, name: str, slips: bool) -> bool:
        if slips and not slips_too:
            return False
        message = f"{name} is unknown to tls-render, and passes to the operator unchecked"
        remedy = "Check its spelling. A server that it starts gets no certificate."
        problems.add(codes.UNKNOWN_FIELD, at, message, remedy)
        return True

    def widened(shape: Shape, node: Node) -> Shape:
        if shape.choices and node.text and node.text not in shape.choices:
            if admits(node, repr(node.text), bool(nearest(node.text, shape.choices, _TYPO))):
                return shape._replace(choices=(*shape.choices, node.text))
        elif shape.each:
            each = shape.each
            for item in node:
                each = widened(each, item)
            return shape._replace(each=each)
        elif shape.fields and not shape.is_open:
            fields, one_of = dict(shape.fields), shape.one_of
            for key, child in node.entries():
                if key in shape.fields:
                    fields[key] = widened(shape.fields[key], child)
                elif admits(child, "this field", _is_slip(key, shape)):
                    fields[key] = Shape(type(child.value))
                    if one_of and child and not any(node[each] for each in one_of):
                        one_of += (key,)
            return shape._replace(fields=fields, one_of=one_of)
        return shape

    return widened(shape, node)


def _is_slip(key: str, shape: Shape) -> bool:
    """A misspelling, or a server's field where the flat layout had it."""
    fields = shape.fields or {}
    is_flat = "server" in fields and key in (fields["server"].fields or ())
    return is_flat or bool(nearest(key, fields, _TYPO))
