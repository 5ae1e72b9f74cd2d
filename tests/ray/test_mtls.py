"""Mutual TLS: who is wired, whose CA is whose, and when we stand aside."""

from datetime import date, timedelta

import pytest

from render.annotations import OWNER
from render.manifests.resource import clone
from tests.ray.specs import (
    CERT_MANAGER,
    KINDS,
    NO_TOKEN,
    OPENSHIFT,
    by_name,
    ca_secret,
    containers,
    core,
    env,
    ray,
    selecting_job,
    variables,
)
from tests.support import OTHER_SEED, TODAY, load, placed, render, secret_file
from tests.system.harness import kuberay

TLS = {"RAY_USE_TLS", "RAY_TLS_SERVER_CERT", "RAY_TLS_SERVER_KEY", "RAY_TLS_CA_CERT"}
each_issuer = pytest.mark.parametrize("settings", [{}, OPENSHIFT, CERT_MANAGER])


def is_wired(container):
    found = variables(container)
    folders = [mount["mountPath"] for mount in container.get("volumeMounts", [])]
    files = [found.get(name, "") for name in TLS - {"RAY_USE_TLS"}]
    return found.get("RAY_USE_TLS") == "1" and all(f.rpartition("/")[0] in folders for f in files)


def wired(pod):
    return {name for name, container in by_name(pod).items() if is_wired(container)}


def ca_keys(objects):
    secrets = objects.all("Secret")
    return [secret_file(each, "ca.key") for each in secrets if "ca.key" in each["data"]]


@each_issuer
@pytest.mark.parametrize("name", ["demo", "demo-"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_speaker_is_wired_and_no_other_container(kind, name, settings):
    sidecar = {"name": "logs", "image": "fluent-bit"}
    [group] = ray()["spec"]["workerGroupSpecs"]
    groups = [group, clone(group) | {"groupName": "large"}]
    given = ray(
        kind, name, head=containers(sidecar), enableInTreeAutoscaling=True, workerGroupSpecs=groups
    )
    resource = render(given, **settings).one(kind)
    assert wired(kuberay.head_pod(resource)) == {"ray", "autoscaler"}
    assert wired(kuberay.redis_cleanup_pod(resource)) == {"ray"}
    workers = kuberay.worker_pods(resource)
    assert list(map(wired, workers)) == [{"ray", "wait-gcs-ready"}] * 2
    assert [next(iter(by_name(pod))) for pod in workers] == ["create-cert"] * 2


def test_a_users_own_autoscaler_and_wait_container_are_wired():
    init = [{"name": "wait-gcs-ready", "image": "ray"}, {"name": "fetch", "image": "curl"}]
    given = ray(
        head=containers({"name": "autoscaler", "image": "ray"}), worker={"initContainers": init}
    )
    spec = render(given).one("RayCluster")["spec"]
    assert wired(spec["headGroupSpec"]["template"]) == {"ray", "autoscaler"}
    assert wired(spec["workerGroupSpecs"][0]["template"]) == {"ray", "wait-gcs-ready"}
    assert "autoscalerOptions" not in spec


def test_create_cert_runs_each_groups_own_image_unless_one_is_configured():
    given = ray(worker=containers(image="corp/gpu:1", imagePullPolicy="Always"))

    def create_cert(**settings):
        resource = render(given, **settings).one("RayCluster")
        container = by_name(kuberay.worker_pod(resource))["create-cert"]
        return container["image"], container.get("imagePullPolicy")

    assert create_cert() == ("corp/gpu:1", "Always")
    assert create_cert(images={"createCert": "corp/openssl:3"}) == ("corp/openssl:3", None)


@pytest.mark.parametrize(("chosen", "used"), [(None, None), (1234, 1234), (0, 1000)])
def test_our_containers_get_a_uid_on_openshift_only_where_the_pod_chooses_one(chosen, used):
    given = ray(head={"securityContext": {"runAsUser": chosen}})
    head = by_name(kuberay.head_pod(render(given, **OPENSHIFT).one("RayCluster")))
    for name in ("create-cert", "oauth-proxy"):
        assert head[name]["securityContext"].get("runAsUser") == used


def test_a_cluster_keeps_codeflares_names():
    objects = render(ray(name="test-raycluster"), **OPENSHIFT)
    secret = objects.one("Secret", "test-raycluster-ca-secret-001432aa")
    assert set(secret["data"]) == {"ca.crt", "ca.key"}
    assert secret["metadata"]["labels"]["ray.openshift.ai/cluster-name"] == "test-raycluster"


@each_issuer
def test_kinds_with_one_name_share_no_object_even_when_rendered_apart(settings):
    made = [
        (each["kind"], each["metadata"]["name"])
        for kind in KINDS
        for name in ("demo", "demo-")
        for each in render(ray(kind, name), **{"ingressDomain": "example.com"} | settings)
        if each["kind"] != kind and each["metadata"]["annotations"][OWNER] != "shared"
    ]
    assert len(set(made)) == len(made) >= 40


def test_every_cluster_namespace_and_seed_has_its_own_ca():
    keys = ca_keys(render([ray(kind, name) for kind in KINDS for name in ("demo", "demo-")]))
    keys += ca_keys(render(ray(), namespace="other")) + ca_keys(render(ray(), seed=OTHER_SEED))
    assert len(set(keys)) == 10
    assert ca_keys(render(ray()))[0] in keys


def test_two_resources_with_one_generate_name_are_told_that_they_share_a_ca():
    first, second = (ray("RayJob", "train-", job={"entrypoint": word}) for word in "ab")
    assert "share a CA" in render(first, second).warnings
    assert "share a CA" not in render(first, ray("RayJob", "test-")).warnings


def test_cert_manager_needs_no_seed_and_gives_no_key():
    objects = render(ray(), seed=None, ray={"tokenAuth": True}, **CERT_MANAGER | OPENSHIFT)
    assert objects.all("Secret") == []
    volumes = kuberay.head_pod(objects.one("RayCluster"))["spec"]["volumes"]
    mounted = {each["name"]: each["secret"]["secretName"] for each in volumes if "secret" in each}
    for volume in ("ca-vol", "oauth-cookie"):
        spec = objects.one("Certificate", mounted[volume])["spec"]
        assert spec["secretName"] == mounted[volume]
        assert spec["privateKey"]["rotationPolicy"] == "Never"
        assert objects.one("Issuer", spec["issuerRef"]["name"])["spec"] == {"selfSigned": {}}


@each_issuer
def test_a_service_does_not_roll_because_a_date_passed(settings):
    def on(day):
        objects = render(ray("RayService"), now=day, ray={"tokenAuth": True}, **settings)
        return objects.one("RayService")

    for days in (1, 200, 400, 2000, 4000):
        assert on(TODAY + timedelta(days=days)) == on(TODAY)


def test_a_service_rolls_for_a_new_ca():
    rekeyed = render(ray("RayService"), issuer={"rekey": {"RayService/ml/demo": 1}})
    assert rekeyed.one("RayService") != render(ray("RayService")).one("RayService")


def test_the_ca_is_reissued_with_the_same_key():
    old, new = (ca_secret(render(ray(), now=date(year, 7, 1))) for year in (2027, 2031))
    assert old["data"]["ca.key"] == new["data"]["ca.key"]
    assert old["data"]["ca.crt"] != new["data"]["ca.crt"]


@pytest.mark.parametrize(
    ("inputs", "said"),
    [
        ([ray(tlsOptions={"enabled": True})], "spec.tlsOptions.enabled: KubeRay manages TLS"),
        ([ray(head=containers(env=env(RAY_USE_TLS="1")))], "containers[0]: sets RAY_USE_TLS"),
        ([ray(worker=containers(env=env(RAY_USE_TLS="0")))], "containers[0]: sets RAY_USE_TLS"),
        (
            [
                ray(head=containers(envFrom=[{"prefix": "RAY_", "configMapRef": {"name": "tls"}}])),
                core("ConfigMap", "tls", data={"USE_TLS": "1"}),
            ],
            "containers[0]: sets RAY_USE_TLS",
        ),
    ],
)
def test_it_leaves_the_users_tls_alone_and_says_so(inputs, said):
    objects = render(inputs, ingressDomain="apps.example.com", **NO_TOKEN)
    assert said in objects.warnings
    assert "create-cert" not in objects.text and "RAY_TLS" not in objects.text
    assert objects.all("Secret") == objects.all("Ingress") == []
    assert len(objects.all("NetworkPolicy")) == 2


def test_tls_options_that_are_off_do_not_count():
    resource = render(ray(tlsOptions={"enabled": False})).one("RayCluster")
    assert wired(kuberay.head_pod(resource)) == {"ray"}


def test_mtls_can_be_turned_off():
    objects = render(ray(), seed=None, ray={"mtls": False, "tokenAuth": False})
    assert wired(kuberay.head_pod(objects.one("RayCluster"))) == set()


@pytest.mark.parametrize(
    "given", [ray(annotations={"tls-render.dev/skip": "true"}), selecting_job()]
)
def test_what_opts_out_or_has_no_cluster_passes_through(given):
    assert render(given, **OPENSHIFT) == [placed(given)]


def test_replicas_are_never_added_or_changed():
    [group] = ray()["spec"]["workerGroupSpecs"]
    groups = [group, group | {"groupName": "sized", "replicas": 3, "maxReplicas": 5}]
    resource = render(ray(workerGroupSpecs=groups, enableInTreeAutoscaling=True)).one("RayCluster")
    after = resource["spec"]["workerGroupSpecs"]
    assert [each | {"template": 0} for each in after] == [each | {"template": 0} for each in groups]


@pytest.mark.parametrize(
    ("fields", "wave"),
    [
        ({"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}}, "-1"),
        ({"annotations": {"ray.io/ft-enabled": "true"}}, "-1"),
        ({"annotations": {"ray.io/ft-enabled": "false"}}, None),
    ],
)
def test_argo_cd_deletes_the_ca_after_a_cluster_that_cleans_up(fields, wave):
    objects = render(ray(**fields))
    waves = [
        each["metadata"]["annotations"].get("argocd.argoproj.io/sync-wave")
        for each in (*objects.all("Secret"), objects.one("RayCluster"))
    ]
    assert waves == [wave, wave, None]  # the CA, the token and the cluster


def contains(after, before):
    """Whether everything in `before` is still there, in order."""
    if isinstance(before, dict) and isinstance(after, dict):
        return all(contains(after.get(key), value) for key, value in before.items())
    if isinstance(before, list) and isinstance(after, list):
        rest = iter(after)
        return all(any(contains(each, item) for each in rest) for item in before)
    return before is None or after == before


@each_issuer
def test_the_corpus_renders_with_nothing_lost_and_again_with_no_change(shared, settings):
    files = sorted((shared / "corpus/ray").glob("*.yaml"))
    assert len(files) > 50
    for file in files:
        objects = render(file, namespace="default", **settings)
        for before in load(file.read_text()):
            assert any(contains(after, before) for after in objects.all(before["kind"])), file.name
        assert render(objects.text, **settings).text == objects.text, file.name
