"""Real Feast and Ray clients, each built apart from its server and in another namespace."""

import pytest

from tests.apps.support import Repository, admitting, from_namespace
from tests.ray.specs import client, ray
from tests.samples import today
from tests.support import load, run
from tests.system.feast_support import (
    EVERYTHING,
    client_pod,
    demo_store,
    deploy_servers,
    materialize,
    read_features,
)
from tests.system.ray_support import deploy_ray, with_a_worker
from tests.system.test_feast import assert_untrusted
from tests.system.test_ray import HANDSHAKE, run_on_worker, trust_demo

USES = {"uses": ["../ml"]}
ADMITS = {"feast": admitting("behind", "team", "edge", "far")}


@pytest.fixture(scope="class")
def repo(tmp_path_factory):
    return Repository(tmp_path_factory.mktemp("repo"))


@pytest.fixture(scope="class")
def node(class_node):
    return class_node


@pytest.fixture
def no_policies(node):
    with node.network_plugin(None):
        yield


def build(folder):
    return load(run("build", folder, "--now", today()).stdout)


def start(node, folder):
    """Apply an app, and return the one pod of its namespace."""
    node.apply(build(folder))
    return node.pod({}, folder.name).wait_initialized()


class TestAStoreThatHasRolledOver:
    @pytest.fixture(scope="class")
    @staticmethod
    def behind(repo, node):
        """A client that was built before the rollover. Only the store's config tells of it."""
        repo.app("ml", demo_store(), **ADMITS)
        old = start(node, repo.app("behind", client_pod("ml/demo"), **USES))
        servers = build(repo.app("ml", demo_store(), issuer={"generation": 2}, **ADMITS))
        materialize(deploy_servers(node, servers)["feast-demo"])
        return old

    def test_a_client_reads_features(self, repo, node, behind):
        pod = start(node, repo.app("team", client_pod("ml/demo"), **USES))
        assert read_features(pod) == EVERYTHING

    def test_one_that_was_not_built_again_refuses_it(self, behind):
        assert_untrusted(read_features(behind))

    def test_a_third_apps_client_reaches_its_registry_through_a_feast_ref(self, repo, node, behind):
        registry = {"remote": {"feastRef": {"name": "demo", "namespace": "ml"}}}
        services = {"registry": registry, "offlineStore": None}
        edge = demo_store("edge", services, feastProject="edge", feastProjectDir={"init": {}})
        deploy_servers(node, build(repo.app("edge", edge, **USES, **ADMITS)))
        pod = start(node, repo.app("far", client_pod("edge/edge"), uses=["../edge"]))
        assert read_features(pod, "registry") == {"registry": "ok"}


class TestARekeyedClusterWithAToken:
    @pytest.fixture(scope="class")
    @staticmethod
    def running(repo, node):
        """The cluster, and a client that it admitted until the re-key."""

        def cluster(*namespaces, rekey):
            own = {"tokenAuth": True, "peers": list(map(from_namespace, namespaces))}
            overrides = [{"target": "demo", "ray": own}]
            return repo.app(
                "ml", with_a_worker(ray()), overrides=overrides, issuer={"rekey": rekey}
            )

        cluster("team", "former", rekey={})
        former = start(node, repo.app("former", client("ml/demo"), **USES))
        return deploy_ray(node, build(cluster("team", rekey={"RayCluster/ml/demo": 1}))), former

    @pytest.fixture(scope="class")
    @staticmethod
    def admitted(repo, node, running):
        return start(node, repo.app("team", client("ml/demo"), **USES))

    def test_an_admitted_client_runs_a_task(self, running, admitted):
        run_on_worker(admitted, running[0], "demo-head-svc.ml:10001")

    def test_its_token_opens_the_job_api_and_a_former_clients_does_not(
        self, running, admitted, no_policies
    ):
        script = 'curl -s -o /dev/null -w "%{http_code}" -H "Authorization: Bearer $RAY_AUTH_TOKEN"'
        command = ["sh", "-c", f"{script} http://demo-head-svc.ml:8265/api/jobs/"]
        assert admitted.exec("main", command).stdout == "200"
        assert running[1].exec("main", command).stdout == "403"

    def test_one_that_is_not_admitted_gets_no_certificate(self, repo, running):
        assert "does not admit this workload" in run("build", repo.root / "former", code=1).stderr

    def test_the_head_refuses_whatever_else_it_can_show(
        self, repo, node, running, admitted, no_policies
    ):
        demo, former = running
        # With no `uses`, it gets a certificate of a cluster of that name in its own namespace.
        alone = start(node, repo.app("alone", client("demo")))
        command = ["python", "-c", HANDSHAKE, demo.address, "10001"]
        for pod, outcome in ((admitted, "admitted"), (former, "refused"), (alone, "refused")):
            trusting = trust_demo(pod, "main", demo)
            assert pod.exec("main", command, env=trusting, check=True).stdout == f"{outcome}\n"
