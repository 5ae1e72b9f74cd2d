"""The real Argo CD syncs what the plugin renders. No other controller runs, so no pod starts."""

import re
import shutil
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.hosts.charts import chart, pack
from tests.hosts.support import OVERLAYS, UID, Unprivileged, build, ray, store, write
from tests.ray.specs import ca_secret
from tests.samples import app, git, ray_ca
from tests.support import config, load, secret_file
from tests.system.harness.argocd import EXAMPLE, running_argocd
from tests.system.harness.tools import CHECKOUT
from tests.trust.support import bulky, only, workload

PLAIN = {"platform": "kubernetes", "feast": {"mode": "standalone"}}


@pytest.fixture(scope="module")
def installed(crds, tmp_path_factory):
    folder = tmp_path_factory.mktemp("argocd")
    sidecar = Unprivileged(folder / "pod")
    sidecar.give_seeds_to_group(UID)
    with running_argocd(folder, sidecar, crds) as running:
        yield running


@pytest.fixture
def argocd(installed):
    """An Application that outlived its test would heal its objects during the next ones."""
    yield installed
    installed.delete_applications()


@pytest.fixture
def repo(tmp_path):
    git(tmp_path, "init", "--initial-branch=main")
    return tmp_path


def commit(repo, *inputs, **spec):
    """`repo`/app, whose namespace is the Application's destination."""
    app(repo / "app", *inputs, **PLAIN | {"namespace": None} | spec)
    commit_all(repo)


def commit_all(repo):
    git(repo, "add", ".")
    git(repo, "commit", "--message=change")


def kinds(status):
    return {each["kind"] for each in status.get("resources", [])}


@pytest.mark.parametrize("name", ["dev", "openshift", "cert-manager", "generator"])
def test_an_overlay_syncs_and_stays_in_sync(argocd, repo, name):
    shutil.copytree(OVERLAYS, repo / "overlays")
    commit_all(repo)
    # The cluster serves Routes, so the plugin finds that it is OpenShift.
    expected = build(repo / "overlays" / name, "--platform=openshift")
    application = argocd.create(
        name, repo, f"overlays/{name}", expected[-1]["metadata"]["namespace"]
    )

    first = application.synced()
    again = application.refresh()

    assert {(each["kind"], each["name"]) for each in first["resources"]} == {
        (each["kind"], each["metadata"]["name"]) for each in expected
    }
    for secret in expected.all("Secret"):
        assert argocd.api.get(secret)["data"] == secret["data"]
    assert again["sync"]["status"] == "Synced" and len(again["history"]) == 1


def test_a_chart_syncs_and_follows_its_values(argocd, repo):
    pack(chart(repo / "chart"), repo / "platform-1.2.0.tgz")
    helm = {"chart": "../platform-1.2.0.tgz", "valuesFiles": ["values.yaml"]}
    helm["releaseName"] = "platform"
    files = {"tls-render.yaml": config(**PLAIN, helm=helm), "values.yaml": "feast: true"}
    folder = write(repo / "app", files)
    commit_all(repo)
    application = argocd.create("charted", repo, "app")
    expected = build(folder, "--namespace=charted")

    assert kinds(application.synced()) == {each["kind"] for each in expected}
    for secret in expected.all("Secret"):
        assert argocd.api.get(secret)["data"] == secret["data"]

    write(folder, {"values.yaml": "feast: true\nimage: rayproject/ray:other"})
    commit_all(repo)
    application.refresh()
    application.until(lambda _: "ray:other" in str(argocd.api.get(expected.one("RayCluster"))))

    (repo / "platform-1.2.0.tgz").unlink()
    commit_all(repo)
    assert "helm pull" in application.error()


def test_the_example_repository_syncs_and_its_teams_trust_their_store(argocd, repo):
    shutil.copytree(CHECKOUT / "examples/repository", repo, dirs_exist_ok=True)
    commit_all(repo)
    text = re.sub(r"https://git\S+", repo.as_uri(), (repo / "applicationset.yaml").read_text())
    names = [f"{each.parent.name}-{each.name}" for each in repo.glob("apps/*/[dp]*")]

    applications = argocd.generate(load(text).one("ApplicationSet"), names)
    synced = {name: kinds(each.synced()) for name, each in applications.items()}

    def live(kind, namespace):
        return load(argocd.api.kubectl("get", kind, f"-n={namespace}", "-o=yaml").stdout)[0][
            "items"
        ]

    assert len(synced) == 6
    assert synced["features-prod"] & {"Certificate", "Secret"} == {"Certificate"}
    [root] = {secret_file(each, "ca.crt").decode() for each in live("secrets", "features-dev")}
    for team in ("fraud-dev", "search-dev"):
        assert any(root in each["data"].values() for each in live("configmaps", team))


def test_scaling_is_left_alone_and_an_edit_to_tls_is_undone(argocd, repo):
    commit(repo, ray())
    application = argocd.create("scaled", repo, "app")
    application.synced()
    cluster = build(repo / "app", "--namespace=scaled").one("RayCluster")
    group = "/spec/workerGroupSpecs/0"

    def workers():
        return argocd.api.get(cluster)["spec"]["workerGroupSpecs"][0]

    scaling = {"replicas": 3, "scaleStrategy": {"workersToDelete": ["one"]}}
    argocd.api.patch(
        cluster, [{"op": "add", "path": f"{group}/{k}", "value": v} for k, v in scaling.items()]
    )
    assert application.refresh()["sync"]["status"] == "Synced" and workers()["replicas"] == 3

    argocd.api.patch(cluster, [{"op": "remove", "path": f"{group}/template/spec/initContainers"}])
    application.until(lambda _: "initContainers" in workers()["template"]["spec"])


def test_a_cluster_that_cleans_up_comes_after_its_ca_and_waits_for_no_router(argocd, repo):
    cluster = ray()
    cluster["spec"]["gcsFaultToleranceOptions"] = {"redisAddress": "redis:6379"}
    commit(repo, cluster, platform="openshift")

    assert "Route" in kinds(argocd.create("tolerant", repo, "app").synced())

    objects = build(repo / "app", "--namespace=tolerant")
    ca, made = (argocd.api.get(each) for each in (ray_ca(objects), objects.one("RayCluster")))
    assert int(ca["metadata"]["resourceVersion"]) < int(made["metadata"]["resourceVersion"])


def test_a_bad_commit_prunes_nothing_and_a_good_one_spares_the_data(argocd, repo):
    kept = store()
    pvc = {"create": {}, "mountPath": "/data"}
    kept["spec"]["services"]["onlineStore"]["persistence"] = {"file": {"pvc": pvc}}
    commit(repo, kept, ray())
    application = argocd.create("pruned", repo, "app")
    application.synced()
    objects = build(repo / "app", "--namespace=pruned")

    commit(repo, kept | {"apiVersion": "feast.dev/v2"}, ray())
    assert "input.yaml:1" in application.error()
    commit(repo, "# nothing")
    assert "holds no Kubernetes objects" in application.error()
    assert all(map(argocd.api.get, objects))

    commit(repo, ray())
    application.refresh()
    application.until(lambda status: len(status["history"]) > 1)

    def is_pruned(kind):
        live = argocd.api.get(objects.one(kind))
        return not live or "deletionTimestamp" in live["metadata"]

    assert is_pruned("Deployment") and not is_pruned("PersistentVolumeClaim")


def alerting():
    """The Applications that the alert in the docs selects, from the controller's own metrics."""
    page = (CHECKOUT / "docs/argocd.md").read_text()
    metric, label, value = re.search(r'expr: .*?(\w+)\{(\w+)!="(\w+)"\}', page).groups()
    with closing(HTTPConnection("127.0.0.1", 8082, timeout=60)) as connection:
        connection.request("GET", "/metrics")
        text = connection.getresponse().read().decode()
    series = re.findall(rf'^{metric}{{.*\bname="(.*?)".*\b{label}="(.*?)"', text, re.MULTILINE)
    return {name for name, found in series if found != value}


def test_a_failed_sync_is_tried_again_with_no_new_commit(argocd, repo):
    commit(repo, ray())
    policy, applications, obstacles = EXAMPLE["spec"]["syncPolicy"], [], []
    for name, limit in (("patient", policy["retry"]["limit"]), ("hasty", 5)):  # 5 is the default
        obstacles.append(ray_ca(build(repo / "app", f"--namespace={name}")))
        obstacles[-1] |= {"immutable": True, "data": {}}
        assert argocd.api.apply(obstacles[-1:], dry_run=False) == []
        retry = policy["retry"] | {"limit": limit, "backoff": {"maxDuration": "1s"}}
        applications.append(argocd.create(name, repo, "app", syncPolicy=policy | {"retry": retry}))
    patient, hasty = applications
    patient.until(lambda status: status.get("operationState", {}).get("retryCount", 0) > 5)
    hasty.until(lambda status: status.get("operationState", {}).get("phase") == "Failed")

    argocd.api.delete(obstacles)

    patient.synced()
    assert hasty.refresh()["sync"]["status"] == "OutOfSync" and not argocd.api.get(obstacles[1])
    hasty.until(lambda _: alerting() & {"patient", "hasty"} == {"hasty"})  # Metrics lag behind.


@pytest.mark.parametrize(("ending", "phase"), [("Complete", "Succeeded"), ("Failed", "Failed")])
def test_the_hooks_of_verify_decide_a_sync_and_strangers_come_last(argocd, repo, ending, phase):
    name, api = f"verify-{phase.lower()}", argocd.api
    commit(repo, store(), verify=True, feast={"mode": "standalone", "networkPolicy": True})
    policy = EXAMPLE["spec"]["syncPolicy"] | {"retry": {"limit": 0}}
    application = argocd.create(name, repo, "app", syncPolicy=policy)

    def made(kind, version, count):
        application.until(lambda _: len(api.list(version, kind, name)) == count)
        return api.list(version, kind, name)

    def end(job, how):
        first = {"Complete": "SuccessCriteriaMet", "Failed": "FailureTarget"}[how]
        times = ["startTime", "completionTime"] if how == "Complete" else ["startTime"]
        status = {"conditions": [{"type": each, "status": "True"} for each in (first, how)]}
        api.patch_status(job, status | dict.fromkeys(times, job["metadata"]["creationTimestamp"]))

    [server] = made("Deployment", "apps/v1", 1)
    assert not api.list("batch/v1", "Job", name)
    counts = ("observedGeneration", "replicas", "updatedReplicas", "readyReplicas")
    api.patch_status(server, dict.fromkeys((*counts, "availableReplicas"), 1))
    [client] = made("Job", "batch/v1", 1)
    assert "-client-" in client["metadata"]["name"]
    end(client, ending)
    if ending == "Complete":
        end(made("Job", "batch/v1", 2)[1], ending)

    application.until(lambda status: status["operationState"]["phase"] == phase)
    assert len(api.list("batch/v1", "Job", name)) == (2 if ending == "Complete" else 1)


def test_a_project_without_a_seed_gets_no_keys_and_can_use_cert_manager(argocd, repo):
    commit(repo, ray())
    seed = {"name": "TLS_RENDER_SEED", "value": "an Application must not choose its own seed"}
    plugin = {"name": "tls-render", "env": [seed]}
    refused = argocd.create("seedless", repo, "app", project="guests", source={"plugin": plugin})
    assert "guests" in refused.error() and not kinds(refused.status)

    plugin["parameters"] = [{"name": "issuer", "string": "cert-manager"}]
    served = argocd.create("seedless", repo, "app", project="guests", source={"plugin": plugin})
    assert kinds(served.synced()) & {"Certificate", "Secret"} == {"Certificate"}


def test_a_second_app_names_the_cert_manager_ca_that_the_first_declares(argocd, repo):
    # ClusterIssuers outlast a test, and those of the default trust domain belong to other tests.
    issuer = {"type": "cert-manager", "trustDomain": "two-apps"}
    declaring = issuer | {"caNamespace": "first"}
    naming = issuer | {"issuerRef": {"kind": "ClusterIssuer", "name": "tls-render-two-apps"}}
    app(repo / "first", store(), **PLAIN, namespace="first", issuer=declaring)
    commit(repo, store(), issuer=naming)
    first = argocd.create("first", repo, "first")
    assert naming["issuerRef"]["name"] in [each["name"] for each in first.synced()["resources"]]

    second = argocd.create("second", repo, "app")
    assert "conditions" not in second.synced() | first.refresh()

    commit(repo, store(), issuer=declaring)
    second.refresh()
    second.until(lambda status: "SharedResourceWarning" in str([status, first.status]))


def test_a_feature_store_needs_a_mode_where_the_cluster_serves_them(argocd, repo):
    commit(repo, store(), feast={})

    assert "feast.mode" in argocd.create("undecided", repo, "app").error()


def test_only_a_folder_with_our_config_is_discovered(argocd, repo):
    write(repo, {"ray.yaml": ray()})
    commit(repo, ray())

    ours, other = (
        argocd.create(name, repo, path, source={"plugin": None}).synced()
        for name, path in (("found", "app"), ("above", "."))
    )

    assert ours["sourceType"] == "Plugin" and "Secret" in kinds(ours)
    assert other["sourceType"] == "Directory" and kinds(other) == {"RayCluster"}


def test_a_bundle_too_large_for_client_side_apply_syncs(argocd, repo):
    commit(repo, workload(namespace="bulky"), trust=only(bulky(10)))

    assert "ConfigMap" in kinds(argocd.create("bulky", repo, "app").synced())
    text = build(repo / "app").text
    assert "Too long" in argocd.api.kubectl("apply", "--filename=-", stdin=text).stderr


def test_seldon_syncs_unedited_although_its_crd_is_large(argocd, repo, shared):
    commit(repo, shared / "corpus/operators/seldon-core-1.17.1.yaml", adopt=True)

    synced = kinds(argocd.create("seldon-system", repo, "app").synced())

    assert {"CustomResourceDefinition", "Secret"} <= synced and "Certificate" not in synced


def test_redis_holds_the_keys_and_the_sidecars_log_does_not(argocd, repo):
    commit(repo, ray())
    argocd.create("cached", repo, "app").synced()

    key = ca_secret(build(repo / "app", "--namespace=cached"))["data"]["ca.key"]

    assert key in argocd.cached(), "docs/security.md says that it does"
    assert "generate" in argocd.log("cmp-server") and key not in argocd.log("cmp-server")


def test_the_source_hydrator_commits_no_key(argocd, repo):
    commit(repo, ray(), namespace="hydrated")
    application = argocd.hydrate("hydrated", repo, "app", branch="rendered")

    def ended(phase):
        def operation(status):
            return status.get("sourceHydrator", {}).get("currentOperation", {})

        return operation(application.until(lambda status: operation(status).get("phase") == phase))

    assert "holds a plaintext key" in ended("Failed")["message"]
    assert "rendered" not in git(repo, "branch")

    commit(repo, ray(), namespace="hydrated", issuer={"type": "cert-manager"})
    application.refresh()
    ended("Hydrated")
    committed = git(repo, "show", "rendered:app/manifest.yaml")
    assert "kind: Certificate" in committed and "kind: Secret" not in committed
