import os
import re
import shutil
from pathlib import Path

import pytest

from tests.hosts.support import build, by_identity, function, kustomize, write
from tests.samples import RAY, git, snapshot
from tests.support import load, run
from tests.system.harness.tools import CHECKOUT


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


@pytest.mark.parametrize("issuer", ["local", "cert-manager"])
def test_hardened_renders_the_samples_with_no_warning(tmp_path, issuer):
    run("init", tmp_path, "-n", "ml", "--hardened", "--issuer", issuer)
    for name in ("featurestore.yaml", "raycluster.yaml"):
        shutil.copy(CHECKOUT / "overlays/base" / name, tmp_path)
    done = run("build", tmp_path)
    assert done.stderr == "" and "name: https-proxy" in done.stdout
    assert len(load(done.stdout).all("NetworkPolicy")) == 3
    assert "Nothing changed" in run("init", tmp_path, "--hardened").stdout


def test_hardened_says_what_a_config_that_exists_lacks(tmp_path):
    run("init", tmp_path)
    file = tmp_path / "tls-render.yaml"
    file.write_text(text := file.read_text() + "  strict: true\n  ray: {tokenAuth: true}\n")
    said = run("init", tmp_path, "--hardened", code=1).stderr
    assert "first: feast.networkPolicy: true, feast.renewal: reload, ray.https: true\n" in said
    assert file.read_text() == text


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


def issuer_of(folder):
    return load((folder / "tls-render.yaml").read_text())[0]["spec"]["issuer"]


def test_cert_manager_gets_no_seed(tmp_path, seed_file):
    run("init", tmp_path, "-n", "ml", "--issuer=cert-manager", "--trust-domain=no", seed=None)
    assert issuer_of(tmp_path) == {"type": "cert-manager", "trustDomain": "no"}
    assert "Nothing changed" in run("init", tmp_path, seed=None).stdout
    assert not seed_file.exists()
    assert build(write(tmp_path, {"ray.yaml": RAY}), seed=None).all("Certificate")


def test_a_reused_seed_is_pointed_out(tmp_path):
    assert "share one CA" not in run("init", tmp_path / "dev", seed=None).stdout
    assert "trust domain default share one CA" in run("init", tmp_path / "prod", seed=None).stdout


@pytest.mark.parametrize("option", ["--issuer=cert-manager", "--trust-domain=prod"])
def test_an_option_that_the_config_contradicts_is_not_ignored(tmp_path, option):
    run("init", tmp_path, "--issuer=local", "--trust-domain=dev")
    before = snapshot(tmp_path)
    assert "keeps a config that exists" in run("init", tmp_path, option, code=1).stderr
    assert "Nothing changed" in run("init", tmp_path, "--issuer=local", "--trust-domain=dev").stdout
    assert snapshot(tmp_path) == before


def test_the_default_issuer_is_no_contradiction(tmp_path):
    run("init", tmp_path)
    assert "Nothing changed" in run("init", tmp_path, "--issuer=local").stdout


START = "# Ours.\nnamespace: ml  # shared\nresources:\n  - ray.yaml\n"
LABELS = "apiVersion: builtin\nkind: LabelTransformer\nmetadata: {name: it}\n"
KUSTOMIZATIONS = {
    "none yet": f"{START}# The end.\n",
    "no last line end": START.rstrip(),
    "a block": f"transformers:\n  # First.\n  - labels.yaml  # why\n# Then.\n{START}",
    "not indented": f"{START}transformers:\n- labels.yaml\n",
    "a flow": f"{START}Transformers: [labels.yaml]  # why\n",
    "empty": f"transformers:\n# None.\n{START}",
    "brackets": f"---\ntransformers: []\n{START}",
    "inline": f"transformers:\n- |\n  {{{LABELS.strip().replace(chr(10), ', ')}}}\n{START}",
    "from Windows": f"\ufefftransformers:\n- labels.yaml\n{START}".replace("\n", "\r\n"),
    "JSON": '{"namespace": "ml", "resources": ["ray.yaml"]}',
}


@pytest.mark.parametrize("text", KUSTOMIZATIONS.values(), ids=KUSTOMIZATIONS)
def test_a_kustomization_is_only_added_to(tmp_path, text):
    (file := tmp_path / "kustomization.yaml").write_bytes(text.encode())
    write(tmp_path, {"ray.yaml": RAY, "labels.yaml": LABELS})

    run("init", tmp_path, "--kustomize")

    edited, before = file.read_bytes().decode(), snapshot(tmp_path)
    remaining = iter(edited)
    assert all(character in remaining for character in text if character not in "[] ")
    assert "\r" not in text or edited.count("\n") == edited.count("\r\n")
    [body] = load(edited.lower())
    assert body["transformers"][-2:] == ["tls-render.yaml", "tls-render-guard.yaml"]
    assert "Nothing changed" in run("init", tmp_path, "--kustomize").stdout
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    "files", [{}, {"tls-render.yaml": function() | {"metadata": {"name": "a"}}}]
)
def test_kustomize_then_builds_with_tls_or_not_at_all(tmp_path, files):
    write(tmp_path, {"kustomization.yaml": START, "ray.yaml": RAY} | files)
    assert "`kustomize build` gives no TLS" in run("init", tmp_path).stdout
    assert not kustomize(tmp_path).all("Secret")

    run("init", tmp_path, "--kustomize")

    assert "no TLS" not in run("init", tmp_path).stdout
    assert (objects := kustomize(tmp_path)).all("Secret")
    assert by_identity(objects) == by_identity(build(tmp_path))
    assert "RanWithEnableExec" in kustomize(tmp_path, ["--enable-alpha-plugins"], code=1)


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({}, "has no kustomization.yaml"),
        ({"kustomization.yaml": "resources: [./tls-render.yaml]"}, "under resources"),
        ({"kustomization.yaml": "transformers: a.yaml"}, "must be a list"),
        ({"kustomization.yaml": "generators: &a [x]\ntransformers: *a"}, "edited safely"),
        ({"kustomization.yaml": START, "tls-render-guard.yaml": RAY}, "needs for its guard file"),
    ],
)
def test_what_cannot_be_listed_changes_nothing(tmp_path, seed_file, files, said):
    before = snapshot(write(tmp_path, files))
    assert said in run("init", tmp_path, "--kustomize", seed=None, code=1).stderr
    assert snapshot(tmp_path) == before and not seed_file.exists()


def test_the_commented_settings_are_the_defaults(tmp_path):
    run("init", tmp_path, "-n", "ml")
    for name in ("featurestore.yaml", "raycluster.yaml"):
        shutil.copy(CHECKOUT / "overlays/base" / name, tmp_path)
    file, by_default = tmp_path / "tls-render.yaml", run("build", tmp_path).stdout
    text, count = re.subn(r"# (feast|ray|secrets|platform): ", r"\1: ", file.read_text())
    file.write_text(text)
    assert count == 4 and run("build", tmp_path).stdout == by_default


def test_apps_whose_folders_have_one_name_get_a_ca_bundle_each(tmp_path):
    git(tmp_path, "init")
    names = []
    for folder in ("Team_A/prod", "b/prod", f"{'x' * 70}/dev", f"{'x' * 70}/prod"):
        run("init", tmp_path / folder, "-n", "ml")
        names += load((tmp_path / folder / "tls-render.yaml").read_text()).names("TLSRender")
    assert names[:2] == ["team-a-prod", "b-prod"]
    assert len(set(names)) == 4 and max(map(len, names)) == 63
