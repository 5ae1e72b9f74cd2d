import fcntl
import json
import os
import re
import resource
import subprocess
import sys
from itertools import pairwise

import pytest

from tests.ray.specs import ray
from tests.samples import (
    RAY,
    STORE,
    app,
    certificate,
    client_ca,
    handshake,
    online_secret,
    ray_ca,
    snapshot,
)
from tests.support import load, run


@pytest.fixture
def folder(tmp_path):
    """As `init` leaves it, with the seed in the user's config folder."""
    run("init", tmp_path, "-n", "ml", seed=None)
    (tmp_path / "input.yaml").write_text(f"{STORE}---\n{RAY}")
    return tmp_path


def build(folder, *options):
    return load(run("build", folder, *options, seed=None).stdout)


def comments(folder):
    return re.findall("#.*", (folder / "tls-render.yaml").read_text())


def three_steps(folder, option):
    states, kept = [build(folder)], comments(folder)
    for step in (1, 2, 3):
        assert f"Step {step} of 3" in run("rotate", folder, option, seed=None).stdout
        states.append(build(folder))
    assert comments(folder) == kept
    for earlier, later in pairwise(states):
        assert handshake(online_secret(earlier), client_ca(later)) == "ok"
        assert handshake(online_secret(later), client_ca(earlier)) == "ok"
    # Skipping a step is what would cause the outage.
    assert handshake(online_secret(states[2]), client_ca(states[0])) != "ok"
    assert handshake(online_secret(states[1]), client_ca(states[3])) != "ok"
    first, last = (certificate(online_secret(states[n])) for n in (0, 3))
    assert first.public_key() != last.public_key()
    return states


@pytest.mark.parametrize("options", [(), ("--recursive",)])
def test_the_config_keeps_a_mode_that_the_umask_would_not_give(folder, options):
    (file := folder / "tls-render.yaml").chmod(0o664)
    run("rotate", folder, "--rollover", *options, seed=None)
    assert file.stat().st_mode & 0o777 == 0o664


def test_a_rollover_has_no_outage_and_leaves_ray_alone(folder):
    states = three_steps(folder, "--rollover")
    for state in states:
        assert ray_ca(state) == ray_ca(states[0])
        assert state.one("RayCluster") == states[0].one("RayCluster")
    assert "root 3 beside 2" in run("rotate", folder, "--rollover", seed=None).stdout


def test_a_new_seed_has_no_outage_and_replaces_rays_ca(folder):
    states = three_steps(folder, "--new-seed")
    assert ray_ca(states[0]) == ray_ca(states[1]) != ray_ca(states[2]) == ray_ca(states[3])


def test_all_configs_of_a_seed_move_to_the_same_new_one(tmp_path):
    def fingerprint(name):
        return load((tmp_path / name / "tls-render.yaml").read_text())[0]["spec"]["issuer"]

    for name in "ab":
        run("init", tmp_path / name, seed=None)
    old = fingerprint("a")["seedFingerprint"]
    for name in "aabb":
        run("rotate", tmp_path / name, "--new-seed", seed=None)
    run("init", tmp_path / "c", seed=None)
    [new] = {fingerprint(name)["seedFingerprint"] for name in "abc"}
    assert new != old


def test_rekey_changes_one_resource(folder):
    before = build(folder)
    assert "RayCluster/ml/training" in run("rotate", folder, "--rekey", "training").stdout
    once = build(folder)
    assert {each["kind"] for each in once if each not in before} == {"Secret", "RayCluster"}
    assert online_secret(once) == online_secret(before)
    run("rotate", folder, "--rekey", "raycluster/ml/training")
    assert len({ray_ca(each)["data"]["ca.key"] for each in (before, once, build(folder))}) == 3


@pytest.mark.parametrize(("issuer", "code"), [("local", 0), ("cert-manager", 1)])
def test_rekey_of_a_ray_client_says_that_its_old_key_still_works(tmp_path, issuer, code):
    metadata = {"name": "trainer", "annotations": {"tls-render.dev/ray-client": "training"}}
    containers = [{"name": "main", "image": "example/trainer"}]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
    folder = app(tmp_path, RAY, pod | {"spec": {"containers": containers}}, issuer={"type": issuer})

    for name, is_client in (("trainer", True), ("training", False)):
        done = run("rotate", folder, "--rekey", name, code=code)
        said = done.stdout + done.stderr
        assert ("Ray cluster training still accepts its old key" in said) == is_client


def test_renew_moves_the_pin_even_after_expiry(tmp_path):
    file = app(tmp_path, STORE, issuer={"issuedAt": "2025-01-01"}) / "tls-render.yaml"
    file.write_bytes(file.read_text().replace("\n", "  # note\r\n").encode("utf-16"))
    before, now = file.read_bytes().decode("utf-16"), "--now=2026-12-01"
    run("build", tmp_path, now, code=1)
    run("rotate", tmp_path, "--renew", now)
    assert file.read_bytes().decode("utf-16") == before.replace("2025-01-01", "2026-12-01")
    run("build", tmp_path, now)


@pytest.mark.parametrize(
    ("issuer", "option", "said"),
    [
        ({}, "--renew", "no certificate is pinned"),
        ({}, "--rekey=trainig", "Did you mean RayCluster/ml/training?"),
        ({}, "--new-seed", "Keep the seed in a file"),
        ({"alsoTrust": [2]}, "--new-seed", "a rollover under way"),
        ({"type": "openshift"}, "--rollover", "the root is not derived"),
        ({"type": "cert-manager"}, "--rekey=training", "kubectl -n ml delete secret training-"),
        ({"type": "cert-manager"}, "--rekey=example", "delete secret feast-example-"),
        ({"type": "cert-manager"}, "--rollover", "`--rekey NAME` prints the steps"),
    ],
)
def test_a_refusal_changes_nothing(tmp_path, issuer, option, said):
    before = snapshot(app(tmp_path, issuer=issuer))
    assert said in run("rotate", tmp_path, option, code=1).stderr
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("option", [(), ("--config",)])
def test_a_config_that_is_named_stands_for_its_folder(tmp_path, option):
    file = app(tmp_path / "app") / "tls-render.yaml"
    run("rotate", *option, file, "--rekey=training", cwd=tmp_path)
    assert load(file.read_text())[0]["spec"]["issuer"] == {"rekey": {"RayCluster/ml/training": 1}}


def test_a_folder_with_no_config(tmp_path):
    assert "Name the config with --config" in run("rotate", tmp_path, "--renew", code=1).stderr


def issuers(top):
    configs = sorted(top.glob("*/tls-render.yaml"))
    return {file.parent.name: load(file.read_text())[0]["spec"]["issuer"] for file in configs}


def test_every_app_of_one_trust_domain_takes_each_step(tmp_path):
    for name in "ab":
        app(tmp_path / name, issuer={"trustDomain": "prod"})
    app(tmp_path / "c", issuer={"trustDomain": "prod", "type": "cert-manager"})
    app(tmp_path / "d", issuer={"trustDomain": "dev"})
    before, command = issuers(tmp_path), ("rotate", "--recursive", tmp_path, "--rollover")
    assert "Choose one with --trust-domain" in run(*command, code=1).stderr
    assert "Did you mean prod?" in run(*command, "--trust-domain=prd", code=1).stderr
    for step, trusted in ((1, [2]), (2, [1]), (3, [])):
        said = run(*command, "--trust-domain=prod").stdout
        assert said.count(f"Step {step} of 3") == 1 and said.count("Edited") == 2
        now = issuers(tmp_path)
        assert now["a"] == now["b"] and now["a"]["alsoTrust"] == trusted
        assert (now["c"], now["d"]) == (before["c"], before["d"])


def test_an_app_with_one_step_to_a_new_seed_takes_it_once(tmp_path):
    run("init", tmp_path / "a", seed=None)
    run("init", tmp_path / "b", "--issuer=openshift", seed=None)
    seeds = []
    for _ in range(4):
        [seed] = {each["seedFingerprint"] for each in issuers(tmp_path).values()}
        seeds.append(seed)
        run("rotate", "--recursive", tmp_path, "--new-seed", seed=None)
    assert seeds[0] == seeds[1] != seeds[2] == seeds[3]


def test_renew_moves_the_apps_that_are_pinned(tmp_path):
    for name, day in (("a", "2026-01-01"), ("b", "2026-02-01"), ("c", None)):
        app(tmp_path / name, issuer={"issuedAt": day})
    run("rotate", "--recursive", tmp_path, "--renew", "--now=2026-12-01")
    days = [str(each.get("issuedAt")) for each in issuers(tmp_path).values()]
    assert days == ["2026-12-01", "2026-12-01", "None"]


@pytest.mark.parametrize(
    ("last", "said"),
    [({"alsoTrust": [2]}, "not at the same step"), ({"generation": 0}, "1 or more")],
)
def test_one_app_that_cannot_take_the_step_stops_all(tmp_path, last, said):
    app(tmp_path / "a")
    before = snapshot(app(tmp_path / "b", issuer=last).parent)
    assert said in run("rotate", "--recursive", tmp_path, "--rollover", code=1).stderr
    assert snapshot(tmp_path) == before


def test_a_file_that_cannot_be_written_stops_all(tmp_path):
    app(tmp_path / "a")
    (app(tmp_path / "b") / "tls-render.yaml.tls-render-partial").mkdir()
    before = snapshot(tmp_path)
    assert "[io]" in run("rotate", "--recursive", tmp_path, "--rollover", code=1).stderr
    assert snapshot(tmp_path) == before


def test_a_second_run_takes_no_step_while_the_first_has_any_of_its_apps(tmp_path):
    app(tmp_path / "a")
    before = snapshot(app(tmp_path / "b").parent)
    with (tmp_path / "b/tls-render.yaml").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        for arguments in (["--recursive", tmp_path], [tmp_path / "b"]):
            assert "[busy]" in run("rotate", *arguments, "--rollover", code=1).stderr
        assert snapshot(tmp_path) == before
        assert "Step 1 of 3" in run("rotate", tmp_path / "a", "--rollover").stdout


ROTATE = [sys.executable, "-m", "render", "rotate"]


@pytest.mark.slow
def test_runs_at_once_leave_every_app_at_the_step_that_they_report(tmp_path):
    for number in range(30):
        app(tmp_path / str(number), issuer={"trustDomain": "prod"})
    command = [*ROTATE, "--recursive", tmp_path, "--rollover"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    runs = [subprocess.Popen(command, **pipes) for _ in range(2)]
    said = [each.communicate()[0] for each in runs]
    taken = sum(each.returncode == 0 for each in runs)
    assert taken and sum("[busy]" in each for each in said) == 2 - taken
    assert [each["alsoTrust"] for each in issuers(tmp_path).values()] == [[3 - taken]] * 30


def test_there_may_be_more_apps_than_open_files(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (20, 1000))

    for number in range(30):
        app(tmp_path / str(number))
    command = [*ROTATE, "--recursive", tmp_path, "--rollover"]
    assert subprocess.check_output(command, preexec_fn=limit).count(b"Edited") == 30


@pytest.mark.parametrize("redirect", [">&-", ">/dev/full"])
def test_a_step_that_was_taken_succeeds_though_stdout_fails(tmp_path, redirect):
    if "full" in redirect and sys.platform != "linux":
        pytest.skip("needs /dev/full")
    command = ["sh", "-c", f'"$@" {redirect}', "sh", *ROTATE, app(tmp_path / "a"), "--rollover"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "Step 1 of 3" in done.stderr
    assert issuers(tmp_path) == {"a": {"alsoTrust": [2]}}


@pytest.mark.parametrize("name", ["../outside", None])
def test_a_record_that_rotate_did_not_write_changes_nothing(tmp_path, name):
    (tmp_path / "outside").write_text("")
    edits = name and {name: ["", b"written".hex()]}
    record = {"arguments": ["tls-render.yaml", "--rollover"], "edits": edits, "said": ""}
    (app(tmp_path / "a") / "tls-render-rotate.pending").write_text(json.dumps(record))
    before = snapshot(tmp_path)
    assert "is not the record" in run("rotate", tmp_path / "a", "--rollover", code=1).stderr
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("kind", ["RayCluster", "RayJob", "RayService"])
def test_under_cert_manager_rekey_deletes_the_token_that_kuberay_made(api, tmp_path, kind):
    """No KubeRay runs here. The cluster and the Secrets have the labels that it gives them."""
    namespace = f"rekey-{kind.lower()}"
    for name in ("demo", "other"):
        cluster = ray(name=name if kind == "RayCluster" else f"{name}-x7k2p")
        origin = {"ray.io/originated-from-crd": kind, "ray.io/originated-from-cr-name": name}
        cluster["metadata"]["labels"] = origin
        metadata = {"name": name, "labels": {"ray.io/cluster": cluster["metadata"]["name"]}}
        token = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
        assert api.apply([cluster, token], dry_run=False, namespace=namespace) == []
    settings = {"namespace": namespace, "issuer": {"type": "cert-manager"}, "ray": {"mtls": False}}

    said = run("rotate", app(tmp_path, ray(kind), **settings), "--rekey=demo", code=1).stderr

    [command] = re.findall("(?m)^ +(kubectl .*)", said)
    env = os.environ | {"KUBECONFIG": str(api.kubeconfig), "HOME": str(tmp_path)}
    subprocess.run(["bash", "-eo", "pipefail", "-c", command], env=env, check=True)
    assert [each["metadata"]["name"] for each in api.list("v1", "Secret", namespace)] == ["other"]


def test_under_cert_manager_rekey_names_the_token_that_kuberay_made(tmp_path):
    folder = app(tmp_path, ray(), issuer={"type": "cert-manager"})
    said = run("rotate", folder, "--rekey=demo", code=1).stderr
    assert "delete secret -l ray.io/cluster=demo" in said


def test_under_cert_manager_rekey_leaves_a_users_own_token(tmp_path):
    cluster = ray(authOptions={"mode": "token", "secretName": "mine"}, rayVersion="2.61.0")
    folder = app(tmp_path, cluster, issuer={"type": "cert-manager"})
    said = run("rotate", folder, "--rekey=demo", code=1).stderr
    assert "delete secret demo-ca-" in said and "put a new token there" in said
    assert "mine" not in said and "Delete the token" not in said
