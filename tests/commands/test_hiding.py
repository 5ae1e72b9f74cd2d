"""`preview -o yaml` and `diff` write into pull requests, so they hide what may be secret."""

import base64
import gzip
import json
import os
import re
from pathlib import Path

import pytest

from render.problems import mask
from render.reports.redact import HIDDEN, redacted
from tests.commands.repository import caller
from tests.golden.process import tls_render
from tests.reports import diff_text, previewed
from tests.samples import RAY, STORE, app
from tests.support import dump, load, rendered, run

OLD, NEW = "lazy-otter", "brisk-heron"  # nothing in their form gives them away


def b64(text):
    return base64.b64encode(text if isinstance(text, bytes) else text.encode()).decode()


def thing(kind="Thing", version="example.com/v1", annotations=None, **fields):
    metadata = {"name": "a", "namespace": "ml", "annotations": annotations or {"b": "1"}}
    return {"apiVersion": version, "kind": kind, "metadata": metadata} | fields


def secret(value, **more):
    return thing("Secret", "v1", stringData={"db": value}, **more)


def config_map(text):
    return thing("ConfigMap", "v1", data={"file": text})


def container(**fields):
    return thing("Pod", "v1", spec={"containers": [{"name": "a", "image": "a"} | fields]})


def variable(value, name="ONE"):
    return container(env=[{"name": name, "value": value}])


ADDRESSES = [
    "feast:{}@tcp(db:3306)/features",
    "jdbc:oracle:thin:scott/{}@db:1521:x",
    "scott/{}@//db:1521/x",
    "mongodb+srv://a$b:{}@db/features",
    "postgres://me@corp:{}@db:5432/x",
    "postgres://me:a/b#{}@db:5432/x",
    "redis://:{}@db:6379",
    "https://{}@git.example/repo",
    "https://git.example/repo?sig={}",
    "jdbc:sqlserver://db:1433;user=me;pwd={}",
    "db:6379,ssl=true,password={}",
]
# No sign gives these away, so messages can't know them. They quote no such value.
UNMARKED = ["https://hooks.example/services/{}", "db:5432:features:me:{}", "scott/{}"]

SHAPES = {
    "in a Template": lambda v: thing("Template", objects=[secret(v)]),
    "deep in a wrapper": lambda v: thing(spec={"manifests": [{"raw": secret(v)}]}),
    "nested, in base64": lambda v: thing(spec={"kind": "Secret", "data": {"name": b64(v)}}),
    "a Template's parameter": lambda v: thing(
        objects=[secret("${DB}")], parameters=[{"name": "DB", "value": v}]
    ),
    "a kind that makes Secrets": lambda v: thing("ClusterSecret", data={"db": v}),
    "an ExternalSecret's template": lambda v: thing(
        "ExternalSecret", spec={"target": {"template": {"data": {"db": v}}}}
    ),
    "kapp's copy": lambda v: secret(
        "x", annotations={"kapp.k14s.io/original": json.dumps({"data": {"db": v}})}
    ),
    "a copy on another object": lambda v: thing(annotations={"copy": json.dumps(secret(v))}),
    "a compressed copy": lambda v: thing(
        annotations={"copy": b64(gzip.compress(json.dumps(secret(v)).encode(), mtime=0))}
    ),
    "a value copied": lambda v: [secret(v), thing(annotations={"note": f"log in with {v}!"})],
    "a value copied in base64": lambda v: [secret(v), config_map(b64(f"log in with {v}"))],
    "a Secret as text": lambda v: config_map(dump(secret(v))),
    "a Secret as base64": lambda v: config_map(b64(dump(secret(v)))),
    "a Secret in Helm's text": lambda v: config_map(f"{{{{ if a }}}}\nkind: Secret\ndb: {v}"),
    "a patch": lambda v: thing(spec={"patch": f"- {{op: add, path: /data/db, value: {v}}}"}),
    "Helm's values": lambda v: thing(spec={"values": {"auth": {"postgresPassword": v}}}),
    "Helm's values as text": lambda v: thing(spec={"values": f"credentials:\n  admin: {v}\n"}),
    "a variable": lambda v: container(env=[{"name": "PGPASSWORD", "value": v}]),
    "a variable in text": lambda v: config_map(f"env:\n- name: HF_TOKEN\n  value: {v}\n"),
    "a default in a variable": lambda v: config_map(f"password: ${{DB:-{v}}}"),
    "a plural": lambda v: container(env=[{"name": "API_KEYS", "value": v}]),
    "like a switch": lambda v: container(env=[{"name": "DB_PASSWORD", "value": f"true-{v}"}]),
    "like a variable": lambda v: container(env=[{"name": "DB_PASSWORD", "value": f"$X!{v}"}]),
    "like a path": lambda v: container(env=[{"name": "DB_PASSWORD", "value": f"/ab/{v}"}]),
    "curl's flag": lambda v: container(args=[f"curl -u admin:{v} http://x"]),
    "mysql's flag": lambda v: container(args=[f"mysql -h db -p{v}"]),
    ".netrc": lambda v: config_map(f"machine x login y password {v}"),
    "a SecretTemplate": lambda v: thing("SecretTemplate", spec={"template": {"data": {"x": v}}}),
    "a flag": lambda v: container(args=[f"--api-key={v}"]),
    "a flag and its value": lambda v: container(args=["--password", v]),
    "a script": lambda v: container(command=["sh", "-c", f"login --token {v}"]),
    "a URL": lambda v: container(env=[{"name": "DB", "value": f"postgres://u:{v}@db/x"}]),
    "a query": lambda v: thing(spec={"host": f"example.com/?a=b&token={v}"}),
    "a connection string": lambda v: config_map(f"redis:6379,ssl=true,password={v}"),
    "properties": lambda v: config_map(f"[db]\nuser = a\ndb.password = {v}\n"),
    "a header": lambda v: thing(spec={"headers": [f"X-A: Bearer {v}"]}),
    "a Route's key": lambda v: thing(spec={"tls": {"key": v}}),
    "binary data": lambda v: thing("ConfigMap", "v1", binaryData={"a": b64(v)}),
    "an annotation's name": lambda v: thing(annotations={"example.com/api-token": v}),
    "an ordinary word": lambda v: variable(v),
    "an ordinary argument": lambda v: container(args=["sh", "-c", f"sshpass -p {v} true"]),
    "an ordinary flag": lambda v: container(args=[f"--with={v}", "--and", v]),
    "like a setting": lambda v: variable(f"{v}=1"),
    "like a key": lambda v: variable(f"{v}:\n"),
    "an unknown field": lambda v: thing(spec={"login": v}),
    "a comment": lambda v: config_map(f"# {v}\nreplicas: 1\n") | {"spec": {"a": v}},
    "a phrase where a name should be": lambda v: thing(spec={"name": f"it is {v}"}),
    "a key that is an address": lambda v: thing(spec={"auths": {f"u:{v}@db": {"a": 1}}}),
    "a random word": lambda v: container(env=[{"name": "A", "value": f"{v} q7GxT2mVb9LcR4nZ8kWd"}]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_neither_prints_it_and_diff_still_tells(shape):
    old, new = (rendered(SHAPES[shape](value)) for value in (OLD, NEW))
    preview, diff = previewed(old, "yaml"), diff_text(old, new)
    assert HIDDEN in preview and "changed" in diff.split("\n\n")[0]
    for value in (OLD, NEW):
        assert value not in preview + diff and b64(value) not in preview + diff
    assert len(load(preview)) == len(old.resources)


@pytest.mark.parametrize("address", ADDRESSES + UNMARKED)
def test_no_form_of_address_shows_its_password_under_any_name(address):
    def inputs(password):
        value = address.format(password)
        pod = container(env=[{"name": "DB_URL", "value": value}], args=[f"--host={value}", value])
        return rendered(pod, config_map(f"a: 1\nurl: {value}\n"), thing(spec={"host": value}))

    old, new = inputs(OLD), inputs(NEW)
    said = str(list(redacted(old.resources))) + diff_text(old, new)
    assert OLD not in said and NEW not in said and "spec.host changed" in said


def test_no_report_of_a_call_shows_the_login_in_its_address(tmp_path):
    def callers(password):
        # Each names a Service of the app, at a wrong port, so that the reports speak of it.
        host = "feast-example-online"
        texts = [re.sub(r"\bdb\b|git.example", host, each) for each in ADDRESSES]
        texts = [each.format(password) for each in texts] + [f"{host}:54321@tcp(db:3306)/x"]
        return [caller(text, f"web-{number}") for number, text in enumerate(texts)]

    old, new = app(tmp_path / "old", STORE), app(tmp_path / "new", STORE, *callers(OLD))
    commands = [("check", "--render", new, "-o", each) for each in ("text", "json", "sarif")]
    commands += [("diff", old, new, "-o", each) for each in ("text", "json", "markdown")]
    commands += [("preview", new, "-o", each) for each in ("text", "json", "yaml", "mermaid")]
    for command in commands:
        done = tls_render(list(map(str, command)), env=dict(os.environ), stdin=b"", cwd=tmp_path)
        said = done.stdout + done.stderr
        assert "web-" in said and OLD not in said and "54321" not in said, command


@pytest.mark.parametrize("address", ADDRESSES)
def test_nor_does_a_message_that_quotes_the_address(address):
    text = address.format(OLD)
    for quoted in (text, repr(text), Path("app", text)):  # a path has one slash for two
        said = mask(f"can't read {quoted} here")
        assert OLD not in said and "[hidden]" in said and said.endswith(" here")


@pytest.mark.parametrize(
    "text", ["ray:2.61@sha256:0a", "git@example.com:team/repo", "/ci/job@2/a.yaml", "-l a=b,key=c"]
)
def test_a_message_keeps_what_only_resembles_a_login(text):
    assert mask(text) == text


def test_a_long_number_is_shown_only_where_its_field_explains_it():
    old, new = (rendered(thing(spec={"code": n, "runAsUser": n})) for n in (100660000, 100770000))
    said = diff_text(old, new)
    assert next(redacted(old.resources))["spec"] == {"code": HIDDEN, "runAsUser": 100660000}
    assert "spec.code changed" in said and "spec.runAsUser: 100660000 → 100770000" in said


def test_a_preview_stays_useful():
    shown = {
        "LOG_LEVEL": "verbose",
        "MODEL_NAME": "org/model-7b",
        "WORKERS": "12",
        "STORE": "https://feast-online.ml.svc:443",
        "CACHE": "/data/cache",
        "PEER": "$(NODE_IP):8353",
    }
    partly = {"HOOK": ("https://hooks.example/x7/k2", f"https://hooks.example/{HIDDEN}")}

    def pod(side, flag):
        values = shown | {name: both[side] for name, both in partly.items()}
        env = [{"name": name, "value": value} for name, value in values.items()]
        return container(env=env, args=["python train.py --epochs 3", "--model", "tiny", flag])

    given = rendered(pod(0, f"--with={OLD}"), config_map(f"replicas: 2\nlogin: {OLD}\n"))
    settings, shown_pod = redacted(given.resources)
    assert shown_pod == pod(1, f"--with={HIDDEN}")
    assert load(settings["data"]["file"]) == [{"login": HIDDEN, "replicas": 2}]


def test_the_commands(tmp_path):
    def inputs(value):
        copy = {"kapp.k14s.io/original": json.dumps({"stringData": {"password": value}})}
        return thing("Template", objects=[secret(value)]), secret(value, annotations=copy)

    old, new = (app(tmp_path / name, *inputs(v)) for name, v in (("a", OLD), ("b", NEW)))
    said = run("preview", "-o", "yaml", old).stdout + run("diff", old, new, code=1).stdout
    assert OLD not in said and NEW not in said
    assert "objects[0].stringData.db changed" in said


def test_diff_hides_by_default_and_shows_what_is_plain():
    def spec(number, text):
        return thing(spec={"replicas": number, "image": text, "pin": number, "greeting": text})

    said = diff_text(rendered(spec(1, "a")), rendered(spec(2, "b")))
    assert "spec.replicas: 1 → 2" in said and 'spec.image: "a" → "b"' in said
    assert "spec.pin changed" in said and "spec.greeting changed" in said


def test_what_only_refers_to_a_secret_stays():
    reference = {"secretKeyRef": {"name": "db", "key": "password"}}
    plain = container(
        image=f"postgres@sha256:{'0a' * 32}",
        args=["--password=$(DB)", "--token-file", "/run/token", "--tls-key=/certs/tls.key"],
        env=[{"name": "PASSWORD", "valueFrom": reference}, {"name": "MAX_TOKENS", "value": "9"}],
    )
    assert list(redacted(rendered(secret("postgres"), plain).resources))[-1] == plain


@pytest.mark.parametrize("issuer", ["local", "openshift", "cert-manager"])
def test_of_what_we_add_only_secret_data_is_hidden(issuer):
    more = {"trust": {"sources": [{"publicRoots": True}]}, "ray": {"tokenAuth": True}}
    more |= {"feast": {"renewal": "reload"}}
    resources = rendered(
        STORE, RAY, platform="openshift", issuer={"type": issuer}, **more
    ).resources
    for resource, shown in zip(resources, redacted(resources), strict=True):
        hidden = {"data": dict.fromkeys(resource["data"].mapping, HIDDEN)}
        assert shown == resource.body | (hidden if resource.kind == "Secret" else {})
