"""`init`, `rotate` and `client`, killed at each of their changes to the disk."""

import itertools
import os
import re
import runpy
import shutil
import sys

import pytest

from tests.golden import process
from tests.samples import RAY, STORE, app, snapshot
from tests.support import SEED

pytestmark = pytest.mark.slow

KEY = re.compile(rb"PRIVATE KEY|^[0-9a-f]{64}$")
_CHANGES = ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.symlink")


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs in `folder`, and is killed before its change number `kill_at`."""
    run_module = runpy.run_module

    def run(folder, *arguments, kill_at=0, seed=SEED):
        steps = itertools.count(1)

        def watch(event, details):
            # Opening a descriptor comes between a file's creation and its first byte.
            is_change = event in _CHANGES or (event == "open" and "w" in (details[1] or "w"))
            if is_change and next(steps) == kill_at:
                os.kill(os.getpid(), 9)

        def watched(*given, **keywords):
            sys.addaudithook(watch)
            return run_module(*given, **keywords)

        folder.mkdir(exist_ok=True)
        monkeypatch.setattr(runpy, "run_module", watched)
        env = {"HOME": str(folder / "home"), "XDG_CONFIG_HOME": str(folder / "home/config")}
        env |= {"TLS_RENDER_SEED": seed}
        return process.tls_render(map(str, arguments), cwd=folder, env=env)

    return run


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def hidden_keys(folder):
    hidden = (folder / name for name in names(folder) if "/." in f"/{name}")
    return [path for path in hidden if path.is_file() and KEY.search(path.read_bytes())]


def killed_runs(command, tmp_path, *arguments, start=None, **options):
    """A folder for each step at which the command can be killed, after it was."""
    for step in itertools.count(1):
        folder = tmp_path / str(step)
        if start:
            shutil.copytree(start, folder, symlinks=True)
        done = command(folder, *arguments, kill_at=step, **options)
        if done.code != -9:
            assert done.code == 0 and step > 8, done.stderr
            return
        assert hidden_keys(folder) == []
        yield folder


def test_init(command, tmp_path):
    whole = tmp_path / "whole"
    command(whole, "init", "app", seed="")
    for folder in killed_runs(command, tmp_path, "init", "app", seed=""):
        assert command(folder, "init", "app", seed="").code == 0
        assert names(folder) == names(whole)
        (folder / "app/store.yaml").write_text(STORE)
        assert command(folder, "build", "app", "-n", "ml", seed="").code == 0


def test_init_in_a_kustomization(command, tmp_path):
    start, whole, init = tmp_path / "start", tmp_path / "whole", ("init", "app", "--kustomize")
    (start / "app").mkdir(parents=True)
    (start / "app/kustomization.yaml").write_text("# mine\nresources: [store.yaml]\n")
    command(shutil.copytree(start, whole), *init)
    for folder in killed_runs(command, tmp_path, *init, start=start):
        assert command(folder, *init).code == 0
        assert names(folder) == names(whole)
        assert sorted(snapshot(folder).values()) == sorted(snapshot(whole).values())


def test_a_new_seed(command, tmp_path):
    start, rotate = tmp_path / "start", ("rotate", "app", "--new-seed")
    command(start, "init", "app", "-n", "ml", seed="")
    (start / "app/store.yaml").write_text(STORE)
    for folder in killed_runs(command, tmp_path, *rotate, start=start, seed=""):
        assert command(folder, "build", "app", seed="").code == 0
        assert command(folder, *rotate, seed="").code == 0
        assert command(folder, "build", "app", seed="").code == 0


def test_client_over_an_export_that_holds_a_key(command, tmp_path):
    source, start, whole = app(tmp_path / "app", STORE, RAY), tmp_path / "start", tmp_path / "whole"
    ray, feast = (("client", name, source, "--out", "out") for name in ("training", "example"))
    command(start, *ray)
    command(whole, *feast)
    for folder in killed_runs(command, tmp_path, *feast, start=start):
        assert command(folder, *feast).code == 0 and names(folder) == names(whole)


def test_client_and_then_one_that_needs_no_key(command, tmp_path):
    source, whole = app(tmp_path / "app", STORE, RAY), tmp_path / "whole"
    ray, feast = (("client", name, source, "--out", "out") for name in ("training", "example"))
    command(whole, *feast)
    for folder in killed_runs(command, tmp_path, *ray):
        done = command(folder, *feast)
        assert done.code == 0 and names(folder) == names(whole), done.stderr


def test_what_an_earlier_release_left_is_removed(command, tmp_path):
    (left := tmp_path / "out/.k3x_9fa2").mkdir(parents=True)
    (left / "tls.key").write_text("PRIVATE KEY")
    (left / "notes").touch()
    client = "client", "example", app(tmp_path / "app"), "--out", "out"
    assert "holds other files" in command(tmp_path, *client).stderr
    (left / "notes").unlink()
    done = command(tmp_path, *client)
    assert done.code == 0 and not left.exists()
