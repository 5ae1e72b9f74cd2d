"""`check --recursive`, and SARIF."""

import gc
import json
import os
import shutil
import signal
import subprocess
import sys
from itertools import product

import jsonschema
import pytest

from render.codes import WRONG_PORT
from render.codes.pages import page_of
from render.manifests.resource import Resource
from tests.commands.repository import (
    FINGERPRINTS,
    base,
    caller,
    faults,
    files,
    findings,
    overlay,
)
from tests.connections.support import Said
from tests.feast.specs import RESTART
from tests.ray.specs import client, containers, core, ray
from tests.samples import ONLINE, RAY, STORE, app, client_ca, git, handshake, online_secret
from tests.support import load, run
from tests.system.harness.waiting import wait_for

pytestmark = pytest.mark.slow

DASHBOARD = "http://training-head-svc.ml.svc:8265"


def codes(found):
    return {each["code"] for each in found}


def test_each_app_gets_the_findings_that_it_gets_alone(tmp_path):
    app(tmp_path / "a", STORE, RAY, caller(f"http://{ONLINE}"), caller(DASHBOARD, "jobs"))
    app(tmp_path / "b/c", STORE, namespace="other", issuer={"type": "cert-manager"}, feast=RESTART)
    together = findings(tmp_path, code=1)
    for name, code in (("a", 1), ("b/c", 0)):
        done = run("check", "--render", name, "-o", "json", cwd=tmp_path, seed=None, code=code)
        alone = [(p["severity"], p["message"]) for p in json.loads(done.stdout)["problems"]]
        own = [(p["severity"], p["message"]) for p in together if p["app"] == name]
        assert sorted(own) == sorted(alone) != []


def test_what_a_used_app_holds_is_no_edit_after_rendering(tmp_path):
    cluster = ray(head=containers(envFrom=[{"configMapRef": {"name": "shared"}}]))
    app(tmp_path / "a", cluster, uses=["../b"])
    app(tmp_path / "b", core("ConfigMap", "shared", data={"RAY_USE_TLS": "1"}))
    assert "stale-output" not in codes(findings(tmp_path))
    run("check", "--render", "a", cwd=tmp_path, seed=None)


@pytest.mark.parametrize(("key", "code"), [("ca.crt", 0), ("other", 1)])
def test_a_file_in_a_used_apps_config_map_must_be_there(tmp_path, key, code):
    mount = {"name": "shared", "mountPath": "/ca"}
    reader = client(args=["--ca=/ca/ca.crt"], volumeMounts=[mount])
    del reader["metadata"]["annotations"]
    volume = {"name": "shared", "configMap": {"name": "shared"}}
    reader["spec"]["template"]["spec"]["volumes"] = [volume]
    app(tmp_path / "a", reader, uses=["../b"])
    app(tmp_path / "b", core("ConfigMap", "shared", data={key: ""}))
    assert ("missing-file" in codes(findings(tmp_path, code=code))) == bool(code)


def test_no_cache_keeps_an_app_that_was_checked():
    """A worker checks thousands of apps."""

    def resources_alive():
        gc.collect()
        return sum(type(each) is Resource for each in gc.get_objects())

    before = resources_alive()
    said = Said(
        STORE, RAY, caller(f"http://{ONLINE}", feast_client="example"), caller(DASHBOARD, "jobs")
    )
    assert said.found and resources_alive() > before
    del said
    assert resources_alive() <= before


def test_hidden_folders_links_and_charts_hold_no_app(tmp_path):
    for name in ("a", ".old/a", "a/nested", "chart/templates"):
        app(tmp_path / name, RAY, namespace=name[-1])
    files(tmp_path, {"chart/Chart.yaml": "name: chart"})
    (tmp_path / "link").symlink_to(".")
    done = run("check", "--recursive", ".", "a", "-o", "json", cwd=tmp_path)
    assert json.loads(done.stdout)["apps"] == ["a", "a/nested"]
    assert "holds no app" in run("check", "--recursive", tmp_path / "chart", code=1).stderr
    assert "No such file" in run("check", "--recursive", tmp_path / "none", code=1).stderr
    assert "each app has its own" in run("check", "--recursive", "--config=a", code=2).stderr


@pytest.mark.parametrize(
    ("address", "code"), [(f"http://{ONLINE}", "wrong-port"), (DASHBOARD, "blocked-by-policy")]
)
def test_a_call_across_apps_is_judged_within_a_trust_domain(tmp_path, address, code):
    app(tmp_path / "platform")
    app(tmp_path / "team", caller(address), namespace="team")
    run("check", "--render", tmp_path / "team")
    assert faults(tmp_path) == [("team", code)]

    accept = [{"code": code, "target": "Deployment/team/web"}]
    app(tmp_path / "team", caller(address), namespace="team", accept=accept, strict=True)
    assert code not in codes(findings(tmp_path))
    run("build", tmp_path / "team")

    app(tmp_path / "team", caller(address), namespace="team", issuer={"trustDomain": "prod"})
    assert code not in codes(findings(tmp_path))


def test_another_apps_policy_can_open_a_door(tmp_path):
    policy = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy"}
    policy |= {"metadata": {"name": "open"}, "spec": {"podSelector": {}, "ingress": [{}]}}
    app(tmp_path / "ray", RAY, ray={"tokenAuth": False})
    app(tmp_path / "network", policy)
    assert ("network", "opened-by-policy") in faults(tmp_path, "--strict")


@pytest.mark.parametrize(
    ("seeds", "code"),
    [
        (FINGERPRINTS, "untrusted-ca"),
        ((FINGERPRINTS[0], None), "not-checked"),
        ((None, None), None),
    ],
)
def test_stand_ins_for_the_seed_raise_no_false_alarm(tmp_path, seeds, code):
    app(tmp_path / "store", STORE, issuer={"seedFingerprint": seeds[0]})
    app(tmp_path / "web", caller("", feast_client="example"), issuer={"seedFingerprint": seeds[1]})
    found = findings(tmp_path, code=code == "untrusted-ca")
    assert codes(found) & {"untrusted-ca", "not-checked"} == {code} - {None}


def test_objects_that_two_apps_would_fight_over(tmp_path):
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml"}}
    app(tmp_path / "a", namespace, caller("one"))
    app(tmp_path / "b", namespace, caller("one"), namespace="other")
    [same] = findings(tmp_path)
    assert (same["app"], same["severity"], same["resource"]) == ("b", "warning", "Namespace ml")

    app(tmp_path / "b", namespace, caller("two"))
    [other] = findings(tmp_path, code=1)
    assert other["message"] == "is also in a, with other content; they share 1 more object"
    assert (other["resource"], other["file"]) == ("Deployment ml/web", "b/input.yaml")

    app(tmp_path / "b", namespace, caller("two"), issuer={"trustDomain": "prod"})
    assert findings(tmp_path) == []


def test_apps_with_no_namespace_are_not_compared(tmp_path):
    for name in "ab":
        app(tmp_path / name, caller(name), namespace=None)
    assert [each["code"] for each in findings(tmp_path)] == ["not-checked"] * 2


@pytest.mark.parametrize("option", ["--rollover", "--new-seed"])
def test_a_gap_is_reported_exactly_where_a_real_handshake_fails(tmp_path, option):
    run("init", tmp_path / "steps/0", "-n", "ml", seed=None)
    files(tmp_path / "steps/0", {"input.yaml": STORE})
    for step in (1, 2, 3):
        shutil.copytree(tmp_path / f"steps/{step - 1}", tmp_path / f"steps/{step}")
        run("rotate", tmp_path / f"steps/{step}", option, seed=None)
    built = [load(run("build", tmp_path / f"steps/{n}", seed=None).stdout) for n in range(4)]

    for pair in ((a, b) for a, b in product(range(4), repeat=2) if a < b):
        found = findings(tmp_path / "steps", *map(str, pair), code=1)  # they share every object
        gaps = {int(each["app"]) for each in found if each["code"] == "rollover-gap"}
        refusing = {
            client
            for client, server in (pair, pair[::-1])
            if handshake(online_secret(built[server]), client_ca(built[client])) != "ok"
        }
        # Before and after a new seed, two configs look like those of two AppProjects.
        assert gaps == (set() if (option, pair) == ("--new-seed", (0, 3)) else refusing)
        assert bool(refusing) == (pair[1] - pair[0] > 1)


def test_a_broken_app_hides_no_other(tmp_path):
    app(tmp_path / "a", "kind: [")
    app(tmp_path / "b", STORE, caller(f"http://{ONLINE}"))
    files(tmp_path / "c", {"tls-render.yaml": ""})
    assert faults(tmp_path) == [
        ("a", "invalid-yaml"),
        ("b", "wrong-port"),
        ("c", "conflicting-configs"),
    ]
    text = run("check", "--recursive", cwd=tmp_path, code=1).stdout
    assert text.startswith("a\nerror: a/input.yaml:") and "of 3 apps checked: 3 faults" in text


def slow_kustomize(top, seconds):
    """A PATH on which the app named `a` is slow, and leaves its worker's process id."""
    real = shutil.which("kustomize")
    wait = f'case "$2" in */a) echo $PPID >{top}/worker; sleep {seconds};; esac'
    script = files(top / "bin", {"kustomize": f'#!/bin/sh\n{wait}\nexec {real} "$@"\n'})
    (script / "kustomize").chmod(0o755)
    return {"PATH": f"{script}:{os.environ['PATH']}"}


def test_the_order_does_not_depend_on_which_app_ends_first(tmp_path):
    base(tmp_path)
    for name in "abc":
        overlay(tmp_path / name, feast=RESTART)  # for a warning
    slow = run("check", "--recursive", cwd=tmp_path, env=slow_kustomize(tmp_path, 1))
    assert slow.stdout == run("check", "--recursive", cwd=tmp_path).stdout
    assert [line for line in slow.stdout.split("\n") if len(line) == 1] == ["a", "b", "c"]


@pytest.mark.parametrize("victim", ["command", "worker"])
def test_a_kill_leaves_nothing_waiting(tmp_path, victim):
    base(tmp_path)
    for name in "ab":
        overlay(tmp_path / name)
    env, noted = os.environ | slow_kustomize(tmp_path, 3), tmp_path / "worker"
    command, pipe = [sys.executable, "-m", "render", "check", "--recursive"], subprocess.PIPE
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=pipe, stderr=pipe) as process:
        worker = wait_for(lambda: noted.exists() and noted.read_text(), 60, lambda: "no worker")
        os.kill(process.pid if victim == "command" else int(worker), signal.SIGKILL)
        output, errors = process.communicate(timeout=60)  # each worker holds these pipes
    assert output == b"" and b"Traceback" not in errors
    assert (b"a worker process was killed" in errors) == (victim == "worker")


@pytest.fixture
def scanned(tmp_path):
    """A fault in a base, one in a patch, and an app that can't be rendered."""
    git(tmp_path, "init")
    top = tmp_path / "my apps"
    base(top)
    web, patch = caller("http://feast-x-example-online"), caller("http://feast-example-online")
    patch["spec"]["template"]["spec"]["containers"][0]["env"][0]["name"] = "FIRST"
    listed = {"resources": ["store.yaml", "web.yaml"]}
    files(top / "base", {"web.yaml": web, "kustomization.yaml": listed})
    overlay(top / "prefixed", {"namePrefix": "x-"})
    files(overlay(top / "patched", {"patches": [{"path": "p.yaml"}]}), {"p.yaml": patch})
    overlay(top / "broken", {"patches": [{"path": "missing.yaml"}]})
    return top


def pointed_at(repository, log, rule):
    """The file of each result of a rule, and the text of its line."""
    found = set()
    for result in (each for each in log["runs"][0]["results"] if each["ruleId"] == rule):
        [place] = (each["physicalLocation"] for each in result["locations"])
        uri = place["artifactLocation"]["uri"]
        lines = (repository / uri.replace("%20", " ")).read_text().split("\n")
        found.add((uri, lines[place["region"]["startLine"] - 1].strip()))
    return found


def test_sarif_points_at_the_source(scanned):
    log = json.loads(run("check", "--recursive", "-o", "sarif", cwd=scanned, code=1).stdout)
    assert pointed_at(scanned.parent, log, "wrong-port") == {
        ("my%20apps/base/web.yaml", "- name: URL"),
        ("my%20apps/patched/p.yaml", "- name: FIRST"),
    }
    [(file, _)] = pointed_at(scanned.parent, log, "program-failed")
    assert file == "my%20apps/broken/tls-render.yaml"

    one = json.loads(run("check", "--render", scanned / "patched", "-o", "sarif", code=1).stdout)
    assert pointed_at(scanned.parent, one, "wrong-port") == {
        ("my%20apps/patched/p.yaml", "- name: FIRST")
    }


def test_sarif_has_a_location_for_piped_input(tmp_path):
    def places(stdin):
        done = run("check", "-", "-o", "sarif", stdin=stdin, cwd=tmp_path, code=1)
        results = json.loads(done.stdout)["runs"][0]["results"]
        found = (each["locations"][0]["physicalLocation"] for each in results)
        return [(each["artifactLocation"]["uri"], each["region"]["startLine"]) for each in found]

    config_map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  ca.crt: junk\n"
    assert places(config_map) == [("stdin", 5)]
    assert places("") == [("stdin", 1)]


def test_sarif_rules_have_the_text_of_their_codes(tmp_path):
    app(tmp_path, STORE, caller(f"http://{ONLINE}"))
    log = json.loads(run("check", "--render", tmp_path, "-o", "sarif", code=1).stdout)["runs"][0]
    rules = {each["id"]: each for each in log["tool"]["driver"]["rules"]}
    assert rules.keys() == {each["ruleId"] for each in log["results"]}
    rule, page = rules["wrong-port"], page_of(WRONG_PORT)
    assert rule["shortDescription"]["text"] == page.summary
    assert rule["fullDescription"]["text"] == f"{page.summary} {page.reason}"
    assert rule["help"] == {"text": page.fix, "markdown": page.markdown}


def test_sarif_fits_its_schema(scanned, shared):
    schema = json.loads((shared / "corpus/specs/sarif-schema-2.1.0.json").read_text())
    for arguments, stdin, code in (
        (["--recursive"], "", 1),
        (["--render", "broken"], "", 1),
        (["-"], "kind: [", 1),
        (["-"], "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", 0),
    ):
        done = run("check", *arguments, "-o", "sarif", cwd=scanned, stdin=stdin, code=code)
        jsonschema.validate(log := json.loads(done.stdout), schema)
        assert bool(log["runs"][0]["results"]) == bool(code)
    log["runs"][0]["results"] = [{"level": "fault", "message": {"text": ""}}]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(log, schema)
