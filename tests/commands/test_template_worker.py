"""Overrides run in a process of their own, within limits."""

import os
import resource
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import jinja2
import pytest

from render.problems import Failure
from render.templating import FOLDER, Templates
from render.templating.engine import Engine
from render.templating.worker import Worker
from tests.samples import RAY, STORE, app
from tests.support import SEED, errors, render, run

pytestmark = pytest.mark.slow

NAME = "tls/secret.yaml.j2"
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and /proc")


def override(folder, text, name=NAME):
    (folder / "own" / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / "own" / name).write_text(text)
    return {"base": folder, "templates": "own"}


@pytest.fixture
def started(monkeypatch):
    """Each process that is started from here on."""
    found, popen = [], subprocess.Popen

    def start(*arguments, **keywords):
        found.append(popen(*arguments, **keywords))
        return found[-1]

    monkeypatch.setattr(subprocess, "Popen", start)
    return found


def test_endless_work_fails_once_for_a_whole_fleet(tmp_path, started):
    fleet = [RAY.replace("training", f"c{number}") for number in range(20)]
    said = errors(fleet, **override(tmp_path, "a: {{ ([[1]] * 1000000) | sum(start=[]) }}"))
    assert said.count("error") == 1 and f"template {NAME}: it does not end within 3 s" in said
    assert len(started) == 1 and started[0].returncode is not None


NESTED = (
    "{% macro deep(v, n) %}{% if n %}{{ deep({'k': v}, n - 1) }}{% else %}a: {{ v }}{% endif %}"
    "{% endmacro %}{{ deep([1] * 100000, 90) }}"
)


@linux
@pytest.mark.parametrize(
    ("template", "said"),
    [
        ("a: {{ name.ljust(1500000000) }}", "more than 256 MiB of memory"),
        ("a: {{ 'x' | center(4000000000) }}", "more than 256 MiB of memory"),
        ("a: {{ ['x' * 1000000] * 900 }}", "more than 256 MiB of memory"),
        ("a: &a {{ 'x' * 1000000 }}\nb: [*a, *a, *a, *a, *a, *a, *a, *a, *a]", "more than 8 MiB"),
        (NESTED, "more than 8 MiB"),
        ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}", "RecursionError"),
        ("{% include 'tls/secret.yaml.j2' %}", "RecursionError"),
    ],
)
def test_a_runaway_override(tmp_path, template, said):
    message = errors(RAY, **override(tmp_path, template))
    assert f"template {NAME}" in message and said in message


def test_runs_share_the_limit_on_output():
    text = "a: {{ 'x' * size }}"
    with closing(Worker({"t": text}, {})) as worker:
        for _ in range(400):  # 12 MB in all
            assert worker.documents("t", {"size": 30_000})
        for _ in range(2):
            assert worker.documents("t", {"size": 3_000_000})
        with pytest.raises(Failure, match="more than 8 MiB"):
            worker.documents("t", {"size": 3_000_000})


def test_the_command_fails_with_no_output(tmp_path):
    override(tmp_path, "a: {{ 'x' * 9000000 }}")
    done = run("build", app(tmp_path / "app", RAY, templates="../own"), code=1)
    assert "more than 8 MiB" in done.stderr and done.stdout == ""


@linux
def test_the_process_has_no_seed_and_can_open_nothing(monkeypatch):
    monkeypatch.setenv("TLS_RENDER_SEED", SEED)
    with closing(Worker({"t": "a: b"}, {})) as worker:
        assert worker.documents("t", {}) == [{"a": "b"}]
        pid = worker.process.pid
        assert b"TLS_RENDER" not in Path(f"/proc/{pid}/environ").read_bytes()
        assert sorted(each.name for each in Path(f"/proc/{pid}/fd").iterdir()) == ["0", "1", "2"]
        assert resource.prlimit(pid, resource.RLIMIT_NOFILE) == (0, 0)


def test_a_process_that_is_killed_is_an_error():
    with closing(Worker({"t": "a: b"}, {})) as worker:
        os.kill(worker.process.pid, 9)
        with pytest.raises(Failure, match="its process ended with status -9"):
            worker.documents("t", {})


def test_only_an_override_that_runs_starts_a_process(tmp_path, started):
    name = "ray/network-policies.yaml.j2"
    options = override(tmp_path, (FOLDER / name).read_text(), name)
    render(STORE, **options)
    assert started == []
    render(STORE, RAY, **options)
    assert [each.returncode is not None for each in started] == [True]


def test_our_own_templates_run_here_beside_an_override():
    with closing(Templates({NAME: "a: {{ b }}"}, {})) as templates:
        assert templates.fragment("tls/secret", b=(1, 2.5, "é")) == {"a": [1, 2.5, "é"]}
        templates.close()
        assert templates.fragment("webhooks/watch", namespaces=["a"])


def test_every_filter_works_without_opening_a_file():
    def outcome(runner, name):
        try:
            return runner.documents(name, {"text": "<b>a &amp; é</b> http://example.com"})
        except Failure as failed:
            return str(failed)

    filters = jinja2.Environment().filters
    templates = {name: f"a: {{{{ (text | {name}) is defined }}}}" for name in filters}
    templates["escapes"] = r"a: {{ '\N{DIGIT ONE}\u00e9' }}"
    here = Engine(jinja2.DictLoader(templates), str)
    with closing(Worker(templates, {})) as worker:
        for name in templates:
            assert outcome(worker, name) == outcome(here, name)
