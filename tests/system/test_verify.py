"""`verify` on the real node: a healthy app passes, and each breakage is caught and named."""

import json
import signal
import subprocess
from datetime import timedelta

import pytest
import yaml

from tests.docs import examples
from tests.hosts.charts import Helm, small
from tests.hosts.support import write
from tests.samples import app, today
from tests.support import OTHER_SEED, config, dump, render
from tests.system.feast_support import demo_store
from tests.system.harness import manifests
from tests.system.ray_support import ray_cluster
from tests.verify.specs import VERIFY, client, deployment, hooks, pod_of, policy, web, with_rbac

SOON = today() + timedelta(days=15)
PINNED = {"issuer": {"issuedAt": str(SOON - timedelta(days=365))}}
ROLE = yaml.safe_load(examples("docs/verify.md", "yaml", "## Rights")[0])
ONLINE = "feast-demo-online.ml:443"
# A store with just its registry and online server, and a cluster with just its head.
HEALTHY = [demo_store(services={"offlineStore": None}), ray_cluster(), client(), *web()]
HEALTHY += [deployment("caller", {"tls-render.dev/calls": "feast-demo-online, web"}), *with_rbac()]


@pytest.fixture(scope="module")
def node(shared_node):
    with shared_node.emptied_after():
        yield shared_node


@pytest.fixture(scope="module")
def synced(node):
    """The healthy app as `spec.verify` renders it. Only its servers are started."""
    objects = render(HEALTHY, now=today(), verify={"strangerNamespace": "elsewhere"})
    unstarted = [objects.one("Deployment", name) for name in ("app", "caller", "member")]
    node.apply(each for each in objects if each not in (*hooks(objects), *unstarted))
    return objects


@pytest.fixture(scope="module")
def user(node, synced, tmp_path_factory):
    """Variables for a user with no seed, who has the manual's role in ml and default only."""
    identity = {"kind": "ServiceAccount", "name": "verifier", "namespace": "ml"}
    binding = {
        "apiVersion": ROLE["apiVersion"],
        "kind": "RoleBinding",
        "roleRef": {"kind": "ClusterRole", "name": ROLE["metadata"]["name"]},
        "subjects": [identity],
    }
    bindings = [binding | {"metadata": {"name": "v", "namespace": n}} for n in ("ml", "default")]
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "verifier"}}
    node.apply([ROLE, account, *bindings])
    kubeconfig = yaml.safe_load(node.kubeconfig.read_text())
    token = node.kubectl("create", "token", "verifier", "--namespace=ml").strip()
    kubeconfig["users"][0]["user"] = {"token": token}
    kubeconfig["clusters"][0]["cluster"]["certificate-authority"] = str(
        node.kubeconfig.parent / "tls.crt"
    )
    home = tmp_path_factory.mktemp("user")
    (home / "config").write_text(yaml.safe_dump(kubeconfig))
    yield {"KUBECONFIG": home / "config", "HOME": home, "XDG_CONFIG_HOME": ""}
    node.api.delete([ROLE, *bindings])


def verify(node, folder, *options, env=None, code):
    done = node.run(["tls-render", "verify", folder, "-o", "json", *options], env=env)
    assert done.returncode == code, done.stderr + done.stdout + node.describe()
    assert not our_jobs(node)
    return json.loads(done.stdout), done.stderr


def our_jobs(node):
    return [
        each
        for each in node.api.list("batch/v1", "Job")
        if each["metadata"]["labels"].get(VERIFY) not in (None, "hook")
    ]


def having(result, status):
    return {(e["caller"], e["target"]): e for e in result["trials"] if e["status"] == status}


def test_missing_rights_are_named_and_nothing_is_made(node, user, tmp_path):
    done = node.run(["tls-render", "verify", app(tmp_path, web(), namespace="other")], env=user)
    assert (done.returncode, done.stdout) == (1, "")
    assert "in namespace other, you may not: create jobs.batch, list jobs.batch" in done.stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_removes_its_jobs(node, user, tmp_path, ending):
    # A shell's background job, which pytest may be, passes on that it ignores SIGINT.
    command = ["env", "--default-signal", "tls-render", "verify", app(tmp_path, web())]
    with node.popen(command, env=user, stdout=subprocess.PIPE) as process:
        node.until(lambda: our_jobs(node) or process.poll() is not None, "it made no Job")
        assert process.returncode is None
        process.send_signal(ending)
        assert process.wait() and not process.stdout.read()
    assert not our_jobs(node)
    node.until(lambda: not any(VERIFY in each.labels for each in node.pods()), "a pod is left")


def test_a_healthy_app_passes_with_the_rights_of_the_manual(node, synced, user, tmp_path):
    with node.network_plugin("drop"):  # and it is the command that waits for Feast and Ray
        result, progress = verify(node, app(tmp_path, HEALTHY), "--wait=400", env=user, code=0)

    assert progress.startswith(f"Verifying in the cluster of context {result['context']}.\n")
    passed = having(result, "passed")
    [https] = {target for _, target in passed if target.startswith("demo-https-")}
    [by_account] = (each for (who, to), each in passed.items() if "member" in who and ":443" in to)
    assert "its token was accepted" in by_account["happened"]
    said = {key: (each["expected"], each["happened"]) for key, each in passed.items()}
    assert "verified feast-demo-online.ml.svc.cluster.local" in said["Deployment ml/app", ONLINE][1]
    assert "its certificate was accepted" in said["Deployment ml/app", "demo-head-svc.ml:10001"][1]
    assert "its token was accepted" in said["Deployment ml/app", https][1]
    assert "verified web.ml.svc" in said["Deployment ml/caller", "web.ml:443"][1]
    assert "checked 1 pod" in said["any client", "web.ml:443"][1]
    assert said["a stranger in default", ONLINE][0] == "refused by NetworkPolicy feast-demo"
    assert said["a stranger", "demo-head-svc.ml:10001"][0] == "refused for want of a certificate"
    assert said["a stranger", https][0].startswith("refused by NetworkPolicy demo-head-")
    assert said["a stranger with a client's label", https][0] == "refused for want of a token"
    assert ("each pod", "RayCluster ml/demo") in passed
    assert {caller for caller, _ in having(result, "untried")} == {
        "each worker of RayCluster ml/demo",
        "each worker of RayCluster ml/rbac",
        "a stranger",  # Nothing guards the Service `web`.
    }


def test_the_hooks_of_a_healthy_app_succeed(node, synced):
    node.rolled_out("feast-demo")
    node.apply(jobs := hooks(synced))
    for job in jobs:
        pod = node.pod({"job-name": job["metadata"]["name"]}, job["metadata"]["namespace"])
        assert pod.wait_exit() == 0 and "passed: " in pod.logs(), pod.logs()


def test_helm_test_passes_unless_the_release_cuts_a_call_off(node, tmp_path):
    helm = Helm(tmp_path / "home")
    env = helm.env | {"KUBECONFIG": node.kubeconfig, "TLS_RENDER_NOW": str(today())}

    def started_test(name, *more):
        files = {"tls-render.yaml": config(namespace=name, verify=True)}
        files["templates/it.yaml"] = dump(*web(), *more)
        options = {"cwd": write(tmp_path / name, small("a") | files), "env": env}
        node.apply([{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}], name)
        done = node.run([helm.program, "install", "a", ".", "-n", name, *helm.flags()], **options)
        assert done.returncode == 0, done.stderr
        assert not node.api.list("batch/v1", "Job", name)
        command = [helm.program, "test", "a", "-n", name]
        return node.popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)

    def log(name):
        return node.kubectl("logs", "-n", name, "-l", VERIFY, "--tail=-1")

    caller = deployment("caller", env=[{"name": "URL", "value": "https://web"}])
    closed = policy("closed", {"app": "caller"}, policyTypes=["Egress"])
    with started_test("sound") as sound, started_test("cut", caller, closed) as cut:
        said = [each.communicate()[0] for each in (sound, cut)]
    assert (sound.returncode, cut.returncode) == (0, 1), said
    assert "passed: any client -> web.sound:443" in log("sound")
    assert "FAILED: Deployment cut/caller -> web.cut:443" in log("cut")
    assert "NetworkPolicy closed does not let the call out" in log("cut")


def test_the_jobs_meet_the_restricted_level(node):
    jobs = hooks(render(HEALTHY, verify=True))
    assert jobs
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    namespace = {"name": "restricted", "labels": labels}
    node.apply([{"apiVersion": "v1", "kind": "Namespace", "metadata": namespace}], "restricted")

    def answer(spec):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": spec}
        return node.api.request("POST", "/api/v1/namespaces/restricted/pods?dryRun=All", pod)[0]

    node.until(lambda: answer(manifests.pod("lax")["spec"]) == 403, "the level is not enforced")
    for spec in (pod_of(job)["spec"] | {"serviceAccountName": "default"} for job in jobs):
        assert (answer(spec), answer(spec | {"securityContext": {}})) == (201, 403)


@pytest.fixture(scope="module")
def broken(node, synced, tmp_path_factory):
    """What one run says of many breakages, each in a workload of its own."""
    no_tls, no_token = ray_cluster("no-tls"), ray_cluster("no-token")
    plain = {"https": False, "tokenAuth": False}
    node.apply(render(no_tls, now=today(), ray=plain | {"mtls": False}))
    node.apply(render(no_token, now=today(), ray=plain))
    node.apply(render(web("ending"), web("half-old", replicas=2), now=today(), **PINNED))
    node.apply(render(web("old-ca"), now=today(), seed=OTHER_SEED))
    for name in ("half-old", "old-ca", "ending", "feast-demo"):
        node.rolled_out(name)
    for name in ("no-tls", "no-token", "demo", "rbac"):
        head = node.pod({"ray.io/cluster": name}).wait_ready()
        node.until(lambda head=head: 10001 in head.listening_ports(), "ray:// is closed")

    inputs = [no_tls, no_token, *web("half-old", replicas=2), *web("old-ca")]
    spec = {"overrides": [{"target": "no-token", "ray": {"https": False, "mtls": False}}]}
    renewed = render(inputs, now=today(), **spec)
    node.apply(each for each in renewed if each["kind"] != "Deployment")
    node.api.delete(each for each in synced.all("RoleBinding") if "member" in str(each["subjects"]))
    old, replaced = node.pods({"app": "half-old"})
    replaced.delete()
    node.rolled_out("half-old")

    folder = app(
        tmp_path_factory.mktemp("app"), HEALTHY, inputs, web("ending"), web("gone"), **spec
    )
    with node.network_plugin(None):
        return verify(node, folder, "--wait=5", code=1)[0], old.name


def failure(broken, target, caller="any client"):
    return having(broken[0], "failed")[caller, target]


def test_a_network_plugin_that_enforces_nothing(broken):
    found = failure(broken, ONLINE, "a stranger in default")
    assert (found["code"], found["happened"]) == ("policy-not-enforced", "it connected")
    assert failure(broken, "demo-head-svc.ml:8265", "a stranger")["code"] == "policy-not-enforced"
    assert ("a stranger", "demo-head-svc.ml:10001") in having(broken[0], "passed")


def test_one_of_two_pods_serves_an_old_certificate(broken):
    found = failure(broken, "half-old.ml:443")
    assert found["code"] == "old-certificate" and f"pod {broken[1]} serves" in found["happened"]
    assert found["remedy"].endswith("kubectl rollout restart -n ml deployment/half-old")


def test_a_pod_serves_under_an_old_ca(broken):
    assert failure(broken, "old-ca.ml:443")["code"] == "old-ca"


def test_a_certificate_is_close_to_its_end(broken):
    found = failure(broken, "ending.ml:443")
    assert found["code"] == "expires-soon"
    assert found["happened"].endswith(f"ends on {SOON}")


def test_a_ray_cluster_predates_tls(broken):
    found = failure(broken, "no-tls-head-svc.ml:10001")
    assert found["code"] == "no-tls"
    assert found["remedy"].endswith("kubectl delete pod -n ml -l ray.io/cluster=no-tls")
    pods = failure(broken, "RayCluster ml/no-tls", "each pod")
    assert pods["happened"].startswith("started without TLS and the token")


def test_a_ray_cluster_predates_its_token(broken):
    assert failure(broken, "no-token-head-svc.ml:8265")["code"] == "no-token"
    pods = failure(broken, "RayCluster ml/no-token", "each pod")
    assert pods["happened"].startswith("started without the token: no-token-head-")


def test_a_ray_cluster_has_kept_the_tls_that_was_turned_off(broken):
    assert failure(broken, "no-token-head-svc.ml:10001")["code"] == "still-protected"


def test_a_clients_account_has_lost_its_right(broken):
    failed = having(broken[0], "failed").items()
    assert [each["code"] for (who, _), each in failed if "member" in who] == ["token-refused"]


def test_a_refusal_counts_only_once_a_client_has_connected(broken):
    found = having(broken[0], "untried")["a stranger", "no-tls-head-svc.ml:10001"]
    assert found["happened"] == "no client connected, so a refusal would prove nothing"
    assert failure(broken, "gone.ml:443")["code"] == "not-ready"
