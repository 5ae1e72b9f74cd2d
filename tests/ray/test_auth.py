"""Tokens, and Ray 2.61's refusal to start without a choice about them."""

from datetime import date

import pytest

from tests.ray.specs import (
    CERT_MANAGER,
    KINDS,
    by_name,
    client,
    containers,
    core,
    env,
    ray,
    selecting_job,
    variables,
)
from tests.support import errors, render, secret_file
from tests.system.harness import kuberay

TOKENS = {"ray": {"tokenAuth": True}}
OLD = containers(image="rayproject/ray:2.60.1")
DISABLED = env(RAY_AUTH_MODE="disabled")
WONT_START = "won't start without a token"


def ray_programs(resource):
    """Every container that runs Ray's own code."""
    pods = [kuberay.head_pod(resource), kuberay.worker_pod(resource)]
    pods += [kuberay.submitter_pod(resource)] if resource["kind"].endswith("Job") else []
    return [each for pod in pods for name, each in by_name(pod).items() if name != "create-cert"]


def modes(objects, kind="RayCluster"):
    return [variables(each).get("RAY_AUTH_MODE") for each in ray_programs(objects.one(kind))]


@pytest.mark.parametrize("kind", KINDS)
def test_every_program_is_told_that_there_is_no_token(kind):
    objects = render(ray(kind, enableInTreeAutoscaling=True))
    assert set(modes(objects, kind)) == {"disabled"}
    assert "spec.ray.tokenAuth: is off" in objects.warnings and WONT_START not in objects.warnings


@pytest.mark.parametrize(
    ("image", "version", "needs_a_choice"),
    [
        ("rayproject/ray:2.60.1", "2.60.1", False),
        ("rayproject/ray-ml:2.9.0.abc123-py310", None, False),
        ("localhost:5000/ray:2.46.0@sha256:00", None, False),
        ("corp/trainer:7.1", "2.46.0", False),
        ("corp/ray:1.4", None, True),
        ("corp/trainer:1.0", None, True),
        ("corp/trainer:1.0", "2.61.0", True),
        ("rayproject/ray:2.61.0-gpu", "2.46.0", True),
        ("rayproject/ray:2.100.0", None, True),
        ("rayproject/ray:latest", "2.46.0", True),
        ("rayproject/ray", "2.46.0", True),
    ],
)
def test_only_a_ray_known_to_be_older_is_left_alone(image, version, needs_a_choice):
    pod = containers(image=image)
    objects = render(ray("RayJob", head=pod, worker=pod, rayVersion=version))
    assert set(modes(objects, "RayJob")) == {"disabled" if needs_a_choice else None}
    assert ("[token-auth-off]" in objects.warnings) == needs_a_choice
    assert ("submitterPodTemplate" in objects.one("RayJob")["spec"]) == needs_a_choice


def test_a_users_submitter_is_kept():
    template = {"spec": containers(image="corp/submit:1", command=["submit"])}
    job = render(ray("RayJob", job={"submitterPodTemplate": template})).one("RayJob")
    [before] = template["spec"]["containers"]
    after = job["spec"]["submitterPodTemplate"]["spec"]["containers"]
    assert after == [before | {"env": DISABLED}]


@pytest.mark.parametrize("settings", [{}, TOKENS])
@pytest.mark.parametrize(
    "choice", [{"authOptions": {"mode": "disabled"}}, {"head": containers(env=DISABLED)}]
)
def test_a_users_choice_of_no_token_reaches_every_program(choice, settings):
    objects = render(ray("RayJob", enableInTreeAutoscaling=True, **choice), **settings)
    assert set(modes(objects, "RayJob")) == {"disabled"}
    assert ("ray.tokenAuth does not apply" in objects.warnings) == bool(settings)
    assert "is off" not in objects.warnings


@pytest.mark.parametrize("kind", KINDS)
def test_token_auth_gives_every_program_the_derived_token(kind):
    objects = render(ray(kind, enableInTreeAutoscaling=True), **TOKENS)
    assert set(modes(objects, kind)) == {"token"} and not objects.warnings
    for program in ray_programs(objects.one(kind)):
        source = variables(program)["RAY_AUTH_TOKEN"]["secretKeyRef"]
        assert len(secret_file(objects.one("Secret", source["name"]), source["key"])) == 32


def test_a_token_is_stable_and_each_clusters_own():
    def token(name, **options):
        objects = render(ray(name=name), **TOKENS, **options)
        secret = objects.one("RayCluster")["spec"]["authOptions"]["secretName"]
        return secret_file(objects.one("Secret", secret), "auth_token")

    assert token("a") == token("a", now=date(2040, 1, 1)) != token("b")


def test_under_cert_manager_kuberay_makes_the_token():
    resource = render(ray(), **TOKENS, **CERT_MANAGER).one("RayCluster")
    assert resource["spec"]["authOptions"] == {"mode": "token"}


@pytest.mark.parametrize("settings", [{}, TOKENS])
@pytest.mark.parametrize("more", [{}, {"secretName": "own"}, {"enableK8sTokenAuth": True}])
def test_a_users_auth_options_are_respected(more, settings):
    options = {"mode": "token", **more}
    objects = render(ray(authOptions=options), **settings)
    assert objects.one("RayCluster")["spec"]["authOptions"] == options
    assert "RAY_AUTH" not in objects.text and "auth_token" not in objects.text


def test_a_token_set_by_hand_is_never_turned_off():
    objects = render(ray("RayJob", head=containers(env=env(RAY_AUTH_TOKEN_PATH="/token"))))
    assert set(modes(objects, "RayJob")) == {None}
    for gap in ("workerGroupSpecs[0].template.spec.containers[0]", "spec.submitterPodTemplate"):
        assert f"{gap}: on Ray 2.61 and later it {WONT_START}" in objects.warnings


def test_another_auth_variable_is_not_a_choice():
    objects = render(ray(head=containers(env=env(RAY_AUTH_SKIP_METRICS="1"))), **TOKENS)
    assert set(modes(objects)) == {"token"}


def test_a_source_that_may_hold_a_token_is_not_overridden():
    given = ray(head=containers(envFrom=[{"secretRef": {"name": "settings"}}]))
    unseen = render(given)
    assert set(modes(unseen)) == {None} and "envFrom[0]: may hold a token" in unseen.warnings
    seen = render(given, core("Secret", "settings", stringData={"BUCKET": "b"}))
    assert set(modes(seen)) == {"disabled"}


def test_a_token_from_env_from_does_not_reach_wait_gcs_ready():
    pod = containers(envFrom=[{"secretRef": {"name": "token"}}])
    secret = core("Secret", "token", stringData={"RAY_AUTH_TOKEN": "t"})
    objects = render(ray(head=pod, worker=pod), secret)
    assert set(modes(objects)) == {None}
    assert "containers[0].envFrom: KubeRay's wait-gcs-ready" in objects.warnings


def test_submitters_out_of_our_reach_are_named():
    sidecar = ray("RayJob", job={"submissionMode": "SidecarMode"})
    assert "spec.submissionMode: KubeRay's submitter sidecar" in render(sidecar).warnings
    assert not render(sidecar, **TOKENS).warnings

    assert "RayJob ml/guest: spec.submitterPodTemplate" in render(ray(), selecting_job()).warnings
    prepared = selecting_job(submitterPodTemplate={"spec": containers(env=DISABLED)})
    assert WONT_START not in render(ray(), prepared).warnings
    old = ray(head=OLD, worker=OLD, rayVersion="2.60.1")
    assert WONT_START not in render(old, selecting_job()).warnings


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (ray(rayVersion="2.51.1"), "spec.rayVersion: must be 2.52.0 or later"),
        (ray(rayVersion=None), "spec.rayVersion: must be 2.52.0 or later"),
        (ray(worker=containers(image="rayproject/ray:2.46.0")), "image: is older than Ray 2.52"),
        (ray() | {"apiVersion": "ray.io/v1alpha1"}, "apiVersion: ray.tokenAuth needs ray.io/v1"),
    ],
)
def test_token_auth_is_an_error_where_it_would_not_hold(given, said):
    assert said in errors(given, **TOKENS)


TOKEN = {"name": "RAY_AUTH_TOKEN", "valueFrom": {"secretKeyRef": {"name": "own", "key": "token"}}}
BY_HAND = "KubeRay sends a token only under authOptions"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("container", "has_token"),
    [
        ({"env": [TOKEN]}, True),
        ({"env": env(RAY_AUTH_TOKEN_PATH="/token")}, True),
        ({"envFrom": [{"secretRef": {"name": "own"}}]}, True),
        ({"env": [TOKEN, *env(RAY_AUTH_MODE="token")], "image": "rayproject/ray:2.52.0"}, True),
        ({"env": [TOKEN], "image": "rayproject/ray:2.52.0"}, False),
        ({"env": [TOKEN, *DISABLED]}, False),
    ],
)
def test_a_token_set_by_hand_shuts_kuberay_out(kind, container, has_token):
    secret = core("Secret", "own", stringData={"RAY_AUTH_MODE": "token"})
    given = ray(kind, head=containers(**container), rayVersion="2.52.0")
    assert (BY_HAND in render(given, secret).warnings) == (has_token and kind != "RayCluster")
    assert (BY_HAND in render(given, secret, selecting_job()).warnings) == has_token
    given = ray(kind, head=containers(**container), authOptions={"mode": "token"})
    assert BY_HAND not in render(given, secret).warnings


@pytest.mark.parametrize("before", [0, 1, 7])
def test_both_clusters_of_a_rayservice_keep_their_token_through_a_rekey(before):
    def after(rekeyed):
        rekey = {"RayService/ml/demo": rekeyed} if rekeyed else {}
        objects = render(ray("RayService"), issuer={"rekey": rekey}, **TOKENS)
        spec = objects.one("RayService")["spec"]["rayClusterConfig"]
        tokens = {s["metadata"]["name"]: s["data"].get("auth_token") for s in objects.all("Secret")}
        return spec["authOptions"]["secretName"], tokens

    (old, earlier), (new, later) = after(before), after(before + 1)
    assert later[old] == earlier[old] != later[new]
    assert old not in after(before + 2)[1]
    elsewhere = render(client("RayService/demo"), **TOKENS).one("Deployment")
    [main] = elsewhere["spec"]["template"]["spec"]["containers"]
    assert later[variables(main)["RAY_AUTH_TOKEN"]["secretKeyRef"]["name"]] == later[new]
