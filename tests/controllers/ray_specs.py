"""Ray resources for the real KubeRay, which would size Ray for the whole machine."""

from tests.ray.specs import ray
from tests.system.ray_support import PATIENCE
from tests.system.test_ray import HANDSHAKE

HEAD, WORKER = ({"ray.io/node-type": role} for role in ("head", "worker"))
# Prints the host name of the node that ran a task. Python's exit may hang on a dead channel.
TASK = """
import os, socket, sys, ray
ray.init(sys.argv[1], log_to_driver=False)
print(ray.get(ray.remote(num_cpus=1)(lambda: socket.gethostname()).remote()), flush=True)
ray.shutdown()
os._exit(0)
"""


def small_ray(kind="RayCluster", name="demo", *, workers=1, **fields):
    """Only its worker has a CPU, so whatever asks for one runs there."""
    resource = ray(kind, name, **fields)
    spec = resource["spec"]
    cluster = spec.get("rayClusterSpec") or spec.get("rayClusterConfig") or spec
    [group] = cluster["workerGroupSpecs"]
    group.update(replicas=workers, minReplicas=workers, maxReplicas=1)
    for each, cpus in ((cluster["headGroupSpec"], "0"), (group, "1")):
        each["rayStartParams"] = {"num-cpus": cpus, "object-store-memory": "80000000"}
    return resource


def run_task(client, **variables):
    command = ["python", "-c", TASK, "ray://demo-head-svc:10001"]
    return client.exec("main", command, env=variables, timeout=PATIENCE)


def task_host(namespace, client):
    """Where a task ran that the client pod started."""
    head = namespace.ready_pod(HEAD)
    namespace.until(lambda: 10001 in head.listening_ports(), head.logs)
    done = run_task(client)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


def handshake(pod, container, host="demo-head-svc", port=6379):
    """With the container's Ray certificate: "admitted", "refused", or why it distrusts the host."""
    done = pod.exec(container, ["python", "-c", HANDSHAKE, host, str(port)])
    return done.stdout.strip() or done.stderr
