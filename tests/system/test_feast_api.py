"""Feast's output, and our reading of its CRD, held against a real API server."""

import json

import pytest

from tests.feast.specs import CORPUS, OPERATOR, everything, in_database, online, store
from tests.support import errors, load, render, unrecorded
from tests.system.harness.tools import CHECKOUT
from tests.system.harness.waiting import wait_for

NO_CA_CONFIG_MAP = "remote-registry", "operator", "cert-manager"  # which it needs for its feastRef


@pytest.mark.parametrize("issuer", ["local", "openshift", "cert-manager"])
@pytest.mark.parametrize("mode", ["standalone", "operator"])
def test_every_sample_is_accepted(api, mode, issuer):
    samples = {path.stem: path for path in CORPUS} | {"everything": everything()}
    for name, sample in samples.items():
        if (name, mode, issuer) != NO_CA_CONFIG_MAP:
            objects = render(sample, feast={"mode": mode}, issuer={"type": issuer})
            assert api.apply(objects) == [], name


@pytest.mark.parametrize("platform", ["kubernetes", "openshift"])
def test_every_pod_is_restricted_and_bounded(api, platform):
    templates = {}
    for sample in [*CORPUS, everything()]:
        objects = render(sample, platform=platform)
        jobs = [each["spec"]["jobTemplate"] for each in objects.all("CronJob")]
        for holder in [*objects.all("Deployment"), *jobs]:
            templates[json.dumps(holder["spec"]["template"])] = holder["spec"]["template"]
    for template in templates.values():
        assert api.restricted_violations(template) == []
        pod = template["spec"]
        assert all(
            each["resources"] for each in [*pod.get("initContainers", []), *pod["containers"]]
        )


@pytest.mark.parametrize("mode", [{}, OPERATOR])
def test_policies_and_reloading_pods_are_accepted(api, mode):
    edge = store("edge", {"registry": {"remote": {"feastRef": {"name": "demo"}}}})
    feast = mode | {"networkPolicy": True, "peers": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]}
    objects = render(everything(), edge, feast=feast)
    assert len(objects.all("NetworkPolicy")) >= 2 and api.apply(objects) == []
    assert not any(
        api.restricted_violations(d["spec"]["template"]) for d in objects.all("Deployment")
    )


def test_a_second_apply_changes_nothing(api):
    api.kubectl("create", "namespace", "twice")
    text = render(store() | {"metadata": {"name": "demo", "namespace": "twice"}}).text
    api.kubectl("apply", "--filename=-", stdin=text)

    again = api.kubectl("apply", "--filename=-", stdin=text).stdout.splitlines()

    api.kubectl("delete", "--filename=-", "--wait=false", stdin=text)
    assert "deployment.apps/feast-demo unchanged" in again
    assert [line for line in again if not line.endswith(" unchanged")] == []


def test_a_root_pod_is_not_restricted(api):
    objects = render(store(services={"securityContext": {"runAsUser": 0}}))
    assert api.apply(objects) == []
    assert api.restricted_violations(objects.one("Deployment")["spec"]["template"])


def registry(**local):
    return {"registry": {"local": local}}


def registry_file(**file):
    return registry(persistence={"file": file})


def online_file(**file):
    return {"onlineStore": {"persistence": {"file": file}}}


PVC = {"create": {}, "mountPath": "/data"}
REDIS = {"onlineStore": {"persistence": in_database("redis")}}
SCALABLE = REDIS | registry_file(path="gs://bucket/r.db")
AUTOSCALING = {"scaling": {"autoscaling": {"maxReplicas": 2}}}
KWARGS = {"s3_additional_kwargs": {"ACL": "private"}}

# For each rule of the CRD: a spec that breaks it, and a near one that does not.
SERVICES = [
    (online(tls={"disable": False}), online(tls={"disable": True})),
    (online_file(path="a.db"), online_file(path="/a.db")),
    (online_file(path="/a.db", pvc=PVC), online_file(path="a.db", pvc=PVC)),
    (online_file(path="s3://b/a.db"), registry_file(path="s3://b/a.db")),
    (online_file(pvc=PVC | {"ref": {"name": "a"}}), online_file(pvc=PVC)),
    (online_file(pvc=PVC | {"mountPath": "/a:b"}), online_file(pvc=PVC)),
    (registry_file(path="a.db"), registry_file(path="/a.db")),
    (registry_file(path="gs://b/a.db", pvc=PVC), registry_file(path="a.db", pvc=PVC)),
    (registry_file(path="gs://b/a", **KWARGS), registry_file(path="s3://b/a", **KWARGS)),
    (registry(persistence={}), registry(persistence={"file": {}})),
    ({"registry": {}}, registry()),
    ({"registry": {"remote": {}}}, {"registry": {"remote": {"hostname": "a:80"}}}),
    (registry(server={"grpc": False}), registry(server={"grpc": False, "restAPI": True})),
    (registry(server={"mcp": {"enabled": True}}), registry(server={"mcp": {"enabled": False}})),
    ({"podDisruptionBudgets": {}}, {"podDisruptionBudgets": {"minAvailable": "50%"}}),
    (AUTOSCALING | REDIS, AUTOSCALING | SCALABLE),
    (AUTOSCALING | SCALABLE | {"onlineStore": {}}, AUTOSCALING | SCALABLE),
    (AUTOSCALING | SCALABLE | {"offlineStore": {}}, AUTOSCALING | SCALABLE),
]
SPECS = [({"services": bad}, {"services": good}) for bad, good in SERVICES] + [
    ({"replicas": 2, "services": AUTOSCALING | SCALABLE}, {"replicas": 2, "services": SCALABLE}),
    ({"feastProject": "_a"}, {"feastProject": "a_"}),
    ({"authz": {"noAuth": True, "kubernetes": {}}}, {"authz": {"noAuth": False}}),
    ({"feastProjectDir": {}}, {"feastProjectDir": {"init": {}}}),
    *(
        tuple({"feastProjectDir": {origin: fields | {"featureRepoPath": path}}} for path in paths)
        for origin, fields, paths in [
            ("git", {"url": "u"}, ("/a", "a")),
            ("packaged", {}, ("/a/../b", "/b")),
            ("packaged", {}, ("/", "/a")),
        ]
    ),
    tuple({"mlflow": {"enabled": True, "extraConfig": {key: "a"}}} for key in ("ui_url", "url")),
]


@pytest.mark.parametrize(("bad", "good"), SPECS)
def test_we_refuse_what_the_crd_refuses(api, shared, bad, good):
    assert api.apply([store(**bad)]) and errors(store(**bad), feast=OPERATOR)
    assert api.apply([store(**good), *render(store(**good), feast=OPERATOR)]) == []


def test_the_rbac_lets_servers_review_tokens_and_the_cron_job_exec(api):
    objects = render(store(namespace="feast-rbac", cronJob={}))
    rbac = [each for each in objects if each["apiVersion"].startswith("rbac.")]
    assert api.apply(rbac, dry_run=False) == []

    def may(workload, *action):
        account = workload["spec"]["template"]["spec"]["serviceAccountName"]
        user = f"--as=system:serviceaccount:feast-rbac:{account}"
        return api.kubectl("auth", "can-i", "-n", "feast-rbac", user, *action).returncode == 0

    server, job = objects.one("Deployment"), objects.one("CronJob")["spec"]["jobTemplate"]
    review, execute = ("create", "tokenreviews"), ("create", "pods", "--subresource=exec")
    try:
        wait_for(lambda: may(server, *review) and may(job, *execute), 30, lambda: "not allowed")
        assert not may(job, *review) and not may(server, *execute)
    finally:
        api.delete(rbac)


GUARANTEED = {"limits": {"cpu": "250m", "memory": "1Gi"}}


@pytest.mark.parametrize(
    ("resources", "qos"),
    [(GUARANTEED, "Guaranteed"), ({}, "BestEffort"), ({"requests": {"cpu": "1"}}, "Burstable")],
)
def test_init_containers_keep_the_servers_qos_class(api, resources, qos):
    online_store = {"server": {"resources": resources}, "persistence": in_database("redis")}
    remote = {"remote": {"feastRef": {"name": "hub"}}}
    spec = store(
        services={"onlineStore": online_store, "registry": remote}, feastProjectDir={"init": {}}
    )
    trust = {"sources": [{"openshift": True}, {"publicRoots": True}]}
    objects = render(spec, platform="openshift", trust=trust)
    pod = objects.one("Deployment")["spec"]["template"]["spec"]
    assert api.apply(objects) == [] and len(pod["initContainers"]) == 5

    assert api.apply(objects.all("ServiceAccount"), dry_run=False) == []
    body = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "feast"}, "spec": pod}
    _, made = api.request("POST", "/api/v1/namespaces/ml/pods?dryRun=All", body)
    api.delete(objects.all("ServiceAccount"))
    assert made["status"]["qosClass"] == qos


def test_the_admins_part_gives_what_cluster_rbac_would(api):
    spec = store(namespace="ml")
    left, whole = render(spec, feast={"clusterRbac": False}), render(spec)
    assert all(each["metadata"].get("namespace") for each in left)
    assert unrecorded(e for e in whole if e["metadata"].get("namespace")) == unrecorded(left)

    page = (CHECKOUT / "docs/feast-modes.md").read_text().partition("### Without cluster")[2]
    admins = load(page.split("```")[1].removeprefix("yaml"))
    assert api.apply([*admins, *left]) == []
    assert admins.one("ClusterRole")["rules"] == whole.one("ClusterRole")["rules"]
    binding = admins.one("ClusterRoleBinding")
    assert binding["subjects"] == whole.one("ClusterRoleBinding")["subjects"]
    assert binding["roleRef"]["name"] == admins.one("ClusterRole")["metadata"]["name"]
