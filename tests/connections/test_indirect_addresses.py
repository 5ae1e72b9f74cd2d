"""Servers named by a host alone, by the kubelet's variables, or in another tool's settings."""

import pytest

from tests.connections.support import ONLINE, OPERATOR, Said, caller, resource
from tests.ray.specs import client, containers, env, ray
from tests.support import dump
from tests.system.feast_support import demo_store
from tests.system.harness.manifests import pod

HEAD = "demo-head-svc"
RAY_URL = f"ray://{HEAD}:10001"
LACKS = ["warning missing-credential"]


def test_a_host_with_no_port_may_be_called():
    said = Said(ray(), caller(HEAD, variable="RAY_HEAD_HOST"))
    assert said.found == LACKS and "names no port, and may call gRPC and ray://" in said.text
    outsider = caller(f"{ONLINE}.ml.svc", namespace="web", variable="FEAST_HOST")
    assert Said(demo_store(), outsider).found == ["warning blocked-by-policy"]


@pytest.mark.parametrize(
    "inputs",
    [
        [ray(), caller(HEAD, variable="OTEL_SERVICE_NAME")],
        [ray(), client(env=env(RAY_HEAD_HOST=HEAD))],
        [ray(), pod("it", ["sh", "-c", "curl $HOST:8000"], env=env(HOST=HEAD))],
        [ray(worker=containers({"name": "log", "image": "a", "env": env(HEAD_HOST=HEAD)}))],
        [ray("RayService"), caller("demo-serve-svc", variable="MODEL_HOST")],
    ],
)
def test_a_host_with_no_port_that_is_not_cut_off(inputs):
    assert Said(*inputs).found == []


LINK = "FEAST_DEMO_ONLINE_SERVICE"


@pytest.mark.parametrize(
    ("command", "found"),
    [
        (["sh", "-c", f"curl http://${LINK}_HOST:${LINK}_PORT"], ["error wrong-scheme"]),
        (["curl", f"http://$({LINK}_HOST)/health"], ["error wrong-port"]),
        (
            ["sh", "-c", f"curl -k https://${{{LINK}_HOST}}:${{{LINK}_PORT_HTTPS}}"],
            ["warning name-not-in-certificate"],
        ),
        (["sh", "-c", f"nc -z ${LINK}_HOST ${LINK}_PORT"], []),
        (["sh", "-c", "curl http://$OTHER_SERVICE_HOST"], []),
    ],
)
def test_the_kubelets_variables_name_a_service(command, found):
    assert Said(demo_store(), pod("it", command)).found == found


def test_the_kubelets_variables_may_be_off_or_replaced():
    command = ["sh", "-c", f"curl http://${LINK}_HOST"]
    assert Said(demo_store(), pod("it", command, spec={"enableServiceLinks": False})).found == []
    replaced = pod("it", command, env=env(**{f"{LINK}_HOST": "elsewhere"}))
    assert Said(demo_store(), replaced).found == []


def application(namespace, **helm):
    spec = {"destination": {"namespace": namespace}, "source": {"chart": "airflow", "helm": helm}}
    return resource("argoproj.io/v1alpha1", "Application", namespace="argocd", spec=spec)


def release(namespace, values):
    spec = {"targetNamespace": namespace, "values": values}
    return resource("helm.toolkit.fluxcd.io/v2", "HelmRelease", namespace="flux", spec=spec)


@pytest.mark.parametrize(
    "installer",
    [
        lambda where: application(where, values=f"ray:\n  address: {RAY_URL}\n"),
        lambda where: application(where, valuesObject={"env": env(RAY_ADDRESS=RAY_URL)}),
        lambda where: application(where, parameters=[{"name": "ray.address", "value": RAY_URL}]),
        lambda where: release(where, {"ray": {"host": HEAD, "port": 10001}}),
    ],
)
def test_a_charts_values_are_read_in_the_namespace_of_its_pods(installer):
    said = Said(ray(), installer("ml"))
    assert said.found == LACKS and "only if it renders that chart" in said.text
    assert Said(ray(), installer("web")).found == []


def store_on_ray(**settings):
    store = {"type": "ray", "secretRef": {"name": "it"}}
    offline = {"offlineStore": {"server": {}, "persistence": {"store": store}}}
    secret = resource("v1", "Secret", stringData={"ray": dump(settings)})
    return demo_store("features", offline), secret


@pytest.mark.parametrize("mode", [{}, OPERATOR])
def test_feasts_offline_store_calls_ray(mode):
    said = Said(ray(), *store_on_ray(ray_address=RAY_URL), **mode)
    assert said.found == LACKS and "without the client certificate" in said.text
    assert "tls-render.dev/ray-client: demo" in said.text
    assert Said(ray(), *store_on_ray(storage_path="/data"), **mode).found == []
