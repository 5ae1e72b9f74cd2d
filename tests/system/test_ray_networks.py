"""Real Ray where pods have IPv6 addresses, or use the network of their node."""

import shlex

import pytest
from cryptography import x509

from tests.ray.specs import CERT_MANAGER, client, core, ray
from tests.samples import today
from tests.support import render
from tests.system.harness import certs, kuberay
from tests.system.node.cluster import running_node
from tests.system.node.pod import as_user
from tests.system.ray_https_support import HTTPS, JOB, issued_secret
from tests.system.ray_support import TASK, deploy_ray, issue_certificates, with_a_worker
from tests.system.test_node import assert_no_way_out
from tests.system.test_ray import ARBITRARY_UID, assert_needs_the_token, run_on_worker
from tests.system.test_ray_certificates import initialize, names, rendered

ON_THE_HOST = {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}
IN_PLACE_OF_SERVE = """
import http.server, os, socket, sys, threading, requests
http.server.HTTPServer.address_family = socket.AF_INET6
server = http.server.HTTPServer((sys.argv[1], 8000), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(requests.get("https://localhost:8444", verify=os.environ["RAY_TLS_CA_CERT"]).status_code)
"""


def job_of_any_user(name, *entrypoint, **fields):
    """Return a RayJob whose dashboard listens on IPv6, with its pods as OpenShift admits them."""
    head, worker = (as_user({}, ARBITRARY_UID) for _ in range(2))
    given = {"entrypoint": shlex.join(entrypoint)}
    job = ray("RayJob", name, job=given, head=head, worker=worker, **fields)
    job["spec"]["rayClusterSpec"]["headGroupSpec"]["rayStartParams"] = {"dashboard-host": "::"}
    return job


def submit_as_any_user(node, resource):
    """Return the log of a submitter that succeeded. The stand-in makes none for this mode."""
    manifest = kuberay.submitter_pod(resource)
    as_user(manifest["spec"], ARBITRARY_UID)["restartPolicy"] = "Never"
    submitter = node.start(manifest)
    assert submitter.wait_exit() == 0, submitter.logs()
    return submitter.logs()


def without_submitter(resource):
    return resource | {"spec": resource["spec"] | {"submissionMode": "InteractiveMode"}}


class OnEachNetwork:
    """A subclass names the FAMILY of its node."""

    @pytest.fixture(scope="class")
    @staticmethod
    def own_node(request, tmp_path_factory):
        with running_node(tmp_path_factory.mktemp("node"), request.cls.FAMILY) as running:
            yield running

    @pytest.fixture
    def node(self, own_node):
        with own_node.emptied_after():
            yield own_node

    def test_the_node_has_no_way_out(self, node):
        assert_no_way_out(node)

    @pytest.mark.parametrize("host_network", [False, True])
    def test_a_certificate_names_every_pod_address(self, node, host_network):
        resource, _ = rendered(node, ray(worker={"hostNetwork": host_network}))
        worker = initialize(node, kuberay.worker_pod(resource))
        assert [":" in each for each in worker.ips] == [":" in each.node for each in node.ranges]
        assert names(worker, x509.IPAddress) == {*worker.ips, "127.0.0.1", "::1"}


class TestIPv6(OnEachNetwork):
    FAMILY = "ipv6"

    def test_a_generated_job_runs_under_any_uid(self, node):
        job = job_of_any_user("train-", "python", "-c", TASK, "auto")
        job["spec"]["rayClusterSpec"]["workerGroupSpecs"][0]["replicas"] = 1
        settings = {"platform": "openshift", "ray": {"oauth": False, "tokenAuth": False}}
        objects = render(job, now=today(), **settings)
        resource = objects.one("RayJob")
        resource["metadata"]["name"] = f"train-{kuberay.GENERATED}"  # as the API server draws it
        running = deploy_ray(node, objects, without_submitter(resource))
        assert running.worker.hostname in submit_as_any_user(node, resource)

        job["metadata"]["namespace"] = "ml"
        manifest = kuberay.submitter_pod(job)
        manifest["spec"]["restartPolicy"] = "Never"
        with node.network_plugin(None):
            as_kuberay_makes_it = node.start(manifest)
            assert as_kuberay_makes_it.wait_exit() != 0
        assert "no token" in as_kuberay_makes_it.logs()

    def test_a_job_finishes_over_https_under_cert_manager_and_any_uid(self, node):
        job = job_of_any_user("demo", "python", "-c", JOB, authOptions={"secretName": "token"})
        asks = HTTPS | {"oauth": False, "httpsCertificate": "issuer"}
        settings = {"platform": "openshift", "ray": asks, **CERT_MANAGER}
        objects = render(job, client(), now=today(), **settings)
        as_user(objects.one("Deployment")["spec"]["template"]["spec"], ARBITRARY_UID)
        token = core("Secret", "token", stringData={"auth_token": "a public token"})
        issued = issued_secret(objects, company := certs.self_signed("company"))
        resource, secrets = objects.one("RayJob"), [token, issued, *issue_certificates(objects)]
        head = deploy_ray(node, [*secrets, *objects], without_submitter(resource)).head

        submit_as_any_user(node, resource)
        listing = ["sh", "-c", 'ray job list --verify "$RAY_TLS_CA_CERT"']
        jobs = (notebook := node.rolled_out("notebook")).exec("main", listing)
        assert "SUCCEEDED" in jobs.stdout, jobs.stderr

        [api] = [name for name in objects.names("Service") if "-api-" in name]
        notebook.exec("main", ["tee", "/tmp/company.crt"], stdin=company[0], check=True)
        as_from_afar = {"RAY_API_SERVER_ADDRESS": f"https://{api}.ml.svc"}
        refused = notebook.exec("main", listing, env=as_from_afar)
        assert "CERTIFICATE_VERIFY_FAILED" in refused.stderr
        jobs = notebook.exec(
            "main", listing, env=as_from_afar | {"RAY_TLS_CA_CERT": "/tmp/company.crt"}
        )
        assert "SUCCEEDED" in jobs.stdout, jobs.stderr
        as_a_node = ["sh", "-c", 'openssl verify -CAfile "$RAY_TLS_CA_CERT"']
        distrusted = head.exec("ray", as_a_node, stdin=issued["stringData"]["tls.crt"])
        assert "unable to get local issuer" in distrusted.stdout + distrusted.stderr

        for address, status in (("::1", "502"), ("::", "200")):  # Serve on loopback stays private
            done = head.exec("ray", ["python", "-c", IN_PLACE_OF_SERVE, address])
            assert done.stdout.strip() == status, done.stderr


class TestDualStack(OnEachNetwork):
    FAMILY = "dual"

    def test_a_head_on_the_hosts_network_needs_the_token_under_cert_manager(self, node):
        given = with_a_worker(ray(head=ON_THE_HOST))
        objects = render(given, client(), now=today(), **CERT_MANAGER)
        running = deploy_ray(node, [*issue_certificates(objects), *objects])
        assert running.head.ips == [each.node for each in node.ranges]
        notebook = node.rolled_out("notebook")
        run_on_worker(notebook, running, "demo-head-svc:10001")
        assert_needs_the_token(notebook)
