import os
import re
from pathlib import Path

import pytest

from tests.samples import RAY, git, snapshot
from tests.support import load, run


@pytest.fixture
def seed_file():
    return Path(os.environ["XDG_CONFIG_HOME"], "tls-render/seed")


def test_init_then_build(tmp_path, seed_file):
    said = run("init", tmp_path / "app", "-n", "ml", seed=None).stdout
    seed = seed_file.read_text().strip()
    assert re.fullmatch("[0-9a-f]{64}", seed) and seed_file.stat().st_mode & 0o777 == 0o600
    assert str(seed_file) in said and seed not in said + str(snapshot(tmp_path))
    (tmp_path / "app/ray.yaml").write_text(RAY)
    assert load(run("build", tmp_path / "app", seed=None).stdout).all("Secret")
    assert "seedFingerprint" in run("build", tmp_path / "app", code=1).stderr


def test_the_commented_keys_are_real(tmp_path):
    run("init", tmp_path)
    file = tmp_path / "tls-render.yaml"
    file.write_text(re.sub(r"(?m)^( +)# (\w+: )", r"\1\2", file.read_text()))
    assert len(load(file.read_text())[0]["spec"]) == 8
    (tmp_path / "ray.yaml").write_text(RAY)
    said = run("build", tmp_path, code=1).stderr
    assert said.count("error:") == 1 and "corp.pem: No such file" in said


def test_nothing_is_overwritten(tmp_path, seed_file):
    run("init", tmp_path / "a", seed=None)
    before = seed_file.read_bytes(), snapshot(tmp_path / "a")
    assert "Nothing changed" in run("init", tmp_path / "a", "-n", "other", seed=None).stdout
    assert "Using the seed" in run("init", tmp_path / "b", seed=None).stdout
    assert (seed_file.read_bytes(), snapshot(tmp_path / "a")) == before


def test_a_colleague_is_told_to_fetch_the_seed_and_gets_no_new_one(tmp_path, seed_file):
    run("init", tmp_path)
    assert "Ask whoever ran" in run("init", tmp_path, seed=None, code=1).stderr
    assert not seed_file.exists()


@pytest.mark.parametrize("place", ["repo/secrets/seed", "other/seed"])
def test_a_seed_stays_out_of_git(tmp_path, place):
    for name in ("repo", "other"):
        git(tmp_path, "init", name)
    before = snapshot(tmp_path)
    done = run("init", tmp_path / "repo/app", "--seed-file", tmp_path / place, code=1)
    assert "could be committed" in done.stderr and snapshot(tmp_path) == before


def test_a_failure_leaves_no_seed(tmp_path, seed_file):
    (tmp_path / "file").write_text("")
    assert "Not a directory" in run("init", tmp_path / "file/app", seed=None, code=1).stderr
    assert not seed_file.exists()


def test_a_config_that_ends_in_yml_gets_no_twin(tmp_path):
    run("init", tmp_path)
    (tmp_path / "tls-render.yaml").rename(tmp_path / "tls-render.yml")
    assert "Nothing changed" in run("init", tmp_path).stdout
    assert "Step 1 of 3" in run("rotate", tmp_path, "--rollover").stdout
    assert [path.name for path in tmp_path.iterdir()] == ["tls-render.yml"]
