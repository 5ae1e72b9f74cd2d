"""Specs that KubeRay refuses, and clusters that OpenShift AI secures."""

import pytest

from tests.commands.test_check import audit
from tests.connections.support import Said
from tests.ray.specs import NO_TOKEN, OPENSHIFT, by_name, containers, env, ray, selecting_job
from tests.support import errors, load, render

TOKEN, KUBERNETES = {"mode": "token"}, {"mode": "token", "enableK8sTokenAuth": True}
TLS, REDIS = {"enabled": True}, {"redisAddress": "redis:6379"}
OLD_API = {"apiVersion": "ray.io/v1alpha1"}
RULES = {"head": {"ingressRules": [{}]}}
SIDECAR_MODE = {"submissionMode": "SidecarMode"}


def with_head_service(kind):
    given = ray(kind)
    spec = given["spec"].get("rayClusterConfig", given["spec"])
    spec["headGroupSpec"]["headService"] = {"metadata": {"name": "own"}}
    return given


def mounting(path):
    return containers(volumeMounts=[{"name": "mine", "mountPath": path}])


REFUSED = [
    (ray(authOptions=TOKEN, rayVersion="2.51.1"), "spec.rayVersion"),
    (ray(authOptions=TOKEN, rayVersion="nightly"), "spec.rayVersion"),
    (ray(authOptions={"mode": "Token"}), "authOptions.mode"),
    (ray("RayService", authOptions=KUBERNETES), "enableK8sTokenAuth"),
    (ray("RayJob", authOptions={"enableK8sTokenAuth": True}), "enableK8sTokenAuth"),
    (ray("RayCronJob", authOptions=KUBERNETES), "enableK8sTokenAuth"),
    (ray(authOptions=KUBERNETES, rayVersion="2.54.0"), "enableK8sTokenAuth"),
    (ray(authOptions=KUBERNETES | {"mode": "disabled"}), "enableK8sTokenAuth"),
    (ray(authOptions=KUBERNETES | {"secretName": "own"}), "secretName"),
    (ray(authOptions=TOKEN) | OLD_API, "spec.authOptions"),
    (ray(tlsOptions=TLS) | OLD_API, "spec.tlsOptions"),
    (ray(networkPolicy={}) | OLD_API, "spec.networkPolicy"),
    (ray(tlsOptions=TLS, worker=containers(env=env(RAY_TLS_CA_CERT="/ca"))), "env[0]"),
    (ray(tlsOptions=TLS, head=mounting("/etc/ray/tls")), "volumeMounts[0]"),
    (ray(networkPolicy={"mode": "DenyAllEgress", **RULES}), "ingressRules"),
    (ray(gcsFaultToleranceOptions=REDIS, head=containers(env=env(REDIS_PASSWORD="p"))), "env[0]"),
    (ray(gcsFaultToleranceOptions=REDIS, annotations={"ray.io/ft-enabled": "true"}), "enabled]"),
    (with_head_service("RayService"), "headService.metadata.name"),
    (ray("RayJob", job=SIDECAR_MODE | {"submitterPodTemplate": {"spec": containers()}}), "plate"),
    (selecting_job(**SIDECAR_MODE), "clusterSelector"),
    (selecting_job(clusterSelector={"app": "ray"}), "clusterSelector"),
]


@pytest.mark.parametrize(("given", "field"), REFUSED, ids=[field for _, field in REFUSED])
def test_build_and_check_name_the_field(given, field):
    assert f"{field}: KubeRay refuses" in errors(given)
    assert f"{field}: KubeRay refuses" in audit([given])


@pytest.mark.parametrize(
    "given",
    [
        ray(authOptions=TOKEN, rayVersion="${RAY_VERSION}"),
        ray(authOptions=KUBERNETES, rayVersion="v2.55"),
        ray("RayService", authOptions={"enableK8sTokenAuth": False}),
        ray(authOptions=TOKEN | {"secretName": "own"}) | OLD_API,
        ray(tlsOptions=TLS, head=mounting("/etc/ray/other")),
        ray(networkPolicy={"mode": "DenyAll", **RULES}),
        ray(gcsFaultToleranceOptions=REDIS),
        ray("RayJob", job=SIDECAR_MODE),
        with_head_service("RayCluster"),
    ],
)
def test_what_kuberay_takes_is_no_fault(given):
    assert "KubeRay refuses" not in audit(render(given))


@pytest.mark.parametrize("options", [TOKEN, {"enableK8sTokenAuth": True}])
def test_what_the_render_fills_in_counts(options):
    given = ray(authOptions=options, rayVersion=None)
    assert "KubeRay refuses" in audit([given])
    spec = render(given).one("RayCluster")["spec"]
    assert (spec["rayVersion"], spec["authOptions"]["mode"]) == ("2.61.0", "token")


def test_and_so_does_what_it_cannot_fill_in():
    old = ray(authOptions=TOKEN, rayVersion=None, head=containers(image="rayproject/ray:2.46.0"))
    assert "unless rayVersion is 2.52.0 or later" in errors(old)
    assert "mode is token" in errors(ray(authOptions={"enableK8sTokenAuth": True}), **NO_TOKEN)


PLATFORM = {"odh.ray.io/secure-trusted-network": "true"}


@pytest.mark.parametrize("kind", ["RayCluster", "RayJob", "RayService"])
def test_openshift_ai_is_left_its_part_and_the_token_is_still_ours(kind):
    output = render(ray(kind, annotations=PLATFORM), **OPENSHIFT)
    assert {each["kind"] for each in output} == {kind, "Secret"}
    assert "RAY_USE_TLS" not in output.text and "oauth-proxy" not in output.text
    assert "RAY_AUTH_TOKEN" in output.text and "ca.key" not in output.text
    assert output.warnings.count("warning:") == 1 and "to OpenShift AI 3" in output.warnings
    assert audit(output) == "" and render(output, **OPENSHIFT).text == output.text


def test_preview_does_not_vouch_for_openshift_ai():
    served = Said(ray(annotations=PLATFORM), **OPENSHIFT).served("gRPC and ray://")
    assert served["security"] == "unknown"


def test_the_annotation_turns_nothing_off_on_another_platform():
    output = render(ray(annotations=PLATFORM))
    head = output.one("RayCluster")["spec"]["headGroupSpec"]["template"]
    assert "create-cert" in by_name(head) and output.all("NetworkPolicy")
    assert "Set platform: openshift" in output.warnings


def test_an_annotation_that_comes_or_goes_after_the_render_is_noticed():
    left = render(ray(annotations=PLATFORM), **OPENSHIFT)
    assert "changed after" in audit(load(left.text.replace('network: "true"', 'network: "false"')))
    wired = render(ray(), **OPENSHIFT)
    wired.one("RayCluster")["metadata"]["annotations"] |= PLATFORM
    assert "whether OpenShift AI secures the cluster changed" in audit(wired)


def test_the_apis_of_openshift_ai_3_bring_a_warning():
    apis = ["route.openshift.io/v1", "services.platform.opendatahub.io/v1alpha1/GatewayConfig"]
    assert "Annotate this odh.ray.io" in render(ray(), apis=apis, **OPENSHIFT).warnings
    assert "OpenShift AI" not in render(ray(), apis=apis[:1], **OPENSHIFT).warnings
