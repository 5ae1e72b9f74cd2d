"""Callers that are no plain workload, against one real Ray cluster on the real node."""

import shlex
import ssl

import pytest

from tests.connections.support import resource
from tests.custom.controllers import argo_pods
from tests.docs import examples
from tests.samples import today
from tests.support import dump, load, render
from tests.system.feast_support import demo_store
from tests.system.harness import kuberay
from tests.system.harness.manifests import pod
from tests.system.node import images
from tests.system.ray_support import deploy_ray, ray_cluster

PAGE = "docs/run-time-jobs.md"
RAY_CLIENT = "tls-render.dev/ray-client"
ENGINE = {"type": "ray.engine", "ray_address": "ray://lab-head-svc:10001"}
PLAIN_JOBS = "http://lab-head-svc:8265"
CLIENT_TIMEOUTS = [f"RAY_CLIENT_{each}_CONNECTION_TIMEOUT_S" for each in ("INITIAL", "MAX")]
# Feast connects as it loads its engine. Python's exit may hang on Ray's channel.
ON_RAY = """
import os, socket, ray
from feast import FeatureStore
FeatureStore()._get_provider().batch_engine
print("ran on", ray.get(ray.remote(num_cpus=0)(lambda: socket.gethostname()).remote()), flush=True)
os._exit(0)
"""
# Plays Airflow's Kubernetes provider for one DAG, whose text follows.
AIRFLOW = """
import contextlib, sys, types
from kubernetes import client, config

class KubernetesHook:
    def __init__(self):
        config.load_incluster_config()
        self.api_client, self.batch_v1_client = client.ApiClient(), client.BatchV1Api()

def KubernetesPodOperator(task_id, namespace, pod_template_dict, cmds):
    pod_template_dict["metadata"]["name"] = task_id
    pod_template_dict["spec"]["containers"][0]["command"] = cmds
    client.CoreV1Api().create_namespaced_pod(namespace, pod_template_dict)

airflow = types.SimpleNamespace(**globals(), DAG=contextlib.nullcontext, task=lambda call: call)
provider = "airflow.providers.cncf.kubernetes"
for name in ("airflow.sdk", provider + ".hooks.kubernetes", provider + ".operators.pod"):
    sys.modules[name] = airflow
"""


def recipe(heading, language="yaml"):
    return examples(PAGE, language, heading)[0]


def store():
    made = demo_store()
    made["spec"]["services"] = {"runFeastApplyOnInit": False}
    made["spec"]["batchEngine"] = {"configMapRef": {"name": "engine"}}
    commands = [shlex.join(["python", "-c", ON_RAY])]
    made["spec"]["cronJob"] = {"containerConfigs": {"commands": commands}}
    made["metadata"]["annotations"] = {RAY_CLIENT: "lab"}
    return [made, resource("v1", "ConfigMap", "engine", data={"config": dump(ENGINE)})]


@pytest.fixture(scope="class")
def objects():
    recipes = recipe("## An Argo workflow"), recipe("## A pod that Airflow starts")
    return render(ray_cluster("lab"), store(), *recipes, now=today())


@pytest.fixture(scope="class")
def ray(class_node, objects):
    return deploy_ray(class_node, [e for e in objects if e["kind"] != "WorkflowTemplate"])


class TestOneCluster:
    def test_a_stores_cron_job_runs_a_task_on_ray(self, class_node, ray):
        server = class_node.rolled_out("feast-demo")
        class_node.kubectl("-n", "ml", "create", "job", "now", "--from=cronjob/feast-demo")
        job = class_node.pod({"job-name": "now"})
        assert job.wait_exit() == 0, job.logs()
        assert f"ran on {ray.head.hostname}" in job.logs()

        plain = {"RAY_USE_TLS": None} | dict.fromkeys(CLIENT_TIMEOUTS, "1")
        twin = server.exec("online", ["python", "-c", ON_RAY], env=plain)
        assert "ray client connection timeout" in twin.stderr

    def test_the_pods_of_a_workflow_and_of_airflow_submit_jobs(self, class_node, objects, ray):
        step = argo_pods(objects.one("WorkflowTemplate"), run_by={})["submit"]
        step["metadata"]["name"] = "step"
        class_node.start(step)
        # Its twin is the same template, which tls-render never saw, and so has no token.
        [unwired] = load(recipe("## An Argo workflow"))
        twin = argo_pods(unwired)["submit"]
        twin["metadata"]["name"] = "twin"
        twin["spec"]["containers"][0]["env"] = [{"name": "RAY_ADDRESS", "value": PLAIN_JOBS}]
        twin = class_node.start(twin)
        account = resource("v1", "ServiceAccount", "airflow-worker", "airflow")
        class_node.apply([account])
        dag = AIRFLOW + recipe("## A pod that Airflow starts", "python")
        spec = {"serviceAccountName": "airflow-worker", "restartPolicy": "Never"}
        worker = pod(
            "worker", ["python", "-c", dag], image=images.PYTHON, namespace="airflow", spec=spec
        )
        worker = class_node.start(worker)
        assert worker.wait_exit() == 0, worker.logs()
        started = {each.name: each for each in class_node.pods()}
        for each in (started["step"], started["submit"]):
            assert each.wait_exit() == 0 and "\ntrained\n" in each.logs(), each.logs()
        assert twin.wait_exit() != 0 and "RAY_AUTH_MODE" in twin.logs(), twin.logs()


def test_a_copy_of_a_suspended_ray_job_gets_its_tls(node):
    heading = "## A RayJob with a cluster of its own"
    objects = render(recipe(heading), now=today())
    assert objects.warnings == ""
    node.apply(objects)
    done = node.run(["sh", "-ec", recipe(heading, "sh")])
    assert done.returncode == 0, done.stderr

    jobs = node.api.list("ray.io/v1", "RayJob", "ml")
    [copy] = (each for each in jobs if not each["spec"]["suspend"])
    assert copy["spec"]["entrypoint"] == "python train.py" and len(jobs) == 2
    head = node.pod({"ray.io/node-type": "head"}).wait_ready()
    check = ["ray", "health-check", "--address", f"{kuberay.head_address(copy)}:6379"]
    # A head is Ready before all of Ray is up, and on a busy machine it may start again.
    node.until(lambda: 10001 in head.listening_ports(), "ray:// is closed")
    head.exec("ray", check, check=True)
    [policy] = (e for e in objects.all("NetworkPolicy") if "-head-" in e["metadata"]["name"])
    assert policy["spec"]["podSelector"]["matchLabels"].items() <= head.labels.items()
    port = (head.ip, 6379)
    with node.connect(*port) as raw, pytest.raises(ssl.SSLCertVerificationError):
        ssl.create_default_context().wrap_socket(raw, server_hostname=head.ip)
