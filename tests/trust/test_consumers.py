"""Who gets the bundle and the proxy, and how."""

import re

import pytest

from tests.support import errors, render
from tests.system.feast_support import demo_store
from tests.system.ray_support import ray_cluster
from tests.trust.support import (
    BUNDLE,
    CORP,
    HASH,
    KINDS,
    LAB,
    TRUST,
    containers_of,
    main_variables,
    only,
    subscription,
    template_of,
    variables,
    workload,
)

PROXY = {"http": "http://plain:3128", "https": "http://secure:3128"}
BOTH = {"trust": only(CORP), "proxy": PROXY}
JOINED = {"trust": only(CORP, {"openshift": True}), "platform": "openshift"}
GIT = {"git": {"url": "https://git.example/features.git"}}
OPERATOR = {"mode": "operator"}


def is_wired(container, volumes):
    """Whether the proxy is set, and the variables lead through a mount to the bundle's key."""
    found = variables(container)
    files = {
        f"{mount['mountPath']}/{item['path']}": (volume["configMap"]["name"], item["key"])
        for mount in container.get("volumeMounts", [])
        for volume in volumes
        if volume["name"] == mount["name"]
        for item in volume.get("configMap", {}).get("items", [])
    }
    leads_to_bundle = files.get(found.get("SSL_CERT_FILE")) == (BUNDLE, "ca-bundle.crt")
    return leads_to_bundle and found.get("https_proxy") == PROXY["https"]


def unwired(template):
    volumes = template["spec"].get("volumes", [])
    return [name for name, each in containers_of(template).items() if not is_wired(each, volumes)]


@pytest.mark.parametrize("kind", KINDS)
def test_every_container_of_an_annotated_workload(kind):
    init = {"initContainers": [{"name": "oauth-proxy", "image": "theirs"}]}
    objects = render(workload(kind, spec=init), **BOTH)
    template = template_of(objects.one(kind))
    assert unwired(template) == []
    assert (HASH in template["metadata"].get("annotations", {})) == (kind != "Job")
    assert render(objects.text, **BOTH).text == objects.text


def test_every_variable_names_the_same_file():
    found = main_variables(render(workload(), trust=only(CORP) | {"java": False}))
    assert len(set(found.values())) == 1
    assert found.keys() == {
        *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"),
        *("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE"),
    }


def test_feast_pods_need_no_annotation():
    objects = render(demo_store(feastProjectDir=GIT), **BOTH)
    template = template_of(objects.one("Deployment"))
    assert template["spec"]["initContainers"] and unwired(template) == []


OURS = ["create-cert", "https-proxy"]  # which call nobody outside their pod


def test_ray_pods_need_no_annotation():
    clone = {"initContainers": [{"name": "clone", "image": "git"}]}
    spec = render(ray_cluster(worker=clone), **BOTH).one("RayCluster")["spec"]
    for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
        assert unwired(group["template"]) in (["create-cert"], OURS)
        assert HASH in group["template"]["metadata"]["annotations"]


@pytest.mark.parametrize(
    ("make", "options"), [(demo_store, {}), (demo_store, {"feast": OPERATOR}), (ray_cluster, {})]
)
def test_feast_and_ray_can_opt_out(make, options):
    resource = make()
    resource["metadata"]["annotations"] = {TRUST: "false"}
    assert render(resource, **BOTH, **options).text == render(resource, **options).text


def test_a_store_that_the_operator_keeps():
    def services(trust):
        options = {"trust": trust, "proxy": PROXY, "feast": OPERATOR}
        objects = render(demo_store(feastProjectDir=GIT), **options)
        assert "git gets no CA bundle" in objects.warnings
        spec = objects.one("FeatureStore")["spec"]
        assert variables(spec["feastProjectDir"]["git"])["https_proxy"] == PROXY["https"]
        return spec["services"]

    found = services(only(CORP))
    for holder in (found["onlineStore"], found["offlineStore"], found["registry"]["local"]):
        assert is_wired(holder["server"], found["volumes"])
    assert services(only(LAB))["onlineStore"] != found["onlineStore"]


def test_an_old_operator_takes_the_proxy_but_no_bundle():
    store = demo_store() | {"apiVersion": "feast.dev/v1alpha1", "spec": {"feastProject": "demo"}}
    feast = OPERATOR | {"version": "0.42.0"}
    kept = render(store, feast=feast, proxy=PROXY).one("FeatureStore")
    assert "HTTPS_PROXY" in variables(kept["spec"]["services"]["registry"]["local"])
    assert "before 0.46 can't mount" in errors(store, feast=feast, **BOTH)


def test_a_subscription_gets_an_optional_volume():
    given = subscription(config={"env": [{"name": "MINE", "value": "1"}]})
    config = render(given, **BOTH).one("Subscription")["spec"]["config"]
    assert is_wired(config, config["volumes"]) and variables(config)["MINE"] == "1"
    assert config["volumes"][0]["configMap"]["optional"] is True
    changed = render(given, trust=only(LAB), proxy=PROXY).one("Subscription")["spec"]["config"]
    assert changed["env"] != config["env"]


def test_openshifts_bundle_is_left_for_its_injector_to_fill():
    objects = render(workload(), trust=only({"openshift": True}), platform="openshift")
    injected = objects.one("ConfigMap")
    assert injected["metadata"]["labels"]["config.openshift.io/inject-trusted-cabundle"] == "true"
    assert "data" not in injected
    path = main_variables(objects)["SSL_CERT_FILE"]
    assert path == "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"


@pytest.mark.parametrize(
    ("fields", "user"),
    [
        ({}, None),
        ({"spec": {"securityContext": {"runAsUser": 0}}}, 65534),
        ({"securityContext": {"runAsUser": 0}}, 65534),
        ({"securityContext": {"runAsUser": 1001}}, 1001),
    ],
)
def test_the_container_that_joins_bundles_starts_in_a_pod_that_chooses_its_uid(fields, user):
    template = template_of(render(workload(**fields), **JOINED).one("Deployment"))
    assert containers_of(template)["join-ca-bundles"]["securityContext"].get("runAsUser") == user


def test_joining_bundles_needs_a_pod_that_we_write():
    assert "can't be joined to others" in errors(subscription(), **JOINED)
    assert "can't be joined to others" in errors(demo_store(), feast=OPERATOR, **JOINED)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"env": [{"name": "SSL_CERT_FILE", "value": "/mine"}]}, "own variable SSL_CERT_FILE"),
        ({"env": [{"name": "no_proxy", "value": "mine"}]}, "own variable no_proxy"),
        ({"volumeMounts": [{"name": "a", "mountPath": "/etc/tls-render/trust/"}]}, "own mount"),
        ({"spec": {"volumes": [{"name": "tls-render-trust"}]}}, "own volume"),
        ({"envFrom": [{"prefix": "HTTP", "configMapRef": {"name": "env"}}]}, "sets HTTPS_PROXY"),
        ({"env": {"A": "b"}}, "env: must be a list"),
    ],
)
def test_a_users_value_is_never_replaced(fields, message):
    data = {"S_PROXY": "http://mine:1"}
    holder = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "env"}, "data": data}
    assert message in errors(workload(**fields), holder, **BOTH)


@pytest.mark.parametrize("mode", ["standalone", "operator"])
def test_a_stores_clash_is_reported_once_where_the_user_wrote_it(mode):
    own = {"env": [{"name": "NO_PROXY", "value": "db"}]}
    given = demo_store(
        services={"onlineStore": {"server": own}}, feastProjectDir={"git": own | {"url": "u"}}
    )
    found = errors(given, feast={"mode": mode}, **BOTH)
    assert re.findall(r"input.yaml:\d+: FeatureStore ml/demo: spec.(\S+):", found) == [
        "services.onlineStore.server.env[0]",
        "feastProjectDir.git.env[0]",
    ]
    assert "Deployment" not in found and "spec.proxy" in found


def test_openshifts_customary_volume_name_stays_free():
    assert render(workload(spec={"volumes": [{"name": "trusted-ca-bundle"}]}), **BOTH)


def test_an_equal_value_is_no_clash():
    given = workload(env=[{"name": "HTTP_PROXY", "value": PROXY["http"]}])
    assert render(given, proxy=PROXY).text.count("name: HTTP_PROXY") == 1


@pytest.mark.parametrize(
    "given",
    [
        workload("Job") | {"apiVersion": "batch.volcano.sh/v1alpha1"},
        subscription() | {"apiVersion": "messaging.knative.dev/v1"},
    ],
)
def test_a_kind_of_another_group_is_refused(given):
    assert "does nothing" in errors(given, **BOTH)


def test_a_presync_hook_warns():
    hook = workload("Job", annotations={TRUST: "true", "argocd.argoproj.io/hook": "PreSync"})
    assert "runs before the first sync" in render(hook, **BOTH).warnings
