"""overlays/references is made from each workload's table. After a change, run with --update."""

import pytest

from render.workloads.feast import references as feast
from render.workloads.ray import references as ray
from tests.hosts.support import OVERLAYS

CORE = ("ConfigMap", "Secret", "PersistentVolumeClaim", "ServiceAccount")
FILES = {
    "feast.yaml": ("a FeatureStore, flat or nested, names", "feast.dev", feast.REFERENCES),
    "ray.yaml": ("KubeRay's kinds name", "ray.io", ray.REFERENCES),
}


def name_references(subject, group, table):
    specs = {}
    for holder in sorted(table, key=lambda kind: (not kind, kind)):
        for path, kinds in sorted(table[holder].items()):
            spec = f"kind: {holder}, path: {path}" if holder else f"path: {path}"
            for kind in kinds:
                specs.setdefault(kind, []).append(f"      - {{{spec}}}")
    lines = [f"# Where {subject} other objects.", "nameReference:"]
    for kind in [*filter(specs.get, CORE), *sorted(specs.keys() - {*CORE})]:
        scope = "version: v1" if kind in CORE else f"group: {group}"
        lines += [f"  - kind: {kind}", f"    {scope}", "    fieldSpecs:", *specs[kind]]
    return "\n".join([*lines, ""])


@pytest.mark.parametrize("name", FILES)
def test_the_shipped_file_is_what_the_table_gives(name, request):
    file, wanted = OVERLAYS / "references" / name, name_references(*FILES[name])
    if request.config.getoption("--update"):
        file.write_text(wanted, encoding="utf-8")
    assert file.read_text(encoding="utf-8") == wanted
