"""A fault has one severity: it fails `build`, `check` and every host until it is accepted."""

import json
import os
import subprocess
import sys

import pytest

from tests.commands.repository import caller, files
from tests.connections.support import ingress, resource, service
from tests.samples import ONLINE, RAY, STORE, app
from tests.support import SEED, config, dump, load, run
from tests.system.harness.manifests import pod

CUT_OFF = STORE, caller(f"http://{ONLINE}")
OWN_RAY = pod(
    "head", namespace="ml", command=["ray", "start", "--head", "--dashboard-host=0.0.0.0"]
)
OWN_RAY["metadata"]["labels"] = {"app": "head"}
FAULTS = {
    "wrong-port": CUT_OFF,
    "blocked-by-policy": (RAY, ingress("training-head-svc", 8265)),
    "no-login": (OWN_RAY, service("head", {"app": "head"}, 8265, type="LoadBalancer")),
}


def accept_lines(said):
    return [line.partition("spec.accept: ")[2] for line in said.split("\n") if "To accept" in line]


@pytest.mark.parametrize("code", FAULTS)
def test_build_fails_as_check_does_until_the_lines_are_pasted(tmp_path, code):
    app(tmp_path, *FAULTS[code])
    built, checked = run("build", tmp_path, code=1), run("check", "--render", tmp_path, code=1)
    assert built.stdout == "" and f"[{code}]" in built.stderr
    assert set(built.stderr.splitlines()) == set(checked.stdout.splitlines()[:-2])

    lines = "".join(f"  {line}\n" for line in accept_lines(built.stderr))
    files(tmp_path, {"tls-render.yaml": f"{dump(config(namespace='ml'))}  accept:\n{lines}"})
    assert "target: " in lines and f"[{code}]" not in run("build", tmp_path).stderr
    run("check", "--render", tmp_path)


def test_the_line_for_a_generated_name_accepts_no_other_objects_fault(tmp_path):
    hook = caller(f"http://{ONLINE}")
    hook["metadata"] = {"generateName": "hook-", "namespace": "ml"}
    [line] = accept_lines(run("build", app(tmp_path, STORE, hook), code=1).stderr)
    pasted = {"tls-render.yaml": f"{dump(config(namespace='ml'))}  accept:\n  {line}\n"}
    files(tmp_path, pasted)
    assert "wrong-port" not in run("build", tmp_path).stderr

    files(app(tmp_path, *CUT_OFF, hook), pasted)
    still = accept_lines(run("build", tmp_path, code=1).stderr)
    assert still == ["- {code: wrong-port, target: Deployment/ml/web}"]


def argocd(folder):
    return ["render", "argocd", "generate"], ""


def function(folder):
    [given], items = (load((folder / n).read_text()) for n in ("tls-render.yaml", "input.yaml"))
    body = {"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList"}
    return ["render", "fn"], json.dumps(body | {"functionConfig": given, "items": items})


def post_renderer(folder):
    return ["render.hosts.helm"], (folder / "input.yaml").read_text()


@pytest.mark.parametrize("host", [argocd, function, post_renderer])
def test_every_host_fails_on_a_fault(tmp_path, host):
    env = os.environ | {"TLS_RENDER_SEED": SEED, "KUBE_API_VERSIONS": "v1"}
    env["ARGOCD_APP_PROJECT_NAME"] = "default"

    def called(**spec):
        command, stdin = host(app(tmp_path, *CUT_OFF, **spec))
        options = {"cwd": tmp_path, "env": env, "capture_output": True, "text": True}
        return subprocess.run([sys.executable, "-m", *command], input=stdin, check=False, **options)

    failed = called()
    assert (failed.returncode, failed.stdout) == (1, "")
    assert accept_lines(failed.stderr) == ["- {code: wrong-port, target: Deployment/ml/web}"]
    assert "kind: Secret" in called(accept=[{"code": "wrong-port"}]).stdout


def test_a_fault_stops_no_report_and_no_rotation(tmp_path):
    old, new = app(tmp_path / "old", STORE), app(tmp_path / "new", *CUT_OFF)
    previewed = run("preview", new)
    assert "feast-example-online" in previewed.stdout and previewed.stderr.startswith("error: ")
    assert "Calls that cease to work" in run("diff", old, new, code=1).stdout
    run("rotate", new, "--rekey", "example")
    comment = run("diff", old, new, "-o", "markdown", code=1).stdout
    assert "### New faults" in comment and "Can't be rendered" not in comment


def test_the_comment_names_an_old_fault_that_keeps_a_change_from_syncing(tmp_path):
    old, new = app(tmp_path / "old", *CUT_OFF), app(tmp_path / "new", *CUT_OFF, caller("", "more"))
    comment = run("diff", old, new, "-o", "markdown", code=1).stdout
    assert "### Faults that were there before (1)" in comment and "Nothing breaks" not in comment


def test_build_leaves_to_check_what_no_render_has_a_part_in(tmp_path):
    app(tmp_path, STORE, resource("v1", "ConfigMap", data={"ca.crt": "junk"}))
    assert run("build", tmp_path).stderr == ""
    assert "[bad-certificate]" in run("check", "--render", tmp_path, code=1).stdout
