"""Installed outside the checkout, in each way that people install it, tls-render works."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.docs import examples
from tests.hosts.support import NOW, OVERLAYS, finished
from tests.support import SEED
from tests.system.harness.apiserver import running_api_server
from tests.system.harness.tools import need
from tests.system.release import working_tree


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory, package_index):
    return working_tree(tmp_path_factory.mktemp("source"))


def install(folder, requirement):
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    call(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", requirement)
    return folder


def shipped(top):
    files = (each for each in top.rglob("*") if each.is_file() and "__pycache__" not in each.parts)
    return {each.relative_to(top).as_posix() for each in files}


def assert_works(venv, source, tmp_path):
    [package] = venv.glob("lib/*/site-packages/render")
    templates = {f"templates/{name}" for name in shipped(source / "templates")}
    assert shipped(package) == shipped(source / "render") | templates

    app = shutil.copytree(OVERLAYS / "base", tmp_path / "app")
    (app / "kustomization.yaml").unlink()
    arguments, env = ["build", "-n", "ml", app], NOW | {"TLS_RENDER_SEED": SEED}

    objects = finished([venv / "bin/tls-render", *arguments], env=env, cwd=tmp_path)

    assert objects.one("Secret", "feast-example-online-tls")
    assert "create-cert" in objects.text
    assert objects.text == finished([sys.executable, "-m", "render", *arguments], env=env).text


def test_a_wheel_built_from_the_sdist(source, tmp_path):
    clone = shutil.copytree(source, tmp_path / "clone")
    # With no other flag, build makes the sdist and then the wheel from that.
    call(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", clone)
    [sdist], [wheel] = tmp_path.glob("dist/*.tar.gz"), tmp_path.glob("dist/*.whl")
    shutil.rmtree(clone)

    assert_works(install(tmp_path / "venv", wheel), source, tmp_path)
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert {"plugin.yaml", "Dockerfile", "overlays/dev/guard.yaml"} <= names


@pytest.fixture(scope="module")
def from_git(source, tmp_path_factory):
    return install(tmp_path_factory.mktemp("venv"), f"git+{source.as_uri()}")


def test_a_git_url(from_git, source, tmp_path):
    assert_works(from_git, source, tmp_path)


def test_the_readmes_first_commands_work_on_a_fresh_cluster(from_git, tmp_path):
    installing, _, script = examples("README.md", "sh", "## Use")[0].partition("\n")
    assert installing.startswith("pipx install .")
    folders = from_git / "bin", Path(need("kubectl")).parent, os.defpath
    (home := tmp_path / "home").mkdir()

    with running_api_server(tmp_path) as api:
        env = {
            "PATH": os.pathsep.join(map(str, folders)),
            "HOME": home,
            "KUBECONFIG": api.kubeconfig,
        }
        said = call("bash", "-eo", "pipefail", "-c", script, env=env, cwd=home)

        assert "deployment.apps/feast-example created" in said
        call("tls-render", "build", "app", "--strict", env=env, cwd=home)  # so nothing warned
        assert "kubernetes.io/tls" in [each["type"] for each in api.list("v1", "Secret", "ml")]
