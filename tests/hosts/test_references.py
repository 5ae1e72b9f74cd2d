"""overlays/references is made from each workload's table. After a change, run with --update."""

import pytest

from render.sources.kustomize.renames import name_references
from render.workloads.feast.workload import Feast
from render.workloads.ray.workload import Ray
from tests.hosts.support import OVERLAYS

FILES = {
    "feast.yaml": ("a FeatureStore, flat or nested, names", Feast()),
    "ray.yaml": ("KubeRay's kinds name", Ray()),
}


def pairs(mapping):
    return [f"{key}: {value}" for key, value in mapping.items()]


def shipped(subject, workload):
    lines = [f"# Where {subject} other objects.", "nameReference:"]
    for target in name_references([workload]):
        specs = [f"      - {{{', '.join(pairs(spec))}}}" for spec in target.pop("fieldSpecs")]
        lines += ["  - " + "\n    ".join(pairs(target)), "    fieldSpecs:", *specs]
    return "\n".join([*lines, ""])


@pytest.mark.parametrize("name", FILES)
def test_the_shipped_file_is_what_the_table_gives(name, request):
    file, wanted = OVERLAYS / "references" / name, shipped(*FILES[name])
    if request.config.getoption("--update"):
        file.write_text(wanted, encoding="utf-8")
    assert file.read_text(encoding="utf-8") == wanted
