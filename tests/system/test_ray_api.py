"""A real API server's verdict on rendered Ray resources."""

import pytest

from tests.ray.specs import (
    CERT_MANAGER,
    KINDS,
    NO_TOKEN,
    OPENSHIFT,
    by_name,
    client,
    containers,
    core,
    ray,
)
from tests.support import load, render
from tests.system.harness import kuberay
from tests.system.harness.waiting import wait_for
from tests.system.ray_https_support import HTTPS

DOMAIN = {"ingressDomain": "apps.example.com"}
each_issuer = pytest.mark.parametrize(
    "settings",
    [DOMAIN, OPENSHIFT, CERT_MANAGER | DOMAIN, CERT_MANAGER | OPENSHIFT],
    ids=["local", "openshift", "cert-manager", "cert-manager on openshift"],
)


def refused(api, objects):
    return {message.partition(":")[0]: message for message in api.apply(objects, namespace="ml")}


@each_issuer
def test_it_accepts_all_of_the_corpus_that_it_accepted_before(api, shared, settings):
    files = sorted((shared / "corpus/ray").glob("*.yaml"))
    assert len(files) > 50
    for file in files:
        if after := refused(api, render(file, **settings)):
            # Such as a scheduler's Queue, whose CRD this server lacks.
            assert after == refused(api, load(file.read_text())), file.name


@each_issuer
@pytest.mark.parametrize("keys", ["", "tokenAuth", "tokenAuth https"])
def test_it_accepts_every_kind_and_the_pods_that_follow(api, settings, keys):
    names = ("demo", "demo-")
    inputs = [ray(kind, name, enableInTreeAutoscaling=True) for kind in KINDS for name in names]
    turned_on = dict.fromkeys(keys.split(), True)
    objects = render(inputs, client("RayJob/demo"), ray=turned_on, **settings)
    assert api.apply(objects) == []
    for resource in (each for each in objects if each["kind"] in KINDS):
        pods = [kuberay.head_pod(resource), kuberay.worker_pod(resource)]
        pods += [kuberay.submitter_pod(resource)] if resource["kind"].endswith("Job") else []
        assert api.apply(pods) == []


@each_issuer
@pytest.mark.parametrize("kind", KINDS[:3])
def test_it_accepts_v1alpha1(api, settings, kind):
    resource = ray(kind, enableInTreeAutoscaling=True) | {"apiVersion": "ray.io/v1alpha1"}
    spec = resource["spec"]
    spec = spec.get("rayClusterSpec") or spec.get("rayClusterConfig") or spec
    for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
        group["rayStartParams"] = {}
    assert api.apply(render(resource, **settings)) == []


@each_issuer
def test_it_accepts_the_longest_names(api, settings):
    name = "n" * (63 - len("ray-dashboard--ml"))
    with_account = ray(name=name, head={"serviceAccountName": "own"})
    assert api.apply(render(with_account, core("ServiceAccount", "own"), **settings)) == []
    assert api.apply(render(ray(name="n" * 53), client("n" * 53))) == []


@pytest.mark.parametrize("settings", [{}, OPENSHIFT], ids=["kubernetes", "openshift"])
def test_our_containers_pass_restricted_pod_security(api, settings):
    job = render(ray("RayJob"), **NO_TOKEN, **settings).one("RayJob")
    head = kuberay.head_pod(render(ray("RayJob"), ray=HTTPS, **settings).one("RayJob"))
    assert api.restricted_violations(head), "the user's bare Ray container must not pass"
    del head["spec"]["containers"][0]
    head["spec"]["containers"] += kuberay.submitter_pod(job)["spec"]["containers"]
    ours = by_name(head)
    assert set(ours) - {"oauth-proxy"} == {"create-cert", "https-proxy", "ray-job-submitter"}
    assert ("oauth-proxy" in ours) == bool(settings)
    assert api.restricted_violations(head) == []
    for container in ours.values():
        assert ("runAsUser" in container["securityContext"]) != bool(settings)


SIZE = {"cpu": "2", "memory": "4Gi"}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (containers(), "BestEffort"),
        (containers(resources={"limits": {"nvidia.com/gpu": 1}}), "BestEffort"),
        (containers(resources={"requests": SIZE}), "Burstable"),
        (containers({"name": "log", "image": "log"}, resources={"limits": SIZE}), "Burstable"),
        (containers(resources={"limits": SIZE}), "Guaranteed"),
        (containers(resources={"limits": SIZE, "requests": {"cpu": "2000m"}}), "Guaranteed"),
        (containers() | {"resources": {"limits": {"cpu": "50m", "memory": "1Gi"}}}, "Guaranteed"),
    ],
)
def test_a_pod_keeps_its_qos_class(api, fields, expected):
    def class_of(resource):
        spec = resource["spec"]["headGroupSpec"]["template"]["spec"]
        pod = core("Pod", "head", spec=spec)
        status, made = api.request("POST", "/api/v1/namespaces/default/pods?dryRun=All", pod)
        assert status == 201, made
        return made["status"]["qosClass"]

    given = ray(head=fields)
    trust = {"sources": [{"openshift": True}, {"ownRoot": True}]}
    settings = OPENSHIFT | {"trust": trust, "issuer": {"type": "local"}, "ray": HTTPS}
    cluster = render(given, **settings).one("RayCluster")
    ours = {"create-cert", "oauth-proxy", "https-proxy", "join-ca-bundles"}
    assert ours < set(by_name(cluster["spec"]["headGroupSpec"]["template"]))
    assert class_of(given) == class_of(cluster) == expected


def test_a_running_autoscaler_keeps_its_rights_under_our_account(api):
    given = ray(name="running", enableInTreeAutoscaling=True)
    objects = render(given, namespace="autoscaled", **OPENSHIFT)
    account = kuberay.head_pod(objects.one("RayCluster"))["spec"]["serviceAccountName"]

    def may(verb, resource, group="", namespace="autoscaled"):
        user = f"system:serviceaccount:autoscaled:{account}"
        return api.allows(user, verb, resource, group, namespace=namespace)

    assert not may("patch", "rayclusters", "ray.io")
    assert api.apply([*objects.all("Role"), *objects.all("RoleBinding")], dry_run=False) == []
    wait_for(lambda: may("patch", "rayclusters", "ray.io"), 60, lambda: "it can't scale")
    assert all(may(verb, "pods") for verb in ("get", "list", "watch", "patch"))
    assert not may("get", "secrets") and not may("list", "pods", namespace="ml")
