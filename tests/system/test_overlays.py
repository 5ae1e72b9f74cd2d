"""The shipped overlays, built by the real programs."""

import os
import re
import shutil

import pytest
import yaml

from tests.hosts.support import (
    CERT_MANAGER,
    KUBERNETES,
    NOW,
    OPENSHIFT,
    OVERLAYS,
    Sidecar,
    build,
    by_identity,
    example,
    finished,
    kustomize,
)
from tests.support import SEED, dump, run
from tests.system.harness.tools import need

CLUSTERS = {
    "dev": KUBERNETES,
    "generator": KUBERNETES,
    "openshift": (*OPENSHIFT, "feast.dev/v1"),
    "cert-manager": CERT_MANAGER,
}


def test_every_overlay_is_tested():
    assert {each.name for each in OVERLAYS.iterdir()} == {
        *CLUSTERS,
        "kubectl",
        "base",
        "references",
    }


@pytest.mark.parametrize("name", CLUSTERS)
def test_three_hosts_give_objects_that_a_cluster_accepts(api, tmp_path, name):
    objects = Sidecar(tmp_path).everywhere(OVERLAYS / name, CLUSTERS[name])

    assert "RAY_USE_TLS" in dump(objects.one("RayCluster"))
    assert "kubernetes.io/function" not in objects.text
    assert "internal.config" not in objects.text
    assert objects.warnings == ""
    assert api.apply(objects) == []
    run("check", "-", stdin=objects.text, env=NOW)


@pytest.mark.parametrize("name", CLUSTERS)
def test_a_forgotten_flag_fails_the_build(name):
    said = kustomize(OVERLAYS / name, flags=["--enable-alpha-plugins"], code=1)

    assert "RanWithEnableExec" in said
    assert "plugins disabled" in kustomize(OVERLAYS / name, flags=[], code=1)


def test_it_is_the_guard_that_fails_it(tmp_path):
    folder = shutil.copytree(OVERLAYS, tmp_path / "overlays") / "dev"
    unguarded = example("dev/kustomization.yaml")
    unguarded["transformers"].remove("guard.yaml")
    (folder / "kustomization.yaml").write_text(dump(unguarded))

    assert "RAY_USE_TLS" not in kustomize(folder, flags=["--enable-alpha-plugins"]).text


def test_the_kubectl_overlay(tmp_path):
    folder = OVERLAYS / "kubectl"
    run("install-plugin")
    command = [need("kubectl"), "kustomize", "--enable-alpha-plugins", folder]

    objects = finished(command, env=os.environ | NOW | {"TLS_RENDER_SEED": SEED})

    assert by_identity(objects) == by_identity(build(folder))
    assert by_identity(objects) == by_identity(Sidecar(tmp_path).generate(OVERLAYS, "kubectl"))


def test_hash_suffixes_reach_ray_and_feast():
    objects = kustomize(OVERLAYS / "dev")

    for kind, stem in (("ConfigMap", "bucket"), ("Secret", "bucket-login")):
        [name] = [each for each in objects.names(kind) if re.fullmatch(stem + r"-\w{10}", each)]
        assert name in dump(objects.one("RayCluster"))
        assert name in dump(objects.one("Deployment", "feast-example"))


def test_the_cert_manager_overlay_needs_no_seed():
    objects = kustomize(OVERLAYS / "cert-manager", env={"TLS_RENDER_SEED": ""})

    assert objects.all("Certificate")
    assert not objects.all("Secret")
    assert "no seed" in kustomize(OVERLAYS / "dev", env={"TLS_RENDER_SEED": ""}, code=1)


def test_each_reference_is_a_field_of_its_crd(shared):
    schemas = {}
    for file in (shared / "crds").glob("*.yaml"):
        crd = yaml.load(file.read_text(), yaml.CSafeLoader)["spec"]
        schemas[crd["names"]["kind"]] = [v["schema"]["openAPIV3Schema"] for v in crd["versions"]]

    def has(schema, steps):
        schema = schema.get("items", schema)
        if not steps or "additionalProperties" in schema:
            return True
        child = schema.get("properties", {}).get(steps[0])
        return bool(child) and has(child, steps[1:])

    fields = [
        (field["kind"], field["path"])
        for file in example("references/kustomization.yaml")["configurations"]
        for target in example(f"references/{file}")["nameReference"]
        for field in target["fieldSpecs"]
        if "kind" in field
    ]
    # Today's CRD no longer has the flat layout.
    flat = re.compile("(Store|local)/(tls|env|envFrom)/")
    unknown = [
        (kind, path)
        for kind, path in fields
        if not any(has(each, path.split("/")) for each in schemas[kind]) and not flat.search(path)
    ]
    assert fields
    assert unknown == []
