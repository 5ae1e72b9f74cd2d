"""A small operator: a Deployment, its Service, and the objects that make the API server call it."""

import base64

from cryptography import x509

from tests.system.harness import manifests
from tests.trust.support import template_of, workload

SERVING, INJECT = "tls-render.dev/serving-cert", "tls-render.dev/inject-ca"
HASH = "tls-render.dev/serving-cert-hash"
SERVICE_CA = "service.beta.openshift.io/serving-cert-secret-name"
SERVICE_CA_INJECT = "service.beta.openshift.io/inject-cabundle"
INJECT_FROM = "cert-manager.io/inject-ca-from"
WEBHOOK = "ValidatingWebhookConfiguration"
CALLERS = (WEBHOOK, "MutatingWebhookConfiguration", "CustomResourceDefinition", "APIService")
ISSUERS = {name: {"issuer": {"type": name}} for name in ("local", "openshift", "cert-manager")}


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def service(name="hooks", annotations=None, **spec):
    made = manifests.service(name, 443, **{"selector": {"app": "hooks"}} | spec)
    made["metadata"]["annotations"] = {SERVING: "hooks-tls"} if annotations is None else annotations
    return made


def server(name="hooks", kind="Deployment", *, secret="hooks-tls", annotations=None, **fields):
    source = {"secretName": secret} if isinstance(secret, str) else secret
    return workload(
        kind,
        name,
        annotations=annotations or {},
        spec={"volumes": [{"name": "tls", "secret": source}]},
        volumeMounts=[{"name": "tls", "mountPath": "/tls"}],
        **fields,
    )


def own_secret(name="hooks-tls", **files):
    data = {key.replace("_", "."): text for key, text in files.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}


def calling(name="hooks", namespace="ml", **fields):
    return {"service": {"name": name, "namespace": namespace}, **fields}


def caller(*configs, kind=WEBHOOK, annotations=None):
    """It has one webhook for each client config, and those look at new ConfigMaps."""
    configs = configs or [calling()]
    metadata = {"annotations": {INJECT: "true"} if annotations is None else annotations}
    if kind == "APIService":
        name, group, body = "v1.metrics.example.com", "apiregistration", _api_service(*configs)
    elif kind == "CustomResourceDefinition":
        name, group, body = "things.example.com", "apiextensions", _converting_crd(*configs)
    else:
        webhooks = [_webhook(number, config) for number, config in enumerate(configs)]
        name, group, body = "hooks", "admissionregistration", {"webhooks": webhooks}
    head = {"apiVersion": f"{group}.k8s.io/v1", "kind": kind}
    return head | {"metadata": metadata | {"name": name}} | body


def _webhook(number, config):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    return {
        "name": f"hook{number}.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "objectSelector": {"matchLabels": {"checked": "yes"}},
        "rules": [rule | {"operations": ["CREATE"]}],
        "clientConfig": config,
    }


def _api_service(config):
    priorities = {"groupPriorityMinimum": 100, "versionPriority": 10}
    return {"spec": {"group": "metrics.example.com", "version": "v1", **priorities, **config}}


def _converting_crd(config):
    schema = {"openAPIV3Schema": {"type": "object"}}
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": config}
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Thing", "plural": "things"},
        "versions": [
            {"name": name, "served": True, "storage": name == "v1", "schema": schema}
            for name in ("v1", "v2")
        ],
        "conversion": {"strategy": "Webhook", "webhook": webhook},
    }
    return {"spec": spec}


def config_of(item):
    if "webhooks" in item:
        return item["webhooks"][0]["clientConfig"]
    spec = item["spec"]
    return spec["conversion"]["webhook"]["clientConfig"] if "conversion" in spec else spec


def cert_manager(kind, name, *, annotations=None, **spec):
    metadata = {"name": name, "annotations": annotations or {}}
    return {"apiVersion": "cert-manager.io/v1", "kind": kind, "metadata": metadata, "spec": spec}


def certificate(name="hooks", issuer="self", **spec):
    defaults = {"secretName": f"{name}-tls", "dnsNames": ["hooks.ml.svc"]}
    return cert_manager("Certificate", name, **defaults | {"issuerRef": {"name": issuer}} | spec)


def parsed(data):
    """The first certificate in base64 of PEM."""
    return x509.load_pem_x509_certificate(base64.b64decode(data))


def leaf_of(objects, name="hooks-tls"):
    return parsed(objects.one("Secret", name)["data"]["tls.crt"])


def names_in(leaf):
    names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    return {str(name.value) for name in names}


def trusts_our_leaf(objects, kind=WEBHOOK):
    anchor = parsed(config_of(objects.one(kind))["caBundle"])
    return leaf_of(objects).verify_directly_issued_by(anchor) is None  # or it raises


def annotations_of(item):
    return item["metadata"].get("annotations", {})


def hash_of(objects, name="hooks"):
    return annotations_of(template_of(objects.one("Deployment", name))).get(HASH)
