"""Real Ray on the real node."""

import pytest

from tests.ray.specs import client, containers, core, ray
from tests.samples import today
from tests.support import render, secret_file
from tests.system.harness import kuberay
from tests.system.node.pod import as_user, idle
from tests.system.ray_support import (
    PATIENCE,
    before_renewal,
    deploy_ray,
    issue_certificates,
    run_client,
    with_a_worker,
)

ALIASES = {"hostAliases": [{"ip": "198.18.200.1", "hostnames": ["db.example.com"]}]}
ARBITRARY_UID = 1000680000
# One attempt, where ray.init would go on trying for half a minute.
CONNECT = "import ray, sys; ray.util.connect(sys.argv[1], connection_retries=1)"
SHORT_WAITS = {"RAY_py_gcs_connect_timeout_s": "1", "RAY_gcs_rpc_server_connect_timeout_s": "1"}
# Ray's own clients report a refusal as a timeout. This tells the two apart.
HANDSHAKE = """
import os, socket, ssl, sys
context = ssl.create_default_context(cafile=os.environ["RAY_TLS_CA_CERT"])
context.load_cert_chain(os.environ["RAY_TLS_SERVER_CERT"], os.environ["RAY_TLS_SERVER_KEY"])
context.set_alpn_protocols(["h2"])
with socket.create_connection(sys.argv[1:]) as plain:
    try:
        greeting = context.wrap_socket(plain, server_hostname=sys.argv[1]).recv(1)
    except ssl.SSLCertVerificationError:
        raise
    except OSError:
        greeting = b""
print("admitted" if greeting else "refused")
"""


@pytest.fixture(scope="module")
def objects():
    clusters = [with_a_worker(each) for each in (ray(worker=ALIASES), ray(name="sibling"))]
    for each in clusters:
        each["spec"]["enableInTreeAutoscaling"] = True
    return render(
        clusters,
        client(),
        client("sibling", "neighbour"),
        now=today(),
        ingressDomain="apps.example.com",
    )


@pytest.fixture(scope="class")
def demo(class_node, objects):
    return deploy_ray(class_node, objects, objects.one("RayCluster", "demo"))


def idle_worker(node, resource):
    """Start a worker's pod that has its certificate, and runs no Ray."""
    manifest = idle(kuberay.worker_pod(resource), run=["create-cert"], only=["ray"])
    return node.start(manifest).wait_initialized()


def health_check(pod, container, demo, **env):
    command = ["ray", "health-check", "--address", f"{demo.address}:6379"]
    return pod.exec(container, command, env=env, timeout=PATIENCE)


def trust_demo(pod, container, demo):
    """Gives a stranger the CA and the token, so that the head can refuse only its certificate."""
    ca = demo.head.exec("ray", ["sh", "-c", 'cat "$RAY_TLS_CA_CERT"'], check=True).stdout
    pod.wait_initialized().exec(container, ["tee", "/tmp/demo.crt"], stdin=ca, check=True)
    token = demo.head.exec("ray", ["printenv", "RAY_AUTH_TOKEN"], check=True).stdout.strip()
    return {"RAY_TLS_CA_CERT": "/tmp/demo.crt", "RAY_AUTH_TOKEN": token}


def run_on_worker(pod, running, address):
    done = run_client(pod, f"ray://{address}")
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-1] == running.worker.hostname


class TestOneCluster:
    @pytest.fixture
    def node(self, class_node):
        return class_node

    def test_a_task_runs_on_a_worker_with_host_aliases(self, demo):
        assert demo.head.ip != demo.worker.ip
        assert demo.run_task() == demo.worker.name

    def test_the_autoscaler_reaches_the_head(self, demo):
        assert health_check(demo.head, "autoscaler", demo).returncode == 0

    def test_a_siblings_worker_is_refused(self, node, objects, demo):
        stranger = idle_worker(node, objects.one("RayCluster", "sibling"))
        trusting = trust_demo(stranger, "ray", demo)
        with node.network_plugin(None):  # Only TLS is left to refuse it.
            assert health_check(stranger, "ray", demo, **trusting, **SHORT_WAITS).returncode != 0
            for port in ("6379", "10001"):
                command = ["python", "-c", HANDSHAKE, demo.address, port]
                assert stranger.exec("ray", command, env=trusting, check=True).stdout == "refused\n"
                assert demo.worker.exec("ray", command, check=True).stdout == "admitted\n"

    def test_a_client_runs_a_task_through_the_ingress_backend(self, node, objects, demo):
        [rule] = objects.one("Ingress", "rayclient-demo")["spec"]["rules"]
        backend = rule["http"]["paths"][0]["backend"]["service"]
        node.add_host(rule["host"], node.service_ip(backend["name"], "ml"))
        address = f"{rule['host']}:{backend['port']['number']}"
        run_on_worker(node.rolled_out("notebook"), demo, address)

    @pytest.mark.parametrize("fault", [None, "no certificate", "sibling's", "no TLS", "wrong name"])
    def test_the_client_port_admits_only_the_clusters_own(self, node, demo, fault):
        name = "neighbour" if fault == "sibling's" else "notebook"
        pod = node.rolled_out(name)
        env, host, script = trust_demo(pod, "main", demo), "demo-head-svc", CONNECT
        env["RAY_CLIENT_INITIAL_CONNECTION_TIMEOUT_S"] = "2"
        if fault == "no TLS":
            env["RAY_USE_TLS"] = None
        elif fault == "wrong name":
            node.add_host(host := "other.example.com", demo.head.ip)
        elif fault == "no certificate":
            env |= {"RAY_USE_TLS": None, "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": "/tmp/demo.crt"}
            script = CONNECT.replace("connection_retries", "secure=True, connection_retries")
        if not fault:
            script = CONNECT.replace("=1", "=10")  # a busy head may be slow to say yes
        done = pod.exec("main", ["python", "-c", script, f"{host}:10001"], env=env)
        assert ("ConnectionError" in done.stderr) == bool(fault), done.stderr
        assert bool(done.returncode) == bool(fault), done.stderr

    def test_only_create_cert_can_find_the_ca_key(self, node, objects, demo):
        [secret] = [s for s in objects.all("Secret") if s["metadata"]["name"].startswith("demo-ca")]
        line = secret_file(secret, "ca.key").decode().splitlines()[2]
        # An init container has ended, so a sleeping copy of its pod takes its place.
        copies = [kuberay.head_pod(demo.resource), kuberay.worker_pod(demo.resource)]
        copies = [node.start(idle(each, labels={})) for each in copies]
        finders = set()
        for pod in (demo.head, demo.worker, node.rolled_out("notebook"), *copies):
            for each in pod.wait_initialized().spec["containers"]:
                paths = [mount["mountPath"] for mount in each["volumeMounts"]]
                search = ["grep", "-RqsF", "--devices=skip", "-e", line, *paths]
                if pod.exec(each["name"], search).returncode == 0:
                    finders.add(each["name"])
        assert finders == {"create-cert"}

    def test_the_dashboard_refuses_the_header_that_oauth_proxy_would_add(self, demo):
        get = 'curl -sf -H "X-Ray-Authorization: Bearer $RAY_AUTH_TOKEN" localhost:8265/api/version'
        assert demo.head.exec("ray", ["sh", "-c", get]).returncode == 0
        assert demo.head.exec("ray", ["sh", "-c", f"{get} --user someone:"]).returncode != 0


def test_a_job_runs_under_any_uid(node):
    job = ray("RayJob", job={"entrypoint": "id -u"}, head=as_user({}, ARBITRARY_UID))
    objects = render(job, now=today(), platform="openshift", ray={"oauth": False})
    deploy_ray(node, objects)
    submitter = node.pod({"job-name": "demo"})
    assert submitter.wait_exit() == 0 and str(ARBITRARY_UID) in submitter.logs(), submitter.logs()


def assert_needs_the_token(notebook):
    refused = run_client(notebook, "ray://demo-head-svc:10001", env={"RAY_AUTH_TOKEN": "wrong"})
    assert "AuthenticationError" in refused.stderr
    jobs = ["curl", "-so", "/dev/null", "-w", "%{http_code}", "http://demo-head-svc:8265/api/jobs/"]
    assert notebook.exec("main", jobs).stdout == "401"


def test_a_rayservices_client_needs_the_token_with_rsa_keys(node):
    resource = with_a_worker(ray("RayService"))
    running = deploy_ray(node, render(resource, client(), now=today(), issuer={"keyType": "rsa"}))
    notebook = node.rolled_out("notebook")
    run_on_worker(notebook, running, "demo-head-svc:10001")
    with node.network_plugin(None):
        assert_needs_the_token(notebook)


def test_nodes_that_dial_each_other_by_name(node):
    pod_name = {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    given = ray(worker=containers(env=[pod_name]))
    given["spec"]["workerGroupSpecs"][0]["rayStartParams"] = {
        "address": "gcs.ml:6379",
        "node-manager-port": "7000",
        "node-ip-address": "$POD.mesh.ml.svc.cluster.local",
    }
    selector = {"ray.io/cluster": "demo", "ray.io/node-type": "head"}
    own = core("Service", "gcs", spec={"selector": selector, "ports": [{"port": 6379}]})
    own["metadata"]["namespace"] = "ml"
    objects = render(with_a_worker(given), own, now=today())
    node.apply(objects)
    # It waits for the head, so its name resolves before Ray starts.
    worker = node.pod({"ray.io/node-type": "worker"})
    node.add_host(f"{worker.name}.mesh.ml.svc.cluster.local", worker.ip)
    node.add_host(stranger := "worker.other.ml.svc.cluster.local", worker.ip)
    running = deploy_ray(node, objects)

    assert running.run_task() == worker.name
    head = running.head
    assert "mismatch" in head.exec("ray", ["python", "-c", HANDSHAKE, stranger, "7000"]).stderr


def test_pods_from_before_a_renewal_of_the_ca_admit_those_from_after(node):
    issuer = {"type": "cert-manager", "keyType": "rsa"}
    objects = render(with_a_worker(ray()), client(), now=today(), issuer=issuer)
    renewed = issue_certificates(objects)
    without_client = [each for each in objects if each["kind"] != "Deployment"]
    running = deploy_ray(node, [*without_client, before_renewal(renewed)])

    node.apply([*renewed, objects.one("Deployment")])
    run_on_worker(node.rolled_out("notebook"), running, "demo-head-svc:10001")
    assert health_check(idle_worker(node, running.resource), "ray", running).returncode == 0
