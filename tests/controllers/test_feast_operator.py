"""The real Feast operator runs a store that was rendered in operator mode."""

import pytest
import yaml

from tests.feast.specs import in_database, secret
from tests.support import OTHER_SEED, load
from tests.system.feast_support import (
    EVERYTHING,
    VIEW,
    client_pod,
    demo_store,
    materialize,
    read_features,
)
from tests.system.ray_support import ray_cluster
from tests.system.test_feast import CURL_UNTRUSTED, UNTRUSTED, all_servers, assert_untrusted, curl
from tests.system.test_other_callers import CLIENT_TIMEOUTS, ON_RAY
from tests.system.test_other_callers import store as store_on_ray
from tests.webhooks.support import SERVICE_CA

from .cert_manager import RSA_FOR_A_MONTH

pytestmark = pytest.mark.usefixtures("with_feast_operator", "no_policies")

STORE = {"feast.dev/name": "demo"}


def render(namespace, *inputs, **settings):
    return namespace.render(*inputs, feast={"mode": "operator"}, **settings)


def reconciled(namespace, store):
    return namespace.status_when(store, lambda status: status.get("phase") == "Ready")


def pod_template(namespace):
    return namespace.get("apps/v1", "Deployment", "feast-demo")["spec"]["template"]


class TestEveryServer:
    @pytest.fixture(scope="class", params=["local", "cert-manager"])
    @staticmethod
    def settings(request):
        if request.param == "cert-manager":
            request.getfixturevalue("with_cert_manager")
            return {"issuer": {"type": "cert-manager"} | RSA_FOR_A_MONTH}
        return {}

    @pytest.fixture(scope="class")
    @staticmethod
    def namespace(plane, settings):
        with plane.namespace() as made:
            yield made

    @pytest.fixture(scope="class")
    @staticmethod
    def objects(namespace, settings):
        objects = render(namespace, all_servers(), client_pod(), **settings)
        namespace.apply(objects)
        reconciled(namespace, objects.one("FeatureStore"))
        materialize(namespace.ready_pod(STORE))
        return objects

    @pytest.fixture(scope="class")
    @staticmethod
    def client(namespace, objects):
        return namespace.ready_pod({"app": "client"})

    def test_a_client_reads_features(self, client):
        assert read_features(client) == EVERYTHING

    def test_the_operators_own_client_config_works(self, namespace, client):
        [config] = namespace.get("v1", "ConfigMap", "feast-demo-client")["data"].values()
        assert yaml.safe_load(config)["online_store"]["path"].startswith("https://")
        client.exec("main", ["tee", "/tmp/feature_store.yaml"], stdin=config, check=True)
        env = {"FEAST_FS_YAML_FILE_PATH": None}
        assert read_features(client, env=env, cwd="/tmp") == EVERYTHING

    @pytest.mark.parametrize(
        ("role", "path", "expected"),
        [("ui", "", "<html"), ("registry-rest", "api/v1/feature_views?project=demo", VIEW)],
    )
    def test_web_servers_verify(self, plane, namespace, client, role, path, expected):
        host = f"feast-demo-{role}.{namespace.name}.svc"
        url = f"https://{host}/{path}"
        namespace.until(lambda: expected in curl(client, url).stdout, lambda: curl(client, url))
        address = plane.node.service_ip(f"feast-demo-{role}", namespace.name)
        assert curl(client, url.replace(host, address)).returncode == CURL_UNTRUSTED

    def test_another_ca_is_refused(self, namespace, other_namespace, objects):
        stranger = client_pod(f"{namespace.name}/demo", namespace=other_namespace.name)
        foreign = render(namespace, all_servers(), stranger, seed=OTHER_SEED)
        other_namespace.apply(
            [each for each in foreign if each["metadata"]["namespace"] == other_namespace.name]
        )
        assert_untrusted(read_features(other_namespace.ready_pod({"app": "client"})))

    def test_the_operator_takes_over_nothing_of_ours(self, namespace, objects):
        assert namespace.rewritten_by_sync(objects) == []
        stored = map(namespace.api.get, objects)
        assert [each for each in stored if "ownerReferences" in each["metadata"]] == []


def test_it_does_take_over_a_config_map_with_one_of_its_names(dry_namespace):
    objects = render(dry_namespace, demo_store(), client_pod())
    ours = objects.all("ConfigMap")[0]
    ours["metadata"]["name"] = "feast-demo-client"
    dry_namespace.apply([ours])
    dry_namespace.apply([objects.one("FeatureStore")])
    reconciled(dry_namespace, objects.one("FeatureStore"))
    assert dry_namespace.rewritten_by_sync([ours]) == ["ConfigMap feast-demo-client"]


@pytest.mark.parametrize("version", ["v1", "v1alpha1"])
def test_a_new_certificate_replaces_the_pod(dry_namespace, version):
    def pods():
        return {each["metadata"]["uid"] for each in dry_namespace.list("v1", "Pod", STORE)}

    store = demo_store() | {"apiVersion": f"feast.dev/{version}"}
    del store["spec"]["authz"]
    objects = render(dry_namespace, store)
    dry_namespace.apply(objects)
    reconciled(dry_namespace, objects.one("FeatureStore"))
    before = pods()
    assert dry_namespace.rewritten_by_sync(render(dry_namespace, store)) == []
    dry_namespace.apply(render(dry_namespace, store, seed=OTHER_SEED))
    dry_namespace.until(lambda: pods() - before)


@pytest.mark.parametrize(
    "source", [{}, {"feastProjectDir": {"init": {}}}], ids=["no project", "the sample"]
)
def test_it_applies_the_sample_to_a_database_only_if_the_spec_names_it(dry_namespace, source):
    registry = {"local": {"server": {}, "persistence": in_database("sql")}}
    store = demo_store(services={"registry": registry}, **source)
    database = secret("stores", dry_namespace.name, sql="path: postgresql://db.test/feast")
    objects = render(dry_namespace, store, database)
    dry_namespace.apply(objects)
    reconciled(dry_namespace, objects.one("FeatureStore"))
    steps = [each["name"] for each in pod_template(dry_namespace)["spec"]["initContainers"]]
    job = dry_namespace.get("batch/v1", "CronJob", "feast-demo")["spec"]
    assert ["feast-apply" in steps, "feast apply" in str(job)] == [bool(source)] * 2
    assert job["suspend"] and "materialize-incremental" in str(job)


def test_a_store_runs_a_task_on_ray_as_its_client(with_kuberay, namespace):
    store, engine = store_on_ray()
    engine["metadata"]["namespace"] = namespace.name
    store["spec"]["services"] = {}  # `feast apply` dials Ray too, with what the server has
    objects = render(namespace, ray_cluster("lab"), store, engine)
    namespace.apply(objects)
    head = namespace.ready_pod({"ray.io/node-type": "head"})
    server, task = namespace.ready_pod(STORE), ["python", "-c", ON_RAY]
    assert f"ran on {head.hostname}" in server.exec("online", task).stdout

    plain = {"RAY_USE_TLS": None} | dict.fromkeys(CLIENT_TIMEOUTS, "1")
    assert "ray client connection timeout" in server.exec("online", task, env=plain).stderr


class TestOnOpenShift:
    """The operator knows OpenShift by its Routes. No service-ca runs."""

    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def _routes(plane, shared, with_feast_operator):
        file = shared / "crds/route.openshift.io_routes.yaml"
        plane.api.install_crds(file)
        with_feast_operator.restart()
        yield
        assert plane.api.kubectl("delete", "-f", file).returncode == 0
        with_feast_operator.restart()

    @staticmethod
    def asked_of_service_ca(namespace):
        notes = (
            each["metadata"].get("annotations", {}) for each in namespace.list("v1", "Service")
        )
        return {each[SERVICE_CA] for each in notes if SERVICE_CA in each}

    @staticmethod
    def mounted(namespace):
        volumes = pod_template(namespace)["spec"]["volumes"]
        return {each["secret"]["secretName"] for each in volumes if "secret" in each}

    def test_a_store_that_ran_before_leaves_service_ca_its_secrets(self, dry_namespace):
        objects = render(
            dry_namespace, all_servers(), platform="openshift", issuer={"type": "local"}
        )
        dry_namespace.apply([all_servers()])
        reconciled(dry_namespace, objects.one("FeatureStore"))
        theirs, ours = self.mounted(dry_namespace), set(objects.names("Secret"))

        dry_namespace.apply(objects)
        dry_namespace.until(lambda: self.mounted(dry_namespace) == ours)
        assert self.asked_of_service_ca(dry_namespace) == theirs
        assert len(theirs | ours) == 8
        assert dry_namespace.rewritten_by_sync(objects) == []

    def test_under_service_ca_a_client_gets_the_operators_config(self, dry_namespace):
        objects = render(dry_namespace, all_servers(), client_pod(), platform="openshift")
        dry_namespace.apply(objects)
        reconciled(dry_namespace, objects.one("FeatureStore"))
        assert len(self.asked_of_service_ca(dry_namespace)) == 4
        theirs, ours = (
            load(dry_namespace.get("v1", "ConfigMap", name)["data"]["feature_store.yaml"])
            for name in ("feast-demo-client", "client-pod-feast-client")
        )
        assert ours == theirs
        assert dry_namespace.rewritten_by_sync(objects) == []


def test_a_store_joins_a_registry_in_another_namespace(namespace, other_namespace):
    def edge(name):
        registry = {"remote": {"feastRef": {"name": "demo", "namespace": namespace.name}}}
        store = demo_store(name, feastProjectDir={"init": {}})
        store["spec"]["services"] = {"registry": registry}
        return store

    objects = render(namespace, demo_store())
    namespace.apply(objects)
    reconciled(namespace, objects.one("FeatureStore"))

    objects = render(other_namespace, edge("edge"))
    other_namespace.apply(objects)
    reconciled(other_namespace, objects.one("FeatureStore"))
    online = other_namespace.ready_pod({"feast.dev/name": "edge"})
    assert VIEW in online.exec("online", ["feast", "feature-views", "list"], timeout=300).stdout

    other_namespace.apply(render(other_namespace, edge("rogue"), seed=OTHER_SEED))
    rogue = other_namespace.pod({"feast.dev/name": "rogue"})
    other_namespace.until(lambda: UNTRUSTED.search(rogue.logs()))
