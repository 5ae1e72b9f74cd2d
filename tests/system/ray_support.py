"""Real Ray, started from rendered objects.

objects = render(with_a_worker(ray_cluster("demo")), now=today())
ray = deploy_ray(node, objects)
assert ray.run_task() == ray.worker.name
assert run_client(some_pod, f"ray://{ray.address}:10001").returncode == 0
"""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import filterfalse

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from tests.system.harness import kuberay

IMAGE = "rayproject/ray:2.61.0"  # The version that scripts/setup installs.
PATIENCE = 240  # seconds

# Prints the host name of the worker that ran a task. Python's exit may hang on a dead channel.
TASK = """
import os, socket, sys, time
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

ray.init(sys.argv[1], log_to_driver=False)
is_worker = lambda node: node["Alive"] and "node:__internal_head__" not in node["Resources"]
while not (workers := list(filter(is_worker, ray.nodes()))):
    time.sleep(0.2)
pinned = NodeAffinitySchedulingStrategy(workers[0]["NodeID"], soft=False)
task = ray.remote(num_cpus=0, scheduling_strategy=pinned)(lambda: socket.gethostname())
print(ray.get(task.remote()), flush=True)
ray.shutdown()
os._exit(0)
"""


def ray_cluster(name="demo", *, annotations=None, head=None, worker=None, **spec):
    """A RayCluster with one worker group. `head` and `worker` add fields to their pod's spec."""

    def group(fields):
        containers = [{"name": "ray", "image": IMAGE}]
        return {"template": {"spec": {"containers": containers, **(fields or {})}}}

    return {
        "apiVersion": "ray.io/v1",
        "kind": "RayCluster",
        "metadata": {"name": name, **({"annotations": annotations} if annotations else {})},
        "spec": {
            "rayVersion": IMAGE.partition(":")[2],
            "headGroupSpec": group(head),
            "workerGroupSpecs": [{"groupName": "small", **group(worker)}],
            **spec,
        },
    }


def with_a_worker(resource):
    """Give the worker group one replica, and each group the size that an autoscaler reads."""
    spec = resource["spec"].get("rayClusterConfig", resource["spec"])
    [workers] = spec["workerGroupSpecs"]
    workers.update(replicas=1, minReplicas=1, maxReplicas=1)
    for group in (spec["headGroupSpec"], workers):
        group.setdefault("rayStartParams", {})["num-cpus"] = "1"
    return resource


@dataclass
class RunningRay:
    resource: dict
    head: object
    worker: object
    address: str  # The head Service's full name.

    def run_task(self):
        """The host name that a task pinned to the worker sees, with its driver in the head."""
        done = run_client(self.head, "auto")
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.splitlines()[-1]


def is_ray(item):
    return item["apiVersion"].startswith("ray.io/")


def deploy_ray(node, objects, resource=None):
    """Apply the objects to the node, and return once the head and any worker are Ready.

    If `resource` is given, it is applied in place of the Ray resources among the objects.
    """
    if resource is None:
        [resource] = filter(is_ray, objects)
    node.apply([*filterfalse(is_ray, objects), resource])
    cluster = kuberay.ray_cluster(resource)
    own = {"ray.io/cluster": cluster["metadata"]["name"]}
    head, worker = node.pod(own | {"ray.io/node-type": "head"}).wait_ready(), None
    node.until(lambda: 10001 in head.listening_ports(), "ray:// is closed")
    if cluster["spec"]["workerGroupSpecs"][0].get("replicas"):
        worker = node.pod(own | {"ray.io/node-type": "worker"}).wait_ready()
    return RunningRay(resource, head, worker, kuberay.head_address(resource))


def run_client(pod, address, *, env=None):
    """Runs a task on a worker from the pod's first container, with that container's variables.

    Returns the finished process, whose last line of output is the worker's host name.
    """
    container = pod.wait_initialized().spec["containers"][0]["name"]
    return pod.exec(container, ["python", "-c", TASK, address], env=env, timeout=PATIENCE)


def issue_certificates(objects):
    """Plays cert-manager for self-signed and CA Issuers. A ClusterIssuer gives no answer."""
    issuers = {each["metadata"]["name"]: each["spec"] for each in objects.all("Issuer")}
    issued, secrets = {}, []
    for request in sorted(objects.all("Certificate"), key=lambda each: "isCA" not in each["spec"]):
        spec = request["spec"]
        if spec["issuerRef"].get("kind") == "ClusterIssuer":
            continue
        issuer = issuers[spec["issuerRef"]["name"]]
        signer = None if "selfSigned" in issuer else issued[issuer["ca"]["secretName"]]
        certificate, key = issued[spec["secretName"]] = _issue(spec, signer)
        pem = serialization.Encoding.PEM
        key_format = serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        files = {
            "tls.crt": certificate.public_bytes(pem).decode(),
            "tls.key": key.private_bytes(pem, *key_format).decode(),
            "ca.crt": (signer[0] if signer else certificate).public_bytes(pem).decode(),
        }
        metadata = {"name": spec["secretName"], "namespace": request["metadata"]["namespace"]}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": files}
        secrets.append(secret)
    return secrets


def before_renewal(secrets):
    """The CA among `secrets` as cert-manager 1.18 made it: the same key, named by SHA-1."""
    [secret] = [s for s in secrets if s["stringData"]["tls.crt"] == s["stringData"]["ca.crt"]]
    files = secret["stringData"]
    ca = x509.load_pem_x509_certificate(files["tls.crt"].encode())
    builder = x509.CertificateBuilder(ca.issuer, ca.subject, ca.public_key(), ca.serial_number - 1)
    builder = builder.not_valid_before(ca.not_valid_before_utc)
    builder = builder.not_valid_after(ca.not_valid_after_utc)
    sha1 = x509.SubjectKeyIdentifier.from_public_key(ca.public_key())
    for each in ca.extensions:
        builder = builder.add_extension(sha1 if each.oid == sha1.oid else each.value, each.critical)
    key = serialization.load_pem_private_key(files["tls.key"].encode(), None)
    old = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
    return secret | {"stringData": files | {"tls.crt": old, "ca.crt": old}}


def _issue(spec, signer):
    if spec["privateKey"]["algorithm"] == "RSA":
        key = rsa.generate_private_key(65537, spec["privateKey"]["size"])
    else:
        key = ec.generate_private_key({256: ec.SECP256R1()}[spec["privateKey"]["size"]])
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, spec["commonName"])])
    issuer, signing_key = (signer[0].subject, signer[1]) if signer else (name, key)
    usages = spec.get("usages", ["digital signature", "key encipherment"])
    bits = ("digital signature", "", "key encipherment", "", "", "cert sign", "crl sign", "", "")
    now = datetime.now(UTC)
    builder = (
        x509.CertificateBuilder(issuer, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now)
        .not_valid_after(now + timedelta(hours=int(spec["duration"].partition("h")[0])))
        .add_extension(x509.BasicConstraints(spec.get("isCA", False), None), critical=True)
        .add_extension(x509.KeyUsage(*(bit in usages for bit in bits)), critical=True)
    )
    if spec.get("isCA"):
        builder = builder.add_extension(x509.SubjectKeyIdentifier(_key_id(key)), critical=False)
    if signer:
        signer_id = x509.AuthorityKeyIdentifier(_key_id(signing_key), None, None)
        builder = builder.add_extension(signer_id, critical=False)
    oids = x509.ExtendedKeyUsageOID
    purposes = {"client auth": oids.CLIENT_AUTH, "server auth": oids.SERVER_AUTH}
    if extended := [oid for usage, oid in purposes.items() if usage in usages]:
        builder = builder.add_extension(x509.ExtendedKeyUsage(extended), critical=False)
    return builder.sign(signing_key, hashes.SHA256()), key


def _key_id(key):
    """A cut SHA-256, as from cert-manager 1.19 on."""
    point = serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint
    return hashlib.sha256(key.public_key().public_bytes(*point)).digest()[:20]
