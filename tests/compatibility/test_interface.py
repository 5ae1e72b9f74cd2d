"""A program written against the release finds its commands, options and JSON fields."""

import json
import re
import subprocess
import sys

import pytest
import yaml

from tests.compatibility.support import CONFIGS, assert_kept, load

# Run by the release: one start for all its commands.
EVERY_USAGE = """
import json, click
from render.hosts.cli import cli

def usages(command, path):
    yield path, command.get_help(click.Context(command, help_option_names=["-h", "--help"]))
    for name, child in getattr(command, "commands", {}).items():
        yield from usages(child, [*path, name])

print(json.dumps(list(usages(cli, []))))
"""


def options_in(usage):
    """Each spelling of each option, alone and with each of its choices."""
    found = set()
    section = usage.partition("\nOptions:\n")[2]
    for names, choices in re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)(?: \[(\S+)\])?", section, re.M):
        found |= {
            (name, choice) for name in names.split(", ") for choice in ["", *choices.split("|")]
        }
    return found


def fields_in(value, path=""):
    """The path and type of everything in a JSON value, with a list's items taken together."""
    match value:
        case None:
            return {path}
        case dict():
            inside = (fields_in(item, f"{path}.{key}") for key, item in value.items())
        case list():
            inside = (fields_in(item, f"{path}[]") for item in value)
        case _:
            inside = ()
    return {path, f"{path}: {type(value).__name__}"}.union(*inside)


def settings_in(schema, path=""):
    """The path of each key that a JSON Schema allows, and each of its listed values."""
    found = {path} | {f"{path}={value}" for value in schema.get("enum", [])}
    for key, child in schema.get("properties", {}).items():
        found |= settings_in(child, f"{path}.{key}")
    for child in [*schema.get("anyOf", []), *schema.get("oneOf", []), schema.get("items")]:
        found |= settings_in(child, path) if child else set()
    return found


def test_commands_and_options(release, current):
    usages = json.loads(subprocess.check_output([sys.executable, "-c", EVERY_USAGE], cwd=release))
    old = {tuple(command): options_in(usage) for command, usage in usages}

    assert ("argocd", "generate") in old
    assert {("--seed-file", ""), ("-o", "mermaid")} <= old["preview",]
    for command, options in old.items():
        assert options - options_in(current(*command, "--help").stdout) == set(), command


def test_keys_of_the_config(released, current):
    old, new = (settings_in(json.loads(run("schema").stdout)) for run in (released, current))

    assert {".spec.secrets=sealed", ".spec.trust.sources.pem"} <= old
    assert old - new == set()


@pytest.mark.parametrize("name", ["local", "cert-manager"])
def test_fields_of_preview(name, released, current, make_app):
    app = make_app(**CONFIGS[name])
    old, new = (json.loads(run("preview", app, "-o", "json").stdout) for run in (released, current))

    assert ".workloads[].serves[].port: int" in fields_in(old)
    assert fields_in(old) - fields_in(new) == set()
    assert {each["name"] for each in old["workloads"]} <= {
        each["name"] for each in new["workloads"]
    }


def test_fields_of_check(released, current, make_app):
    text = released("build", make_app(**CONFIGS["local"])).stdout
    command = ["check", "-", "--output", "json", "--expires-within", "400"]
    old, new = (json.loads(run(*command, stdin=text, code=1).stdout) for run in (released, current))

    assert ".problems[].line: int" in fields_in(old)
    assert fields_in(old) - fields_in(new) == set()


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("diff app app", 0),
        ("diff app --old-now 2026-01-01", 1),
        ("diff app missing", 2),
        ("build app --out out --check", 1),
        ("build --no-such-option", 2),
    ],
)
def test_exit_codes(command, code, current, make_app):
    make_app(**CONFIGS["local"])

    current(*command.split(), code=code)


def test_the_argo_cd_plugin(release, released, current, make_app, environment, tmp_path):
    app = make_app(namespace="replaced")
    plugin = yaml.safe_load((release / "plugin.yaml").read_text())["spec"]
    values = {"namespace": "ml", "platform": "openshift", "issuer": "local"}
    given = [each | {"string": values[each["name"]]} for each in plugin["parameters"]["static"]]
    (tmp_path / "team").write_text("a public seed for the project named team")
    environment |= {
        "ARGOCD_APP_PARAMETERS": json.dumps(given),
        "ARGOCD_APP_PROJECT_NAME": "team",
        "KUBE_API_VERSIONS": "v1,route.openshift.io/v1",
        "TLS_RENDER_SEED_DIR": str(tmp_path),
    }
    arguments = plugin["generate"]["command"][1:]

    assert_kept(*(load(run(*arguments, cwd=app).stdout) for run in (released, current)))
