"""What `spec.uses` reads, and what becomes of a fault in the other app."""

import pytest

from tests.apps.support import admitting, feast_client, from_namespace
from tests.feast.specs import ALL_SERVERS, store
from tests.ray.specs import CERT_MANAGER, client, ray
from tests.samples import git
from tests.support import load, unrecorded

USES = {"uses": ["../ml"]}
OPEN = {"feast": admitting("team")}


@pytest.fixture
def team(repo):
    repo.app("ml", store(services=ALL_SERVERS), **OPEN)
    repo.app("team", feast_client(), **USES)
    return repo.build("team")


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("../nowhere", "spec.uses[0]: nowhere is not a folder"),
        ("../ml/app.yaml", "ml/app.yaml is not a folder"),
        ("..", "has no tls-render.yaml"),
        ("a" * 5000, "is not a folder"),
        ("", "must be a path"),
    ],
    ids=range(5),
)
def test_a_path_that_is_no_app_is_the_one_error(repo, team, entry, said):
    repo.app("team", feast_client(), uses=[entry])
    errors = repo.errors("team")
    assert said in errors and errors.count("error:") == 1


def test_a_link_or_a_repeated_entry_changes_nothing(repo, team):
    (repo.root / "link").symlink_to("ml")
    repo.app("team", feast_client(), uses=["../link/", "../ml", "../team/../ml"])
    assert repo.build("team") == team


def test_another_trust_domain_is_an_error(repo, team):
    repo.app("ml", store(services=ALL_SERVERS), issuer={"trustDomain": "prod"})
    assert "the app in ml is of trust domain prod, and this one of default" in repo.errors("team")


def test_a_store_that_two_used_apps_hold_is_an_error(repo, team):
    repo.app("copy", store(services=ALL_SERVERS))
    repo.app("team", feast_client(), uses=["../ml", "../copy"])
    assert "names a resource of both ../ml and ../copy" in repo.errors("team")


def test_a_misspelt_store_gets_a_suggestion_from_the_used_app(repo, team):
    repo.app("team", feast_client("ml/demmo"), **USES)
    assert "Did you mean ml/demo?" in repo.errors("team")


def test_a_fault_in_another_resource_of_that_app_stops_nobody_else(repo, team):
    repo.app("ml", store(services=ALL_SERVERS), store("broken", replicas="many"))
    objects = repo.build("team", "--strict")
    assert objects == team and "calls into it were not checked" in objects.warnings


@pytest.mark.parametrize(
    ("objects", "spec", "said"),
    [
        ([store(replicas="many")], {}, "ml/app.yaml:9: FeatureStore ml/demo: spec.replicas"),
        ([store(namespace=None)], {"namespace": None}, "metadata.namespace: is not set"),
        ([store(), "a: ["], {}, "the app in ml can't be read"),
        ([store()], {"isuer": {}}, "Did you mean issuer?"),
        ([store()], {"issuer": {"alsoTrust": ["no PEM"]}}, "spec.issuer.alsoTrust[0]"),
        ([store()], {"uses": ["../gone"]}, "gone is not a folder"),
    ],
)
def test_a_fault_that_may_concern_the_store_is_reported_where_it_is(
    repo, team, objects, spec, said
):
    repo.app("ml", *objects, **spec)
    errors = repo.errors("team", "--namespace=team")
    assert said in errors and "Fix that app first" in errors


def test_the_issuer_flag_holds_for_both_unless_the_other_app_chose_its_own(repo, team):
    assert repo.build("team", "--issuer=cert-manager").all("Certificate")
    repo.app("ml", store(services=ALL_SERVERS), issuer={"type": "local"}, **OPEN)
    assert unrecorded(repo.build("team", "--issuer=cert-manager")) == unrecorded(team)


@pytest.mark.parametrize("theirs", [{"issuer": {"generation": 2}}, CERT_MANAGER])
def test_the_output_renders_again_as_it_is(repo, theirs):
    admits = {"peers": [from_namespace("team")], "tokenAuth": True}
    repo.app("ml", store(services=ALL_SERVERS), **OPEN, **theirs)
    repo.app("compute", ray(), ray=admits)
    uses = ["../ml", "../compute"]
    repo.app("team", feast_client(), client("compute/demo", "driver"), uses=uses)
    first = repo.build("team").text
    again = repo.run("build", "-", "--config=team/tls-render.yaml", stdin=first)
    assert again.stdout == first and not again.stderr


def test_diff_reads_the_used_app_at_each_revision_with_no_seed(repo, team):
    git(repo.root, "init")
    git(repo.root, "add", ".")
    git(repo.root, "commit", "-m", "first")
    assert not repo.run("diff", "HEAD", "team", seed=None).stdout
    repo.app("ml", store(services=ALL_SERVERS), **OPEN, issuer={"alsoTrust": [2]})
    said = repo.run("diff", "HEAD", "team", seed=None, code=1).stdout
    assert "Deployment team/notebook" in said and "restart" in said and "feast-demo" not in said

    repo.app("ml", store(services=ALL_SERVERS), feast={"networkPolicy": True})
    assert "does not admit it" in repo.run("diff", "HEAD", "team", seed=None, code=1).stdout


def test_out_holds_nothing_of_the_used_app_and_may_not_be_its_folder(repo, team):
    repo.run("build", "team", "--out=out")
    written = load("\n---\n".join(each.read_text() for each in repo.root.glob("out/*_*.yaml")))
    assert sorted(map(str, written)) == sorted(map(str, team))
    assert "is also the input" in repo.errors("team", "--out=ml")


def test_an_app_that_follows_a_rollover_is_not_behind(repo, team):
    repo.app("ml", store(services=ALL_SERVERS), **OPEN, issuer={"generation": 3})
    assert "no faults" in repo.run("check", "--recursive", seed=None).stdout
    repo.app("team", feast_client("demo"), namespace="ml")
    assert "[rollover-gap]" in repo.run("check", "--recursive", seed=None, code=1).stdout


def test_every_app_at_once_gives_what_each_gives_alone(repo, team):
    repo.app("ml", store(services=ALL_SERVERS), feast={"networkPolicy": True})
    for name in ("a", "b", "c"):
        repo.app(name, feast_client(), uses=[f"../{name}/../ml"])
    said = repo.run("check", "--recursive", seed=None, code=1).stdout
    for name in ("a", "b", "c", "team"):
        assert f"Deployment {name}/notebook" in said
