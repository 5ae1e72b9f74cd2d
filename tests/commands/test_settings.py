import json
import re

import jsonschema
import pytest

from tests.samples import RAY, STORE, app
from tests.support import OTHER_SEED, SEED, config, dump, errors, load, run
from tests.system.harness.tools import CHECKOUT


def namespaces(done):
    return {each["metadata"].get("namespace") for each in load(done.stdout)} - {None}


def test_the_resource_beats_the_flag_which_beats_the_config(tmp_path):
    folder = app(tmp_path, RAY, namespace="config")
    assert namespaces(run("build", folder)) == {"config"}
    assert namespaces(run("build", folder, "-n", "flag")) == {"flag"}
    app(tmp_path, RAY.replace("metadata:", "metadata:\n  namespace: own"))
    assert namespaces(run("build", folder, "-n", "flag")) == {"own"}


def test_no_namespace_is_never_guessed():
    assert "a guess would be signed" in run("build", "-", stdin=RAY, code=1).stderr


def test_the_issuer_flag_beats_the_config(tmp_path):
    folder = app(tmp_path, RAY, issuer={"type": "cert-manager"})
    assert not load(run("build", folder).stdout).all("Secret")
    assert load(run("build", folder, "--issuer", "local").stdout).all("Secret")


def test_a_config_in_the_input_counts_and_is_not_output():
    done = run("build", "-", stdin=dump(RAY, config(namespace="inline")))
    assert namespaces(done) == {"inline"} and "TLSRender" not in done.stdout


def test_two_configs_that_differ_are_refused():
    both = dump(RAY, config(namespace="a"), config(namespace="b"))
    assert "One build has one configuration" in run("build", "-", stdin=both, code=1).stderr


def test_where_the_seed_and_the_date_come_from(tmp_path):
    folder, ours, other = app(tmp_path / "app", STORE), tmp_path / "ours", tmp_path / "other"
    ours.write_text(f"\n {SEED}\r\n")
    other.write_text(OTHER_SEED)
    expected = run("build", folder, "--now", "2028-03-01").stdout
    env = {"TLS_RENDER_NOW": "2028-03-01", "TLS_RENDER_SEED_FILE": str(ours)}
    assert run("build", folder, seed=OTHER_SEED, env=env).stdout == expected
    assert run("build", folder, "--seed-file", other, env=env).stdout != expected
    assert run("build", folder, "--now", "2029-03-01", env=env).stdout != expected
    assert "is not a date" in run("build", folder, "--now", "01/03/2028", code=1).stderr


BAD = [
    ({"isuer": {}}, "spec.isuer: unknown field [invalid-field]\n  Did you mean issuer?"),
    ({"issuer": {"type": "certmanager"}}, "Did you mean cert-manager?"),
    ({"issuer": {"generation": 0}}, "must be 1 or more"),
    ({"ray": {"mtls": "no"}}, "must be true or false, not text"),
    ({"ray": {"https": "enabled"}}, "must be true or false or auto, not 'enabled'"),
    ({"ray": {"httpsCertificate": True}}, "must be auto or issuer or pod, not true or false"),
    ({"issuer": {"duration": 90}}, "must be from 1h to 43800h"),
    ({"trust": {"sources": [{"file": "a", "pem": "b"}]}}, "needs exactly one of"),
]


@pytest.mark.parametrize(("spec", "said"), BAD)
def test_a_bad_config_is_explained(spec, said):
    assert said in errors(RAY, **spec)


@pytest.mark.parametrize(
    ("typed", "said", "mended"),
    [
        ("feast: {version: 0.60}", "such as 0.66.0, not a number", "feast: {version: 0.60.0}"),
        ("feast: {version: '0.60'}", "with three parts", "feast: {version: '0.60.0'}"),
        ("issuer: {trustDomain: 2026}", "Put it in quotes.", "issuer: {trustDomain: '2026'}"),
        ("issuer: {generation: '2'}", "Remove the quotes.", "issuer: {generation: 2}"),
        ("ray: {https: 'false'}", "Remove the quotes.", "ray: {https: false}"),
        ("verify: 'True'", "Remove the quotes.", "verify: True"),
        ("ray.https: true", "Write ray: {https: …}", "ray: {https: true}"),
        ("feast: {callers: {online: web}}", "with a dash", "feast: {callers: {online: [web]}}"),
    ],
)
def test_a_setting_as_people_type_it_takes_one_error_to_mend(typed, said, mended):
    def build(line, code):
        text = dump(config(namespace="ml")) + f"  {line}\n"
        return run("build", "-", stdin=dump(STORE, text), code=code).stderr

    error = build(typed, code=1)
    assert said in error and ("quotes" in error) == ("quotes" in said)
    build(mended, code=0)


def test_the_schema_agrees_with_us():
    schema = json.loads(run("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    examples = list(CHECKOUT.glob("overlays/*/tls-render.yaml"))
    assert examples and all(validator.is_valid(load(file.read_text())[0]) for file in examples)
    assert not any(validator.is_valid(config(**spec)) for spec, _ in BAD)


def test_the_docs_list_every_key():
    def keys(schema, prefix=""):
        for key, field in schema.get("properties", {}).items():
            is_leaf = "properties" not in field or key == "issuerRef"
            yield from [prefix + key] if is_leaf else keys(field, f"{prefix}{key}.")

    spec = json.loads(run("schema").stdout)["properties"]["spec"]
    page = (CHECKOUT / "docs/configuration.md").read_text(encoding="utf-8")
    section = page.partition("## Keys")[2].partition("\n## ")[0]
    assert set(re.findall(r"^\| `([\w.]+)`", section, re.M)) == set(keys(spec))
