"""The Dockerfile builds, and the plugin works in the result. Its bases are made here."""

import json
import os
import platform
import re
import shutil
from pathlib import Path

import pytest
import yaml

from tests.hosts import charts
from tests.hosts.support import OVERLAYS, PLUGIN, UID, Sidecar, build, finished, write
from tests.system.harness.buildah import Buildah
from tests.system.harness.tools import CHECKOUT, TOOLS, need
from tests.system.release import REQUIREMENTS, download_wheels

PYTHON_BASE = TOOLS / "image/root"
BASES = dict(re.findall(r"^ARG (\w+)_IMAGE=(.*)", (CHECKOUT / "Dockerfile").read_text(), re.M))
[PYTHON] = re.findall(r":([0-9.]+)-slim", BASES["PYTHON"])


def wheels_for(folder, machine):
    """All that the build installs. The Python image has no compiler, so only wheels will do."""
    platforms = [f"--platform=manylinux{glibc}_{machine}" for glibc in ("2014", "_2_28", "_2_34")]
    return download_wheels(folder, f"--python-version={PYTHON}", *platforms)


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    folder = tmp_path_factory.mktemp("buildah")
    yield Buildah(folder)
    shutil.rmtree(folder)  # It is gigabytes, and pytest would keep it.


@pytest.fixture(scope="module")
def bases(buildah, package_index, tmp_path_factory):
    """Makes each base under its published name. Returns the flags that a build needs."""
    if not (PYTHON_BASE.parent / ".installed").exists():
        pytest.skip("needs .tools/image, which scripts/setup makes with mmdebstrap and micromamba")
    wheels = wheels_for(tmp_path_factory.mktemp("wheels"), platform.machine())
    write(wheels, {"pip.conf": "[global]\nno-index = true\nfind-links = /wheels\n"})
    buildah.image(BASES["PYTHON"], {"/": PYTHON_BASE, "/etc/pip.conf": wheels / "pip.conf"})
    buildah.image(BASES["HELM"], {"/usr/bin/helm": need("helm")})
    buildah.image(BASES["KUSTOMIZE"], {"/bin/kubectl": need("kubectl")})
    return [f"--volume={wheels}:/wheels:ro"]


@pytest.fixture(scope="module")
def container(buildah, bases):
    return buildah.build(CHECKOUT, *bases)


class InImage(Sidecar):
    """With the image's own user, PATH and home, unless `flags` say otherwise."""

    def __init__(self, root, buildah, container):
        super().__init__(root)
        del self.env["HOME"], self.env["PATH"]
        self._buildah, self._container, self.flags = buildah, container, []
        for own in (root / "tmp", Path(self.env["TLS_RENDER_SEED_DIR"], "ml")):
            os.chown(own, UID, UID)

    def _run(self, command, code, cwd, env):
        flags = [f"--volume={self.root}:{self.root}", f"--workingdir={cwd}", *self.flags]
        flags += [f"--env={name}={value}" for name, value in env.items()]
        return finished([*self._buildah.running(self._container, *flags), *command], code)


@pytest.fixture
def sidecar(buildah, container, tmp_path):
    return InImage(tmp_path / "pod", buildah, container)


@pytest.fixture
def repo(tmp_path):
    return shutil.copytree(OVERLAYS, tmp_path / "repo")


def test_it_runs_as_the_sidecars_user_and_holds_the_plugins_config(buildah, container):
    script = """
import json, os, platform
config = open("/home/argocd/cmp-server/config/plugin.yaml").read()
print(json.dumps({"uid": os.getuid(), "python": platform.python_version(), "config": config}))
"""
    [found] = finished([*buildah.running(container), "python", "-c", script])

    assert found["uid"] == UID == 999
    assert found["python"].startswith(f"{PYTHON}.")
    assert yaml.safe_load(found["config"]) == PLUGIN
    image = json.loads(buildah("inspect", container))["OCIv1"]
    assert image["config"]["Entrypoint"] == ["tls-render"]


def test_it_holds_the_pinned_packages_and_no_other(buildah, container):
    root = Path(buildah("mount", container), "opt/tls-render")
    installed = {each.stem for each in root.glob("lib/*/site-packages/*.dist-info")}
    pins = re.findall(r"^([\w.]+)==(\S+)$", REQUIREMENTS.read_text(), re.M)
    pinned = {f"{name.replace('.', '_')}-{version}" for name, version in pins}

    assert [each.partition("-")[0] for each in installed - pinned] == ["tls_render"]
    assert [each.partition("-")[0] for each in pinned - installed] == ["setuptools"]


def test_a_kustomization_renders_to_the_same_bytes_as_outside(sidecar, repo):
    objects = sidecar.generate(repo, "dev")

    assert objects.all("Secret") and objects.text == build(repo / "dev").text
    sidecar.flags = ["--user=1000:1000"]
    assert "Permission denied" in sidecar.generate(repo, "dev", code=1)


def test_so_does_a_chart(sidecar, repo):
    charts.chart(repo / "chart")
    app = charts.app(repo, releaseName="training")

    objects = sidecar.generate(repo)

    assert "RAY_USE_TLS" in objects.text and objects.text == build(app).text


def test_so_does_a_template_override(sidecar):
    app = CHECKOUT / "tests/cases/templates"

    assert sidecar.generate(app, ".").text == build(app).text


def test_nothing_is_left_to_compile(buildah, container, sidecar, repo):
    """Root could write bytecode, and finds no need to."""
    root = Path(buildah("mount", container))

    def compiled():
        return {file: file.stat().st_mtime_ns for file in root.rglob("__pycache__/*")}

    before = compiled()
    sidecar.flags = ["--user=0"]

    sidecar.generate(repo, "dev")

    assert compiled() == before
    assert any(".jinja-" in file.name for file in before)
    assert not list(PYTHON_BASE.rglob("*.pyc")), "the real base has none"


def test_kustomize_can_take_the_place_of_kubectl(buildah, bases, tmp_path):
    buildah.image("localhost/own", {"/app/kustomize": write(tmp_path, {"it": "its own"}) / "it"})

    stage = buildah.build(CHECKOUT, "--target=programs", KUSTOMIZE_IMAGE="localhost/own")

    programs = Path(buildah("mount", stage), "programs")
    assert {each.name for each in programs.iterdir()} == {"helm", "kustomize"}
    assert (programs / "kustomize").read_text() == "its own"


def test_each_dependency_has_a_wheel_for_arm64(package_index, tmp_path):
    assert list(wheels_for(tmp_path, "aarch64").glob("cryptography-*aarch64*.whl"))
