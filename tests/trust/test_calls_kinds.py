"""`calls` on other projects' kinds, judged on the pods that their controllers would make."""

import pytest

from tests.connections.support import Said
from tests.custom.controllers import argo_pods, kserve_pods
from tests.custom.specs import (
    WORKFLOWS,
    custom,
    inference_service,
    inference_specs,
    specs,
    templates_in,
    workflow,
    workflow_specs,
)
from tests.feast.specs import OPERATOR, store
from tests.support import render, rendered
from tests.trust.support import CALLS, containers_of, variables

ASKS = {CALLS: "feast-demo-online"}
OURS = ["join-ca-bundles", "make-java-trust-store"]
ISSUERS = pytest.mark.parametrize("issuer", ["local", "cert-manager"])


def assert_calls(given, pods_of, issuer):
    """Each pod has the bundle and the store in every container, and the strict policy admits it."""
    settings = {"issuer": {"type": issuer}, "feast": {"networkPolicy": True}}
    objects = render(store(), given, **settings)
    pods = list(pods_of(objects.one(given["kind"], "app")))
    assert pods
    for pod in pods:
        found, volumes = containers_of(pod), {each["name"]: each for each in pod["spec"]["volumes"]}
        assert list(found)[:2] == OURS or "configMap" in volumes["tls-render-trust"]
        for name, container in found.items():
            mounted = [each["name"] for each in container["volumeMounts"]]
            assert set(mounted) <= volumes.keys()
            if name not in OURS:
                assert mounted.count("tls-render-trust") == mounted.count("tls-render-java") == 1
                assert {"SSL_CERT_FILE", "_JAVA_OPTIONS"} <= variables(container).keys()
    calls = rendered(store(), given, **settings).connections().calls
    assert {each.verdict for each in calls if each.client.name == "app"} == {"works"}
    return objects


@ISSUERS
@pytest.mark.parametrize("kind", specs())
def test_kinds_with_pod_templates(kind, issuer):
    objects = assert_calls(custom(kind, ASKS), templates_in, issuer)
    # Knative refuses init containers by default, so it gets them only where nothing else works.
    is_knative = kind == "Service"
    assert (OURS[0] in objects.text) == (not is_knative or issuer != "local")
    assert ("may-not-start" in objects.warnings) == (is_knative and issuer != "local")


@ISSUERS
@pytest.mark.parametrize("shape", inference_specs())
def test_an_inference_service(shape, issuer):
    given = inference_service(ASKS, **inference_specs()[shape])
    assert_calls(given, lambda made: kserve_pods(made).values(), issuer)


@pytest.mark.parametrize("kind", WORKFLOWS)
@pytest.mark.parametrize("shape", workflow_specs())
def test_a_workflow(kind, shape):
    given = workflow(kind, ASKS, **workflow_specs()[shape])
    assert_calls(given, lambda made: argo_pods(made).values(), "cert-manager")


def test_a_store_calls_another_only_if_its_pods_take_the_label():
    edge = store("edge", namespace="edge", annotations={CALLS: "ml/feast-demo-online"})
    assert Said(store(), edge).found == []
    said = Said(store(), edge, feast=OPERATOR)
    assert said.found == ["error blocked-by-policy"] and "List it in feast.peers" in said.text
