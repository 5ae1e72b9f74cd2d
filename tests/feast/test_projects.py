"""Which project a store applies, and when. `feast apply` deletes what its repository lacks."""

import pytest

from tests.feast.specs import (
    MODES,
    OPERATOR,
    config_map,
    containers,
    flat_store,
    in_database,
    online,
    pod_of,
    store,
)
from tests.support import render

GIT = {"git": {"url": "https://git.test/features"}}
PACKAGED = {"packaged": {"featureRepoPath": "/opt/features"}}
SAMPLE = {"init": {}}
NIGHTLY = {"schedule": "@daily"}
NFS = {"name": "mine", "nfs": {"server": "files", "path": "/"}}


def registry(persistence, **more):
    return {"registry": {"local": {"persistence": persistence, **more}}}


def on_claim(path, **pvc):
    return {"file": {"pvc": (pvc or {"create": {}}) | {"mountPath": path}}}


def mounting(path):
    return {"volumeMounts": [{"name": "mine", "mountPath": path}]}


IN_SQL = registry(in_database("sql"))
LASTING = {
    "SQL": IN_SQL,
    "Snowflake": registry(in_database("snowflake.registry")),
    "a new claim": registry(on_claim("/registry")),
    "the user's claim": registry(on_claim("/registry", ref={"name": "old"})),
    "S3": registry({"file": {"path": "s3://bucket/registry.db"}}),
    "GCS": registry({"file": {"path": "gs://bucket/registry.db"}}),
    "a host": {"registry": {"remote": {"hostname": "registry.test:443"}}},
    "another store": {"registry": {"remote": {"feastRef": {"name": "hub"}}}},
    "the offline store's claim": {"offlineStore": {"persistence": on_claim("/feast-data")}},
    "a volume": {"volumes": [NFS]}
    | registry({"file": {"path": "/mine/a/../registry.db"}}, server=mounting("/mine")),
    "another server's volume": {"volumes": [NFS], "offlineStore": {"server": mounting("/mine/")}}
    | registry({"file": {"path": "/mine/registry.db"}}, server={}),
    "a path from a variable": registry({"file": {"path": "/${FOLDER}/registry.db"}}),
    "a config of the user's": online(env=[{"name": "FEAST_FS_YAML_FILE_PATH", "value": "/a"}]),
    "a repository of the user's": online(env=[{"name": "FEATURE_REPO_DIR_ENV_VAR", "value": "/a"}]),
    "one file of a volume": {"volumes": [NFS]}
    | online(
        volumeMounts=[{"name": "mine", "mountPath": "/feast-data/registry.db", "subPath": "r"}]
    ),
    "online in Redis": {"onlineStore": {"persistence": in_database("redis")}},
    "online on a claim": {"onlineStore": {"persistence": on_claim("/online")}},
}
SHORT_LIVED = {
    "nothing": {},
    "offline data": {"offlineStore": {"persistence": on_claim("/offline")}},
    "an emptyDir": {"volumes": [{"name": "mine", "emptyDir": {}}]}
    | registry({"file": {"path": "/mine/registry.db"}}, server=mounting("/mine")),
}


def applies(objects):
    """When `feast apply` runs: as we rendered it, or as the operator 0.66 reads the spec."""
    if stores := objects.all("FeatureStore"):
        spec = stores[0]["spec"]
        at_start = spec["services"].get("runFeastApplyOnInit", True)
        commands = spec.get("cronJob", {}).get("containerConfigs", {}).get("commands")
        in_job = not commands or "feast apply" in commands
    else:
        pods = [each["spec"]["template"]["spec"] for each in objects.all("Deployment")]
        at_start = any("feast-apply" in containers(pod) for pod in pods)
        in_job = "feast apply" in str(objects.all("CronJob"))
    return {when for when, does in (("at start", at_start), ("in a job", in_job)) if does}


@MODES
@pytest.mark.parametrize("cron", [None, NIGHTLY], ids=["", "cronJob"])
@pytest.mark.parametrize("where", LASTING)
def test_the_sample_never_reaches_data_that_outlives_the_pod(where, cron, mode):
    objects = render(store(services=LASTING[where], cronJob=cron), feast=mode)
    assert applies(objects) == set()
    assert "sample-applied" not in objects.warnings


@MODES
@pytest.mark.parametrize(("name", "is_applied"), [("FEAST_FS_YAML_FILE_PATH", False), ("A", True)])
def test_a_variable_from_a_config_map_may_lead_to_lasting_data(name, is_applied, mode):
    spec = store(services=online(envFrom=[{"configMapRef": {"name": "env"}}]))
    assert bool(applies(render(spec, config_map("env", **{name: "/a"}), feast=mode))) == is_applied


@MODES
@pytest.mark.parametrize("where", SHORT_LIVED)
def test_a_store_that_keeps_nothing_still_gets_the_sample(where, mode):
    objects = render(store(services=SHORT_LIVED[where], cronJob=NIGHTLY), feast=mode)
    assert applies(objects) == {"at start", "in a job"}


@MODES
def test_older_layouts_apply_nothing_either(mode):
    nested = store(services=registry(in_database("sql"), server={}), version="v1alpha1")
    flat = flat_store(**IN_SQL)
    assert [applies(render(each, feast=mode)) for each in (nested, flat)] == [set(), set()]


@MODES
@pytest.mark.parametrize("source", [GIT, PACKAGED, SAMPLE, {"init": {"template": "postgres"}}])
def test_a_project_that_the_spec_names_is_applied(source, mode):
    objects = render(store(services=IN_SQL, feastProjectDir=source, cronJob=NIGHTLY), feast=mode)
    assert applies(objects) == {"at start", "in a job"}
    assert "sample-applied" not in objects.warnings


@MODES
def test_an_empty_project_could_only_delete_so_it_is_not_applied(mode):
    spec = store(services=IN_SQL, feastProjectDir={"init": {"minimal": True}}, cronJob=NIGHTLY)
    assert applies(render(spec, feast=mode)) == set()


@MODES
def test_an_apply_that_the_user_wrote_runs_and_is_told_what_it_applies(mode):
    at_start = store(services=IN_SQL | {"runFeastApplyOnInit": True})
    in_job = store(services=IN_SQL, cronJob={"containerConfigs": {"commands": ["feast apply"]}})
    for spec, when in ((at_start, "at start"), (in_job, "in a job")):
        objects = render(spec, feast=mode)
        assert applies(objects) == {when}
        assert objects.warnings.count("[sample-applied]") == 1


@MODES
def test_the_job_still_materializes(mode):
    cron = NIGHTLY | {"containerConfigs": {"image": "mine"}}
    objects = render(store(services=IN_SQL, cronJob=cron), feast=mode)
    job = str(objects.all("CronJob") or objects.one("FeatureStore")["spec"]["cronJob"])
    assert "feast materialize-incremental" in job and "mine" in job and "@daily" in job


@pytest.mark.parametrize(
    ("version", "has_job"), [("0.47.0", False), ("0.60.0", True)], ids=["0.47", "0.60"]
)
def test_an_older_operator_gets_only_fields_that_it_knows(version, has_job):
    spec = store(services=registry(in_database("sql"), server={}), version="v1alpha1")
    objects = render(spec, feast=OPERATOR | {"version": version})
    written = objects.one("FeatureStore")["spec"]
    assert "runFeastApplyOnInit" not in written["services"] and ("cronJob" in written) == has_job
    assert "note: " in objects.warnings and "[sample-applied]" in objects.warnings


def test_the_servers_keep_a_repository_to_start_in():
    assert "feast-init" in containers(pod_of(render(store(services=IN_SQL))))


@pytest.mark.parametrize(
    ("spec", "has_job"),
    [
        ({}, False),
        ({"feastProjectDir": SAMPLE}, False),
        ({"cronJob": {}}, True),
        ({"feastProjectDir": GIT}, True),
        ({"feastProjectDir": PACKAGED}, True),
    ],
)
def test_only_a_store_with_a_job_or_a_project_of_its_own_may_exec(spec, has_job):
    objects = render(store(**spec))
    found = objects.all("CronJob"), "pods/exec" in objects.text, "-cronjob" in objects.text
    assert list(map(bool, found)) == [has_job] * 3
