"""Clients in two namespaces call real Ray as their own ServiceAccounts, with no flags.

The issuer is cert-manager, under which a job is the only way in from another namespace.
"""

import json

import certifi

from tests.ray.specs import core, env
from tests.ray.test_accounts import ADMITS, CORP, caller, cluster
from tests.samples import today
from tests.support import render
from tests.system.harness import certs
from tests.system.ray_support import (
    PATIENCE,
    deploy_ray,
    issue_certificates,
    run_client,
    with_a_worker,
)

SUBMIT = "ray job submit -- echo the job ran"
DEPLOY = 'echo "applications: []" >/tmp/app.yaml && serve deploy /tmp/app.yaml'
PLAIN = "http://demo-head-svc.ml.svc:8265"
ROOTS = "import ssl; print(len(ssl.create_default_context().get_ca_certs()))"


def sh(pod, script, **options):
    done = pod.exec("main", ["sh", "-c", script], timeout=PATIENCE, **options)
    return done.returncode, done.stdout + done.stderr


def issued_by_the_company(objects):
    """Play the ClusterIssuer: yield the Secret of each Certificate that asks it."""
    authority = certs.self_signed("corp")
    for request in objects.all("Certificate"):
        if request["spec"]["issuerRef"]["name"] == "corp":
            certificate, key = certs.signed_by(authority, *request["spec"]["dnsNames"])
            files = {"tls.crt": certificate, "tls.key": key, "ca.crt": authority[0]}
            secret = core("Secret", request["spec"]["secretName"], stringData=files)
            secret["metadata"]["namespace"] = request["metadata"]["namespace"]
            yield secret


def test_admitted_accounts_run_jobs_over_https_and_others_are_refused(node):
    accounts = [core("ServiceAccount", "trainer"), core("ServiceAccount", "worker")]
    accounts[1]["metadata"]["namespace"] = "airflow"
    clients = [
        caller(),
        caller("worker", "airflow", "dags"),
        caller(None, "airflow", "intern"),
        caller(name="both", env=env(RAY_ADDRESS="https://batch-head-svc")),
    ]
    objects = render(with_a_worker(cluster()), accounts, clients, now=today(), **ADMITS, **CORP)
    objects += [*issue_certificates(objects), *issued_by_the_company(objects)]
    running = deploy_ray(node, objects)
    near, both = node.rolled_out("notebook"), node.rolled_out("both")
    far, refused = node.rolled_out("dags", "airflow"), node.rolled_out("intern", "airflow")

    code, said = sh(far, SUBMIT)
    assert code == 0 and "the job ran\n" in said and "https://demo-api-" in said, said
    code, said = sh(refused, SUBMIT)
    assert code and "Authentication failed" in said, said
    can_i = ["kubectl", "-n", "ml", "auth", "can-i", "ray:write", "rayclusters.ray.io/demo", "--as"]
    asked = (
        node.run([*can_i, f"system:serviceaccount:airflow:{e}"]) for e in ("worker", "default")
    )
    assert [each.stdout for each in asked] == ["yes\n", "no\n"]

    code, said = sh(near, f"ray list nodes --format json --address {PLAIN}")
    assert code == 0 and {each["state"] for each in json.loads(said)} == {"ALIVE"}, said
    code, said = sh(near, DEPLOY)
    assert code == 0, said
    assert run_client(near, "ray://demo-head-svc:10001").stdout.split()[-1] == running.worker.name

    assert sh(near, f"curl -s --max-time 20 {PLAIN}/api/gcs_healthz")[0] != 0
    code, said = sh(both, "ray job list")
    assert code and "https://batch-head-svc" in said, said
    assert int(sh(near, f'python -c "{ROOTS}"')[1]) > certifi.contents().count("BEGIN") // 2
