"""Which pods an upgrade from the release restarts. Each needs its row in CHANGELOG.md."""

import pytest

from tests.compatibility.support import CONFIGS, load

RAY = {"RayCluster/training", "RayJob/train"}
STORES = {
    f"Deployment/feast-{name}" for name in ("example", "scaled", "flat-online", "flat-registry")
}
CLIENT = {"Pod/notebook"}
FEAST_AS_RELEASED = {"renewal": "restart", "networkPolicy": False}
CASES = {
    "local": (CONFIGS["local"], RAY | STORES),
    "cert-manager": (CONFIGS["cert-manager"], RAY | STORES),
    "no mutual TLS": ({"ray": {"mtls": False}}, RAY | STORES),
    "join-ca-bundles": (
        CONFIGS["openshift"] | {"trust": {"sources": [{"openshift": True}, {"publicRoots": True}]}},
        RAY | STORES | CLIENT,
    ),
    "operator": (CONFIGS["operator"], RAY | CLIENT),
}


def pod_specs(text):
    kinds = ("Deployment", "CronJob", "Pod", "FeatureStore", "RayCluster", "RayJob")
    found = (each for each in load(text) if each["kind"] in kinds)
    ignored = {"cronJob": None}  # of a FeatureStore, whose pods it does not touch
    return {f"{each['kind']}/{each['metadata']['name']}": each["spec"] | ignored for each in found}


@pytest.mark.parametrize("case", CASES)
def test_nothing_else_restarts(case, released, current, make_app):
    spec, expected = CASES[case]
    old = pod_specs(released("build", make_app(**spec)).stdout)
    as_released = spec | {"feast": spec.get("feast", {}) | FEAST_AS_RELEASED}
    as_released["ray"] = {"tokenAuth": False, "https": False} | spec.get("ray", {})
    as_released["images"] = {"kubectl": "quay.io/openshift/origin-cli:4.17"}
    if "trust" in spec:
        as_released["trust"] = spec["trust"] | {"java": False}
    new = pod_specs(current("build", make_app(**as_released)).stdout)
    assert {name for name in old if old[name] != new[name]} == expected
