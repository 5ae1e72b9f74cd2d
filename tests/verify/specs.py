"""Inputs for `verify`, and ways to read its Jobs."""

import json

from tests.system.harness import manifests
from tests.system.ray_support import ray_cluster

VERIFY = "tls-render.dev/verify"
# It reads its certificate once, as most servers do.
_SERVER = """
import socket, ssl
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/tls/tls.crt", "/tls/tls.key")
with context.wrap_socket(socket.create_server(("", 8443)), server_side=True) as server:
    while True:
        try:
            server.accept()[0].close()
        except OSError:
            pass
"""


def deployment(name, annotations=None, replicas=1, **fields):
    """A Deployment of `manifests.pod`, which takes the other keywords."""
    pod = manifests.pod(name, **fields)
    labels = pod["metadata"].pop("labels")
    template = {"metadata": {"labels": labels}, "spec": pod["spec"]}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": pod["metadata"] | {"annotations": annotations or {}},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
    }


def client(name="app", feast="demo", ray="demo", **fields):
    wanted = {"tls-render.dev/feast-client": feast, "tls-render.dev/ray-client": ray}
    annotations = {key: value for key, value in wanted.items() if value}
    return deployment(name, annotations, **{"image": "example.com/app:1"} | fields)


def with_rbac(namespace=None, **fields):
    """The cluster `rbac`, which takes ServiceAccounts' tokens, and its client `member`."""
    cluster = ray_cluster("rbac", authOptions={"mode": "token", "enableK8sTokenAuth": True})
    own = {"namespace": namespace, "spec": {"serviceAccountName": "member"}}
    member = client("member", feast=None, ray="ml/rbac", **own | fields)
    metadata = {"name": "member", "namespace": namespace or "ml"}
    return [cluster, member, {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}]


def web(name="web", replicas=1, **fields):
    """A small TLS server, and the Service that asks for its certificate."""
    service = manifests.service(name, 443, 8443)
    service["metadata"]["annotations"] = {"tls-render.dev/serving-cert": name}
    server = deployment(
        name,
        replicas=replicas,
        command=["python", "-IS", "-c", _SERVER],
        spec={"volumes": [{"name": "tls", "secret": {"secretName": name}}]},
        volumeMounts=[{"name": "tls", "mountPath": "/tls"}],
        readinessProbe={"tcpSocket": {"port": 8443}, "periodSeconds": 1},
        **fields,
    )
    return [service, server]


def policy(name, selector, **spec):
    spec |= {"podSelector": {"matchLabels": selector}}
    identity = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy"}
    return identity | {"metadata": {"name": name}, "spec": spec}


def hooks(objects, role=None):
    """The Jobs of `spec.verify`, or only those of the "client" or "stranger" role."""
    jobs = [each for each in objects if VERIFY in each["metadata"].get("labels", {})]
    return [each for each in jobs if role in (None, pod_of(each)["metadata"]["labels"][VERIFY])]


def pod_of(job):
    return job["spec"]["template"]


def plan_of(job):
    [variable] = pod_of(job)["spec"]["containers"][0]["env"]
    return json.loads(variable["value"])
