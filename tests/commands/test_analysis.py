"""All commands read one analysis, which surveys each object once for each side."""

import json
import os
import subprocess
import sys

import pytest

from render.analysis import analyse
from render.analysis.app import App
from render.connections.survey import Connections
from tests.commands.repository import caller, findings
from tests.golden.process import tls_render
from tests.reports import analysed
from tests.samples import ONLINE, RAY, STORE, app
from tests.support import SEED, TODAY, load, rendered, run

VALIDATOR = {"apiVersion": "tls-render.dev/v1alpha1", "kind": "TLSCheck", "metadata": {"name": "a"}}
OPERATOR = {"mode": "operator"}


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    """Two sides of two apps. The validator and the idle entry of `accept` each need an audit."""
    top = tmp_path_factory.mktemp("sides")
    for side in ("old", "new"):
        for name in "ab":
            marker = caller("", name=f"{side}-{name}")
            accept = [{"code": "missing-file"}]
            app(top / side / name, RAY, marker, VALIDATOR, namespace=name, accept=accept)
    return top


@pytest.mark.parametrize(
    ("command", "code", "expected"),
    [
        ("build new/a", 0, ["new-a"]),
        ("preview new/a", 0, ["new-a"]),
        ("preview new/a -o table", 0, ["new-a"]),
        ("check new/a/input.yaml", 0, ["new-a"]),
        ("check --render new/a", 0, ["new-a"]),
        ("diff old/a new/a", 1, ["new-a", "old-a"]),
        ("diff old/a/input.yaml new/a", 1, ["new-a", "old-a"]),
        ("check --recursive new", 0, ["new-a new-b"]),
        ("preview --recursive new -o mermaid", 0, ["new-a new-b"]),
        ("preview --recursive new", 0, ["new-a", "new-b"]),
        ("diff --recursive old new", 1, ["new-a new-b", "old-a old-b"]),
    ],
)
def test_each_command_surveys_once_for_each_side(
    sides, tmp_path, monkeypatch, command, code, expected
):
    log, original = tmp_path / "surveys", Connections.__init__

    def recorded(self, *arguments):
        original(self, *arguments)
        names = [each.name for each in self.catalog.index.of_kind("apps", "Deployment")]
        with log.open("a") as file:  # the command and its workers are forks of this process
            print(*names, file=file)

    monkeypatch.setattr(Connections, "__init__", recorded)
    done = tls_render(command.split(), cwd=sides, env=os.environ | {"TLS_RENDER_SEED": SEED})
    assert done.code == code, done.stderr
    assert sorted(log.read_text().splitlines()) == expected


def test_build_imports_no_audit_and_no_other_report(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "render", "build", app(tmp_path, RAY)]
    env = os.environ | {"TLS_RENDER_SEED": SEED}
    log = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "render.reports.build" in imported
    unwanted = ("analysis.objects", "analysis.wiring", "reports.preview", "reports.diff")
    assert not imported & {"multiprocessing", *(f"render.{each}" for each in unwanted)}


def test_each_app_gets_its_own_share_of_a_joint_analysis():
    renders = {
        "store": rendered(STORE),
        "team": rendered(caller(f"http://{ONLINE}"), namespace="a"),
    }
    assert analysed(renders["team"]).calls == []
    store, team = analyse([App.of(each, TODAY, name) for name, each in renders.items()]).apps
    assert store.group is team.group and store.endpoints and not team.endpoints
    assert [call.verdict for call in team.calls] == ["wrong-port"]
    assert [each.code.name for each in team.render_findings] == ["wrong-port"]
    assert not store.render_findings


def test_apps_that_are_analysed_together_keep_their_own_settings():
    def logins(*apps):
        return [{each.login for each in one.endpoints} for one in analyse(apps).apps]

    def operated(name, version):
        result = rendered(STORE, namespace=name, feast=OPERATOR | {"version": version})
        return App.of(result, TODAY, name)

    apps = operated("old", "0.60.0"), operated("new", "0.68.0")
    alone = [logins(each)[0] for each in apps]
    assert logins(*apps) == alone and alone[0] != alone[1]


def test_a_call_into_a_used_app_is_judged_when_only_its_caller_is_checked(tmp_path):
    app(tmp_path / "store", STORE)
    app(tmp_path / "teams/a", caller(f"http://{ONLINE}"), namespace="a", uses=["../../store"])
    app(tmp_path / "teams/b", caller(""), namespace="b")
    found = findings(tmp_path / "teams", code=1)
    assert [(each["app"], each["code"]) for each in found] == [("a", "wrong-port")]


def test_a_validator_judges_calls_into_used_apps(tmp_path):
    app(tmp_path / "store", STORE)
    team = tmp_path / "team", caller(f"http://{ONLINE}"), VALIDATOR
    assert "[wrong-port]" in run("build", app(*team, uses=["../store"]), code=1).stderr
    accepted = app(*team, uses=["../store"], accept=[{"code": "wrong-port"}])
    assert load(run("build", accepted).stdout).names("Deployment") == ["web"]


def test_two_apps_differ_if_one_has_zero_for_false(tmp_path):
    for name, value in (("a", False), ("b", 0)):
        widget = {"apiVersion": "example.com/v1", "kind": "Widget", "spec": {"on": value}}
        app(tmp_path / name, widget | {"metadata": {"name": "w", "namespace": "ml"}})
    assert "with other content" in json.dumps(findings(tmp_path, code=1))
