"""What users stored with the release gives the same keys and certificates today."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.compatibility.support import (
    CONFIGS,
    assert_kept,
    changed_keys,
    keys_in,
    load,
    load_folder,
)
from tests.golden.own_ca import own_ca

AFTER_RENEWAL = "2027-07-01"
# Format version 2 added RSA keys, and digests in rendered output.
each_release = pytest.mark.parametrize("release", ["c42777a", "1c5301a"], indirect=True)


def test_the_two_commands_run_different_code(release, released, current, make_app):
    """Or every comparison here would pass. Each has its own built-in templates."""
    app, extra = make_app(templates="templates"), release / "render/templates/tls/extra.yaml.j2"
    (app / "templates/tls").mkdir(parents=True)
    (app / "templates/tls/extra.yaml.j2").touch()
    extra.touch()
    try:
        released("build", app)
    finally:
        extra.unlink()

    assert "extra.yaml.j2" in current("build", app, code=1).stderr


@each_release
def test_a_seed_and_config_from_init(released, current, make_app, environment, tmp_path):
    del environment["TLS_RENDER_SEED"]
    app = make_app()
    released("init", app, "--namespace", "ml")
    stored = [app / "tls-render.yaml", tmp_path / "home/.config/tls-render/seed"]
    before = [file.read_bytes() for file in stored]

    current("init", app)

    assert [file.read_bytes() for file in stored] == before
    assert_kept(load(released("build", app).stdout), load(current("build", app).stdout))
    environment["TLS_RENDER_SEED"] = "another seed than the one that the config names"
    assert "seedFingerprint" in current("build", app, code=1).stderr


@each_release
@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_and_its_rendered_output(name, released, current, make_app):
    app = make_app(**CONFIGS[name])
    text = released("build", app).stdout
    second = current("build", "-", "--config", app / "tls-render.yaml", stdin=text)
    assert "stale-output" not in second.stderr
    again = second.stdout

    assert_kept(load(text), load(current("build", app).stdout))
    assert_kept(load(text), load(again))
    engine = "\n  name: engine\n"  # not edited, so the release gave it no namespace
    assert sorted(again.split("---\n")) == sorted(
        text.replace(engine, f"{engine}  namespace: ml\n").split("---\n")
    )
    current("check", "-", stdin=text)
    current("check", "-", stdin=again)
    current("check", "-", stdin=text.replace("/home/ray/workspace/tls\n", "/moved\n"), code=1)


@pytest.mark.parametrize("release", ["1c5301a"], indirect=True)
def test_a_hardened_app_with_rsa_keys(released, current, make_app):
    ray, feast = {"tokenAuth": True, "https": True}, {"networkPolicy": True, "renewal": "reload"}
    app = make_app(issuer={"keyType": "rsa"}, ray=ray, feast=feast)
    text = released("build", app).stdout

    assert_kept(load(text), load(current("build", app).stdout))
    again = current("build", "-", "--config", app / "tls-render.yaml", stdin=text)
    assert "stale-output" not in again.stderr
    assert_kept(load(text), load(again.stdout))
    current("check", "-", stdin=text)


def test_later_renewals(released, current, make_app):
    app = make_app(**CONFIGS["local"])
    old = load(released("build", app, "--now", "2031-01-01").stdout)

    assert_kept(old, load(current("build", app, "--now", "2031-01-01").stdout))
    assert changed_keys(old, load(current("build", app).stdout))


def test_an_own_ca(released, current, make_app, environment, tmp_path):
    app = make_app(**CONFIGS["local"])
    derived = load(current("build", app).stdout)
    (tmp_path / "ca.pem").write_bytes(own_ca())
    environment["TLS_RENDER_CA_FILE"] = "ca.pem"
    old = load(released("build", app).stdout)
    [line] = load(
        re.search("caFingerprint: [0-9A-F:]{95}", current("build", app, code=1).stderr)[0]
    )
    [config] = load((file := app / "tls-render.yaml").read_text())
    config["spec"]["issuer"] |= line
    file.write_text(json.dumps(config))

    assert_kept(old, load(released("build", app).stdout))
    assert_kept(old, load(current("build", app).stdout))
    assert changed_keys(old, derived)


@pytest.mark.parametrize("flag", ["--rollover", "--new-seed"])
def test_each_step_of_a_rotation(flag, released, current, make_app, environment, tmp_path):
    """Today's code reads each step that the release took, and takes the same next one."""
    del environment["TLS_RENDER_SEED"]
    app, previous = make_app(), tmp_path / "previous"
    released("init", app, "--namespace", "ml")
    for _ in range(3):
        shutil.copytree(app, previous, dirs_exist_ok=True)
        released("rotate", app, flag)
        old = load(released("build", app).stdout)

        assert_kept(old, load(current("build", app).stdout))
        assert changed_keys(old, load(current("build", previous).stdout))
        current("rotate", previous, flag)
        assert_kept(old, load(current("build", previous).stdout))


def test_a_config_that_was_rekeyed_and_renewed(released, current, make_app):
    app = make_app(issuer={"issuedAt": "2026-06-01"}, ray={"tokenAuth": True})
    before = load(current("build", app).stdout)
    released("rotate", app, "--rekey", "RayCluster/ml/training")
    released("rotate", app, "--renew")
    old = load(released("build", app).stdout)

    assert_kept(old, load(current("build", app, "--now", AFTER_RENEWAL).stdout))
    assert changed_keys(old, before)


@each_release
@pytest.mark.parametrize(
    "spec",
    [
        {"secrets": "inline"},
        {"secrets": "omit"},
        {"secrets": "sealed", "sealingCert": "controller.pem"},
    ],
    ids=lambda spec: spec["secrets"],
)
def test_an_out_folder(spec, released, current, make_app, tmp_path):
    app, out = make_app(**spec), tmp_path / "out"
    released("build", app, "--out", out)
    files, old = set(out.iterdir()), load_folder(out)

    current("build", app, "--out", out)

    assert files - set(out.iterdir()) == {out / "configmap_engine.yaml"}
    assert (out / "ml_configmap_engine.yaml").exists()
    assert_kept(old, load_folder(out))
    current("build", app, "--out", out, "--check")


def test_a_sealed_folder_is_renewed_and_pruned(released, current, make_app, tmp_path):
    app, out = make_app(secrets="sealed", sealingCert="controller.pem"), tmp_path / "out"
    released("build", app, "--out", out)
    old = keys_in(load_folder(out))
    (app / "workloads.yaml").unlink()

    current("build", app, "--out", out, "--now", AFTER_RENEWAL)

    new = keys_in(load_folder(out))
    leaf = "SealedSecret/ml/feast-example-online-tls tls.key"
    ray_ca = "SealedSecret/ml/training-ca-secret-23f8b9f0 ca.key"
    assert new[leaf] != old[leaf]
    assert new[ray_ca] == old[ray_ca]
    assert list(out.glob("*hooks*")) == []


@pytest.mark.parametrize("name", ["example", "training"])
def test_a_client_folder(name, released, current, make_app, tmp_path):
    app, out = make_app(**CONFIGS["local"]), tmp_path / "out"
    released("client", name, app, "--out", out)
    files = set(out.iterdir())
    keys = {file: file.read_bytes() for file in files if file.suffix not in (".sh", ".yaml")}
    for file in keys:
        file.write_text("to be replaced")

    current("client", name, app, "--out", out)

    assert files <= set(out.iterdir())
    assert any(file.suffix == ".crt" for file in keys)
    assert [file.name for file, data in keys.items() if file.read_bytes() != data] == []


@pytest.mark.parametrize("name", ["cert-manager", "dev", "generator", "kubectl", "openshift"])
def test_a_shipped_overlay(name, release, released, current, environment):
    if not shutil.which("kustomize"):
        pytest.skip("needs kustomize, which scripts/setup installs")
    overlay = release / "overlays" / name
    old = load(released("build", overlay).stdout)
    if name == "kubectl":
        released("install-plugin")  # its script starts whichever tls-render is installed
    environment["PATH"] = f"{sys.prefix}/bin:{environment['PATH']}"
    command = ["kustomize", "build", "--enable-alpha-plugins", "--enable-exec", overlay]
    built = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")

    assert built.returncode == 0, built.stderr
    assert_kept(old, load(built.stdout))
    assert_kept(old, load(current("build", overlay).stdout))
