"""Runs the real command, and reads its output with a parser that is not ours."""

import base64
import copy
import os
import re
import threading
from datetime import date
from pathlib import Path

import yaml

from render import pipeline
from render.analysis import analyse_alone
from render.analysis.app import App
from render.config.reading import Overrides, read_settings
from render.manifests import writer
from render.manifests.parse import parse
from render.problems import Failure, Problems
from render.sources.files import ConfigFiles, Disk
from render.sources.keys import Keys
from tests.golden.process import in_a_new_process, tls_render
from tests.system.harness.tools import CHECKOUT

SEED = "a public seed for tests, and for nothing else"
OTHER_SEED = "another public seed, for the twin that must fail"
TODAY = date(2026, 12, 1)  # tests that shake hands pass the real date instead
READ_AFTER_START = re.compile(r"(TLS_RENDER|ARGOCD|KUBE)_\w+|HOME|PATH|TMPDIR")


def run(*arguments, stdin="", seed=SEED, env=None, cwd=None, code=0):
    """`tls-render ARGUMENTS` as a process, which must exit with `code`. `env` adds variables."""
    return checked(
        arguments,
        code,
        stdin=stdin.encode() if isinstance(stdin, str) else stdin,
        env=os.environ | ({"TLS_RENDER_SEED": seed} if seed else {}) | (env or {}),
        cwd=cwd or Path.cwd(),
    )


def checked(arguments, code, env, **options):
    """The same, with `env` as the whole environment."""
    env = {name: str(value) for name, value in env.items()}
    changed = (name for name in env if env[name] != os.environ.get(name))
    # A fork is much quicker, but is past Python's start, and is unsafe beside other threads.
    can_fork = threading.active_count() == 1 and all(map(READ_AFTER_START.fullmatch, changed))
    start = tls_render if can_fork else in_a_new_process
    done = start(list(map(str, arguments)), env=env, **options)
    assert done.code == code, done.stderr + done.stdout[:2000]
    assert "Traceback" not in done.stderr and "This is a bug" not in done.stderr, done.stderr
    return done


class Objects(list):
    """Rendered objects, with the `text` that they were read from and the `warnings` given."""

    text = warnings = ""

    def all(self, kind):
        return [each for each in self if each["kind"] == kind]

    def one(self, kind, name=None, namespace=None):
        [found] = [
            each
            for each in self.all(kind)
            if name in (None, each["metadata"].get("name"))
            and namespace in (None, each["metadata"].get("namespace"))
        ]
        return found

    def names(self, kind):
        return [each["metadata"]["name"] for each in self.all(kind)]


def load(text, warnings=""):
    objects = Objects(filter(None, yaml.load_all(text, yaml.CSafeLoader)))
    objects.text, objects.warnings = text, warnings
    return objects


def unrecorded(objects):
    """Copies without the record of the settings, which notes even those that changed nothing."""
    copies = copy.deepcopy(list(objects))
    for each in copies:
        each["metadata"].get("annotations", {}).pop("tls-render.dev/settings", None)
    return copies


def dump(*inputs):
    """YAML of any mix of paths, text, objects and lists of objects."""
    return "\n---\n".join(map(_as_text, inputs))


def _as_text(value):
    if isinstance(value, os.PathLike):
        return value.read_text(encoding="utf-8")
    if isinstance(value, list):
        return dump(*value)
    return value if isinstance(value, str) else writer.dump(value)


def config(**spec):
    metadata = {"name": "test"}
    return {
        "apiVersion": "tls-render.dev/v1alpha1",
        "kind": "TLSRender",
        "metadata": metadata,
        "spec": spec,
    }


class Result(pipeline.Rendered):
    """A render, with the findings of its analysis among its problems. No fault stops it."""

    def connections(self):
        return analyse_alone(App.of(self, TODAY)).group.connections


def rendered(*inputs, seed=SEED, now=TODAY, apis=(), ca_file=None, base=CHECKOUT, **spec):
    """The pipeline, in this process. Keywords are the config's spec; paths start at `base`."""
    problems = Problems()
    resources = parse(dump(*inputs).encode(), "input.yaml", problems)
    [given] = parse(dump(config(**{"namespace": "ml"} | spec)).encode(), "config.yaml", problems)
    settings = read_settings(given, Overrides(apis=frozenset(apis)), ConfigFiles(Disk(), base))
    result = Result(*pipeline.render(resources, settings, Keys(None, seed, ca_file), now, problems))
    findings = analyse_alone(App.of(result, now)).render_findings
    return result._replace(problems=(*result.problems, *findings))


def render(*inputs, **options):
    """The same, as the objects that a user would get."""
    result = rendered(*inputs, **options)
    text = "".join(writer.dump_all(resource.body for resource in result.resources))
    # Any small store gets these two. tests/feast/test_renewal.py is about them.
    shown = (each for each in result.problems if not each.code.name.startswith("renewal-"))
    return load(text, "\n".join(map(str, shown)))


def errors(*inputs, **options):
    """What a render that must fail says."""
    try:
        render(*inputs, **options)
    except Failure as failed:
        return "\n".join(str(each) for each in failed.problems if each.severity == "error")
    raise AssertionError("the render succeeded")


def placed(resource):
    """What a render makes of a namespaced object that it does not edit."""
    return resource | {"metadata": {"namespace": "ml"} | resource["metadata"]}


def secret_file(secret, key):
    return base64.b64decode(secret["data"][key])
