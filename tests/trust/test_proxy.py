"""The proxy's variables."""

import pytest

from tests.support import errors, render
from tests.system.ray_support import ray_cluster
from tests.trust.support import TRUST, main_variables, variables, workload

URL = "http://proxy.corp.example:3128"


def head_variables(**proxy):
    head = render(ray_cluster(), proxy={"http": URL, **proxy}).one("RayCluster")["spec"]
    return variables(head["headGroupSpec"]["template"]["spec"]["containers"][0])


def test_both_letter_cases_and_what_bypasses_the_proxy():
    proxy = {"http": URL, "https": "http://other:1", "noProxy": [".corp.example", "localhost"]}
    objects = render(workload(), proxy=proxy, clusterDomain="k8s.test")
    direct = "localhost,127.0.0.1,::1,.svc,.k8s.test,kubernetes.default,$(KUBERNETES_SERVICE_HOST)"
    lower = {
        "http_proxy": URL,
        "https_proxy": "http://other:1",
        "no_proxy": f"{direct},.corp.example",
    }
    assert main_variables(objects) == lower | {name.upper(): lower[name] for name in lower}
    assert objects.all("ConfigMap") == []


def test_a_scheme_that_is_not_set_stays_direct():
    assert "http_proxy" not in main_variables(render(workload(), proxy={"https": URL}))


def test_ray_pods_reach_each_other_directly():
    found = head_variables()
    assert {"10.0.0.0/8", "demo-head-svc", "demo-head-svc.ml"} <= set(found["no_proxy"].split(","))
    assert found["RAY_grpc_enable_http_proxy"] == "0"
    chosen = head_variables(podNetworks=["10.42.0.0/16"])["no_proxy"].split(",")
    assert [each for each in chosen if "/" in each] == ["10.42.0.0/16"]


def test_no_ipv6_range_is_a_default():
    """httpx raises on one, whatever the URL."""
    assert not [each for each in head_variables()["no_proxy"].split(",") if "::/" in each]


def test_a_ray_client_reaches_its_head_directly():
    client = workload(annotations={TRUST: "true", "tls-render.dev/ray-client": "RayCluster/demo"})
    objects = render(ray_cluster(), client, proxy={"http": URL})
    assert "demo-head-svc" in main_variables(objects)["no_proxy"].split(",")


@pytest.mark.parametrize("target", ["demo", "RayCluster/demo"])
def test_a_ray_client_reaches_a_renamed_head_directly(target):
    cluster = ray_cluster()
    cluster["spec"]["headGroupSpec"]["headService"] = {"metadata": {"name": "brain"}}
    client = workload(annotations={TRUST: "true", "tls-render.dev/ray-client": target})
    direct = main_variables(render(cluster, client, proxy={"http": URL}))["no_proxy"]
    assert {"brain", "brain.ml"} <= set(direct.split(","))


def test_a_url_from_a_secret():
    reference = {"secretKeyRef": {"name": "proxy", "key": "url"}}
    found = main_variables(render(workload(), proxy={"https": reference}))
    assert found["https_proxy"]["valueFrom"] == found["HTTPS_PROXY"]["valueFrom"] == reference


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("http://me:hunter2@proxy:3128", "secretKeyRef"),
        ("http://me%3Ahunter2@proxy", "secretKeyRef"),
        ("http://me:hunter2/x@proxy", "secretKeyRef"),
        ("me:hunter2@proxy:3128", "must be a URL"),
    ],
)
def test_a_password_is_refused_and_not_shown(url, message):
    said = errors(workload(), proxy={"https": url})
    assert message in said and "hunter2" not in said


def test_a_users_text_is_not_expanded_by_the_kubelet():
    found = main_variables(render(workload(), proxy={"http": URL, "noProxy": ["$(TOKEN)"]}))
    assert found["no_proxy"].endswith(",$$(TOKEN)")


@pytest.mark.parametrize(
    ("proxy", "message"),
    [
        ({"noProxy": ["a"]}, "names no proxy"),
        ({"http": URL, "noProxy": ["a, b"]}, "one host, suffix or address range"),
        ({"http": URL, "podNetworks": ["10.0.0.1/8"]}, "must be an address range"),
    ],
)
def test_settings_that_cannot_work(proxy, message):
    assert message in errors(workload(), proxy=proxy)
