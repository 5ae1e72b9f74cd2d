"""Our schema, and the table in the docs, held against the CRD."""

import re

import pytest
import yaml

from render.workloads.feast import schema
from tests.system.harness.tools import CHECKOUT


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


def documented(table="Spec", prefix=""):
    """(path, status, whether it is in v1 alone) for each field, with links followed."""
    page = (CHECKOUT / "docs/feast-fields.md").read_text()
    section = page.partition(f"\n## {table}\n")[2].partition("\n## ")[0]
    for names, status, only in re.findall(r"^\| (`.*?) \| (.*?) \|(.*?)\|", section, re.MULTILINE):
        for name in re.findall("`(.*?)`", names):
            link = re.match(r"\[(\w+)\]", status)
            rows = (
                documented(link[1], f"{prefix}{name}.")
                if link
                else [(prefix + name, status, False)]
            )
            yield from ((path, state, is_v1 or "v1" in only) for path, state, is_v1 in rows)


def leaves(node, copied, prefix=""):
    for name, child in node["properties"].items():
        if "properties" in child and prefix + name not in copied:
            yield from leaves(child, copied, f"{prefix}{name}.")
        else:
            yield prefix + name


def test_the_docs_list_every_field(crd):
    rows = list(documented())
    assert {status for _, status, _ in rows} == {"Rendered", "Copied", "Limited"}
    copied = {path for path, status, _ in rows if status == "Copied"}
    assert sorted(path for path, _, _ in rows) == sorted(leaves(crd["v1"], copied))
    in_both = [path for path, _, is_v1 in rows if not is_v1]
    assert sorted(in_both) == sorted(leaves(crd["v1alpha1"], copied))
