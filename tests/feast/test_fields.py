"""Our schema, held against the CRD."""

import pytest
import yaml

from render.workloads.feast.spec import schema


@pytest.fixture(scope="module")
def crd(shared):
    """The schema of `spec`, by API version."""
    text = (shared / "crds/feast.dev_featurestores.yaml").read_text()
    return {
        version["name"]: version["schema"]["openAPIV3Schema"]["properties"]["spec"]
        for version in yaml.load(text, yaml.CSafeLoader)["spec"]["versions"]
    }


def differences(theirs, ours, path="spec"):
    if set(theirs.get("enum", ours.choices)) != set(ours.choices):
        yield f"{path}: other values"
    if theirs.get("minimum") != ours.minimum:
        yield f"{path}: another minimum"
    if ours.each:
        yield from differences(
            theirs.get("items") or theirs["additionalProperties"], ours.each, path
        )
    elif ours.fields and not ours.is_open:
        known = theirs["properties"]
        # A reference with no name is of no use, though Kubernetes allows it.
        unmatched = (set(theirs.get("required", ())) ^ set(ours.required)) - {"name"}
        unmatched |= (known.keys() ^ ours.fields.keys()) - {"verifyClient"}
        yield from (f"{path}.{key}" for key in unmatched)
        for key in known.keys() & ours.fields.keys():
            yield from differences(known[key], ours.fields[key], f"{path}.{key}")


def test_the_schema_is_the_crds(crd):
    assert list(differences(crd["v1"], schema.V1)) == []
    assert list(differences(crd["v1alpha1"], schema.NESTED)) == []
    assert "spec.replicas" in differences(crd["v1"], schema.NESTED)
