import pytest

from tests.connections.support import OPERATOR, caller, policy, resource
from tests.feast.specs import RESTART
from tests.reports import compare
from tests.samples import RAY, STORE, app, git, snapshot
from tests.support import rendered, run
from tests.system.feast_support import demo_store
from tests.system.harness import certs
from tests.system.harness.manifests import pod

JOBS = "http://training-head-svc:8265"


def diff(*arguments, cwd=None, code=1):
    return run("diff", *arguments, "--now=2026-12-01", cwd=cwd, seed=None, code=code).stdout


def test_no_change_is_silence(tmp_path):
    assert diff(app(tmp_path / "a"), app(tmp_path / "b", RAY, STORE), code=0) == ""


def test_one_input_at_two_dates(tmp_path):
    assert diff(app(tmp_path, feast=RESTART), "--old-now=2026-08-01", code=0) == ""
    said = diff(tmp_path, "--old-now=2026-07-01")
    assert "online certificate renewed until 2027-07-25; feast-example restarts" in said
    assert "RayCluster" not in said and said.endswith("1 automatic restart.\n")


def test_a_new_name_and_a_ray_cluster_that_needs_a_hand(tmp_path):
    said = diff(app(tmp_path / "a"), app(tmp_path / "b", clusterDomain="corp.local"))
    assert "online certificate one name added (feast-example-online.ml.svc.corp.local)" in said
    assert "RayCluster ml/training needs a manual restart:\n" in said
    assert "kubectl -n ml delete pod -l ray.io/cluster=training" in said


def test_what_kuberay_does_itself_needs_no_hand(tmp_path):
    scaled = diff(app(tmp_path / "a", RAY), app(tmp_path / "b", RAY.replace(": 4\n", ": 9\n")))
    assert "maxReplicas: 4 → 9" in scaled and "manual" not in scaled
    recreated = RAY.replace("spec:\n", "spec:\n  upgradeStrategy: {type: Recreate}\n", 1)
    said = diff(tmp_path / "a", app(tmp_path / "b", recreated.replace("4Gi", "8Gi")))
    assert "RayCluster training restarts" in said and "manual" not in said


def test_a_new_worker_group_leaves_the_running_pods_alone(tmp_path):
    more = RAY + RAY.partition("workerGroupSpecs:\n")[2].replace("Name: cpu", "Name: gpu")
    said = diff(app(tmp_path / "a", RAY), app(tmp_path / "b", more))
    assert "workerGroupSpecs.gpu added" in said and "manual" not in said
    assert "manual" in diff(tmp_path / "a", app(tmp_path / "b", more.replace("4Gi", "8Gi")))


def test_another_ca_is_a_change_even_without_its_file(tmp_path):
    old, new = (
        app(tmp_path / byte, issuer={"caFingerprint": ":".join([byte] * 32)})
        for byte in ("AA", "BB")
    )
    assert "caFingerprint changes" in diff(old, new)
    assert diff(old, old, code=0) == ""


def test_secret_values_are_masked(tmp_path):
    def inputs(password):
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}}
        env = f"name: ray-head\n            env: [{{name: PASSWORD, value: {password}}}]"
        env += f"\n            args: ['redis://u:{password}@db']"
        return secret | {"stringData": {"password": password}}, RAY.replace("name: ray-head", env)

    said = diff(app(tmp_path / "a", *inputs("hunter1")), app(tmp_path / "b", *inputs("hunter2")))
    assert "password changed (hidden)" in said and "env.PASSWORD.value changed" in said
    assert "hunter" not in said and "args[0] changed" in said


def test_a_restart_for_a_renewal_in_the_cluster_has_a_reason(tmp_path):
    folder = app(tmp_path, STORE, issuer={"type": "cert-manager"}, feast=RESTART)
    said = diff(folder, "--old-now=2026-07-01")
    assert "feast-example restarts\n      to load its current certificates" in said


def test_an_object_that_gains_its_namespace_is_the_same_object(tmp_path):
    before = pod("api") | {"metadata": {"name": "api"}}
    asks = {"name": "api", "annotations": {"tls-render.dev/feast-client": "example"}}
    after = before | {"metadata": asks}
    said = diff(app(tmp_path / "a", STORE, before), app(tmp_path / "b", STORE, after))
    assert "~ Pod api can't be changed in place" in said and "removed" not in said


def test_a_pod_that_keeps_a_replaced_certificate_is_named(tmp_path):
    def inputs():
        crt, key = certs.self_signed("api")
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "own"}}
        reader = pod("api") | {"metadata": {"name": "api", "namespace": "ml"}}
        reader["spec"]["volumes"] = [{"name": "tls", "secret": {"secretName": "own"}}]
        return secret | {"stringData": {"tls.crt": crt, "tls.key": key}}, reader

    said = diff(app(tmp_path / "a", *inputs()), app(tmp_path / "b", *inputs()))
    assert "re-keyed; api keeps the old one until its next restart" in said


@pytest.fixture
def repository(tmp_path):
    git(tmp_path, "init")
    (tmp_path / "base").mkdir()
    (tmp_path / "base/store.yaml").write_text(STORE)
    (tmp_path / ".gitattributes").write_text("base/* export-ignore\n")
    app(tmp_path / "prod", resources=["../base", "link.yaml"]).joinpath("link.yaml").symlink_to(
        "../ray.yaml"
    )
    (tmp_path / "ray.yaml").write_text(RAY)
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "first")
    run("rotate", tmp_path / "prod", "--rekey", "example")
    app(tmp_path / "dev", RAY)
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "second")
    return tmp_path


def test_git_revisions(repository):
    before = snapshot(repository)
    said = diff("HEAD~", "HEAD", "--path", "prod", cwd=repository)
    assert "online certificate re-keyed; feast-example reloads it" in said
    assert diff("HEAD~:prod", ".", cwd=repository / "prod") == said
    assert diff("HEAD~", "HEAD", "--config", "tls-render.yaml", cwd=repository / "prod") == said
    assert diff("HEAD~", "prod", cwd=repository) == said
    assert diff("HEAD~", "HEAD", "--config", "prod/tls-render.yaml", cwd=repository) == said
    assert diff("HEAD", ".", cwd=repository / "prod", code=0) == ""
    assert "+ RayCluster training added" in diff("HEAD~", "HEAD", "--path", "dev", cwd=repository)
    assert "- RayCluster training removed" in diff("HEAD:dev", "HEAD~:dev", cwd=repository)
    assert snapshot(repository) == before


def test_trouble_exits_with_2(repository):
    def trouble(*arguments):
        done = run("diff", *arguments, cwd=repository, code=2)
        assert done.stdout == ""
        return done.stderr

    assert "mian: is neither a path nor a Git revision" in trouble("mian", "HEAD")
    assert "neither revision holds" in trouble("HEAD~", "HEAD", "--path", "staging")
    (repository / "base/store.yaml").write_text("\tbroken")
    git(repository, "commit", "-am", "third")
    assert "error: HEAD:prod/../base/store.yaml:1: " in trouble("HEAD~:prod", "HEAD:prod")


def test_a_side_with_no_config_is_what_runs_without_us(tmp_path):
    inputs = STORE, RAY, caller("http://feast-example-online"), caller(JOBS, "portal")
    on, off = app(tmp_path / "on", *inputs), app(tmp_path / "off", *inputs)
    (off / "tls-render.yaml").unlink()
    said = diff(off, on)
    assert "TLS goes on for FeatureStore ml/example: offline, online, registry." in said
    assert "for RayCluster ml/training: dashboard and jobs over HTTPS, gRPC and ray://." in said
    ceasing = said.partition("Calls that cease to work\n")[2]
    assert "Pod ml/caller: calls port 80" in ceasing and "Pod ml/portal: calls dash" in ceasing
    back = diff(on, off)
    assert "TLS goes OFF for RayCluster" in back and "cease" not in back
    assert "Calls that begin to work\n  Pod ml/caller: reaches online" in back
    assert diff(off, off, "--namespace=ml", code=0) == ""


@pytest.mark.parametrize("options", [(), ("--config", "tls-render.yaml")])
def test_a_commit_that_adds_the_config(tmp_path, options):
    git(app(tmp_path, RAY), "init")
    git(tmp_path, "add", "input.yaml")
    git(tmp_path, "commit", "-m", "first")
    assert "TLS goes on for RayCluster" in diff("HEAD", ".", *options, cwd=tmp_path)


def compared(old, new, was=None, now=None):
    return compare(rendered(*old, **(was or {})), rendered(*new, **(now or {})))


def test_tls_that_one_field_turns_off():
    plain = STORE.replace("server: {}", "server: {tls: {disable: true}}", 1)
    assert compared([STORE], [plain]).switches == [
        (("FeatureStore", "ml", "example"), False, ("registry",))
    ]
    assert compared([STORE], [STORE], now=OPERATOR).switches == []


def test_calls_are_listed_only_when_their_verdict_changes():
    unguarded = {"feast": {"networkPolicy": False}}

    def calls(old, new):
        return [
            (str(each.client), each.fails)
            for each in compared(old, new, unguarded, unguarded).calls
        ]

    stale, without_ca = (caller(f"{s}://feast-example-online") for s in ("http", "https"))
    assert ("Pod ml/caller", False) not in calls([STORE, stale], [STORE, without_ca])
    ca = {"name": "ca", "configMap": {"name": "feast-example-client-ca"}}
    mended = caller(
        "https://feast-example-online",
        spec={"volumes": [ca]},
        volumeMounts=[{"name": "ca", "mountPath": "/ca"}],
    )
    assert calls([STORE, stale], [STORE, mended]) == [("Pod ml/caller", False)]
    assert calls([STORE, stale], [STORE, RAY, stale]) == calls([STORE], [STORE, mended]) == []
    assert calls([STORE, mended], [STORE, mended, policy()]) == [("Pod ml/caller", True)]
    assert calls([STORE, mended], [mended]) == [("Pod ml/caller", True)]
    assert calls([STORE, mended], [caller("https://elsewhere")]) == []


@pytest.mark.parametrize(
    ("was", "now", "said"),
    [
        (False, 0, "spec.on: false → 0"),
        (1, True, "spec.on: 1 → true"),
        ([{"name": "a", "b": [True]}], [{"name": "a", "b": [1]}], "spec.on.a.b[0]: true → 1"),
    ],
)
def test_a_number_is_not_a_boolean(tmp_path, was, now, said):
    old, new = (
        app(tmp_path / side, resource("example.com/v1", "Widget", spec={"on": value}))
        for side, value in (("old", was), ("new", now))
    )
    assert said in diff(old, new) and diff(old, old, code=0) == ""


@pytest.mark.parametrize("settings", [{}, OPERATOR], ids=["standalone", "operator"])
@pytest.mark.parametrize(("inner", "outer"), [("scratch", "share"), ("share", "scratch")])
def test_the_innermost_mount_decides_whether_data_is_lost(settings, inner, outer):
    mounts = [{"name": outer, "mountPath": "/data"}, {"name": inner, "mountPath": "/data/online"}]
    file = {"path": "/data/online/rows.db"}
    services = {
        "volumes": [
            {"name": "scratch", "emptyDir": {}},
            {"name": "share", "nfs": {"server": "files", "path": "/"}},
        ],
        "onlineStore": {"server": {"volumeMounts": mounts}, "persistence": {"file": file}},
    }
    harms = compared([RAY, demo_store(services=services)], [RAY], settings, settings).harms
    assert any("online store" in each.erases for each in harms) == (inner == "scratch")


def test_data_that_a_change_erases():
    def erased(*sides, **settings):
        return [data for harm in compared(*sides, **settings).harms for data in harm.erases]

    persistence = {"file": {"path": "r.db", "pvc": {"create": {}, "mountPath": "/data"}}}
    services = {"registry": {"local": {"server": {}, "persistence": persistence}}}
    store, claim = demo_store(services=services), "PersistentVolumeClaim feast-demo-registry"
    assert erased([store], [store], was=OPERATOR) == [claim, "online store"]
    assert erased([store], [demo_store()], was=OPERATOR, now=OPERATOR) == [claim, "online store"]
    assert erased([store], [store], now=OPERATOR) == ["online store"]  # our claims stay
    own = resource("v1", "PersistentVolumeClaim", spec={})
    assert erased([RAY, own], [RAY]) == ["its data"]
    own["metadata"]["annotations"] = {"helm.sh/resource-policy": "keep"}
    assert erased([RAY, own], [RAY]) == []
