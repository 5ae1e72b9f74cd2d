"""Specs, operators and images of other Feast releases than ours."""

import pytest
import yaml

from render.workloads.feast.spec import versions
from tests.feast.specs import OPERATOR, containers, in_database, online, pod_of, store
from tests.support import errors, render, rendered


def warned(spec, code, version=None):
    """The fields that get a warning with this code in operator mode."""
    problems = rendered(spec, feast=OPERATOR | {"version": version}).problems
    return [each.at.field for each in problems if each.code.name == code]


def fields_of(file):
    def walk(node, path):
        yield from (f"{path}={value}" for value in node.get("enum", ()))
        for name, child in node.get("properties", {}).items():
            yield f"{path}.{name}"
            yield from walk(child, f"{path}.{name}")

    versions = yaml.load(file.read_text(), yaml.CSafeLoader)["spec"]["versions"]
    specs = (each["schema"]["openAPIV3Schema"]["properties"]["spec"] for each in versions)
    return {path for spec in specs for path in walk(spec, "spec")}


def test_the_table_has_what_the_default_operator_lacks(shared):
    latest = fields_of(shared / "crds/feast.dev_featurestores.yaml")
    lacking = latest - fields_of(shared / "crds/feast-0.66/feast.dev_featurestores.yaml")
    assert lacking == {f"spec.{ending}" for ending in versions.SINCE[67].split()}
    endings = {f".{ending}" for each in versions.SINCE.values() for ending in each.split()}
    unmatched = {end for end in endings if not any(f".{path}".endswith(end) for path in latest)}
    assert unmatched == {".apiVersion=feast.dev/v1"}


@pytest.mark.parametrize(
    ("spec", "field", "lacks", "has"),
    [
        (store(services={"nodeSelector": {"a": "b"}}), "services.nodeSelector", None, "0.67.0"),
        (store(services={"tolerations": []}), "services.tolerations", "0.66.0", "0.68.1"),
        (store(mlflow={"enabled": False}), "mlflow", "0.65.0", "0.66.0"),
        (
            store(services={"onlineStore": {"persistence": in_database("mongodb")}}),
            "services.onlineStore.persistence.store.type",
            "0.60.0",
            "0.61.0",
        ),
        (
            store(openlineage={"enabled": True, "consumer": {"enabled": False}}),
            "openlineage",
            "0.62.0",
            "0.65.0",
        ),
    ],
)
def test_what_is_newer_than_the_operator_gets_a_warning(spec, field, lacks, has):
    assert warned(spec, "wrong-version", lacks) == [f"spec.{field}"]
    assert warned(spec, "wrong-version", has) == []


def test_v1_is_newer_than_some_operators():
    assert warned(store(), "wrong-version", "0.57.0") == ["apiVersion"]


def test_a_users_keys_are_not_taken_for_fields():
    spec = store(services=online(nodeSelector={"mlflow": "a", "serving": "b"}))
    assert warned(spec, "wrong-version", "0.60.0") == []


def test_standalone_mode_needs_no_operator():
    assert "newer" not in render(store(services={"nodeSelector": {"a": "b"}})).warnings


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"telemetry": {"rate": 0.5}}, "telemetry"),
        ({"services": {"priorityClassName": "high"}}, "services.priorityClassName"),
        ({"services": online(lifecycle=[1])}, "services.onlineStore.server.lifecycle"),
        ({"services": {"tolerations": [{}, {"until": 1.5}]}}, "services.tolerations[1].until"),
        ({"feastProjectDir": {"oci": {"image": "a"}}}, "feastProjectDir.oci"),
        ({"services": online(logLevel="trace")}, "services.onlineStore.server.logLevel"),
        (
            {"services": {"onlineStore": {"persistence": in_database("valkey")}}},
            "services.onlineStore.persistence.store.type",
        ),
    ],
)
@pytest.mark.parametrize("version", ["v1", "v1alpha1"])
def test_what_is_newer_than_us_passes_to_the_operator(fields, path, version):
    spec = store(version=version, **fields)
    assert warned(spec, "unknown-field", "0.66.0") == [f"spec.{path}"]
    given = spec
    kept = render(spec, feast=OPERATOR | {"version": "0.66.0"}).one("FeatureStore")
    for key in ["spec", *path.partition("[")[0].split(".")]:
        given, kept = given[key], kept[key]
    assert kept == given
    assert errors(spec)  # a standalone store could not honour it


@pytest.mark.parametrize(
    "services",
    [
        {"onlinStore": {}},
        {"onlineStore": {"tls": {"secretRef": {"name": "own"}}}},
        {"onlineStore": {"persistence": in_database("postgress")}},
    ],
)
def test_a_slip_stays_an_error_unless_the_operator_is_newer_than_us(services):
    assert errors(store(services=services), feast=OPERATOR)
    assert warned(store(services=services), "unknown-field", "0.70.0")


def test_newer_fields_do_not_make_a_nested_spec_flat():
    spec = store(services=online(lifecycle={}, hooks=[]), version="v1alpha1")
    assert len(warned(spec, "unknown-field")) == 2


def test_known_fields_beside_a_newer_one_are_still_checked():
    spec = store(services=online(lifecycle={}, tls={"disable": False}), replicas="two")
    found = errors(spec, feast=OPERATOR)
    assert "needs secretRef" in found and "must be a whole number" in found


@pytest.mark.parametrize(("version", "host"), [("0.46.0", "docker.io"), ("0.47.0", "quay.io")])
def test_the_default_image_is_where_that_release_was_published(version, host):
    pod = pod_of(render(store(), feast={"version": version}))
    assert containers(pod)["online"]["image"] == f"{host}/feastdev/feature-server:{version}"
