"""Codes, and what `strict` and `accept` make of them."""

import json
import re

import pytest

from render.codes import BY_NAME
from tests.samples import app
from tests.support import config, dump, load, run
from tests.system.harness.tools import CHECKOUT

PAGE = (CHECKOUT / "docs/messages.md").read_text(encoding="utf-8")
# Its one warning is `plaintext`.
STORE = """
apiVersion: feast.dev/v1
kind: FeatureStore
metadata: {name: example}
spec:
  feastProject: demo
  services:
    deploymentStrategy: {type: RollingUpdate}
    registry: {remote: {hostname: "registry.example:80"}}
    onlineStore: {persistence: {store: {type: datastore, secretRef: {name: online}}}}
"""
# Only `check` sees its fault, `missing-file`.
POD = """
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers: [{name: web, image: web, args: [--ca=/certs/ca.crt]}]
"""


def codes(done):
    return {each["code"] for each in json.loads(done.stdout)["problems"]}


def test_the_source_reports_each_code():
    source = "".join(file.read_text(encoding="utf-8") for file in CHECKOUT.glob("render/**/*.py"))
    reported = {name.lower().replace("_", "-") for name in re.findall(r"codes\.(\w+)", source)}
    assert BY_NAME.keys() - reported == set()


def test_the_example_of_the_page_accepts_what_it_names():
    [example] = load(re.search(r"```yaml\n(.*?)```", PAGE, re.S)[1])
    ray = (CHECKOUT / "overlays/base/raycluster.yaml").read_text(encoding="utf-8")
    ray = re.sub(r"2\.\d+\.\d+", "2.46.0", ray)
    assert run("build", "-", stdin=dump(example, STORE, ray)).stderr == ""


@pytest.mark.parametrize(("spec", "flags"), [({"strict": True}, []), ({}, ["--strict"])])
def test_strict_fails_on_a_warning_and_writes_nothing(tmp_path, spec, flags):
    assert "[plaintext]" in run("build", app(tmp_path, STORE)).stderr
    folder = app(tmp_path, STORE, **spec)
    done = run("build", folder, *flags, code=1)
    assert done.stdout == "" and re.match(r"error: .* \[plaintext\]", done.stderr)
    assert "plaintext" in codes(run("check", folder, "--render", "-o", "json", *flags, code=1))
    assert "warning: " in run("preview", folder).stderr


def test_strict_holds_in_the_plugins(tmp_path):
    apis = {"KUBE_API_VERSIONS": "v1"}
    for strict in (False, True):
        folder = app(tmp_path, STORE, strict=strict)
        assert "[plaintext]" in run("argocd", "generate", cwd=folder, env=apis, code=strict).stderr
        given = {"kind": "ResourceList", "apiVersion": "config.kubernetes.io/v1"}
        given |= {
            "items": list(load(STORE)),
            "functionConfig": config(namespace="ml", strict=strict),
        }
        assert "[plaintext]" in run("fn", stdin=dump(given), cwd=folder, code=strict).stderr


def test_strict_never_fails_for_a_date(tmp_path):
    accept = [{"code": "plaintext"}, {"code": "expired"}]
    folder = app(tmp_path, STORE, strict=True, accept=accept, issuer={"issuedAt": "2026-01-01"})
    assert run("build", folder, "--now", "2026-02-01").stderr == ""
    assert "[expires-soon]" in run("build", folder, "--now", "2026-12-01").stderr
    assert "[expired]" in run("build", folder, "--now", "2027-02-01", code=1).stderr


@pytest.mark.parametrize(
    ("target", "fits"),
    [
        *(
            (each, True)
            for each in ("example", "ml/example", "FeatureStore/example", "FeatureStore/ml/example")
        ),
        *((each, False) for each in ("other", "dev/example", "Ingress/ml/example")),
    ],
)
def test_accept_hides_what_its_target_names(tmp_path, target, fits):
    said = run(
        "build", app(tmp_path, STORE, accept=[{"code": "plaintext", "target": target}])
    ).stderr
    assert re.findall(r"\[([a-z-]+)\]$", said, re.M) == (
        [] if fits else ["unused-accept", "plaintext"]
    )


def test_an_idle_entry_of_accept_fails_no_strict_command(tmp_path):
    accept = [{"code": "plaintext"}, {"code": "no-network-policy"}]
    old = app(tmp_path / "old", STORE, strict=True, accept=accept[:1])
    new = app(tmp_path / "new", STORE, strict=True, accept=accept)
    assert re.match(r"note: .*accept\[1\].* \[unused-accept\]", run("build", new).stderr)
    assert "unused-accept" in codes(run("check", new, "--render", "-o", "json"))
    assert "strict" not in run("diff", old, new, "-o", "markdown").stdout
    run("build", app(tmp_path / "new", STORE, strict=True, accept=accept[1:]), code=1)


def test_accept_is_checked(tmp_path):
    accept = [{"code": "plaintxt"}, {"code": "plaintext", "target": "a/b/c/d"}]
    said = run("build", app(tmp_path, STORE, accept=accept), code=1).stderr
    assert "Did you mean plaintext?" in said and "must be [Kind/][namespace/]name" in said


def test_check_honours_accept_and_build_knows_that_it_is_used(tmp_path):
    assert codes(run("check", app(tmp_path, POD), "--render", "-o", "json", code=1)) == {
        "missing-file"
    }
    folder = app(
        tmp_path, POD, strict=True, accept=[{"code": "missing-file", "target": "Pod/ml/web"}]
    )
    assert codes(run("check", folder, "--render", "-o", "json", seed=None)) == set()
    built = run("build", folder).stdout
    run("check", "-", stdin=built, code=1)
    run("check", "-", "--config", folder / "tls-render.yaml", stdin=built)


def test_a_validator_honours_the_config_beside_it(tmp_path):
    validator = {
        "apiVersion": "tls-render.dev/v1alpha1",
        "kind": "TLSCheck",
        "metadata": {"name": "a"},
    }
    given = {"kind": "ResourceList", "apiVersion": "config.kubernetes.io/v1"}
    given |= {"items": list(load(POD)), "functionConfig": validator}
    run("fn", stdin=dump(given), cwd=app(tmp_path, POD), code=1)
    run(
        "fn",
        stdin=dump(given),
        cwd=app(tmp_path, POD, accept=[{"code": "missing-file", "target": "ml/web"}]),
    )
