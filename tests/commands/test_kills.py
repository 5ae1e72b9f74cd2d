"""`init`, `rotate` and `client`, killed or out of space at each of their changes to the disk."""

import errno
import itertools
import os
import re
import runpy
import shutil
import sys

import pytest

from tests.golden import process
from tests.samples import RAY, STORE, app, snapshot
from tests.support import SEED, load

pytestmark = pytest.mark.slow

KEY = re.compile(rb"PRIVATE KEY|^[0-9a-f]{64}$")
_CHANGES = ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.symlink")


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs in `folder`, and is killed before its change number `kill_at`.

    Or the disk is full from its new file number `full_at` on.
    """
    run_module = runpy.run_module

    def run(folder, *arguments, kill_at=0, full_at=0, seed=SEED):
        steps, new_files = itertools.count(1), itertools.count(1)

        def watch(event, details):
            # Opening a descriptor comes between a file's creation and its first byte.
            is_change = event in _CHANGES or (event == "open" and "w" in (details[1] or "w"))
            if is_change and next(steps) == kill_at:
                os.kill(os.getpid(), 9)
            creates = event == "open" and details[2] & os.O_CREAT and details[2] & os.O_EXCL
            if full_at and creates and next(new_files) >= full_at:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), details[0])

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


ROLLOVER = "rotate", "apps", "--recursive", "--rollover"


def three_apps(top):
    for name in "abc":
        app(top / "apps" / name, issuer={"trustDomain": "prod"})
    return top


def steps_in(top):
    """For each app, the generation that signs and those that are trusted beside it."""
    configs = (load(file.read_text())[0] for file in sorted(top.glob("apps/*/tls-render.yaml")))
    issuers = (each["spec"]["issuer"] for each in configs)
    return [(each.get("generation", 1), each.get("alsoTrust", [])) for each in issuers]


def split_apps(command, tmp_path):
    """Three apps, of which a killed run has edited only the first."""
    runs = killed_runs(command, tmp_path, *ROLLOVER, start=three_apps(tmp_path / "start"))
    return next(each for each in runs if steps_in(each) == [(1, [2]), (1, []), (1, [])])


@pytest.mark.parametrize("arguments", [ROLLOVER, ("rotate", "apps/b", "--rollover")])
def test_a_killed_rotation_and_its_retry_take_one_step(command, tmp_path, arguments):
    start, whole = three_apps(tmp_path / "start"), three_apps(tmp_path / "whole")
    command(whole, *arguments)
    assert steps_in(whole)[1] == (1, [2])
    for folder in killed_runs(command, tmp_path, *arguments, start=start):
        done = command(folder, *arguments)
        assert done.code == 0 and "Step 1 of 3" in done.stdout, done.stderr
        assert steps_in(folder) == steps_in(whole) and names(folder) == names(whole)


def test_no_other_step_is_taken_before_an_interrupted_one(command, tmp_path):
    folder = split_apps(command, tmp_path)
    before = snapshot(folder)
    for other in (("apps/a", "--rollover"), ("apps", "--recursive", "--new-seed")):
        done = command(folder, "rotate", *other)
        assert done.code == 1 and snapshot(folder) == before
    advised = done.stderr.partition("Finish it first: tls-render ")[2].split()
    assert command(folder, *advised).code == 0 and steps_in(folder) == [(1, [2])] * 3


def test_finishing_a_step_overwrites_no_later_edit(command, tmp_path):
    folder = split_apps(command, tmp_path)
    file = folder / "apps/c/tls-render.yaml"
    file.write_text(file.read_text() + "# mine\n")
    before, done = snapshot(folder), command(folder, *ROLLOVER)
    assert done.code == 1 and "was edited after a step was interrupted" in done.stderr
    assert snapshot(folder) == before


@pytest.mark.parametrize("arguments", [ROLLOVER, ("init", "apps/a", "--kustomize")])
def test_a_full_disk_changes_nothing(command, tmp_path, arguments):
    (three_apps(tmp_path) / "apps/a/kustomization.yaml").write_text("resources: [input.yaml]\n")
    before = snapshot(tmp_path)
    for number in itertools.count(1):
        if not (done := command(tmp_path, *arguments, full_at=number)).code:
            break
        assert "No space left" in done.stderr and not done.stdout
        assert snapshot(tmp_path) == before
    assert number > 3 and snapshot(tmp_path) != before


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
