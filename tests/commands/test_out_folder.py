"""build --out, and the three ways to write Secrets."""

import base64
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from render.outputs import files
from render.outputs import folder as out_folder
from tests.golden.process import tls_render
from tests.samples import RAY, STORE, app, git, openssl, snapshot
from tests.support import SEED, config, dump, load, rendered, run, secret_file
from tests.system.harness.tools import need

# Runs the command, with its Nth change to the disk cut short by a kill or a full disk.
INTERRUPTED = """
import errno, os, sys
from render.hosts.main import main

how, left, out = sys.argv.pop(1), int(sys.argv.pop(1)), sys.argv[-1]

def watch(event, arguments):
    global left
    creates = event == "open" and arguments[2] & os.O_CREAT
    changes = creates or (how == "kill" and event in ("os.rename", "os.remove"))
    if changes and str(arguments[0]).startswith(out) and (left := left - 1) == 0:
        if how == "kill":
            os.kill(os.getpid(), 9)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), arguments[0])

sys.addaudithook(watch)
main()
"""


def interrupted(how, step, folder, out):
    command = [sys.executable, "-c", INTERRUPTED, how, str(step), "build", folder, "--out", out]
    env = os.environ | {"TLS_RENDER_SEED": SEED}
    return subprocess.run(command, env=env, capture_output=True, text=True)


def objects_in(out):
    files = sorted(set(out.glob("*.yaml")) - {out / "kustomization.yaml"})
    return load("---\n".join(file.read_text() for file in files))


def same(a, b):
    return len(a) == len(b) and all(each in b for each in a)


def test_kustomize_builds_the_folder_to_the_same_objects(tmp_path):
    folder, out = app(tmp_path / "app"), tmp_path / "out"
    assert run("build", folder, "--out", out).stdout == ""
    built = subprocess.check_output([need("kustomize"), "build", out], text=True)
    assert same(load(built), load(run("build", folder).stdout))
    assert (out / "ml_secret_feast-example-online-tls.yaml").stat().st_mode & 0o777 == 0o600


def test_only_our_own_stale_files_go(tmp_path):
    folder, out = app(tmp_path / "app"), tmp_path / "out"
    run("build", folder, "--out", out)
    ours = out / "ml_deployment_feast-example.yaml"
    theirs = {out / "notes.yaml": b"a: b\n", out / "copy.yaml": ours.read_bytes()}
    for path, data in theirs.items():
        path.write_bytes(data)
    run("build", app(folder, RAY), "--out", out)
    assert not list(out.glob("*feast*")) and theirs.items() <= snapshot(out).items()


def test_a_folder_in_the_first_format_is_still_ours(tmp_path):
    (out := tmp_path / "out").mkdir()
    for name in ("kustomization.yaml", "ml_configmap_old.yaml"):
        (out / name).write_text(f"# Written by tls-render as {name}. Edits are overwritten.\n")
    run("build", app(tmp_path / "app", RAY), "--out", out)
    assert not (out / "ml_configmap_old.yaml").exists()
    assert "- ml_raycluster_training.yaml" in (out / "kustomization.yaml").read_text()


def test_someone_elses_kustomization_is_not_replaced(tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "kustomization.yaml").write_text("resources: []\n")
    assert "is in the way" in run("build", app(tmp_path / "app"), "--out", out, code=1).stderr
    assert snapshot(out) == {out / "kustomization.yaml": b"resources: []\n"}


def test_check_reports_staleness_and_writes_nothing(tmp_path):
    folder, out = app(tmp_path / "app"), tmp_path / "out"
    run("build", folder, "--out", out, "--check", code=1)
    assert not out.exists()
    run("build", folder, "--out", out)
    run("build", folder, "--out", out, "--check")
    before = snapshot(out)
    said = run("build", app(folder, RAY.replace(": 4\n", ": 5\n")), "--out", out, "--check", code=1)
    assert "ml_raycluster_training.yaml is out of date" in said.stderr
    assert "feast-example.yaml is no longer rendered" in said.stderr and snapshot(out) == before


def test_keys_stay_out_of_git(tmp_path):
    git(tmp_path, "init")
    folder, out = app(tmp_path / "app"), tmp_path / "rendered"
    assert "where Git tracks it" in run("build", folder, "--out", out, code=1).stderr
    assert not out.exists()
    (tmp_path / ".gitignore").write_text("*_secret_*\n")
    run("build", folder, "--out", out)
    git(tmp_path, "add", "--force", out)
    assert "where Git tracks it" in run("build", folder, "--out", out, code=1).stderr


def test_a_kill_at_any_step_loses_nothing(tmp_path):
    folder, out = app(tmp_path / "app", RAY.replace("training", "new")), tmp_path / "out"
    run("build", folder, "--out", out)
    new = snapshot(out)
    run("build", app(tmp_path / "old", RAY), "--out", out)
    old, step = snapshot(out), 0
    while interrupted("kill", step := step + 2, folder, out).returncode:
        left = {path: path.read_bytes() for path in out.glob("*.yaml")}
        assert left.items() <= old.items() | new.items()
        assert all(
            out / name in left for name in load(left[out / "kustomization.yaml"])[0]["resources"]
        )
    assert step > len(new) and snapshot(out) == new


def test_a_run_reads_the_folder_only_once_it_has_the_lock(tmp_path, monkeypatch):
    """The other run writes while this one waits, which a plan made earlier would miss."""
    mine, theirs, lock = rendered(STORE), rendered(RAY), files.locked
    out_folder.write(tmp_path / "alone", mine)
    out_folder.write(tmp_path / "existing", mine)

    def after_another_run(folder):
        monkeypatch.setattr(files, "locked", lock)
        out_folder.write(folder, theirs)
        return lock(folder)

    for out in (tmp_path / "existing", tmp_path / "new"):
        monkeypatch.setattr(files, "locked", after_another_run)
        out_folder.write(out, mine)
        assert contents(out) == contents(tmp_path / "alone")


def test_runs_at_once_leave_the_folder_of_one(tmp_path):
    renders = {"store": rendered(STORE), "ray": rendered(RAY)}
    for name, each in renders.items():
        out_folder.write(tmp_path / name, each)
    with ThreadPoolExecutor(2) as pool:
        for _ in range(10):
            list(pool.map(partial(out_folder.write, tmp_path / "out"), renders.values()))
            assert contents(tmp_path / "out") in [contents(tmp_path / name) for name in renders]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


ROUTES = {
    "a listed folder": {"app/tls-render.yaml": config(namespace="ml", resources=[".", "../out"])},
    "a listed file": {
        "app/tls-render.yaml": config(namespace="ml", resources=["../out/ml_configmap_a.yaml"])
    },
    "a link to a file": {"app/more.yaml": Path("../out/ml_configmap_a.yaml")},
    "a link to the folder": {
        "app/link": Path("../out"),
        "app/tls-render.yaml": config(namespace="ml", resources=["link"]),
    },
    "a kustomization": {"app/kustomization.yaml": {"resources": ["../out"]}},
    "a base's base": {
        "app/kustomization.yaml": {"resources": ["../base"]},
        "base/kustomization.yaml": {"resources": ["../out"]},
    },
    "a generator": {
        "app/kustomization.yaml": {"generators": ["tls-render.yaml"]},
        "app/tls-render.yaml": config(namespace="ml", resources=["../out"]),
    },
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_folder_that_the_input_reads_is_refused(tmp_path, route):
    need("kustomize")
    folder, out = app(tmp_path / "app", RAY), tmp_path / "out"
    metadata = {"name": "a", "namespace": "ml"}
    out_folder.write(out, rendered({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}))
    for name, value in ROUTES[route].items():
        (file := tmp_path / name).parent.mkdir(exist_ok=True)
        file.symlink_to(value) if isinstance(value, Path) else file.write_text(dump(value))
    before = snapshot(out)

    def build(*arguments):
        environment = os.environ | {"TLS_RENDER_SEED": SEED}
        return tls_render(["build", str(folder), "--out", *arguments], cwd=out, env=environment)

    for done in (build(str(out)), build(".", "--check")):
        assert done.code == 1 and "is also the input" in done.stderr, done.stderr
    assert snapshot(out) == before and build("../elsewhere").code == 0


def test_an_empty_listed_folder_is_refused_and_an_unread_subfolder_is_not(tmp_path):
    (out := tmp_path / "out").mkdir()
    app(tmp_path, RAY, resources=[".", "out"])
    assert "is also the input" in run("build", tmp_path, "--out", out, code=1).stderr
    run("build", app(tmp_path, RAY), "--out", out)
    run("build", tmp_path, "--out", out, "--check")


def test_a_full_disk_changes_nothing(tmp_path):
    out = tmp_path / "out"
    run("build", app(tmp_path / "old", RAY), "--out", out)
    before, done = snapshot(out), interrupted("full", 4, app(tmp_path / "app"), out)
    assert done.returncode == 1 and "No space left on device" in done.stderr
    assert snapshot(out) == before


def test_omit_and_only_secrets_are_two_halves(tmp_path):
    own = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "own"}}
    whole = load(run("build", app(tmp_path, STORE, RAY, own)).stdout)
    rest = load(run("build", app(tmp_path, STORE, RAY, own, secrets="omit")).stdout)
    ours = load(run("build", tmp_path, "--only-secrets").stdout)
    assert rest.names("Secret") == ["own"] and len(ours) == len(ours.all("Secret")) == 5
    assert same(rest + ours, whole)


def controller(folder):
    folder.mkdir(exist_ok=True)
    files = "-keyout", "controller.key", "-out", "controller.pem"
    openssl("req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/O=x", *files, cwd=folder)
    return app(folder, secrets="sealed", sealingCert="controller.pem")


def unseal(folder, value, label):
    """Sealed Secrets' format, with openssl for the part that binds a value to its name."""
    data = base64.b64decode(value)
    end = 2 + int.from_bytes(data[:2])
    (folder / "wrapped").write_bytes(data[2:end])
    options = "padding_mode:oaep", "oaep_md:sha256", f"oaep_label:{label.encode().hex()}"
    words = [word for option in options for word in ("-pkeyopt", f"rsa_{option}")]
    files = "-inkey", "controller.key", "-in", "wrapped", "-out", "session"
    openssl("pkeyutl", "-decrypt", *files, *words, cwd=folder)
    return AESGCM((folder / "session").read_bytes()).decrypt(bytes(12), data[end:], None)


def test_sealed_secrets_unseal_to_our_secrets(tmp_path, api):
    git(tmp_path, "init")
    folder, out = controller(tmp_path / "app"), tmp_path / "out"
    run("build", folder, "--out", out)
    objects, plain = objects_in(out), load(run("build", folder, "--only-secrets").stdout)
    assert not objects.all("Secret") and len(objects.all("SealedSecret")) == len(plain) == 5
    assert api.apply(objects) == []
    for secret in plain:
        name = secret["metadata"]["name"]
        spec = objects.one("SealedSecret", name)["spec"]
        opened = {k: unseal(folder, v, f"ml/{name}") for k, v in spec["encryptedData"].items()}
        assert opened == {key: secret_file(secret, key) for key in secret["data"]}
        assert spec["template"]["type"] == secret["type"]
    with pytest.raises(subprocess.CalledProcessError):
        unseal(folder, spec["encryptedData"]["ca.crt"], f"elsewhere/{name}")
    assert "no faults" in run("check", out).stdout


def test_kubeseal_recovers_our_secrets_and_no_renamed_one(tmp_path):
    folder, out = controller(tmp_path / "app"), tmp_path / "out"
    run("build", folder, "--out", out)
    command = [need("kubeseal"), "--recovery-unseal", "--recovery-private-key=controller.key"]

    def recover(sealed):
        text = dump(sealed)
        return subprocess.run(command, input=text, cwd=folder, capture_output=True, text=True)

    for secret in load(run("build", folder, "--only-secrets").stdout):
        sealed = objects_in(out).one("SealedSecret", secret["metadata"]["name"])
        [recovered] = load(recover(sealed).stdout)
        assert (recovered["type"], recovered["data"]) == (secret["type"], secret["data"])
        assert recovered["metadata"]["labels"] == secret["metadata"]["labels"]
    sealed["metadata"]["name"] = "another"
    assert "no key could decrypt" in recover(sealed).stderr


def test_ciphertext_changes_only_with_its_plaintext_or_the_certificate(tmp_path):
    folder, out = controller(tmp_path / "app"), tmp_path / "out"

    def resealed():
        before = snapshot(out)
        run("build", folder, "--out", out)
        return [
            p.name
            for p, data in snapshot(out).items()
            if "sealed" in p.name and before.get(p) != data
        ]

    assert len(resealed()) == 5 and resealed() == []
    run("build", folder, "--out", out, "--check")
    run("rotate", folder, "--rekey", "training")
    assert ["_training-" in name for name in resealed()] == [True, True]  # its CA and token
    (controller(tmp_path / "new") / "controller.pem").replace(folder / "controller.pem")
    assert len(resealed()) == 5


def test_sealing_is_refused_where_nothing_is_kept(tmp_path):
    done = run("build", controller(tmp_path), code=1)
    assert "sealing is random" in done.stderr and done.stdout == ""


def test_the_input_and_stdout_are_no_folders_to_write(tmp_path):
    before = snapshot(app(tmp_path))
    for source in ([tmp_path], ["--config", tmp_path / "tls-render.yaml"]):
        assert "is also the input" in run("build", *source, "--out", tmp_path, code=1).stderr
    assert "is also the input" in run("build", "--out", "new/..", cwd=tmp_path, code=1).stderr
    assert "does not mean stdout" in run("build", "--out", "-", cwd=tmp_path, code=2).stderr
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("text", ["", "a: b", "{apiVersion: a/b, kind: C, metadata: {}, spec: 3}"])
def test_a_broken_template_for_sealed_secrets_is_explained(tmp_path, text):
    folder = controller(tmp_path / "app")
    app(folder, secrets="sealed", sealingCert="controller.pem", templates="../own")
    (tmp_path / "own/tls").mkdir(parents=True)
    (tmp_path / "own/tls/sealed-secret.yaml.j2").write_text(text)
    said = run("build", folder, "--out", tmp_path / "out", code=1).stderr
    assert "template tls/sealed-secret.yaml.j2: must give" in said
