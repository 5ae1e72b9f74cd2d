"""No modules, and no packages, import each other in a circle."""

import ast
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name

import pytest

from tests.hosts.support import write
from tests.system.harness.tools import CHECKOUT


def imports(top):
    """Yield each pair of an importing and an imported module, wherever the statement stands."""
    files = {}
    for file in top.rglob("*.py"):
        steps = file.relative_to(top.parent).with_suffix("").parts
        files[".".join(steps).removesuffix(".__init__")] = file, steps
    for file, steps in files.values():
        for node in ast.walk(ast.parse(file.read_bytes())):
            names = []
            if isinstance(node, ast.Import):
                names = [each.name for each in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), ".".join(steps[:-1]))
                inner = [f"{base}.{each.name}" for each in node.names]
                names = [name if name in files else base for name in inner]
            yield from ((steps, files[name][1]) for name in names if name in files)


def circle_in(pairs, packages=("top",)):
    """Return one circle, if any. In `packages`, a folder counts as one with all that is in it."""
    graph = defaultdict(set)
    for importer, imported in pairs:
        graph[".".join(importer)].add(".".join(imported))
        depth = next((n for n in range(len(importer) + 1) if importer[:n] != imported[:n]), None)
        if ".".join(importer).startswith(packages) and ".".join(imported).startswith(packages):
            graph[".".join(importer[:depth])].add(".".join(imported[:depth]))
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return sorted(set(error.args[1]))
    return []


@pytest.fixture(scope="module")
def ours():
    return list(imports(CHECKOUT / "render"))


def test_no_modules_import_each_other(ours):
    assert ours and circle_in(ours, packages=()) == []


def test_no_folders_import_each_other(ours):
    assert circle_in(ours, packages=("render",)) == []


def test_sources_does_not_import_the_pipeline(ours):
    pairs = {(a[1], b[1]) for a, b in ours}
    assert ("apps", "pipeline") in pairs and ("sources", "pipeline") not in pairs


@pytest.mark.parametrize(
    ("files", "circle"),
    [
        ({"a.py": "import top.b", "b.py": "from top import a"}, ["a", "b"]),
        ({"a.py": "from .b import f", "b.py": "def f():\n  from . import a"}, ["a", "b"]),
        ({"a.py": "import top.b", "b.py": "if TYPE_CHECKING:\n  from top.a import A"}, ["a", "b"]),
        ({"p/x.py": "import top.a", "a.py": "import top.p.y", "p/y.py": ""}, ["a", "p"]),
        (
            {"p/__init__.py": "from top.p.x import f", "p/x.py": "from top.p import g"},
            ["p.__init__", "p.x"],
        ),
        ({"a.py": "import top.b, top.p.x", "b.py": "import top.p.x", "p/x.py": ""}, []),
    ],
)
def test_each_kind_of_circle_is_found(tmp_path, files, circle):
    top = write(tmp_path / "top", {"__init__.py": ""} | files)
    assert circle_in(imports(top)) == [f"top.{name}" for name in circle]
