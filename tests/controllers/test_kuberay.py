"""The real KubeRay makes the pods of rendered resources, and real Ray runs in them."""

import json
import shlex

import pytest

from tests.ray.specs import NO_TOKEN, OPENSHIFT, client, core, ray
from tests.support import secret_file
from tests.system.ray_support import PATIENCE

from .cert_manager import render, renew
from .namespace import is_ready
from .ray_specs import HEAD, TASK, WORKER, handshake, run_task, small_ray, task_host

pytestmark = pytest.mark.usefixtures("with_kuberay")

SERVE_APP = """
import socket
from ray import serve

@serve.deployment(ray_actor_options={"num_cpus": 1})
def host(request):
    return socket.gethostname()

app = host.bind()
"""
TOKEN = {"ray": {"tokenAuth": True}}


def autoscaling(namespace):
    resource = small_ray(workers=0, enableInTreeAutoscaling=True)
    return namespace.render(resource, client(), **TOKEN)


def test_the_autoscaler_adds_a_worker_that_runs_a_task(namespace):
    namespace.apply(autoscaling(namespace))
    namespace.ready_pod(HEAD)
    assert namespace.list("v1", "Pod", WORKER) == []

    notebook = namespace.ready_pod({"app": "notebook"})
    assert task_host(namespace, notebook) == namespace.ready_pod(WORKER).hostname
    refused = run_task(notebook, RAY_AUTH_TOKEN="wrong")
    assert "AuthenticationError" in refused.stderr


def test_an_autoscaler_without_our_options_cannot_reach_its_head(namespace):
    objects = autoscaling(namespace)
    del objects.one("RayCluster")["spec"]["autoscalerOptions"]
    namespace.apply(objects)
    head = namespace.ready_pod(HEAD)
    check = ["ray", "health-check", "--address", "127.0.0.1:6379"]
    assert head.exec("ray", check, timeout=PATIENCE).returncode == 0
    assert head.exec("autoscaler", check, timeout=PATIENCE).returncode != 0


def test_the_autoscaler_keeps_its_rights_when_we_change_its_account(dry_namespace):
    def account_of_head():
        [head] = dry_namespace.until(lambda: dry_namespace.list("v1", "Pod", HEAD))
        return head["spec"]["serviceAccountName"], head

    def may_scale(account):
        user = f"system:serviceaccount:{dry_namespace.name}:{account}"
        ask = ("auth", "can-i", "patch", "rayclusters", "-n", dry_namespace.name, "--as", user)
        return dry_namespace.api.kubectl(*ask).stdout.strip() == "yes"

    given = ray(enableInTreeAutoscaling=True)
    dry_namespace.apply([given])
    before, _ = account_of_head()

    objects = dry_namespace.render(given, **OPENSHIFT)
    dry_namespace.apply(each for each in objects if each["kind"] not in ("Route", "RoleBinding"))

    def new_account():
        """KubeRay may make one more head from the spec that it had cached."""
        account, head = account_of_head()
        if account == before:
            dry_namespace.delete(head)
            return None
        return account

    after = dry_namespace.until(new_account)
    assert may_scale(before) and not may_scale(after)

    dry_namespace.apply(objects.all("RoleBinding"))
    dry_namespace.until(lambda: may_scale(after))
    theirs = dry_namespace.get("rbac.authorization.k8s.io/v1", "Role", "demo")
    assert objects.one("Role")["rules"] == theirs["rules"]


def job(**fields):
    entrypoint = shlex.join(["python", "-c", TASK, "auto"])
    return small_ray("RayJob", job={"entrypoint": entrypoint, **fields})


@pytest.mark.parametrize("settings", [NO_TOKEN, {}], ids=["no token", "token"])
def test_a_job_finishes(namespace, settings):
    objects = namespace.render(job(), **settings)
    namespace.apply(objects)
    status = namespace.status_when(objects.one("RayJob"), lambda now: "endTime" in now)
    assert (status["jobStatus"], status["jobDeploymentStatus"]) == ("SUCCEEDED", "Complete")
    submitter = namespace.pod({"job-name": "demo"})
    assert namespace.ready_pod(WORKER).hostname in submitter.logs()


def test_a_job_fails_without_our_submitter(namespace):
    objects = namespace.render(job(submitterConfig={"backoffLimit": 0}), **NO_TOKEN)
    del objects.one("RayJob")["spec"]["submitterPodTemplate"]
    namespace.apply(objects)
    status = namespace.status_when(objects.one("RayJob"), lambda now: "endTime" in now)
    assert status["reason"] == "SubmissionFailed"
    assert "no token" in namespace.pod({"job-name": "demo"}).logs()


def serving():
    """A RayService whose application says where it runs, and the ConfigMap with its code."""
    config = {"applications": [{"name": "host", "import_path": "host:app"}]}
    resource = small_ray("RayService", job={"serveConfigV2": json.dumps(config)})
    cluster = resource["spec"]["rayClusterConfig"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = group["template"]["spec"]
        pod["volumes"] = [{"name": "code", "configMap": {"name": "code"}}]
        [container] = pod["containers"]
        container["volumeMounts"] = [{"name": "code", "mountPath": "/code"}]
        container["env"] = [{"name": "PYTHONPATH", "value": "/code:/home/ray"}]
    return [resource, core("ConfigMap", "code", data={"host.py": SERVE_APP})]


def test_a_service_answers_a_request_before_and_after_a_rekey(namespace):
    def sync(**settings):
        objects = namespace.render(serving(), client("RayService/demo"), **TOKEN, **settings)
        namespace.apply(objects)
        return objects.one("RayService")

    def active_cluster(status):
        return is_ready(status) and status["activeServiceStatus"]["rayClusterName"]

    def wait_for_answer(cluster):
        worker = namespace.ready_pod(WORKER | {"ray.io/cluster": cluster})
        get = ["curl", "-sSf", "-m", "60", "http://demo-serve-svc:8000/"]
        namespace.until(
            lambda: neighbour.exec("main", get).stdout == worker.hostname,
            lambda: neighbour.exec("main", get),
        )

    namespace.apply(namespace.render(client("sibling", "neighbour")))
    service = sync()
    notebook, neighbour = (namespace.ready_pod({"app": app}) for app in ("notebook", "neighbour"))
    old = active_cluster(namespace.status_when(service, active_cluster))
    wait_for_answer(old)
    for host in ("demo-head-svc", f"{old}-head-svc"):
        assert handshake(notebook, "main", host) == "admitted"
        with namespace.node.network_plugin(None):
            assert "certificate verify failed" in handshake(neighbour, "main", host)

    sync(issuer={"rekey": {f"RayService/{namespace.name}/demo": 1}})
    upgraded = namespace.status_when(service, lambda now: active_cluster(now) not in (False, old))
    wait_for_answer(active_cluster(upgraded))


@pytest.mark.usefixtures("with_cert_manager")
def test_serve_answers_another_namespace_with_the_issuers_renewed_certificate(
    namespace, other_namespace
):
    def get(*options):
        url = f"https://demo-serve-svc.{namespace.name}.svc:8444/"
        return checkout.exec("main", ["curl", "-sSf", "-m", "60", *options, url])

    def presents(secret):
        pem = secret_file(secret, "tls.crt").decode()
        return pem.strip() in get("-w", "%{certs}").stdout

    caller = client(name="checkout")
    calls = {"tls-render.dev/calls": f"{namespace.name}/demo-serve-svc"}
    caller["metadata"] |= {"namespace": other_namespace.name, "annotations": calls}
    objects = render(namespace, serving(), caller, ray={"httpsCertificate": "issuer"})
    namespace.apply(objects)
    namespace.status_when(objects.one("RayService"), is_ready)
    checkout, worker = other_namespace.ready_pod({"app": "checkout"}), namespace.ready_pod(WORKER)
    namespace.until(lambda: get().stdout == worker.hostname, get)
    assert "SSL certificate" in get("--cacert", "/etc/ssl/certs/ca-certificates.crt").stderr

    [request] = (c for c in objects.all("Certificate") if "-https-tls-" in c["metadata"]["name"])
    renewed = renew(namespace, request)
    namespace.until(lambda: presents(renewed), get)
    assert get().stdout == worker.hostname
