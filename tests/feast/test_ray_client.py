"""A FeatureStore whose offline store or batch engine runs on Ray."""

from datetime import timedelta

import pytest

from tests.connections.support import OPERATOR, Said, resource
from tests.ray.specs import env, ray
from tests.support import OTHER_SEED, TODAY, dump, errors, render
from tests.system.feast_support import demo_store

RAY_CLIENT, LABEL = "tls-render.dev/ray-client", "tls-render.dev/ray-client-of"
BY_ADDRESS = {"ray_address": "ray://demo-head-svc.ml.svc:10001"}
BY_NAME = {"use_kuberay": True, "kuberay_conf": {"cluster_name": "demo", "namespace": "ml"}}
MODES = pytest.mark.parametrize("mode", [{}, OPERATOR], ids=["standalone", "operator"])
FROM_WEB = [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "web"}}}]


def on_ray(cluster="demo", part="engine", settings=BY_ADDRESS, namespace="ml", **services):
    """A store with a UI, and the object that holds its settings for Ray."""
    services = {"ui": {}} | services
    if part == "engine":
        store = demo_store("shop", services, batchEngine={"configMapRef": {"name": "it"}})
        files = {"data": {"config": dump({"type": "ray.engine"} | settings)}}
    else:
        persistence = {"store": {"type": "ray", "secretRef": {"name": "it"}}}
        offline = {"offlineStore": {"server": {}, "persistence": persistence}}
        store, files = (
            demo_store("shop", services | offline),
            {"stringData": {"ray": dump(settings)}},
        )
    store["metadata"]["namespace"] = namespace
    store["metadata"]["annotations"] = {RAY_CLIENT: cluster} if cluster else {}
    kind = "ConfigMap" if part == "engine" else "Secret"
    return [store, resource("v1", kind, namespace=namespace, **files)]


def pod_of(objects):
    return objects.one("Deployment", "feast-shop")["spec"]["template"]


def names(container):
    return {each["name"] for each in container.get("env", [])}


@MODES
@pytest.mark.parametrize("part", ["engine", "offline"])
@pytest.mark.parametrize("settings", [BY_ADDRESS, BY_NAME], ids=["address", "name"])
def test_the_annotation_mends_the_finding(mode, part, settings):
    said = Said(ray(), on_ray(None, part, settings), **mode)
    assert said.found == ["warning missing-credential"]
    assert "shop" in said.text and f"{RAY_CLIENT}: demo" in said.text
    assert Said(ray(), on_ray("demo", part, settings), **mode).found == []


@MODES
def test_a_cluster_with_only_a_policy_shuts_it_out_too(mode):
    settings = mode | {"ray": {"mtls": False, "tokenAuth": False}}
    assert Said(ray(), on_ray(None, settings=BY_NAME), **settings).found == [
        "warning blocked-by-policy"
    ]
    assert Said(ray(), on_ray(settings=BY_NAME), **settings).found == []


def test_the_remedy_names_the_store_and_not_its_deployment():
    assert f"Annotate FeatureStore shop {RAY_CLIENT}: demo" in Said(ray(), on_ray(None)).text
    own = {"server": {"env": env(RAY_ADDRESS=BY_ADDRESS["ray_address"])}}
    said = Said(ray(), demo_store("shop", {"onlineStore": own})).text
    assert "Annotate FeatureStore shop" in said and "Annotate it" not in said
    far = Said(ray(), on_ray(None, namespace="web")).text
    assert f"ray.peers, and annotate FeatureStore shop {RAY_CLIENT}: ml/demo" in far


def test_a_variable_can_keep_feast_from_dialling():
    local = {"server": {"env": env(FEAST_RAY_EXECUTION_MODE="local")}}
    services = {"onlineStore": local, "offlineStore": local, "registry": {"local": local}}
    assert Said(ray(), on_ray(None, **services)).found == []


@MODES
@pytest.mark.parametrize(
    ("settings", "variables", "code"),
    [
        (BY_NAME, {}, None),
        (BY_NAME | BY_ADDRESS, {}, None),
        ({}, {"FEAST_RAY_CLUSTER_NAME": "demo", "FEAST_RAY_NAMESPACE": "ml"}, None),
        (BY_ADDRESS, {}, "wrong-version"),
        ({}, {"RAY_ADDRESS": BY_ADDRESS["ray_address"]}, "wrong-version"),
        (BY_NAME | BY_ADDRESS, {"FEAST_RAY_EXECUTION_MODE": "REMOTE"}, "wrong-version"),
        ({}, {}, "may-not-start"),
    ],
)
def test_only_a_clusters_name_gets_work_done_on_it(mode, settings, variables, code):
    given = on_ray("demo", "offline", settings, onlineStore={"server": {"env": env(**variables)}})
    said = render(ray(), given, **mode).warnings
    assert f"[{code}]" in said and "kuberay_conf" in said if code else said == ""


@MODES
def test_a_batch_engine_runs_on_the_cluster_only_over_a_ray_offline_store(mode):
    store, engine = on_ray(settings=BY_NAME)
    said = render(ray(), store, engine, **mode).warnings
    assert said.endswith("[wrong-version]\n  Use an offline store of type ray.")
    both, offline = on_ray(part="offline", settings=BY_NAME)
    both["spec"]["batchEngine"] = store["spec"]["batchEngine"]
    assert render(ray(), both, engine, offline, **mode).warnings == ""


def test_settings_that_the_input_lacks_may_name_a_cluster():
    store, _ = on_ray(part="offline", settings={})
    assert "names no cluster" not in render(ray(), store).warnings
    more = {"server": {"envFrom": [{"secretRef": {"name": "elsewhere"}}]}}
    assert "names no cluster" not in render(ray(), on_ray(settings={}, onlineStore=more)).warnings
    assert render(ray(), on_ray(None, settings={})).warnings == ""


def test_only_the_containers_that_load_an_engine_get_the_key():
    store, settings = on_ray(part="offline")
    store["spec"]["cronJob"] = {}
    objects = render(ray(), store, settings)
    pod = pod_of(objects)
    containers = [*pod["spec"]["initContainers"], *pod["spec"]["containers"]]
    wired = {each["name"] for each in containers if "ray-client-tls" in dump(each)}
    assert wired == {"feast-apply", "registry", "offline", "online"}
    assert {each["name"] for each in containers} - wired == {"feast-config", "feast-init", "ui"}
    for each in containers:
        assert ({"RAY_USE_TLS", "RAY_AUTH_TOKEN"} <= names(each)) == (each["name"] in wired)
    assert LABEL in pod["metadata"]["labels"]
    # Its commands run in the servers' pod, by kubectl exec.
    assert "ray-client" not in dump(objects.one("CronJob"))


def test_a_store_that_reloads_restarts_for_a_new_token_and_not_for_a_renewal():
    def pod(**settings):
        return pod_of(render(ray(), on_ray(), **settings))

    later = {"now": TODAY + timedelta(days=200)}
    assert pod(**later) == pod()
    assert pod(issuer={"rekey": {"RayCluster/ml/demo": 1}}) != pod() != pod(seed=OTHER_SEED)


@pytest.mark.parametrize("version", ["0.60.0", "0.66.0"])
def test_the_operator_restarts_its_pods_for_a_new_key(version):
    def services(**issuer):
        settings = {"feast": {"mode": "operator", "version": version}, "issuer": issuer}
        return render(ray(), on_ray(), **settings).one("FeatureStore")["spec"]["services"]

    made = services()
    assert made != services(rekey={"RayCluster/ml/demo": 1})
    assert "RAY_USE_TLS" in names(made["offlineStore"]["server"]) - names(made["ui"])
    assert [each["name"] for each in made["volumes"]] == ["ray-client-tls"]


def test_the_operators_pods_are_admitted_by_their_own_label():
    def policies(*inputs, **settings):
        found = render(ray(), *inputs, **OPERATOR | settings).all("NetworkPolicy")
        return {each["metadata"]["name"].rpartition("-")[0]: each["spec"] for each in found}

    found = policies(on_ray())
    [rule], head = found["shop-ray-client"]["ingress"], found["demo-head"]
    assert rule["from"] == [{"podSelector": {"matchLabels": {"feast.dev/name": "shop"}}}]
    assert found["shop-ray-client"]["podSelector"] == head["podSelector"]
    assert [rule["ports"]] == [each["ports"] for each in head["ingress"] if LABEL in dump(each)]
    # Alone, that policy would shut out the cluster's own workers.
    assert "shop-ray-client" not in policies(on_ray(), ray={"networkPolicy": False})


def test_a_cluster_that_is_rendered_elsewhere_must_admit_the_operators_pods():
    assert "{matchLabels: {feast.dev/name: shop}}" in render(on_ray(), **OPERATOR).warnings
    assert "ray.peers" not in render(on_ray()).warnings


@MODES
def test_a_store_in_another_namespace_needs_the_clusters_consent(mode):
    inputs = ray(), on_ray("ml/demo", namespace="web")
    assert "does not admit this workload" in errors(*inputs, **mode)
    said = Said(*inputs, ray={"peers": FROM_WEB}, **mode)
    assert said.found == []
    made = [each for each in said.rendered.resources if "shop" in str(each.annotations)]
    assert {each.namespace for each in made} == {"web"}


@MODES
def test_codeflares_sdk_finds_the_certificate_and_may_read_only_that_cluster(mode):
    objects = render(ray(), on_ray(settings=BY_NAME), **mode)
    assert "mountPath: /etc/ray/codeflare/demo-ml" in objects.text
    [role] = (each for each in objects.all("Role") if "ray-reader" in each["metadata"]["name"])
    assert [(each["resourceNames"], each["verbs"]) for each in role["rules"]] == [
        (["demo"], ["get"])
    ]
    [subject] = objects.one("RoleBinding", role["metadata"]["name"])["subjects"]
    assert subject["name"] == "feast-shop"


@MODES
def test_its_calls_to_ray_go_past_a_proxy(mode):
    def text(cluster):
        objects = render(ray(), on_ray(cluster), proxy={"https": "http://a.example:3128"}, **mode)
        return dump(objects.all("Deployment"), objects.all("FeatureStore"))

    assert ",demo-head-svc," in text("demo") and ",demo-head-svc," not in text(None)


@MODES
def test_rendering_again_changes_nothing(mode):
    first = render(ray(), on_ray(), **mode)
    assert render(first.text, **mode).text == first.text


@MODES
def test_a_variable_of_the_users_clashes(mode):
    own = {"server": {"env": env(RAY_USE_TLS="0")}}
    said = errors(ray(), on_ray(onlineStore=own), **mode)
    assert "spec.services.onlineStore.server.env[0]: clashes" in said and "Deployment" not in said
    volumes = [{"name": "ray-client-tls", "emptyDir": {}}]
    assert "spec.services.volumes[0]: clashes" in errors(ray(), on_ray(volumes=volumes), **mode)


def test_the_flat_layout():
    store = resource("feast.dev/v1alpha1", "FeatureStore", annotations={RAY_CLIENT: "demo"})
    store["spec"] = {"feastProject": "a", "services": {"offlineStore": {"image": "a"}}}
    made = render(ray(), store, feast={"version": "0.42.0"}).all("Deployment")
    assert len(made) == 2 and all("RAY_USE_TLS" in dump(each) for each in made)
    said = errors(ray(), store, feast={"mode": "operator", "version": "0.42.0"})
    assert "can't mount a client's certificate" in said


@MODES
def test_the_token_of_a_store_in_another_namespace_is_not_called_stale(mode):
    settings = mode | {"ray": {"peers": FROM_WEB}}
    first = render(ray(), on_ray("ml/demo", namespace="web"), **settings)
    assert "stale-output" not in render(first.text, **settings).warnings
    assert "stale-output" in render(first.text, seed=OTHER_SEED, **settings).warnings


@pytest.mark.parametrize("auth", [{}, {"enableK8sTokenAuth": True}], ids=["token", "accounts"])
def test_under_cert_manager_a_store_in_another_namespace_is_refused(auth):
    cluster = ray(rayVersion="2.55.0", authOptions={"mode": "token"} | auth)
    settings = {"ray": {"peers": FROM_WEB}, "issuer": {"type": "cert-manager"}}
    said = errors(cluster, on_ray("ml/demo", namespace="web"), **settings)
    assert "move this store to ml" in said and "enableK8sTokenAuth" not in said
