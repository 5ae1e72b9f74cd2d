"""Tokens, and Ray 2.61's refusal to start without a choice about them."""

from datetime import date

import pytest

from tests.connections.support import Said
from tests.ray.specs import (
    CERT_MANAGER,
    KINDS,
    NO_TOKEN,
    by_name,
    client,
    containers,
    core,
    env,
    ray,
    selecting_job,
    variables,
)
from tests.support import errors, load, render, secret_file
from tests.system.harness import kuberay
from tests.system.harness.tools import CHECKOUT

TOKENS = {"ray": {"tokenAuth": True}}
OLD = containers(image="rayproject/ray:2.60.1")
TOO_OLD, FORK_SUPPORT = "rayproject/ray:2.46.0", "GRPC_ENABLE_FORK_SUPPORT"
DISABLED = env(RAY_AUTH_MODE="disabled")
WONT_START = "won't start without a token"


def ray_programs(resource):
    """Every container that runs Ray's own code."""
    pods = [kuberay.head_pod(resource), kuberay.worker_pod(resource)]
    pods += [kuberay.submitter_pod(resource)] if resource["kind"].endswith("Job") else []
    ours = ("create-cert", "https-proxy")
    return [each for pod in pods for name, each in by_name(pod).items() if name not in ours]


def running(image, version, kind="RayCluster"):
    pod = containers(image=image)
    return ray(kind, head=pod, worker=pod, rayVersion=version)


def dashboard_login(given, **settings):
    """What `preview` says that the dashboard asks for."""
    return Said(given, **settings).served("dashboard and jobs")["login"]


def modes(objects, kind="RayCluster"):
    return [variables(each).get("RAY_AUTH_MODE") for each in ray_programs(objects.one(kind))]


@pytest.mark.parametrize("kind", KINDS)
def test_every_program_is_told_that_there_is_no_token(kind):
    objects = render(ray(kind, enableInTreeAutoscaling=True), **NO_TOKEN)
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
    objects = render(ray("RayJob", head=pod, worker=pod, rayVersion=version), **NO_TOKEN)
    assert set(modes(objects, "RayJob")) == {"disabled" if needs_a_choice else None}
    assert ("[token-auth-off]" in objects.warnings) == needs_a_choice
    assert ("submitterPodTemplate" in objects.one("RayJob")["spec"]) == needs_a_choice


def test_a_users_submitter_is_kept():
    template = {"spec": containers(image="corp/submit:1", command=["submit"])}
    job = render(ray("RayJob", job={"submitterPodTemplate": template}), **NO_TOKEN).one("RayJob")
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


@pytest.mark.parametrize("settings", [{}, {"ray": {"tokenAuth": "auto"}}, TOKENS])
@pytest.mark.parametrize("kind", KINDS)
def test_every_program_gets_the_derived_token(kind, settings):
    objects = render(ray(kind, enableInTreeAutoscaling=True), **settings)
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
    assert set(modes(objects)) == {"token"} and len(objects.all("Secret")) == 1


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
    assert set(modes(render(given))) == {"token"}
    unseen = render(given, **NO_TOKEN)
    assert set(modes(unseen)) == {None} and "envFrom[0]: may hold a token" in unseen.warnings
    seen = render(given, core("Secret", "settings", stringData={"BUCKET": "b"}), **NO_TOKEN)
    assert set(modes(seen)) == {"disabled"}


def test_a_token_from_env_from_does_not_reach_wait_gcs_ready():
    pod = containers(envFrom=[{"secretRef": {"name": "token"}}])
    secret = core("Secret", "token", stringData={"RAY_AUTH_TOKEN": "t"})
    objects = render(ray(head=pod, worker=pod), secret)
    assert set(modes(objects)) == {None}
    assert "containers[0].envFrom: KubeRay's wait-gcs-ready" in objects.warnings


def test_submitters_out_of_our_reach_are_named():
    def warnings(*inputs):
        return render(*inputs, **NO_TOKEN).warnings

    sidecar = ray("RayJob", job={"submissionMode": "SidecarMode"})
    assert "spec.submissionMode: KubeRay's submitter sidecar" in warnings(sidecar)
    assert not render(sidecar).warnings and not render(ray(), selecting_job()).warnings

    assert "RayJob ml/guest: spec.submitterPodTemplate" in warnings(ray(), selecting_job())
    prepared = selecting_job(submitterPodTemplate={"spec": containers(env=DISABLED)})
    assert WONT_START not in warnings(ray(), prepared)
    old = ray(head=OLD, worker=OLD, rayVersion="2.60.1")
    assert WONT_START not in warnings(old, selecting_job())


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (ray(rayVersion="2.51.1"), "spec.rayVersion: must be 2.52.0 or later"),
        (running("rayproject/ray:2.46.0", "2.46.0"), "image: is older than Ray 2.52"),
        (running("corp/trainer:1", None), "spec.rayVersion: must be 2.52.0 or later"),
        (ray(worker=containers(image="rayproject/ray:2.46.0")), "image: is older than Ray 2.52"),
        (ray() | {"apiVersion": "ray.io/v1alpha1"}, "apiVersion: ray.tokenAuth needs ray.io/v1"),
    ],
)
def test_true_is_an_error_where_it_would_not_hold_and_offers_both_ways_out(given, said):
    insisting = {"ray": {"tokenAuth": True, "https": True}}
    error = errors(given, **insisting)
    assert said in error and "Or do without a login" in error
    [entry] = load(error.rpartition("spec.overrides: ")[2])
    assert "https-proxy" not in render(given, overrides=[entry], **insisting).text


def test_the_shipped_sample_needs_no_settings():
    objects = render(CHECKOUT / "overlays/base/raycluster.yaml")
    assert set(modes(objects)) == {"token"} and not objects.warnings


@pytest.mark.parametrize("settings", [{}, TOKENS])
@pytest.mark.parametrize(
    ("image", "given", "written"),
    [
        ("rayproject/ray:2.52.0", None, "2.52.0"),
        ("mirror:5000/rayproject/ray-ml:2.55.1.0e19ea-py311@sha256:00", "", "2.55.1"),
        ("rayproject/ray:2.61.0", "2.55.0", "2.55.0"),
        ("rayproject/ray:latest", "2.55.0", "2.55.0"),
        ("registry.example.com:5000/ray:0.3.1", "2.55.0", "2.55.0"),
        ("corp/trainer:2.46.0", "2.55.0", "2.55.0"),
    ],
)
def test_the_tag_or_else_ray_version_shows_that_ray_has_tokens(image, given, written, settings):
    objects = render(running(image, given), **settings)
    assert objects.one("RayCluster")["spec"]["rayVersion"] == written
    assert set(modes(objects)) == {"token"} and not objects.warnings
    assert dashboard_login(running(image, given), **settings) == "token"


@pytest.mark.parametrize("kind", KINDS[:3])
@pytest.mark.parametrize(
    ("image", "version", "api", "field"),
    [
        ("rayproject/ray:2.46.0", "2.46.0", "v1", "image"),
        ("rayproject/ray:2.46.0", None, "v1", "image"),
        ("rayproject/ray:2.46.0", "2.61.0", "v1", "image"),
        ("corp/trainer:7", "2.46.0", "v1", "rayVersion"),
        ("rayproject/ray:2.55.0", "2.46.0", "v1", "rayVersion"),
        ("rayproject/ray:2.55.0", "2.55.0", "v1alpha1", "apiVersion"),
    ],
)
def test_an_old_ray_renders_and_is_said_to_have_no_login(kind, image, version, api, field):
    given = running(image, version, kind) | {"apiVersion": f"ray.io/{api}"}
    objects = render(given, ray={"operatorNamespace": "ray-system"})
    said, _remedy = objects.warnings.splitlines()
    assert f"{field}: " in said and "has no login" in said and said.endswith("[token-auth-off]")
    assert "RAY_AUTH" not in objects.text and "authOptions" not in objects.text
    assert "RAY_USE_TLS" in objects.text and len(objects.all("NetworkPolicy")) == 2
    assert dashboard_login(given) == "none"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("image", ["rayproject/ray:latest", "corp/trainer:1", "corp/ray:2026.1"])
def test_an_unknown_version_gets_a_token_and_is_not_called_protected(kind, image):
    objects = render(running(image, None, kind))
    assert set(modes(objects, kind)) == {"token"}
    assert kuberay.ray_cluster(objects.one(kind))["spec"]["rayVersion"] == "2.52.0+assumed"
    assert "Set rayVersion to the version of Ray in the head's image." in objects.warnings
    assert dashboard_login(running(image, None, kind)) == "none"


def test_an_unknown_version_on_the_old_api_is_not_called_protected():
    objects = render(
        running("corp/trainer:1", None, "RayCluster") | {"apiVersion": "ray.io/v1alpha1"}
    )
    assert set(modes(objects)) == {"token"}
    assert "Set rayVersion to the version of Ray in the head's image." in objects.warnings


@pytest.mark.parametrize("change", [{"apiVersion": "ray.io/v1alpha1"}, {}])
def test_a_ray_that_needs_a_token_gets_it_by_variables_if_auth_options_are_ruled_out(change):
    version = "2.61.0" if change else "2.46.0"
    objects = render(ray(rayVersion=version) | change, client())
    spec = objects.one("RayCluster")["spec"]
    assert "authOptions" not in spec and spec["rayVersion"] == version
    assert set(modes(objects)) == {"token"} and not objects.warnings
    [main] = objects.one("Deployment")["spec"]["template"]["spec"]["containers"]
    head = ray_programs(objects.one("RayCluster"))[0]
    assert variables(main)["RAY_AUTH_TOKEN"] == variables(head)["RAY_AUTH_TOKEN"]

    # KubeRay would call a job's dashboard without that token.
    job = render(ray("RayJob", rayVersion=version) | change)
    assert "RAY_AUTH" not in job.text and WONT_START in job.warnings


def test_an_old_image_beside_a_new_head_turns_no_login_off():
    assert set(modes(render(ray("RayJob", worker=containers(image=TOO_OLD))), "RayJob")) == {
        "token"
    }


def test_a_token_by_hand_that_ray_would_ignore_is_named():
    def said(**given):
        head = containers(image="rayproject/ray:2.55.0", env=env(RAY_AUTH_TOKEN="t", **given))
        return render(ray(head=head, worker=head, rayVersion="2.55.0")).warnings

    assert "has no login" in said() and not said(RAY_AUTH_MODE="token")


@pytest.mark.parametrize("settings", [{}, CERT_MANAGER])
@pytest.mark.parametrize("options", [None, {"mode": "token", "secretName": "own"}])
def test_every_node_asks_for_the_token_though_kuberay_drops_auth_options(options, settings):
    given = ray(enableInTreeAutoscaling=True, authOptions=options)
    resource = render(given, **settings).one("RayCluster")
    secret = resource["spec"]["authOptions"].get("secretName")
    *nodes, autoscaler = sorted(
        map(variables, ray_programs(kuberay.before_tokens(resource))),
        key=lambda found: "KUBERAY_CRD_VER" in found,
    )
    assert [each["RAY_AUTH_MODE"] for each in (*nodes, autoscaler)] == ["token"] * 4
    # With no Secret of ours Ray has no token, and so does not start.
    source = secret and {"secretKeyRef": {"name": secret, "key": "auth_token"}}
    assert [each.get("RAY_AUTH_TOKEN") for each in nodes] == [source] * 3
    # A variable here would beat the token that KubeRay 1.5.1 gives every container.
    assert "RAY_AUTH_TOKEN" not in autoscaler
    assert ("RAY_AUTH_TOKEN_PATH" in autoscaler) == bool(secret)


def test_a_containers_own_token_is_kept_under_auth_options():
    given = ray(head=containers(env=env(RAY_AUTH_TOKEN="t")), authOptions={"secretName": "own"})
    given["spec"]["authOptions"]["mode"] = "token"
    head = ray_programs(kuberay.before_tokens(render(given).one("RayCluster")))[0]
    assert (variables(head)["RAY_AUTH_TOKEN"], variables(head)["RAY_AUTH_MODE"]) == ("t", "token")


@pytest.mark.parametrize(
    ("inputs", "settings", "needs_kuberay"),
    [
        ([ray()], {}, False),
        ([ray(), selecting_job()], {}, True),
        ([ray("RayService")], {}, True),
        ([ray()], CERT_MANAGER, True),
    ],
)
def test_an_old_kuberay_is_named_where_the_token_needs_its_help(inputs, settings, needs_kuberay):
    apis = ["cert-manager.io/v1", "ray.io/v1/RayCluster"]
    objects = render(inputs, apis=apis, **settings)
    assert ("KubeRay is older than 1.6" in objects.warnings) == needs_kuberay
    assert "RAY_AUTH_MODE" in objects.text and "disabled" not in objects.text
    assert not render(inputs, apis=[*apis, "ray.io/v1/RayCronJob"], **settings).warnings


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_head_has_grpcs_fork_handlers_turned_off(kind):
    programs = ray_programs(render(ray(kind)).one(kind))
    head, *others = (variables(each).get(FORK_SUPPORT) for each in programs)
    assert head == "0" and set(others) == {None}


def test_the_users_choice_about_fork_handlers_is_kept():
    source = core("ConfigMap", "grpc", data={FORK_SUPPORT: "1"})
    for fields, expected in (
        ({"env": env(**{FORK_SUPPORT: "1"})}, "1"),
        ({"envFrom": [{"configMapRef": {"name": "grpc"}}]}, None),
    ):
        head = ray_programs(render(ray(head=containers(**fields)), source).one("RayCluster"))[0]
        assert variables(head).get(FORK_SUPPORT) == expected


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
