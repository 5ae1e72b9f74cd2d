"""Bad specs get errors that name the field, all at once."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from render.problems import Failure
from tests.ray.specs import (
    KINDS,
    OPENSHIFT,
    ca_secret,
    client,
    containers,
    core,
    env,
    ray,
    selecting_job,
)
from tests.support import errors, render

HEAD = "spec.headGroupSpec.template.spec"
WORKER = "spec.workerGroupSpecs[0].template.spec"
CA_SECRET = ca_secret(render(ray()))["metadata"]["name"]


def mounting(name, path):
    return containers(volumeMounts=[{"name": name, "mountPath": path}])


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"head": {"initContainers": [{"name": "create-cert"}]}}, f"{HEAD}.initContainers[0].name"),
        ({"worker": containers({"name": "create-cert"})}, f"{WORKER}.containers[1].name"),
        ({"head": containers({"name": "oauth-proxy"})}, f"{HEAD}.containers[1].name"),
        ({"worker": {"volumes": [{"name": "ca-vol"}]}}, f"{WORKER}.volumes[0]"),
        ({"head": {"volumes": [{"name": "server-cert"}]}}, f"{HEAD}.volumes[0]"),
        ({"head": {"volumes": [{"name": "proxy-tls-secret"}]}}, f"{HEAD}.volumes[0]"),
        (
            {"worker": mounting("mine", "/home/ray/workspace/tls/")},
            f"{WORKER}.containers[0].volumeMounts[0]",
        ),
        ({"head": containers(env=env(RAY_TLS_CA_CERT="/a"))}, f"{HEAD}.containers[0].env[0]"),
        (
            {"enableInTreeAutoscaling": True, "autoscalerOptions": {"env": env(RAY_USE_TLS="0")}},
            "spec.autoscalerOptions.env[0]",
        ),
        ({"head": containers(ports=[{"containerPort": 8443}])}, f"{HEAD}.containers[0].ports[0]"),
    ],
)
def test_a_clash_names_the_users_field(fields, path):
    assert f"RayCluster ml/demo: {path}: clashes with" in errors(ray(**fields), **OPENSHIFT)


@pytest.mark.parametrize(
    "fields",
    [
        {"worker": mounting("ca-vol", "/ca")},
        {"head": {"volumes": [{"name": "mine", "secret": {"secretName": CA_SECRET}}]}},
        {"head": containers(envFrom=[{"secretRef": {"name": CA_SECRET}}])},
        {
            "head": containers(
                env=[
                    {
                        "name": "A",
                        "valueFrom": {"secretKeyRef": {"name": CA_SECRET, "key": "ca.key"}},
                    }
                ]
            )
        },
        {
            "enableInTreeAutoscaling": True,
            "autoscalerOptions": {"volumeMounts": [{"name": "ca-vol", "mountPath": "/ca"}]},
        },
    ],
)
def test_the_users_code_may_not_have_the_ca_key(fields):
    assert "the cluster's CA key" in errors(ray(**fields))


def test_the_users_code_may_have_the_ca_certificate():
    source = {"secretName": CA_SECRET, "items": [{"key": "ca.crt", "path": "ca.crt"}]}
    assert "name: mine" in render(ray(head={"volumes": [{"name": "mine", "secret": source}]})).text


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (ray(worker={"containers": []}), f"{WORKER}.containers: needs at least one container"),
        (ray(head={"containers": None}), f"{HEAD}.containers: is missing"),
        (ray(head=containers(image=None)), f"{HEAD}.containers[0].image: is missing"),
        (ray(headGroupSpec=None), "spec.headGroupSpec: is missing"),
        (ray(workerGroupSpecs={}), "spec.workerGroupSpecs: must be a list"),
        (ray(workerGroupSpec=[]), "Did you mean workerGroupSpecs?"),
        (ray(enableInTreeAutoscaling="true"), "enableInTreeAutoscaling: must be true or false"),
        (ray("RayJob", job={"rayClusterSpec": None}), "spec.rayClusterSpec: is missing"),
        (ray(name="1st"), "metadata.name: must start with a letter"),
        (ray(name="a.b"), "metadata.name: must start with a letter and have no dots"),
        (ray("RayJob", "n" * 42 + "-"), "metadata.generateName: is too long"),
        (ray(head={"automountServiceAccountToken": False}), "oauth-proxy needs the token"),
    ],
)
def test_a_fault_names_its_field(given, said):
    assert said in errors(given, **OPENSHIFT)


@pytest.mark.parametrize(("kind", "limit"), [*zip(KINDS, (53, 47, 47, 36), strict=True)])
def test_a_name_may_be_as_long_as_kuberay_allows(kind, limit):
    assert render(ray(kind, "n" * limit)).one(kind)
    said = errors(ray(kind, "n" * (limit + 2)))
    assert "metadata.name: is too long" in said and "Shorten it by 2." in said


def test_a_host_may_be_as_long_as_dns_allows():
    name = "n" * (63 - len("ray-dashboard--ml"))
    assert len(render(ray(name=name), **OPENSHIFT).all("Route")) == 2
    assert "metadata.name: is too long for the host" in errors(ray(name=name + "n"), **OPENSHIFT)
    long_domain = ".".join(["d" * 59] * 4)
    assert "too long for the host" in errors(ray(), ingressDomain=long_domain)


def test_problems_come_together():
    service = ray("RayService", "n" * 48, worker={"volumes": [{"name": "ca-vol"}]})
    service["spec"]["rayClusterConfig"]["headGroupSpec"]["enableIngress"] = True
    said = errors(service, ray(worker={"containers": []}), ray={"tokenAuth": True})
    for path in (
        "metadata.name",
        "spec.rayClusterConfig.headGroupSpec.enableIngress",
        "spec.rayClusterConfig.workerGroupSpecs[0].template.spec.volumes[0]",
        f"{WORKER}.containers",
    ):
        assert f": {path}: " in said


def test_a_group_added_after_rendering_is_not_left_without_tls():
    objects = render(ray())
    [group] = ray()["spec"]["workerGroupSpecs"]
    objects.one("RayCluster")["spec"]["workerGroupSpecs"].append(group)
    assert "spec.workerGroupSpecs[1]: was added after rendering" in errors(list(objects))


def test_a_rendered_cluster_without_its_ca_is_an_error():
    assert f"its CA {CA_SECRET} is not in the input" in errors(render(ray()).one("RayCluster"))


def places(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(child, dict | list):
            yield from places(child)


def elaborate(kind):
    pod = containers(
        ports=[{"name": "dashboard", "containerPort": 8265, "protocol": "TCP"}],
        env=env(A="b"),
        envFrom=[{"prefix": "A", "configMapRef": {"name": "a"}}],
        securityContext={"runAsUser": 1},
    )
    pod |= {"serviceAccountName": "own", "volumes": [{"name": "a", "secret": {"secretName": "a"}}]}
    job = {"serveConfigV2": "http_options: {port: 1}", "submissionMode": "K8sJobMode"}
    options = {"authOptions": {"mode": "disabled"}, "autoscalerOptions": {"env": env(A="b")}}
    resource = ray(kind, head=pod, job=job, enableInTreeAutoscaling=True, **options)
    guest = selecting_job(submitterPodTemplate={"spec": containers(env=env(A="b"))})
    return [resource, guest, client(), core("ServiceAccount", "own")]


@given(st.sampled_from(KINDS), st.data())
def test_a_value_of_the_wrong_type_never_crashes(kind, data):
    inputs = elaborate(kind)
    holder, key = data.draw(st.sampled_from([p for each in inputs for p in places(each)]))
    holder[key] = data.draw(st.sampled_from([None, "", "x", 0, True, [], {}, [None], [[]]]))
    try:
        assert render(inputs, **OPENSHIFT)
    except Failure as failed:
        assert failed.problems


def test_a_presync_hook_is_told_that_its_ca_comes_later():
    for hook, warns in (("PreSync", True), ("Sync", False)):
        objects = render(ray("RayJob", annotations={"argocd.argoproj.io/hook": hook}))
        assert ("runs before the first sync" in objects.warnings) == warns


@pytest.mark.parametrize("kind", KINDS)
def test_multikueue_is_told_what_stays_behind(kind):
    def warnings(manager, **settings):
        field = {"managedBy": manager}
        return render(
            ray(kind, **field if kind == "RayCluster" else {"job": field}), **settings
        ).warnings

    assert "managedBy: MultiKueue copies only" in warnings("kueue.x-k8s.io/multikueue")
    assert "MultiKueue" not in warnings("ray.io/kuberay-operator")
    nothing = {"mtls": False, "networkPolicy": False, "tokenAuth": False}
    assert "MultiKueue" not in warnings("kueue.x-k8s.io/multikueue", ray=nothing)
