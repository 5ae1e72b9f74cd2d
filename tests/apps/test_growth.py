"""Many `uses` and `overrides` cost work in step with their number. Calls are counted."""

import cProfile

import pytest

from render import apps, pipeline
from render.config.reading import Overrides
from render.sources.inputs import read_paths
from render.sources.keys import Keys
from tests.commands.repository import caller
from tests.ray.specs import ray
from tests.samples import app
from tests.support import SEED, TODAY, rendered

pytestmark = pytest.mark.slow


def calls(work, *arguments):
    with cProfile.Profile() as profile:
        work(*arguments)
    return sum(entry.callcount for entry in profile.getstats())


def using_each_other(top, count):
    names = [f"n{number:02}" for number in range(count)]
    return [
        app(top / name, caller("", name), uses=[f"../{each}" for each in names if each != name])
        for name in names
    ]


def render_each(folders, *, remembers):
    renderer = apps.Renderer(Overrides(), Keys(None, SEED), TODAY, remembers=remembers)
    for folder in folders:
        inputs = read_paths([folder], None, renderer)
        renderer.render(inputs.resources, inputs.config(), inputs.problems)


@pytest.mark.parametrize("rendered_apps", [1, 20])
def test_a_used_app_is_rendered_once_for_each_depth(tmp_path, monkeypatch, rendered_apps):
    renders, real = [], pipeline.render_used
    monkeypatch.setattr(pipeline, "render_used", lambda *given: renders.append(1) or real(*given))

    render_each(using_each_other(tmp_path, 20)[:rendered_apps], remembers=rendered_apps > 1)

    assert 20 < len(renders) <= 2 * 20


def test_each_entry_of_uses_costs_the_same(tmp_path):
    def for_each_entry(count):
        folders = using_each_other(tmp_path / str(count), count)
        return calls(lambda: render_each(folders, remembers=True)) / (count * (count - 1))

    for_each_entry(2)  # fills the caches
    assert for_each_entry(20) <= for_each_entry(10)


def in_namespace(namespace):
    cluster = ray(name="same")
    cluster["metadata"]["namespace"] = namespace
    return cluster


OVERRIDES = {
    "matching nothing": lambda name: (ray(name=name), f"other-{name}"),
    "one name in many namespaces": lambda name: (in_namespace(name), f"{name}/same"),
}


@pytest.mark.parametrize("shape", OVERRIDES)
def test_each_override_costs_the_same(shape):
    def render(count):
        pairs = [OVERRIDES[shape](f"n{number:03}") for number in range(count)]
        entries = [{"target": target, "ray": {"mtls": False}} for _, target in pairs]
        found = rendered([each for each, _ in pairs], overrides=entries).problems
        idle = [each for each in found if "does nothing" in each.message]
        assert len(idle) == (count if shape == "matching nothing" else 0)

    sizes = (10, 20, 30)
    for size in sizes:
        render(size)  # fills the caches
    few, more, most = (calls(render, size) for size in sizes)
    # One call for each pair of entries would make this 200.
    assert (most - more) - (more - few) < 100
