"""A released commit and today's code, as two commands that work in one folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.golden.case import ENVIRONMENT
from tests.golden.process import tls_render

HERE = Path(__file__).parent

pytest.register_assert_rewrite("tests.compatibility.support")


@pytest.fixture(scope="session")
def release(request, tmp_path_factory):
    """A folder with a release's files, from which Python can import them. Default: the first."""
    commit = getattr(request, "param", "c42777a")
    git = ["git", "-C", HERE.parents[1]]
    has_release = [*git, "cat-file", "-e", f"{commit}^{{commit}}"]
    if not shutil.which("git") or subprocess.run(has_release, capture_output=True).returncode:
        pytest.skip(f"needs git, and commit {commit} in the history: git fetch --unshallow")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run([*git, "archive", "-o", folder / "files.zip", commit], check=True)
    shutil.unpack_archive(folder / "files.zip", folder)
    (folder / "templates").rename(folder / "render/templates")  # as pip installs it
    return folder


@pytest.fixture
def environment(tmp_path):
    """What both commands get. A test may change it."""
    return ENVIRONMENT | {"HOME": str(tmp_path / "home"), "PATH": os.environ["PATH"]}


@pytest.fixture
def released(release, tmp_path, environment):
    def run(*arguments, stdin="", cwd=tmp_path, code=0):
        done = subprocess.run(
            [sys.executable, "-P", "-m", "render", *map(str, arguments)],
            input=stdin,
            cwd=cwd,
            env=environment | {"PYTHONPATH": str(release)},
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == code, done.stderr + done.stdout[:2000]
        return done

    return run


@pytest.fixture
def current(tmp_path, environment):
    def run(*arguments, stdin="", cwd=tmp_path, code=0):
        done = tls_render(map(str, arguments), stdin=stdin.encode(), cwd=cwd, env=environment)
        assert done.code == code, done.stderr + done.stdout[:2000]
        return done

    return run


@pytest.fixture
def make_app(release, tmp_path):
    """Fills the folder `app`. Keywords are the config's spec; without any there is no config."""

    def make(**spec):
        app = tmp_path / "app"
        app.mkdir(exist_ok=True)
        base = [
            release / "overlays/base" / name for name in ("featurestore.yaml", "raycluster.yaml")
        ]
        for file in (*base, HERE / "workloads.yaml", HERE / "controller.pem"):
            shutil.copy(file, app)
        with (app / "featurestore.yaml").open("a") as store:
            store.write("  cronJob: {}\n")  # which the release made unasked
        if spec:
            head = {"apiVersion": "tls-render.dev/v1alpha1", "kind": "TLSRender"}
            config = head | {"metadata": {"name": "app"}, "spec": {"namespace": "ml"} | spec}
            (app / "tls-render.yaml").write_text(yaml.safe_dump(config))
        return app

    return make
