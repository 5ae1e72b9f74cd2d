"""What we write means what we read: to us, to a YAML 1.1 parser, to kubectl and to kustomize."""

import json
import subprocess

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from render.manifests import reader, writer
from tests.support import run
from tests.system.harness.tools import need

WORDS = (
    "yes No on OFF y n ~ null 08 0644 0o644 0x1F 0b11 1e3 1_000 1.10 .5 -.inf .NaN = << 12:30:45 "
    "2024-01-01 2024-01-01T00:00:00Z - -- --- ... ? : a: :a #a *a &a !a |a >a %a @a `a 1Gi 5e 1E"
)
PIECES = [
    *WORDS.split(),
    " ",
    "\t",
    "\n",
    "\r",
    "\x00",
    "\x85",
    "\u2028",
    "\ufeff",
    '"',
    "'",
    "\\",
    "é😀",
]
texts = st.text() | st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
# kubectl prints a float between these bounds as a rounded integer, whoever wrote it.
floats = st.floats(allow_nan=False, allow_infinity=False).filter(
    lambda x: not 2**53 < abs(x) < 1e21
)
numbers = st.integers(-(2**63), 2**63 - 1) | floats
values = st.recursive(
    st.none() | st.booleans() | numbers | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=12,
)


def thing(spec):
    metadata = {"name": "thing", "namespace": "ml"}
    return {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": metadata, "spec": spec}


def as_kubectl_reads(text):
    command = [need("kubectl"), "label", "--local", "-f", "-", "x=y", "-o", "json"]
    done = subprocess.run(command, input=text.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@given(values)
@settings(max_examples=200)
def test_any_value_survives(value):
    text = writer.dump({"value": value})
    for dialect in (reader.KUBECTL, reader.KUSTOMIZE):
        assert reader.documents(text, "", dialect)[0].value == {"value": value}
    assert yaml.load(text, yaml.CSafeLoader) == {"value": value}


@given(st.lists(values, min_size=10, max_size=20))
@settings(max_examples=8)
def test_kubectl_agrees(sample):
    assert as_kubectl_reads(writer.dump(thing(sample)))["spec"] == sample


def test_kubectl_agrees_on_every_tricky_word():
    words = {word: word for word in [*PIECES, "k" * 2000]}
    assert as_kubectl_reads(writer.dump(thing(words)))["spec"] == words


def test_the_shared_scalars_mean_the_same_after_a_render(shared_cases):
    source = (shared_cases / "scalars.yaml").read_text(encoding="utf-8")
    assert as_kubectl_reads(run("build", "-", stdin=source).stdout) == as_kubectl_reads(source)


@pytest.mark.parametrize(
    "spec",
    [
        "[yes, No, y, ~, 08, 0644, 0o644, 0x1F, 0b11, 1e3, 1_000, 1.10, .5, +1, -0, 1.0, 0x, 1e]",
        "[12:30:45, 2024-01-01, 2024-01-01T00:00:00Z, =, 1.2.3, 9223372036854775808, ._1, _1]",
        '{image: ray:2, url: http://a:1/b, "json":1, "a:b": "c:d \\U000F0000", e: [f:, g:h]}',
        "{1: a, yes: b, 1.5: c}",
        '[!!str 1, !!int "2", !!float 3, !!binary aGk=, !custom text]',
        "{base: &b {a: 1, b: 2}, after: {<<: *b, b: 3}, before: {b: 3, <<: *b}}",
        "{a: &a {x: 1}, b: &b {x: 2, y: 2}, both: {<<: [*a, *b]}}",
        "\n  folded: >\n    one\n    two\n\n  kept: |+\n    text\n\n  cut: |-\n     x\n",
    ],
)
def test_input_means_to_us_what_it_means_to_kubectl(spec):
    source = f"apiVersion: example.com/v1\nkind: Thing\nmetadata: {{name: a}}\nspec: {spec}"
    ours = writer.dump(reader.documents(source, "")[0].value)
    assert as_kubectl_reads(ours) == as_kubectl_reads(source)
