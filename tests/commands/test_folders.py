"""`check` and `diff` under --recursive, in a repository where only some folders have a config."""

import json
import os
import shutil

import pytest

from tests.commands.repository import caller, files, findings
from tests.connections.support import policy, resource
from tests.samples import ONLINE, STORE, app, git
from tests.support import config, dump, placed, run
from tests.system.harness.tools import need

PLAIN = f"http://{ONLINE}"
CHART = {"apiVersion": "v2", "name": "web", "version": "1.0.0"}
COMPONENT = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}


def web(address=PLAIN, name="web", namespace="shop"):
    deployment = caller(address, name)
    deployment["metadata"]["namespace"] = namespace
    return deployment


def chart(folder, address=PLAIN):
    need("helm")
    template = dump(caller("ADDRESS", folder.name)).replace("ADDRESS", "{{ .Values.url }}")
    contents = {"Chart.yaml": CHART, "values.yaml": {"url": address}, "templates/a.yaml": template}
    return files(folder, contents)


def said(top, *options, code=0):
    return {(e["app"], e["severity"], e["code"]) for e in findings(top, *options, code=code)}


def diff(top, *arguments, code=1, output="json", **options):
    done = run("diff", *arguments, "-o", output, cwd=top, seed=None, code=code, **options)
    return json.loads(done.stdout) if output == "json" else done.stdout


def commit(top):
    git(top, "init")
    git(top, "add", ".")
    git(top, "commit", "--message=first")


def test_manifests_kustomizations_and_charts_are_read(tmp_path):
    need("kustomize")
    app(tmp_path / "features", STORE)
    chart(tmp_path / "charted")
    listed = {"namespace": "built", "resources": ["../base"], "components": ["../part"]}
    contents = {
        "loose/web.yaml": web(),
        "loose/compose.yaml": "services: {web: {image: web}}",
        "loose/values.yaml": {"extraObjects": [web(name="in-values")]},
        "base/kustomization.yaml": {"resources": ["deep/web.yaml"]},
        "base/deep/web.yaml": caller(PLAIN),
        "part/kustomization.yaml": COMPONENT | {"commonAnnotations": {"a": "b"}},
        "built/kustomization.yaml": listed,
        "mended/kustomization.yaml": listed | {"namespace": "a", "patches": [{"path": "p/a.yaml"}]},
        "mended/p/a.yaml": caller("http://elsewhere"),
    }
    files(tmp_path, contents)
    assert said(tmp_path, code=1) == {
        *((name, "error", "wrong-port") for name in ("loose", "built", "charted")),
        ("charted", "note", "not-checked"),
    }


def test_what_an_app_reads_is_not_read_again(tmp_path):
    chart(tmp_path / "charts/web")
    helm = {"chart": "../charts/web", "valuesFiles": ["../values.yaml"]}
    contents = {
        "features/tls-render.yaml": config(namespace="ml", resources=["../specs"]),
        "specs/store.yaml": STORE,
        "web/tls-render.yaml": config(namespace="shop", helm=helm),
        "values.yaml": {"url": "http://elsewhere"},
    }
    files(tmp_path, contents)
    files(tmp_path, {"out/all.yaml": run("build", tmp_path / "features").stdout})
    report = json.loads(run("check", "--recursive", "-o", "json", cwd=tmp_path).stdout)
    assert report["folders"] == report["unread"] == report["problems"] == []


def test_a_kustomization_that_only_lists_apps_hides_nothing(tmp_path):
    app(tmp_path / "features", STORE)
    listed = {"resources": ["features", "web.yaml"]}
    files(tmp_path, {"kustomization.yaml": listed, "web.yaml": web(), "old.yaml": web(name="old")})
    assert [each["resource"] for each in findings(tmp_path, code=1)] == ["Deployment shop/web"]


def test_what_cannot_be_read_is_a_note_and_nothing_of_it_runs(tmp_path):
    need("kustomize")
    app(tmp_path / "features", STORE)
    plugin = {"apiVersion": "example.com/v1", "kind": "Plugin", "metadata": {"name": "a"}}
    plugin["metadata"]["annotations"] = {"config.kubernetes.io/function": "exec: {path: ./run}"}
    contents = {
        "broken/a.yaml": "apiVersion: v1\nkind: Pod\nmetadata: [",
        "remote/kustomization.yaml": {"resources": ["https://git.invalid/a/b//c"]},
        "plugin/kustomization.yaml": {"generators": ["plugin.yaml"]},
        "plugin/plugin.yaml": plugin,
        "plugin/run": f"#!/bin/sh\ntouch {tmp_path}/ran\n",
        "failing/kustomization.yaml": {"secretGenerator": [{"name": "a", "literals": ["hunter2"]}]},
    }
    files(tmp_path, contents)
    (tmp_path / "plugin/run").chmod(0o755)
    done = run("check", "--recursive", "--strict", cwd=tmp_path)
    assert "Left unread: broken/a.yaml, failing, plugin, remote." in done.stdout
    assert "git.invalid/a/b//c is not in the repository" in done.stdout
    assert "hunter2" not in done.stdout + done.stderr and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("apps", "folders", "judged"),
    [
        ({"ml/dev": "a"}, ["web/overlays/dev", "web/overlays/prod"], ["web/overlays/dev"]),
        ({"ml": "prod"}, ["production/web", "staging/web"], ["production/web"]),
        ({"ml/dev": "a", "ml/prod": "b"}, ["web", "web-prod"], ["web-prod"]),
        ({"east/ml": "a", "west/ml": "b"}, ["east/web", "web"], ["east/web"]),
        ({"ml": "a"}, ["web/overlays/prod", "examples/web"], ["web/overlays/prod"]),
        ({"ml": "a"}, ["web/dev", "web/prod"], []),
        ({"ml": "a"}, ["blue", "green"], []),  # they have one object, with other content
    ],
)
def test_a_folder_is_judged_only_in_its_own_environment(tmp_path, apps, folders, judged):
    for name, domain in apps.items():
        app(tmp_path / name, STORE, issuer={"trustDomain": domain})
    files(tmp_path, {f"{name}/web.yaml": web(f"{PLAIN}/{name}") for name in folders})
    assert said(tmp_path, code=bool(judged)) == {
        (name, "error", "wrong-port") if name in judged else (name, "note", "folder-not-read")
        for name in folders
    }


def test_a_chart_is_read_with_the_values_of_each_environment(tmp_path):
    for name in ("dev", "prod"):
        app(tmp_path / name, STORE, issuer={"trustDomain": name})
    values = {"values-dev.yaml": {"url": "http://elsewhere"}, "values-prod.yaml": {"other": 1}}
    files(chart(tmp_path / "web"), values)
    faults = {name for name, severity, _ in said(tmp_path, code=1) if severity == "error"}
    assert faults == {"web/values-prod.yaml"}


def test_a_folder_with_no_namespace_is_judged_beside_the_server_that_it_names(tmp_path):
    app(tmp_path / "features", STORE)
    short = ONLINE.partition(".")[0]
    files(tmp_path, {"web/web.yaml": caller(f"http://{short}")})
    files(tmp_path, {"other/web.yaml": caller("http://elsewhere", "other")})
    notes = {(name, "note", "not-checked") for name in ("web", "other")}
    assert said(tmp_path) == {("web", "warning", "wrong-port"), *notes}
    assert "judged in ml" in str(findings(tmp_path))


def application(**source):
    spec = {"source": {"path": "charts/web", **source}, "destination": {"namespace": "ml"}}
    return resource("argoproj.io/v1alpha1", "Application", namespace="argocd", spec=spec)


def release(**more):
    spec = {"chart": {"spec": {"chart": "./charts/web"}}, **more}
    return resource("helm.toolkit.fluxcd.io/v2", "HelmRelease", spec=spec)


@pytest.mark.parametrize(
    ("deployer", "severities"),
    [
        (application(), ["error"]),
        (release(), ["error"]),
        (application(helm={"valueFiles": ["../../a.yaml"]}), ["warning"]),
        (release(values={"url": "http://elsewhere"}), ["warning"]),
        (application(path="charts/other"), ["warning"]),  # its namespace is then a guess
    ],
)
def test_argo_cd_and_flux_tell_the_namespace_and_of_other_values(tmp_path, deployer, severities):
    app(tmp_path / "features", STORE)
    chart(tmp_path / "charts/web", "http://feast-example-online")
    files(tmp_path, {"sync/web.yaml": deployer})
    found = findings(tmp_path, code="error" in severities)
    assert [each["severity"] for each in found if each["code"] == "wrong-port"] == severities


def test_values_that_are_kept_apart_may_mend_a_charts_call(tmp_path):
    app(tmp_path / "features", STORE)
    chart(tmp_path / "charts/web")
    files(tmp_path, {"live/web-values.yaml": {"url": "http://elsewhere"}})
    assert ("charts/web", "warning", "wrong-port") in said(tmp_path)


def test_the_servers_app_can_accept_a_fault_of_such_a_folder(tmp_path):
    app(tmp_path / "features", STORE)
    files(tmp_path, {"web/web.yaml": web()})
    [fault] = findings(tmp_path, code=1)
    line = fault["remedy"].rpartition("server's app: ")[2]
    files(
        tmp_path, {"features/tls-render.yaml": f"{dump(config(namespace='ml'))}  accept:\n  {line}"}
    )
    assert findings(tmp_path) == []


def test_the_first_pull_request_names_every_caller_that_it_cuts_off(tmp_path):
    files(tmp_path, {"features/input.yaml": STORE, "loose/web.yaml": web()})
    files(tmp_path, {"other/web.yaml": web("http://elsewhere", namespace="other")})
    commit(tmp_path)
    app(tmp_path / "features", STORE)
    app(tmp_path / "team", caller(PLAIN), namespace="team")

    report = diff(tmp_path, "--recursive", "HEAD", ".")
    comment = diff(tmp_path, "--recursive", "HEAD", ".", output="markdown")

    store, team = report["apps"]
    [folder] = report["folders"]
    assert store["status"] == "changed" and store["switches"][0]["isOn"]
    assert [each["verdict"] for each in folder["calls"] + team["calls"]] == ["wrong-port"] * 2
    assert report["calls"]["failing"] == 2 and report["outOfReach"] == 1
    assert "### New faults (2)" in comment and "Nothing breaks" not in comment
    assert "calls judged (2 with findings)" in comment


@pytest.mark.parametrize("edited", ["store", "team", "network"])
def test_diff_sees_a_caller_without_uses_whichever_app_changes(tmp_path, edited):
    client = web(f"https://{ONLINE}", namespace="team")
    loose = {"feast": {"networkPolicy": False}}
    for side in ("old", "new"):
        app(tmp_path / side / "store", STORE, **loose)
        app(tmp_path / side / "team", client, namespace="team")
        app(tmp_path / side / "network", caller("", "idle"))
    match edited:
        case "store":
            app(tmp_path / "new/store", STORE, feast={"networkPolicy": True})
        case "team":
            app(tmp_path / "new/team", web(namespace="team"), namespace="team")
        case "network":
            app(tmp_path / "new/network", policy(ingress=[]))
    team = diff(tmp_path, "--recursive", "old", "new")["apps"][2]
    news = {each["code"] for each in team["newFaults"] + team["newWarnings"]}
    assert news == {"wrong-port" if edited == "team" else "blocked-by-policy"}


def test_diff_renders_no_app_that_the_change_cannot_concern(tmp_path):
    """They share a namespace and a base, and one of them calls the store that changes."""
    script = f'#!/bin/sh\nbasename "$2" >>{tmp_path}/built\nexec {need("kustomize")} "$@"\n'
    (files(tmp_path / "bin", {"kustomize": script}) / "kustomize").chmod(0o755)
    old = files(tmp_path / "old/base", {"kustomization.yaml": {"resources": ["a.yaml"]}}).parent
    files(old, {"base/a.yaml": STORE, "near/a.yaml": caller("http://feast-one-example-online")})
    files(old / "near", {"kustomization.yaml": {"namespace": "ml", "resources": ["a.yaml"]}})
    for name in ("one", "two", "three"):
        listed = {"namespace": "ml", "namePrefix": f"{name}-", "resources": ["../base"]}
        files(old / name, {"kustomization.yaml": listed, "tls-render.yaml": config()})
    new = shutil.copytree(old, tmp_path / "new")
    files(new / "one", {"tls-render.yaml": config(issuer={"generation": 2})})

    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    assert diff(tmp_path, "--recursive", "old", "new", env=env)["outOfReach"] == 2
    assert sorted((tmp_path / "built").read_text().split()) == ["near", "one", "one"]


def test_diff_sees_a_rollover_gap_in_an_app_that_it_does_not_render(tmp_path):
    for side, issuer in (("old", {}), ("new", {"generation": 2, "alsoTrust": [1]})):
        app(tmp_path / side / "ahead", STORE, namespace="ahead", issuer=issuer)
        app(tmp_path / side / "behind", STORE, namespace="behind")
    report = diff(tmp_path, "--recursive", "old", "new")
    faults = [[each["code"] for each in one["newFaults"]] for one in report["apps"]]
    assert faults == [[], ["rollover-gap"]] and report["outOfReach"] == 1


@pytest.mark.parametrize("edited", ["store", "web"])
def test_diff_sees_a_folder_that_names_its_server_and_no_namespace(tmp_path, edited):
    for side in ("old", "new"):
        app(tmp_path / side / "store", STORE)
        files(tmp_path / side, {"web/a.yaml": caller("http://feast-example-online")})
    if edited == "store":
        (tmp_path / "old/store/tls-render.yaml").unlink()
    else:
        files(tmp_path / "old", {"web/a.yaml": caller("http://elsewhere")})
    [folder] = diff(tmp_path, "--recursive", "old", "new")["folders"]
    assert [each["code"] for each in folder["newWarnings"]] == ["wrong-port"]


def test_a_broken_app_near_the_change_is_named_and_fails_nothing(tmp_path):
    for side, generation in (("old", 1), ("new", 2)):
        app(tmp_path / side / "store", STORE, issuer={"generation": generation})
        app(tmp_path / side / "team", caller(PLAIN), "kind: [", namespace="team")
    assert diff(tmp_path, "--recursive", "old", "new")["unread"] == ["new/team"]


@pytest.mark.parametrize("options", [["--recursive"], ["--path=app"]])
@pytest.mark.parametrize("where", [".", "../chart"])
def test_the_first_diff_of_a_helm_app(tmp_path, options, where):
    folder = tmp_path / "app"
    folder.mkdir()
    files(chart((folder / where).resolve(), "http://elsewhere"), {"templates/store.yaml": STORE})
    files(folder, {"values-live.yaml": {"url": PLAIN}})
    commit(tmp_path)
    helm = {"chart": where, "valuesFiles": ["values-live.yaml", "new.yaml"]}
    files(folder, {"tls-render.yaml": config(namespace="ml", helm=helm), "new.yaml": {"a": 1}})
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "--message=second")
    [entry] = diff(tmp_path, "HEAD~", "HEAD", *options)["apps"]
    assert entry["status"] == "changed" and entry["switches"][0]["isOn"]
    assert [each["verdict"] for each in entry["calls"]] == ["wrong-port"]


def test_the_comment_has_what_only_an_audit_finds(tmp_path):
    bad = placed({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}})
    app(tmp_path / "old", STORE)
    app(tmp_path / "new", STORE, bad | {"data": {"ca.crt": "junk"}})
    comment = diff(tmp_path, "old", "new", output="markdown")
    assert "### New faults (1)" in comment and "Nothing breaks" not in comment
    assert "Nothing breaks" in diff(tmp_path, "new", "old", output="markdown")
