"""Warnings about valid specs that would fail in the cluster."""

import pytest

from tests.feast.specs import ALL_SERVERS, OPERATOR, flat_store, online, secret, store
from tests.support import render
from tests.system.feast_support import client_pod
from tests.system.harness.certs import self_signed

WAVE = "argocd.argoproj.io/sync-wave"


def test_a_dash_in_the_project():
    dashed = store(feastProject="fraud-model")
    assert "Write fraud_model." in render(dashed).warnings
    assert "Write fraud_model." in render(dashed, feast=OPERATOR).warnings
    assert not render(dashed, feast={"version": "0.57.0"}).warnings


@pytest.mark.parametrize(
    ("tls", "feast", "warned"),
    [
        (None, {}, True),
        (None, OPERATOR, True),
        ({"verifyClient": False}, {}, True),
        ({"verifyClient": False}, OPERATOR, False),
        ({"disable": True}, {}, False),
        (None, {"version": "0.43.0"}, False),
    ],
)
def test_the_one_release_that_asks_clients_for_a_certificate(tls, feast, warned):
    objects = render(flat_store(offlineStore={"tls": tls}), feast={"version": "0.42.0"} | feast)
    assert ("refuses every client" in objects.warnings) == warned


@pytest.mark.parametrize(
    ("version", "kind"),
    [("keda.sh/v1alpha1", "ScaledObject"), ("autoscaling/v2", "HorizontalPodAutoscaler")],
)
def test_an_autoscaler_that_targets_the_replaced_store(version, kind):
    target = {"apiVersion": "feast.dev/v1", "kind": "FeatureStore", "name": "demo"}
    scaler = {"apiVersion": version, "kind": kind, "metadata": {"name": "mine"}}
    scaler["spec"] = {"scaleTargetRef": target}
    assert "scaleTargetRef: scales nothing" in render(store(), scaler).warnings
    assert not render(store(), scaler, feast=OPERATOR).warnings
    assert not render(store(namespace="other"), scaler).warnings


def test_a_variable_that_replaces_the_bundle():
    services = online(env=[{"name": "FEAST_CA_CERT_FILE_PATH", "value": "/db/ca.crt"}])
    trust = {"sources": [{"ownRoot": True}]}
    assert "in place of the CA bundle" in render(store(services=services), trust=trust).warnings
    assert not render(store(services=services)).warnings
    opted_out = store(services=services, annotations={"tls-render.dev/trust": "false"})
    assert not render(opted_out, trust=trust).warnings


@pytest.mark.parametrize(
    ("workers", "resources", "warned"),
    [(-1, None, True), (5, None, True), (4, None, False), (-1, {}, False)],
)
def test_workers_that_outgrow_the_default_limit(workers, resources, warned):
    spec = store(services=online(workerConfigs={"workers": workers}, resources=resources))
    assert ("more memory" in render(spec).warnings) == warned


@pytest.mark.parametrize(
    ("name", "warned"),
    [
        ("feast-demo-online.ml.svc.cluster.local", False),
        ("*.ml.svc.cluster.local", False),
        ("feast-demo-online.ml.svc", True),
    ],
)
def test_a_users_certificate_must_name_the_host_that_clients_call(name, warned):
    certificate, key = self_signed(name)
    own = {"tls": {"secretRef": {"name": "own"}}}
    spec = store(services=online(**own) | {"ui": own})
    warnings = render(spec, secret("own", **{"tls.crt": certificate, "tls.key": key})).warnings
    assert warnings.count("does not name") == warned


@pytest.mark.parametrize(("wave", "warned"), [("1", True), ("0", False), ("-1", False)])
def test_pods_that_need_a_store_of_a_later_wave(wave, warned):
    target = store(services=ALL_SERVERS, annotations={WAVE: wave})
    edge = store("edge", {"registry": {"remote": {"feastRef": {"name": "demo"}}}})
    for waiting in (client_pod(), edge):
        assert ("in a later sync wave" in render(target, waiting).warnings) == warned
