"""Real servers and clients use the real cert-manager's certificates, also across a renewal."""

import pytest
from cryptography import x509

from tests.ray.specs import client
from tests.system.feast_support import (
    EVERYTHING,
    client_pod,
    demo_store,
    materialize,
    read_features,
)
from tests.system.harness import manifests
from tests.system.harness.webhook import REFUSAL
from tests.system.test_feast import assert_untrusted
from tests.system.test_feast_reload import served
from tests.webhooks.support import (
    WEBHOOK,
    caller,
    calling,
    cert_manager,
    config_of,
    service,
)

from .cert_manager import (
    NAMESPACE,
    RSA_FOR_A_MONTH,
    certificate_in,
    extension,
    issued,
    render,
    renew,
)
from .ray_specs import HEAD, WORKER, handshake, small_ray, task_host

pytestmark = pytest.mark.usefixtures("with_cert_manager", "no_policies")

STORE = {"feast.dev/name": "demo"}
PORTS = {"registry": 6571, "online": 6567, "offline": 8816}


@pytest.fixture
def apply_before_1_19(namespace, with_cert_manager):
    """Applies objects. Their CAs get SHA-1 key identifiers, which a renewal then changes."""

    def apply(objects):
        with_cert_manager.restart(GODEBUG="x509sha256skid=0")
        try:
            namespace.apply(objects)
            secrets = [issued(namespace, each) for each in objects if each["kind"] == "Certificate"]
        finally:
            with_cert_manager.restart()
        for authority in (certificate_in(each, "ca.crt") for each in secrets):
            sha1 = x509.SubjectKeyIdentifier.from_public_key(authority.public_key())
            assert extension(authority, x509.SubjectKeyIdentifier) == sha1

    return apply


def renew_all(namespace, objects):
    """CAs first, so that the new leaves name the new CAs."""
    for request in sorted(objects.all("Certificate"), key=lambda each: "isCA" not in each["spec"]):
        before = certificate_in(issued(namespace, request))
        after = certificate_in(renew(namespace, request))
        assert after.serial_number != before.serial_number
        keeps_key = request["spec"]["privateKey"]["rotationPolicy"] == "Never"
        assert (after.public_key() == before.public_key()) == keeps_key


def company_issuer(namespace):
    """A ClusterIssuer that signs with an RSA intermediate. Returns the reference to it."""
    signer = f"{namespace.name}-self"
    objects = [cert_manager("ClusterIssuer", signer, selfSigned={})]
    for name in (f"{namespace.name}-root", f"{namespace.name}-intermediate"):
        spec = {"isCA": True, "commonName": name, "secretName": name}
        reference = {"kind": "ClusterIssuer", "name": signer}
        authority = cert_manager("Certificate", name, **spec, issuerRef=reference)
        authority["metadata"]["namespace"] = NAMESPACE
        objects += [authority, cert_manager("ClusterIssuer", name, ca={"secretName": name})]
        signer = name
    namespace.apply(objects)
    return {"kind": "ClusterIssuer", "name": signer}


def serves_its_secrets(plane, namespace, pod):
    def current(role):
        return certificate_in(namespace.get("v1", "Secret", f"feast-demo-{role}-tls")).serial_number

    return all(served(plane.node, pod, port) == current(role) for role, port in PORTS.items())


def keep_files(client):
    """Copy a client's CA, which the kubelet will replace. Return variables that use the copy."""
    script = 'cp -rL /tls /tmp; sed s,/tls/,/tmp/tls/, "$FEAST_FS_YAML_FILE_PATH" >/tmp/kept.yaml'
    client.exec("main", ["sh", "-ec", script], check=True)
    return {"FEAST_FS_YAML_FILE_PATH": "/tmp/kept.yaml"}


def test_feast_serves_old_and_new_clients(plane, namespace, other_namespace):
    def far_client(name):
        return client_pod(f"{namespace.name}/demo", name, namespace=other_namespace.name)

    objects = render(
        namespace, demo_store(), client_pod(), far_client("late"), feast={"renewal": "restart"}
    )
    late = objects.one("Pod", "late")
    namespace.apply(each for each in objects if each is not late)
    old_server, old_client = namespace.ready_pod(STORE), namespace.ready_pod({"app": "client"})
    materialize(old_server)
    as_it_was = keep_files(old_client)
    assert read_features(old_client, env=as_it_was) == EVERYTHING

    renew_all(namespace, objects)
    other_namespace.apply([late])
    assert read_features(other_namespace.ready_pod({"app": "late"})) == EVERYTHING

    assert not serves_its_secrets(plane, namespace, old_server)
    materialize(new_server := namespace.replace(old_server))
    assert serves_its_secrets(plane, namespace, new_server)
    assert read_features(old_client, env=as_it_was) == EVERYTHING

    foreign = {"trustDomain": other_namespace.name}
    objects = render(namespace, demo_store(), far_client("stranger"), issuer=foreign)
    other_namespace.apply(o for o in objects if o["metadata"].get("namespace") != namespace.name)
    assert_untrusted(read_features(other_namespace.ready_pod({"app": "stranger"})))


def test_a_shared_ca_from_before_1_19_needs_its_pods_to_move_together(
    plane, namespace, other_namespace, apply_before_1_19
):
    """cert-manager puts the CA's key identifier in each leaf, and no setting leaves it out."""
    far_client = client_pod(f"{namespace.name}/demo", "late", namespace=other_namespace.name)
    inputs = demo_store(), client_pod(), far_client
    objects = render(namespace, *inputs, feast={"renewal": "restart"})
    late = objects.one("Pod", "late")
    apply_before_1_19([each for each in objects if each is not late])
    materialize(server := namespace.ready_pod(STORE))
    old_client = namespace.ready_pod({"app": "client"})
    as_it_was = keep_files(old_client)
    assert read_features(old_client, env=as_it_was) == EVERYTHING

    renew_all(namespace, objects)
    other_namespace.apply([late])
    assert_untrusted(read_features(new_client := other_namespace.ready_pod({"app": "late"})))

    materialize(namespace.replace(server))
    assert read_features(new_client) == EVERYTHING
    assert_untrusted(read_features(old_client, env=as_it_was))


def test_feast_reloads_a_companys_certificates_and_keeps_its_data(plane, namespace):
    issuer = RSA_FOR_A_MONTH | {"issuerRef": company_issuer(namespace)}
    objects = render(namespace, demo_store(), client_pod(), issuer=issuer)
    namespace.apply(objects)
    materialize(server := namespace.ready_pod(STORE))

    renew_all(namespace, objects)
    namespace.until(lambda: serves_its_secrets(plane, namespace, server), server.logs)
    assert read_features(namespace.ready_pod({"app": "client"})) == EVERYTHING
    assert namespace.ready_pod(STORE).name == server.name


@pytest.mark.usefixtures("with_kuberay")
@pytest.mark.parametrize("issuer", [{}, RSA_FOR_A_MONTH], ids=["defaults", "RSA for a month"])
def test_old_and_new_ray_pods_work_together(namespace, apply_before_1_19, issuer):
    objects = render(namespace, small_ray(), client(), issuer=issuer, ray={"tokenAuth": True})
    apply_before_1_19(objects)
    old_client, old_worker = namespace.ready_pod({"app": "notebook"}), namespace.ready_pod(WORKER)
    assert task_host(namespace, old_client) == old_worker.hostname

    renew_all(namespace, objects)
    new_worker, new_client = namespace.replace(old_worker), namespace.replace(old_client)
    assert task_host(namespace, new_client) == new_worker.hostname

    # What the docs advise in order to shut out a client.
    [authority] = [each for each in objects.all("Certificate") if each["spec"].get("isCA")]
    namespace.api.delete([issued(namespace, authority)])
    namespace.until(lambda: issued(namespace, authority))
    new_worker.delete()
    head = namespace.replace(namespace.ready_pod(HEAD))
    namespace.until(lambda: 6379 in head.listening_ports(), head.logs)
    assert "certificate verify failed" in handshake(new_client, "main")


@pytest.mark.usefixtures("with_kuberay")
def test_the_sidecar_under_a_ca_from_before_1_19_needs_its_clients_renewed(
    namespace, apply_before_1_19
):
    def gets(pod, expected):
        get = ["sh", "-c", 'curl -sS -m 60 -w "%{http_code}" "$RAY_API_SERVER_ADDRESS/api/jobs/"']

        def said():
            done = pod.exec("main", get)
            return done.stdout + done.stderr

        return namespace.until(lambda: expected in said(), said)

    objects = render(namespace, small_ray(workers=0), client())
    authority, own = sorted(objects.all("Certificate"), key=lambda each: "isCA" not in each["spec"])
    apply_before_1_19(objects)
    assert gets(notebook := namespace.ready_pod({"app": "notebook"}), "401")

    renew(namespace, authority)
    namespace.replace(namespace.ready_pod(HEAD))
    assert gets(notebook := namespace.replace(notebook), "SSL certificate")

    renew(namespace, own)
    assert gets(namespace.replace(notebook), "401")


WEBHOOK_SERVER = f"""
import http.server, json, ssl

class Refuser(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        uid = review.pop("request")["uid"]
        review["response"] = dict(uid=uid, allowed=False, status=dict(message={REFUSAL!r}))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())

context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/tls/tls.crt", "/tls/tls.key")
server = http.server.ThreadingHTTPServer(("", 8443), Refuser)
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
"""


def webhook_service():
    return service(ports=[{"port": 443, "targetPort": 8443}])


def webhook_pod(secret="hooks-tls"):
    return manifests.pod(
        "hooks",
        ["python", "-c", WEBHOOK_SERVER],
        spec={"volumes": [{"name": "tls", "secret": {"secretName": secret}}]},
        volumeMounts=[{"name": "tls", "mountPath": "/tls"}],
    )


def test_the_api_server_calls_a_webhook(namespace, apply_before_1_19):
    def answers(expected):
        metadata = {"name": "probe", "namespace": namespace.name, "labels": {"checked": "yes"}}
        probe = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}]
        attempt = namespace.api.apply
        return namespace.until(lambda: expected in str(attempt(probe)), lambda: attempt(probe))

    def restart(secret):
        namespace.pod({"app": "hooks"}).delete()
        namespace.apply([webhook_pod(secret)])
        namespace.ready_pod({"app": "hooks"})

    def bundle():
        return config_of(namespace.api.get(objects.one(WEBHOOK))).get("caBundle")

    inputs = [webhook_service(), webhook_pod(), caller(calling(namespace=namespace.name))]
    objects = render(namespace, inputs)
    apply_before_1_19(objects)
    assert answers(REFUSAL)

    old_bundle = bundle()
    renew_all(namespace, objects)
    namespace.until(lambda: bundle() != old_bundle)
    assert answers(REFUSAL)
    restart("hooks-tls")
    assert answers(REFUSAL)

    foreign = namespace.render(webhook_service()).one("Secret")
    foreign["metadata"]["name"] = "foreign"
    namespace.apply([foreign])
    restart("foreign")
    assert answers("certificate signed by unknown authority")
