"""Which setting decides what in each template. `ignored` holds a replacement to this."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Context = Mapping[str, Any]


class Decision(NamedTuple):
    """What one setting decides in the output of one template."""

    setting: str
    # The context's changes if the setting were another. Our output differs in what it decides.
    otherwise: Callable[[Context], Context] | None = None
    # Patterns for the fields of our output that it needs. By default, all those that differ.
    fields: tuple[str, ...] | None = None
    # False if a replacement may have a default of its own, for a config that lacks the setting.
    binds_by_default: bool = True


def _gives(setting: str, *names: str) -> Decision:
    """The setting gives these names of the context their values. `a.b` is a key of `a`."""

    def otherwise(context: Context) -> Context:
        changed = dict(context)
        for name, _, key in (each.partition(".") for each in names):
            value = changed[name]
            changed[name] = value | {key: _another(value[key])} if key else _another(value)
        return changed

    return Decision(setting, otherwise)


def _another(value: object) -> object:
    match value:
        case bool():
            return not value
        case int():
            return value + 1
        case [int(), *_]:  # with no port at all, a whole rule would go
            return [0]
        case str():
            return "another"
        case dict():
            return {key: _another(item) for key, item in value.items()}
    return None if value is None else []


def _needs(setting: str, *fields: str) -> Decision:
    """The template is there for this setting, which does not work without these fields."""
    return Decision(setting, fields=fields)


def _rules_out(setting: str, otherwise: Callable[[Context], Context]) -> Decision:
    """The setting keeps out of our output what these changes to the context would bring in."""
    return Decision(setting, otherwise, fields=())


def _if_set(decision: Decision) -> Decision:
    return decision._replace(binds_by_default=False)


_PODS = "Deployment.spec.template.spec"
_ISOLATION = ("NetworkPolicy.spec.podSelector.*", "NetworkPolicy.spec.policyTypes*")
_ANY_NAMESPACE: Context = {"operator_namespace": None, "operator_namespaces": []}
_HOST = _gives("ingressDomain", "host")
_FEAST_CONFIG = [_if_set(_gives(each, "config")) for each in ("clusterDomain", "feast.version")]

# Some values that a container needs on plain Kubernetes keep it from starting on OpenShift.
EVERYWHERE = [_if_set(_rules_out("platform", lambda _: {"openshift": False}))]
DECISIONS: dict[str, list[Decision]] = {
    "feast/authorization": [_if_set(_gives("feast.clusterRbac", "cluster_rbac"))],
    "feast/client-config": [
        _gives("feast.version", "auth"),
        _if_set(_needs("clusterDomain", "*.host", "*.path")),
    ],
    "feast/client-configmap": _FEAST_CONFIG,
    "feast/cronjob": [_if_set(_gives("images.kubectl", "images.kubectl"))],
    "feast/deployment": [
        *_FEAST_CONFIG,
        _needs("feast.renewal", f"{_PODS}.containers.*.command*"),
        _if_set(_gives("feast.renewal", "revision")),
        _if_set(_needs("images.feast", f"{_PODS}.*ontainers.*.image")),
        _if_set(_needs("feast.version", f"{_PODS}.*ontainers.*.image")),
    ],
    "feast/init-containers": [
        _if_set(_gives("images.feast", "image")),
        _if_set(_gives("feast.version", "image")),
        _if_set(_gives("images.grpcurl", "images.grpcurl")),
        _if_set(_needs("clusterDomain", "*.env.REGISTRY.value")),
    ],
    "feast/network-policy": [
        _needs("feast.networkPolicy", *_ISOLATION),
        _gives("feast.networkPolicy", "users", "own_namespace", "linked"),
        Decision("feast.networkPolicy", lambda _: {"dashboard_port": None, "router_port": None}),
        _gives("feast.peers", "peers"),
        _if_set(_gives("feast.callers", "callers")),
    ],
    "feast/pod-volumes": [_gives("issuer", "secrets")],
    "feast/reload": [_needs("feast.renewal", "command*", "env.*", "volume*.name")],
    "feast/replicas-service": [_needs("feast.renewal", "*.metadata.name", "Service.spec.*")],
    "feast/server": [
        Decision("issuer", lambda _: {"tls": None}, fields=("command*", "volumeMounts.*.name")),
        _if_set(_gives("images.feast", "image")),
        _if_set(_gives("feast.version", "image", "grpc_flag")),
    ],
    "feast/ui-route": [_HOST],
    "gateway/backend-tls-policy": [
        _needs("gateway", "*.spec.targetRefs.*", "*.spec.validation.*"),
    ],
    "ray/client-binding": [_gives("ray.tokenAuth", "role", "subjects")],
    "ray/client-policy": [
        _needs("ray.networkPolicy", *_ISOLATION),
        _gives("ray.networkPolicy", "client", "ports"),
    ],
    "ray/client-route": [_HOST],
    "ray/dashboard": [
        _HOST,
        _needs("ray.oauth", "Service.spec.ports.*.targetPort", "*Binding.roleRef.name"),
    ],
    "ray/https-service": [_needs("ray.https", "*.metadata.name", "*.selector.*", "*ort")],
    "ray/network-policies": [
        _needs("ray.networkPolicy", *_ISOLATION),
        _gives("ray.networkPolicy", "clients", "submitters", "operator_ports", "client_ports"),
        _rules_out(
            "ray.networkPolicy", lambda c: {"operator_ports": c["operator_ports"] or c["job_ports"]}
        ),
        _rules_out("ray.https", lambda c: {"client_ports": c["job_ports"] + c["driver_ports"]}),
        Decision("ray.operatorNamespace", lambda _: _ANY_NAMESPACE),
        _gives("ray.peers", "peers", "plain_peers"),
    ],
    "ray/pod-account": [_needs("ray.tokenAuth", "env.*", "volumeMounts.*.mountPath")],
    "ray/pod-client": [
        _gives("ray.https", "job_address"),
        _gives("ray.tokenAuth", "auth"),
        _gives("ray.networkPolicy", "labels"),
        _needs("ray.mtls", "env.RAY_USE_TLS.*", "env.RAY_TLS_*.name", "volumes.*.secretName"),
    ],
    "ray/pod-https": [
        _needs("ray.https", "containers.*.command*", "containers.https-proxy.name"),
        _gives("ray.https", "dashboard", "serve"),
        _if_set(Decision("ray.httpsCertificate", lambda _: {"issued": None})),
        _if_set(Decision("clusterDomain", lambda _: {"issued": None}, ("*.ISSUED_NAMES.value",))),
        _if_set(_gives("images.httpsProxy", "images.https_proxy")),
    ],
    "ray/pod-job-ca": [_needs("ray.https", "env.RAY_TLS_CA_CERT.name")],
    "ray/pod-mtls": [
        _needs("ray.mtls", "env.RAY_USE_TLS.*", "env.RAY_TLS_*.name", "*.create-cert.name"),
        _gives("ray.mtls", "dns_names", "ca.secret", "ca.revision"),
        _gives("issuer.type", "ca.cert_key", "ca.key_key", "ca.key_id_changes"),
        _if_set(
            Decision(
                "issuer.keyType",
                lambda c: {"key_algorithm": "ECDSA" if c["key_algorithm"] == "RSA" else "RSA"},
            )
        ),
        _if_set(_gives("images.createCert", "image")),
    ],
    "ray/pod-no-auth": [_needs("ray.tokenAuth", "env.*")],
    "ray/pod-oauth": [
        _needs("ray.oauth", "containers.oauth-proxy.name"),
        _gives("ray.oauth", "dashboard_port", "browser_access", "token_access"),
        _if_set(_gives("images.oauthProxy", "images.oauth_proxy")),
    ],
    "ray/pod-token": [
        _needs("ray.tokenAuth", "env.RAY_AUTH_MODE.*", "env.*.name"),
        _gives("ray.tokenAuth", "secret"),
    ],
    "ray/rbac": [
        _gives("ray.tokenAuth", "nodes", "reviewers"),
        _if_set(_gives("ray.clusterRbac", "cluster_rbac")),
    ],
    "ray/tls-route": [_HOST, _gives("gateway.parentRefs", "parent_refs")],
    "tls/ca-configmap": [_gives("issuer.type", "ca")],
    "tls/certificate": [
        _if_set(_gives("issuer.keyType", "key")),
        _if_set(_gives("issuer.duration", "duration", "renew_before")),
        _if_set(_gives("issuer.issuerRef", "issuer_ref")),
        _if_set(_gives("issuer.trustDomain", "issuer_ref")),
        _if_set(_gives("clusterDomain", "dns_names")),
        _if_set(_gives("ingressDomain", "dns_names")),
    ],
    "tls/cluster-issuer": [
        _if_set(_gives("issuer.trustDomain", "name")),
        _if_set(_gives("issuer.caNamespace", "namespace")),
    ],
    "tls/sealed-secret": [_needs("secrets", "SealedSecret.kind")],
    "tls/service-ca-configmap": [_needs("issuer.type", "*.annotations.*")],
    "trust/bundle": [_needs("trust.sources", "*.name", "*.data.*", "*.labels.*")],
    "trust/java-store": [_gives("trust.java", "name", "store")],
    "trust/pod-bundle": [
        _needs("trust.sources", "env.SSL_CERT_FILE.name", "volumeMounts.*.name"),
        _gives("trust.sources", "own", "injected"),
        _if_set(_gives("images.shell", "images.shell")),
    ],
    "trust/pod-ca": [_gives("issuer.type", "ca")],
    "trust/pod-java": [
        _needs("trust.java", "volumeMounts.*.name", "volumes.*.name"),
        *(_if_set(_gives(each, "image")) for each in ("images.shell", "images.roots")),
    ],
    "trust/pod-joined": [
        _gives("issuer.type", "parts", "variables"),
        *(_if_set(_gives(each, "image")) for each in ("images.shell", "images.roots")),
    ],
    "trust/pod-proxy": [
        _gives("proxy", "urls"),
        _gives("proxy.noProxy", "no_proxy"),
        _if_set(_gives("clusterDomain", "cluster_domain")),
    ],
    "verify/job": [_needs("verify", "Job.metadata.annotations.*", "*.env.PLAN.value")],
}
