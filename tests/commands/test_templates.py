"""spec.templates."""

import re

import pytest
from jinja2 import Environment, meta

from render.problems import Failure
from render.templating import FOLDER, template_names
from tests.samples import RAY, STORE, online_secret
from tests.support import SEED, errors, render, rendered
from tests.system.harness.tools import CHECKOUT

SECRET = (FOLDER / "tls/secret.yaml.j2").read_text()


def test_an_override_replaces_ours_by_name(override):
    override("immutable: true\n", "tls/_more.j2")
    objects = render(STORE, **override(SECRET + "{% include 'tls/_more.j2' %}"))
    assert online_secret(objects) == online_secret(render(STORE)) | {"immutable": True}


def test_copies_of_all_our_templates_change_nothing(override):
    for name in template_names():
        options = override((FOLDER / name).read_text(), name)
    spec = {"platform": "openshift", "trust": {"sources": [{"publicRoots": True}]}}
    assert render(STORE, RAY, **options, **spec).text == render(STORE, RAY, **spec).text


def test_no_template_sees_a_key_or_the_seed(monkeypatch):
    from render.templating import Templates

    seen, documents = [], Templates.documents

    def watch(self, name, context):
        seen.append(repr(context))
        return documents(self, name, context)

    monkeypatch.setattr(Templates, "documents", watch)
    objects = render(STORE, RAY, platform="openshift", issuer={"type": "local"})
    files = [item for each in objects.all("Secret") for item in each["data"].items()]
    contexts = "".join(seen)
    assert {name for name, value in files if value in contexts} == {"ca.crt", "tls.crt"}
    assert SEED not in contexts and "PRIVATE KEY" not in contexts


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a: {{ nmae }}", "'nmae' is undefined"),
        ("a: {{ name.__class__.__mro__ }}", "unsafe"),
        ("{% include '../../etc/passwd' %}", "../../etc/passwd"),
        ("a: {{ script('../pyproject.toml') }}", "there is no script"),
        ("\n{% if %}", "tls/secret.yaml.j2:2"),
        ("a: {{ (name[:0] ~ 'nan') | float }}", "a number that Kubernetes can't hold"),
        ("a: [", "not valid YAML"),
        (SECRET.replace("{{ namespace }}", "3"), "must give objects with apiVersion"),
        ("a: b", "must give objects with apiVersion"),
        ("", "must give the Secret"),
    ],
)
def test_a_broken_override_is_explained(override, text, said):
    with pytest.raises(Failure) as failed:
        rendered(STORE, **override(text))
    assert said in "\n".join(str(each.with_quote_shown()) for each in failed.value.problems)


def test_a_misnamed_override_is_not_ignored(override):
    said = errors(STORE, **override(SECRET, "tls/secrets.yaml.j2"))
    assert "replaces no template" in said and "Did you mean tls/secret.yaml.j2?" in said
    assert "Start your own files' names with _" in errors(STORE, **override("", "notes.txt"))


@pytest.mark.parametrize("name", template_names())
def test_a_template_opens_with_its_context(name):
    text = (CHECKOUT / "templates" / name).read_text(encoding="utf-8")
    listed = re.findall(r"\w+", text.partition("#}")[0].partition("Context:")[2])
    environment = Environment()
    environment.filters["literal"] = str
    read = meta.find_undeclared_variables(environment.parse(text))
    read -= set(re.findall(r"\bset (\w+)", text))  # Jinja counts those that are set in an `if`
    assert listed and read <= {*listed, "openshift", "images", "namespace", "script"}
