"""`spec.verify` adds hooks, and changes nothing else."""

import pytest

from tests.hosts.charts import CHART, Helm
from tests.samples import app
from tests.support import OTHER_SEED, TODAY, dump, errors, load, render, run
from tests.system.feast_support import demo_store
from tests.system.harness.tools import CHECKOUT
from tests.system.ray_support import ray_cluster
from tests.verify.specs import client, hooks, plan_of, policy, web

APP = [demo_store(), ray_cluster(), client(), *web()]
WHOLE = {"strangerNamespace": "far"}  # with which the render has no note for the hooks


def test_strangers_run_after_clients_under_argo_cd_and_helm():
    objects = render(APP, verify=True)
    for role, wave in (("client", "0"), ("stranger", "1")):
        assert hooks(objects, role)
        for notes in (job["metadata"]["annotations"] for job in hooks(objects, role)):
            assert (notes["argocd.argoproj.io/hook"], notes["helm.sh/hook"]) == ("PostSync", "test")
            assert notes.get("argocd.argoproj.io/sync-wave", "0") == wave
            assert notes["helm.sh/hook-weight"] == wave


@pytest.mark.slow
@pytest.mark.parametrize("major", [3, 4])
def test_only_helm_4_takes_the_jobs_for_tests(tmp_path, major):
    helm, folder = Helm(tmp_path / "home", major), app(tmp_path / "app", verify=True)
    arguments = ("a", CHART, "--namespace=ml", *helm.flags())
    assert hooks(helm.template(*arguments, cwd=folder))
    assert bool(hooks(helm.template(*arguments, "--skip-tests", cwd=folder))) is (major == 3)


def test_no_other_object_changes():
    objects, without = render(APP, verify=WHOLE), render(APP)
    assert [each for each in objects if each not in hooks(objects)] == without
    assert objects.warnings == without.warnings and render(APP, verify=False) == without


def test_the_hooks_depend_on_no_seed_date_or_order():
    other = render(APP[::-1], verify=True, seed=OTHER_SEED, now=TODAY.replace(year=2028))
    assert hooks(other) == hooks(render(APP, verify=True))


@pytest.mark.parametrize("spec", [{"verify": True}, {}])
def test_a_second_render_changes_nothing(spec):
    first = render(APP, verify=True)
    second = render(first.text, **spec)
    assert (second.text, second.warnings) == (first.text, "")


def test_an_outer_layer_replaces_the_hooks_of_its_base():
    layered = render(render(demo_store(), verify=True).text, web(), verify=True)
    assert hooks(layered) == hooks(render(demo_store(), web(), verify=True))


def test_a_changed_job_has_a_new_name():
    [before], [after] = (hooks(render(web(replicas=n), verify=True)) for n in (1, 2))
    assert (
        before["spec"] != after["spec"] and before["metadata"]["name"] != after["metadata"]["name"]
    )


def test_a_changed_template_gives_new_names_too(tmp_path):
    folder = app(tmp_path, web(), verify=True, templates="templates")
    (override := folder / "templates/verify/job.yaml.j2").parent.mkdir(parents=True)
    text, names = (CHECKOUT / "templates/verify/job.yaml.j2").read_text(), []
    for memory in ("256Mi", "1Gi"):
        override.write_text(text.replace("256Mi", memory))
        names += load(run("build", folder).stdout).names("Job")
    assert len(set(names)) == 2


@pytest.mark.parametrize("verify", [True, {"strangerNamespace": "ml"}])
def test_the_render_and_the_log_say_that_a_policy_is_not_tried(tmp_path, verify):
    done = run("build", app(tmp_path, demo_store(), verify=verify, strict=True))
    assert "do not try whether a policy keeps strangers from feast-demo-offline.ml" in done.stderr
    assert "Set verify.strangerNamespace" in done.stderr
    [job] = hooks(load(done.stdout))
    assert plan_of(job)["notes"][1] == (
        "not tried: a stranger in another namespace -> feast-demo-online.ml:443: its policy "
        "admits ml, and no other namespace was given; verify.strangerNamespace names another"
    )


def test_an_untried_policy_is_not_lost_among_other_notes():
    store = demo_store(authz={"oidc": {"secretRef": {"name": "oidc"}}})
    clients = [client(f"app-{number}", ray=None) for number in range(7)]
    guarded = *web(), policy("web", {"app": "web"}, ingress=[{"from": [{"podSelector": {}}]}])
    jobs = hooks(render(store, clients, *guarded, verify=True))
    first, *_, last = (note for job in hooks(jobs, "client") for note in plan_of(job)["notes"])
    assert "a stranger in another namespace" in first and "`tls-render verify` lists" in last


def test_a_stranger_calls_from_the_namespace_that_is_set():
    objects = render(demo_store(), verify=WHOLE)
    assert [each["metadata"]["namespace"] for each in hooks(objects, "stranger")] == ["far"]
    assert not plan_of(hooks(objects, "client")[0])["notes"]


def test_the_reports_do_not_change(tmp_path):
    plain, hooked = app(tmp_path / "a", APP), app(tmp_path / "b", APP, verify=WHOLE)
    for command in (["preview", "-o", "json"], ["check", "--render"]):
        assert run(*command, cwd=hooked).stdout == run(*command, cwd=plain).stdout
    run("diff", plain, hooked)
    outputs = [run("build", each).stdout for each in (plain, hooked)]
    assert len({run("check", "-", stdin=each).stdout for each in outputs}) == 1
    assert (
        load(run("preview", hooked, "-o", "yaml").stdout).names("Job")
        == load(outputs[1]).names("Job")
        != []
    )


def test_a_client_of_a_used_app_is_tried_and_that_apps_hooks_are_not_added(tmp_path):
    peers = [{"namespaceSelector": {}}]
    app(tmp_path / "platform", demo_store(), verify=True, feast={"peers": peers})
    caller = dump(client(feast="ml/demo", ray=None))
    own = app(tmp_path / "team", caller, namespace="team", uses=["../platform"], verify=True)
    [job] = hooks(load(run("build", own).stdout))
    assert job["metadata"]["namespace"] == "team"
    assert {each["address"] for each in plan_of(job)["trials"]} == {
        f"feast-demo-{role}.ml.svc" for role in ("online", "offline", "registry")
    }


@pytest.mark.parametrize("value", ["yes please", {"imag": "x"}, {"strangerNamespace": "A_b"}])
def test_a_wrong_setting_is_an_error(value):
    assert "spec.verify" in errors(APP, verify=value)
