"""Installs cert-manager's three programs, and asks of it what cmctl would."""

from datetime import UTC, datetime

from cryptography import x509

from tests.support import secret_file
from tests.system.harness import manifests
from tests.system.harness.crds import crd

from .control_plane import hand_built
from .namespace import Namespace, is_ready

API_VERSION, NAMESPACE = "cert-manager.io/v1", "cert-manager"
WEBHOOK = "cert-manager-webhook"
WEBHOOK_CA = f"{WEBHOOK}-ca"
OWN_KINDS = [
    ("cert-manager.io", "CertificateRequest"),
    ("acme.cert-manager.io", "Order"),
    ("acme.cert-manager.io", "Challenge"),
]
# Its ACME, Vault and Venafi issuers are the parts that would dial out.
CONTROLLERS = "*,-orders,-challenges," + ",".join(
    f"-certificaterequests-issuer-{name}" for name in ("acme", "vault", "venafi")
)
# A company's settings, as the docs give them for Vault.
RSA_FOR_A_MONTH = {"keyType": "rsa", "duration": "768h"}


def install(plane, crds):
    """Returns its main controller, when the webhook admits an Issuer."""
    parts = ("controller", "cainjector", "webhook")
    controller, cainjector, webhook = (hand_built(f"cert-manager-{part}") for part in parts)
    for file in crds.glob("cert-manager.io_*.yaml"):
        plane.api.install_crds(file)
    home = Namespace(plane.node, NAMESPACE)
    # The kinds that only cert-manager writes go without a schema.
    home.apply(crd(group, kind, ["v1"], subresources={"status": {}}) for group, kind in OWN_KINDS)
    home.apply([manifests.service(WEBHOOK, 443, 6443), *_admission()])
    plane.run_controller(
        webhook,
        f"--dynamic-serving-ca-secret-namespace={NAMESPACE}",
        f"--dynamic-serving-ca-secret-name={WEBHOOK_CA}",
        f"--dynamic-serving-dns-names={WEBHOOK}.{NAMESPACE}.svc",
        namespace=NAMESPACE,
    )
    plane.run_controller(cainjector, "--leader-elect=false", namespace=NAMESPACE)
    running = plane.run_controller(
        controller,
        "--leader-elect=false",
        f"--cluster-resource-namespace={NAMESPACE}",
        f"--controllers={CONTROLLERS}",
        namespace=NAMESPACE,
    )
    probe = {"apiVersion": API_VERSION, "kind": "Issuer", "metadata": {"name": "probe"}}
    probe["spec"] = {"selfSigned": {}}
    home.until(lambda: not plane.api.apply([probe]), lambda: plane.api.apply([probe]))
    return running


def render(namespace, *inputs, issuer=None, **settings):
    """With a root CA that no other test shares."""
    issuer = {"type": "cert-manager", "trustDomain": namespace.name} | (issuer or {})
    return namespace.render(*inputs, issuer=issuer, **settings)


def certificate_in(secret, key="tls.crt"):
    return x509.load_pem_x509_certificate(secret_file(secret, key))


def extension(certificate, kind):
    found = (each.value for each in certificate.extensions if isinstance(each.value, kind))
    return next(found, None)


def issued(namespace, certificate):
    """The Certificate's Secret, once it is ready."""
    namespace.status_when(certificate, is_ready)
    metadata = certificate["metadata"] | {"name": certificate["spec"]["secretName"]}
    return namespace.api.get({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})


def renew(namespace, certificate):
    """Forces a renewal, and returns the Secret that results."""
    before = namespace.status_when(certificate, is_ready)
    issuing = {
        "type": "Issuing",
        "status": "True",
        "reason": "ManuallyTriggered",
        "lastTransitionTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }
    namespace.api.patch_status(certificate, {"conditions": [*before["conditions"], issuing]})
    namespace.status_when(certificate, lambda now: now["revision"] > before["revision"])
    return issued(namespace, certificate)


def _admission():
    injection = {"cert-manager.io/inject-ca-from-secret": f"{NAMESPACE}/{WEBHOOK_CA}"}
    for kind, path, resource, operations in (
        ("Mutating", "/mutate", "certificaterequests", ["CREATE"]),
        ("Validating", "/validate", "*/*", ["CREATE", "UPDATE"]),
    ):
        rule = {"apiGroups": ["cert-manager.io"], "apiVersions": ["v1"], "resources": [resource]}
        webhook = {
            "name": "webhook.cert-manager.io",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "rules": [rule | {"operations": operations}],
            "clientConfig": {"service": {"name": WEBHOOK, "namespace": NAMESPACE, "path": path}},
        }
        yield {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": f"{kind}WebhookConfiguration",
            "metadata": {"name": WEBHOOK, "annotations": injection},
            "webhooks": [webhook],
        }
