"""Why preview and the docs say that Feast's Kubernetes auth does not keep strangers out.

If a newer Feast fails this test, it has begun to verify tokens: update what they say.
"""

import base64
import json

from tests.connections.support import resource
from tests.feast.specs import config_map, online, store
from tests.support import render, secret_file
from tests.system.feast_support import VIEW, deploy_servers, today
from tests.system.harness.manifests import pod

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
    """Return a store whose project admits only readers, and the ConfigMap with that rule."""
    volume = {"name": "rules", "configMap": {"name": "rules"}}
    mount = {"name": "rules", "mountPath": "/feast-data/demo/feature_repo/rules.py", "subPath": "a"}
    services = {"volumes": [volume]} | online(volumeMounts=[mount])
    return store(services=services, authz={"kubernetes": {}}), config_map("rules", a=ONLY_READERS)


def test_a_token_that_the_api_server_refuses_reads_features(node):
    objects = render(*guarded_store(), now=today())
    node.apply([READERS])
    deploy_servers(node, objects)
    stranger = node.start(pod("stranger", namespace="elsewhere")).wait_ready()
    ca = secret_file(objects.one("Secret", "feast-demo-online-tls"), "ca.crt")
    stranger.exec("main", ["tee", "/tmp/ca.crt"], stdin=ca, check=True)

    def status(token):
        query = {"features": [f"{VIEW}:conv_rate"], "entities": {"driver_id": [1001]}}
        command = ["curl", "-so", "/dev/null", "-w", "%{http_code}", "--cacert", "/tmp/ca.crt"]
        command += ["-H", f"Authorization: Bearer {token}"] if token else []
        url = "https://feast-demo-online.ml.svc/get-online-features"
        return stranger.exec("main", [*command, "--json", json.dumps(query), url]).stdout

    token = made_up_token("scorer")
    assert "Unauthorized" in node.api.kubectl("auth", "whoami", f"--token={token}").stderr
    with node.network_plugin(None):
        node.until(lambda: status(None) == "401", "the Service does not answer")
        assert [status(made_up_token("other")), status(token)] == ["403", "200"]

    # What keeps that stranger out is the policy that a store gets by default.
    assert status(token) == "000"
