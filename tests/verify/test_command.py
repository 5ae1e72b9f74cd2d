"""`verify` against a mock of kubectl. tests/system/test_verify.py has the real cluster."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.docs import examples
from tests.samples import STORE, app
from tests.support import OTHER_SEED, render, run
from tests.system.harness import kuberay
from tests.system.ray_support import ray_cluster
from tests.verify.specs import VERIFY, plan_of, pod_of, policy

SERVICES = [f"feast-example-{role}" for role in ("online", "offline", "registry")]


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr("render.commands.trial_run.POLL", 0)


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        source = Path(__file__).with_name("kubectl.py").read_text()
        (folder / "kubectl").write_text(f"#!{sys.executable} -IS\n{source}")
        (folder / "kubectl").chmod(0o755)
        self.app = app(folder / "app", STORE)

    def verify(self, *options, code=0, path=None, **settings):
        (self.folder / "settings").write_text(json.dumps({"services": SERVICES} | settings))
        for name in ("jobs", "calls"):
            (self.folder / name).write_text("")
        env = {"PATH": self.folder, "KUBE_MOCK": self.folder}
        return run("verify", path or self.app, "--wait=0", *options, seed=None, env=env, code=code)

    def trials(self, **settings):
        return json.loads(self.verify("-o", "json", **settings).stdout)["trials"]

    @property
    def calls(self):
        return (self.folder / "calls").read_text().splitlines()

    @property
    def jobs(self):
        return list(map(json.loads, (self.folder / "jobs").read_text().splitlines()))


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", os.devnull)
    return Cluster(tmp_path)


def test_it_names_the_context_keeps_to_it_and_reads_no_secret(cluster):
    done = cluster.verify()
    assert done.stderr.splitlines() == [
        line.replace("prod", "mock")
        for line in examples("docs/verify.md", "text")[0].split("\n")[:3]
    ]
    assert done.stdout.endswith("Context mock: 6 passed, 0 failed, 0 not tried.\n")
    assert all(each.startswith("--context=mock ") for each in cluster.calls[1:])
    assert not [each for each in cluster.calls if "secret" in each.lower()]
    [run_id] = {job["metadata"]["labels"][VERIFY] for job in cluster.jobs}
    for namespace in ("ml", "default"):
        deletion = f"--namespace={namespace} delete jobs.batch --selector={VERIFY}={run_id}"
        assert any(deletion in each for each in cluster.calls)


def test_a_failure_reads_as_in_the_manual(cluster):
    said = cluster.verify(code=1, failing={"a stranger in": "policy-not-enforced"}).stdout
    assert examples("docs/verify.md", "text")[1] in said.replace("so it went", "it connected")


def test_the_plugin_is_not_blamed_if_another_policy_holds(cluster):
    failing = {"default -> feast-example-online": "policy-not-enforced"}
    trials = cluster.trials(code=1, failing=failing)
    assert [each["code"] for each in trials if each["status"] == "failed"] == ["policy-missing"]


def test_no_stranger_is_tried_where_no_client_connected(cluster):
    trials = cluster.trials(code=1, failing={"client -> feast-example-online": "unreachable"})
    assert [each["status"] for each in trials if "-online" in each["target"]] == [
        "failed",
        "untried",
    ]
    assert "-online" not in json.dumps(plan_of(cluster.jobs[-1])["trials"])


def test_a_refusal_by_a_server_that_has_gone_down_does_not_pass(cluster):
    trials = cluster.trials(code=1, dies=True)
    assert [each["code"] for each in trials] == [None] * 3 + ["not-ready"] * 3


@pytest.mark.parametrize(("broken", "code"), [("old", 0), ("new", 1)])
def test_a_pod_that_is_replaced_meanwhile_is_not_what_counts(cluster, broken, code):
    done = cluster.verify(code=code, replaced=True, failing={f'"{broken}": ': "unreachable"})
    assert "have changed meanwhile" in done.stderr
    assert ("6 passed, 0 failed" if broken == "old" else "0 passed, 3 failed") in done.stdout


def test_a_stranger_dials_each_pod(cluster):
    cluster.verify()
    assert [each["pods"] for each in plan_of(cluster.jobs[-1])["trials"]] == [
        {"old": "192.0.2.1"}
    ] * 3


@pytest.mark.parametrize(
    ("selector", "rule", "untried"),
    [
        ({}, {"ports": [{"port": 53, "protocol": "UDP"}]}, 3),
        ({}, {"to": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]}, 3),
        ({}, {"to": [{"namespaceSelector": {}}]}, 0),
        ({"app": "other"}, {"ports": [{"port": 53}]}, 0),
    ],
)
def test_a_stranger_that_the_clusters_policy_keeps_in_does_not_pass(
    cluster, selector, rule, untried
):
    policies = {"default": [policy("dns-only", selector, egress=[rule])]}
    said = cluster.verify(policies=policies).stdout
    assert f"{6 - untried} passed, 0 failed, {untried} not tried" in said
    assert said.count("NetworkPolicy dns-only may keep it from leaving default") == untried
    failing = {"a stranger in": "policy-not-enforced"}
    assert "3 failed" in cluster.verify(policies=policies, failing=failing, code=1).stdout


def test_the_right_to_list_policies_is_checked_first(cluster):
    closed = ["networkpolicies.networking.k8s.io"]
    done = cluster.verify("--stranger-namespace=far", closed=closed, code=1)
    assert f"in namespace far, you may not: list {closed[0]}" in done.stderr and not cluster.jobs


@pytest.mark.parametrize("issuer", ["local", "cert-manager", "openshift"])
def test_a_rendered_folder_gets_the_jobs_of_its_source(cluster, tmp_path, issuer):
    def specs(path):
        assert "demo-head-svc has no ready pod" in cluster.verify(path=path, code=1).stdout
        return [pod_of(job)["spec"] for job in cluster.jobs]

    spec = {"issuer": {"type": issuer}, "verify": True, "secrets": "omit"}
    source = app(tmp_path / "source", STORE, ray_cluster(), **spec)
    run("build", source, "--out", tmp_path / "rendered")
    (tmp_path / "rendered/kustomization.yaml").unlink()  # The mock is no kustomize.
    assert specs(tmp_path / "rendered") == specs(source) != []


def test_without_rights_in_default_the_stranger_is_listed_and_not_passed(cluster):
    assert "3 passed, 0 failed, 3 not tried" in cluster.verify(closed=["default"]).stdout
    done = cluster.verify("--stranger-namespace=far", closed=["far"], code=1)
    assert "in namespace far, you may not: create jobs.batch" in done.stderr and not cluster.jobs


@pytest.mark.parametrize(
    ("before", "happened"),
    [
        ({}, "compared 2 pods"),
        ({"seed": OTHER_SEED}, "started without the newest pod's CA: worker"),
        ({"ray": {"tokenAuth": False}}, "started without the token"),
    ],
)
def test_a_worker_from_before_a_change(cluster, tmp_path, before, happened):
    head = kuberay.head_pod(render(ray_cluster()).one("RayCluster"))
    worker = kuberay.worker_pod(render(ray_cluster(), **before).one("RayCluster"))
    head["metadata"] |= {"name": "head", "creationTimestamp": "2027-01-02T00:00:00Z"}
    worker["metadata"] |= {"name": "worker", "creationTimestamp": "2027-01-01T00:00:00Z"}
    trials = cluster.trials(path=app(tmp_path / "ray", ray_cluster()), pods=[head, worker], code=1)
    [found] = (each for each in trials if each["caller"] == "each pod")
    assert found["happened"].startswith(happened)
    assert found["code"] == ("old-pods" if before else None)


def test_a_namespace_that_refuses_jobs_is_a_failure_only_if_it_was_chosen(cluster):
    errors = {"create in default": "Error from server: denied:\n\nnot in default"}
    said = cluster.verify(errors=errors).stdout
    assert "its Job was refused: Error from server: denied: not in default" in said
    assert "3 passed, 0 failed, 3 not tried" in said
    said = cluster.verify("--stranger-namespace=default", errors=errors, code=1).stdout
    assert "3 passed, 3 failed, 0 not tried" in said


def test_a_stranger_without_dns_is_a_failure_only_in_a_chosen_namespace(cluster):
    failing = {"a stranger in": "unknown-name"}
    assert "3 passed, 0 failed, 3 not tried" in cluster.verify(failing=failing).stdout
    done = cluster.verify("--stranger-namespace=default", failing=failing, code=1)
    assert "3 passed, 3 failed, 0 not tried" in done.stdout


def test_a_log_that_comes_late_is_waited_for(cluster, monkeypatch):
    assert "6 passed" in cluster.verify(late=1, afterword="ResourceWarning: unclosed").stdout
    monkeypatch.setattr("render.commands.trial_run._PATIENCE", 0)
    happened = cluster.trials(code=1, late=1)[0]["happened"]
    assert happened.startswith("its Job has no log: kubectl logs failed in ml: remote error")


@pytest.mark.parametrize("outcomes", ['[["", "conn', "[]", "7", json.dumps([["new", ""]] * 3)])
def test_a_broken_list_of_outcomes_fails_its_trials(cluster, outcomes):
    trials = cluster.trials(code=1, log=f"outcomes: {outcomes}")
    assert {each["code"] for each in trials} == {"job-failed", None}


def test_a_job_whose_image_can_not_be_pulled_fails_its_trials(cluster, monkeypatch):
    monkeypatch.setattr("render.commands.trial_run._PATIENCE", 0)
    state = {"waiting": {"reason": "ErrImagePull", "message": "no such image"}}
    assert (
        cluster.trials(code=1, state=state)[0]["happened"] == "its Job did not start: no such image"
    )


def test_a_job_that_breaks_fails_its_trials(cluster):
    state = {"terminated": {"reason": "StartError", "message": "python: not found"}}
    trials = cluster.trials(code=1, state=state, log="")
    assert {(each["status"], each["code"]) for each in trials} == {
        ("failed", "job-failed"),
        ("untried", None),
    }
    assert trials[0]["happened"] == "its Job did not finish: python: not found"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("config", "kubectl has no current context: it broke"),
        ("auth", "kubectl can't reach context mock: it broke"),
        ("get pods", "kubectl get failed in ml: it broke"),
    ],
)
def test_an_error_of_kubectl_is_shown_and_leaves_no_job(cluster, command, message):
    done = cluster.verify(code=1, errors={command: "error: it broke"})
    assert message in done.stderr and not done.stdout
    assert ("delete jobs.batch" in cluster.calls[-1]) is (command == "get pods")


def test_jobs_that_can_not_be_deleted_are_named(cluster):
    assert "Run: kubectl delete jobs -n ml -l " in cluster.verify(errors={"delete": "no"}).stderr


def test_a_missing_kubectl(cluster):
    (cluster.folder / "kubectl").unlink()
    assert "this needs kubectl on PATH" in cluster.verify(code=1).stderr


def test_nothing_to_try_is_no_success(cluster, tmp_path):
    other = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other"}}
    assert "nothing is verified" in cluster.verify(path=app(tmp_path / "b", other), code=1).stderr
