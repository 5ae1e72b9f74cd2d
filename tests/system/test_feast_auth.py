"""Why preview and the docs say that Feast's Kubernetes auth does not keep strangers out.

If a newer Feast fails this test, it has begun to verify tokens: update what they say.
"""

import base64
import json

from tests.connections.support import resource
from tests.feast.specs import config_map, online, store
from tests.support import render, secret_file
from tests.system.feast_support import VIEW, start_servers, today
from tests.system.harness.apiserver import running_api_server
from tests.system.harness.manifests import pod
from tests.system.harness.services import Forwarder
from tests.system.harness.volumes import SERVICE_ACCOUNT_PATH

RBAC = "rbac.authorization.k8s.io"
ONLY_READERS = """
from feast.permissions.permission import Permission
from feast.permissions.policy import RoleBasedPolicy

readers = Permission("readers", policy=RoleBasedPolicy(["reader"]))
"""
READERS = resource(
    f"{RBAC}/v1",
    "RoleBinding",
    roleRef={"apiGroup": RBAC, "kind": "Role", "name": "reader"},
    subjects=[{"kind": "ServiceAccount", "name": "scorer", "namespace": "ml"}],
)


def made_up_token(account):
    parts = {"alg": "none"}, {"sub": f"system:serviceaccount:ml:{account}"}
    encoded = (base64.urlsafe_b64encode(json.dumps(each).encode()).decode() for each in parts)
    return "".join(f"{each.rstrip('=')}." for each in encoded)


def guarded_store():
    """Its project admits only readers. Its token is the real API server's, not a played one."""
    volumes = [
        {"name": "account", "secret": {"secretName": "account"}},
        {"name": "rules", "configMap": {"name": "rules"}},
    ]
    mounts = [
        {"name": "account", "mountPath": SERVICE_ACCOUNT_PATH},
        {"name": "rules", "mountPath": "/feast-data/demo/feature_repo/rules.py", "subPath": "a"},
    ]
    services = {"volumes": volumes} | online(volumeMounts=mounts)
    return store(services=services, authz={"kubernetes": {}}), config_map("rules", a=ONLY_READERS)


def start_store(cluster, objects, api, ca):
    token = api.kubectl("create", "token", "-n", "ml", "feast-demo").stdout.strip()
    files = {"token": token, "ca.crt": ca, "namespace": "ml"}
    cluster.add([resource("v1", "Secret", "account", stringData=files)])
    start_servers(cluster, objects)


def test_a_token_that_the_api_server_refuses_reads_features(cluster, tmp_path):
    objects, fabric = render(*guarded_store(), now=today()), cluster.network.fabric
    with fabric.entered(), running_api_server(tmp_path, [cluster.api_address]) as api:
        Forwarder(fabric).update({(cluster.api_address, 443): ("127.0.0.1", api.port)})
        rights = [e for e in objects if e["kind"] == "ServiceAccount" or RBAC in e["apiVersion"]]
        assert api.apply([*rights, READERS], dry_run=False) == []
        start_store(cluster, objects, api, (tmp_path / "tls.crt").read_text())
        stranger = cluster.start(pod("stranger", namespace="elsewhere"))
        ca = secret_file(objects.one("Secret", "feast-demo-online-tls"), "ca.crt")
        stranger.exec("main", ["tee", "/tmp/ca.crt"], stdin=ca, check=True)

        def status(token):
            query = {"features": [f"{VIEW}:conv_rate"], "entities": {"driver_id": [1001]}}
            command = ["curl", "-so", "/dev/null", "-w", "%{http_code}", "--cacert", "/tmp/ca.crt"]
            command += ["--connect-timeout", "10"]
            command += ["-H", f"Authorization: Bearer {token}"] if token else []
            url = "https://feast-demo-online.ml.svc/get-online-features"
            return stranger.exec("main", [*command, "--json", json.dumps(query), url]).stdout

        token = made_up_token("scorer")
        assert "Unauthorized" in api.kubectl("auth", "whoami", f"--token={token}").stderr
        assert [status(None), status(made_up_token("other")), status(token)] == [
            "401",
            "403",
            "200",
        ]

        # What keeps that stranger out is the policy that a store gets by default.
        cluster.enforce_policies(objects)
        assert status(token) == "000"
