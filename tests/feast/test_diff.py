"""`diff` names a change that begins to apply a project, or changes the kind of auth."""

import pytest

from tests.feast.specs import MODES, OPERATOR, flat_store, store
from tests.feast.test_projects import GIT, IN_SQL, NIGHTLY, SAMPLE, on_claim, registry
from tests.samples import app
from tests.support import run

OIDC = {"oidc": {"issuerUrl": "https://id.test"}}
OPEN = {"noAuth": True}
OLD = {"version": "0.60.0"}
ON_REQUEST = IN_SQL | {"runFeastApplyOnInit": False}


def in_bucket(name):
    return registry({"file": {"path": f"s3://{name}/registry.db"}})


@pytest.fixture
def diff(tmp_path):
    def compare(old, new, *flags, before=None, after=None, as_output=False):
        sides = app(tmp_path / "a", old, feast=before), app(tmp_path / "b", new, feast=after)
        if as_output:
            (tmp_path / "old.yaml").write_text(run("build", sides[0]).stdout)
            sides = tmp_path / "old.yaml", sides[1]
        return run("diff", *sides, *flags, code=1).stdout

    return compare


@MODES
@pytest.mark.parametrize("as_output", [False, True], ids=["specs", "output"])
def test_a_newer_feast_begins_to_apply_and_to_ask_for_a_token(diff, mode, as_output):
    spec = store(services=IN_SQL, feastProjectDir=GIT)
    said = diff(spec, spec, before=mode | OLD, after=mode, as_output=as_output)
    assert "FeatureStore ml/demo begins to apply its Git repository at each pod start" in said
    assert "FeatureStore ml/demo changes its auth from none to Kubernetes" in said
    assert "If that is not meant, set spec.authz.noAuth: true." in said


@MODES
def test_a_newer_feast_applies_nothing_to_a_store_with_no_project(diff, mode):
    spec = store(services=IN_SQL, authz=OPEN)
    said = diff(spec, spec, before=mode | OLD, after=mode)
    assert "begins to apply" not in said and "its auth" not in said


@MODES
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ({}, {"feastProjectDir": SAMPLE}, "Feast's sample project at each pod start"),
        ({"feastProjectDir": GIT}, {"feastProjectDir": SAMPLE}, "Feast's sample project"),
        ({"services": {}}, {"feastProjectDir": SAMPLE}, "Feast's sample project"),
        (
            {"feastProjectDir": GIT},
            {"feastProjectDir": GIT, "feastProject": "other"},
            "its Git repository at each pod start",
        ),
        (
            {"services": ON_REQUEST, "feastProjectDir": GIT},
            {"services": ON_REQUEST, "feastProjectDir": GIT, "cronJob": NIGHTLY},
            "its Git repository on a schedule",
        ),
        (
            {"services": registry(on_claim("/registry")), "feastProjectDir": SAMPLE},
            {"feastProjectDir": SAMPLE},
            "Feast's sample project",
        ),
        (
            {"services": in_bucket("dev"), "feastProjectDir": GIT},
            {"services": in_bucket("prod"), "feastProjectDir": GIT},
            "its Git repository",
        ),
    ],
    ids=[
        *("the sample", "another source", "to a database", "another project", "a schedule"),
        *("from a claim to a database", "another bucket"),
    ],
)
def test_an_apply_to_lasting_data_is_listed_as_a_loss(diff, old, new, words, mode):
    old, new = (store(**{"services": IN_SQL} | each) for each in (old, new))
    comment = diff(old, new, "-o", "markdown", before=mode, after=mode)
    assert f"begins to apply {words}" in comment.partition("Loses data")[2]


@pytest.mark.parametrize(
    ("offline", "before", "after", "is_skipped"),
    [
        (on_claim("/offline"), OPERATOR, OPERATOR, True),
        (on_claim("/offline"), {}, OPERATOR, True),
        (on_claim("/offline"), OPERATOR, {}, False),
        ({"file": {}}, OPERATOR, OPERATOR, False),
        ({"file": {}}, {}, OPERATOR, False),
    ],
)
def test_the_operator_takes_a_kept_sample_for_the_clone(diff, offline, before, after, is_skipped):
    services = IN_SQL | {"offlineStore": {"persistence": offline}}
    old, new = store(services=services), store(services=services, feastProjectDir=GIT)
    losses = diff(old, new, "-o", "markdown", before=before, after=after).partition("Loses data")[2]
    assert ("claim still holds Feast's sample project" in losses) == is_skipped


def test_a_clone_that_is_kept_is_no_news(diff):
    services = IN_SQL | {"offlineStore": {"persistence": on_claim("/offline")}}
    old, new = (store(services=services, feastProjectDir=GIT, authz=each) for each in (OPEN, OIDC))
    assert "won't clone" not in diff(old, new, before=OPERATOR, after=OPERATOR)


def test_a_store_that_applied_before_is_no_news_in_either_mode(diff):
    spec = store(services=IN_SQL, feastProjectDir=GIT, cronJob=NIGHTLY)
    for before, after in ((OPERATOR, {}), ({}, OPERATOR), ({}, {"renewal": "restart"})):
        said = diff(spec, spec, before=before, after=after)
        assert "begins to apply" not in said and "its auth" not in said


def test_a_new_store_is_named_only_if_it_applies_to_lasting_data(diff):
    joined = store("new", IN_SQL, feastProjectDir=SAMPLE)
    assert "FeatureStore ml/new begins to apply" in diff(store(), [store(), joined])
    assert "begins to apply" not in diff(store(), [store(), store("new")])


@MODES
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (OIDC, OPEN, "from OIDC to none"),
        (OIDC, {"kubernetes": {}}, "from OIDC to Kubernetes"),
        (OPEN, OIDC, "from none to OIDC"),
    ],
)
def test_each_change_of_auth_is_named(diff, old, new, words, mode):
    comment = diff(store(authz=old), store(authz=new), "-o", "markdown", before=mode, after=mode)
    assert f"changes its auth {words}" in comment and "Nothing breaks" not in comment


def test_an_operator_that_changes_its_default_auth_is_named_though_no_spec_changes(diff):
    said = diff(store(), store(), before=OPERATOR | {"version": "0.65.0"}, after=OPERATOR)
    assert "changes its auth from none to Kubernetes" in said
    assert "~ FeatureStore demo only records the change of feast.version, images.feast" in said


def test_output_that_applied_the_sample_is_compared_with_a_store_that_has_stopped(diff):
    said = diff(
        store(services=IN_SQL, feastProjectDir=SAMPLE), store(services=IN_SQL), as_output=True
    )
    assert "initContainers[feast-apply] removed" in said and "begins to apply" not in said


def test_a_flat_store_is_named_once(diff):
    guarded = flat_store()
    guarded["spec"]["authz"] = {"kubernetes": {}}
    assert diff(flat_store(), guarded).count("changes its auth") == 1
