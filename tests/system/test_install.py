"""Installed outside the checkout, in each way that people install it, tls-render works."""

import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from tests.docs import fits, steps
from tests.hosts.support import NOW, OVERLAYS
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

    (home := tmp_path / "home").mkdir()
    env = {"PATH": f"{venv}/bin{os.pathsep}{os.defpath}", "HOME": home} | NOW
    for commands, shown in steps("docs/tutorial.md")[:2]:
        printed = call("bash", "-ec", f"exec 2>&1\n{commands}", env=env, cwd=home)
        assert fits(printed, shown), printed

    shutil.copy(OVERLAYS / "base/raycluster.yaml", home / "app")
    built = call("tls-render", "build", "app", "--strict", env=env, cwd=home)
    assert "feast-example-online-tls" in built and "create-cert" in built
    assert built == call(sys.executable, "-m", "render", "build", "app", env=env, cwd=home)
    assert "Why it matters" in call("tls-render", "explain", "wrong-port", env=env, cwd=home)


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


def test_a_git_url(source, tmp_path):
    assert_works(install(tmp_path / "venv", f"git+{source.as_uri()}"), source, tmp_path)
