"""Hostile sizes and a hostile machine end in a message, under a 2 GB memory cap."""

import os
import subprocess
import sys
from collections import Counter

import pytest

from render.manifests import reader
from render.manifests.resource import Origin
from render.problems import Failure
from render.sources.files import MAX_BYTES
from tests.samples import RAY, STORE
from tests.support import SEED, errors, render

pytestmark = pytest.mark.slow

HEAD = "apiVersion: v1\nkind: Thing\nmetadata: {name: a}\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50))
CHAIN = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


def build(data, *arguments, stdout=subprocess.PIPE):
    command = [sys.executable, "-m", "render", "build", "-n", "ml", *(arguments or "-")]
    done = subprocess.run(
        ["sh", "-c", 'ulimit -v 2000000 && exec "$@"', "sh", *command],
        input=data if isinstance(data, bytes) else data.encode(),
        stdout=stdout,
        stderr=subprocess.PIPE,
        env=os.environ | {"TLS_RENDER_SEED": SEED},
        timeout=120,
    )
    assert done.returncode == 1 and not done.stdout, done.stderr
    return done.stderr.decode()


CASES = {
    "flow nesting": (HEAD + "a: " + "[" * 200_000, "nested more than 100 levels"),
    "block nesting": (HEAD + "a:\n" + "- " * 200_000, "nested more than 100 levels"),
    "json nesting": ('{"a":' * 200_000 + "1" + "}" * 200_000, "nested more than 100 levels"),
    "alias nesting": (HEAD + CHAIN, "nested more than 100 levels"),
    "alias bomb": (HEAD + BOMB, "aliases expand to more than 16 MiB"),
    "long alias": (f"{HEAD}a: &a {'x' * 10**6}\nb: [{'*a,' * 5000}]", "aliases expand"),
    "self reference": (HEAD + "a: &a [*a]", "stdin:4: this alias refers to itself"),
    "binary": (b"\x7fELF\x02\x01\x01\0\0\0", "this is a binary file"),
    "latin-1": (HEAD.encode() + b"a: caf\xe9", "stdin:4: this is not UTF-8"),
    "comment in json": ('{\n"a": 1,\n// why\n"b": 2\n}', "stdin:3: JSON has no comments"),
    "line break in a name": (RAY.replace("training", '"a\\nerror: b"'), "Cluster a\\nerror: b: "),
    "control": (HEAD + "a: \x1b[0m", "stdin:4: this holds a control character"),
}


@pytest.mark.parametrize("case", CASES)
def test_refused(case):
    data, said = CASES[case]
    assert said in build(data)


@pytest.fixture
def events(monkeypatch):
    """Counts what the YAML parser is asked for, which is the cost of reading."""
    count = Counter()

    class Counting(reader.CParser):
        def get_event(self):
            count["events"] += 1
            return super().get_event()

    monkeypatch.setattr(reader, "CParser", Counting)
    return count


@pytest.mark.parametrize(
    ("item", "each"), [("1", 1), ('"a,:["', 1), ("[]", 2), ("[[1]]", 5), ('{"a": {}}', 5)]
)
@pytest.mark.parametrize("form", ['{"a": [%s]}', "a: [%s]"])
def test_the_limit_on_values_is_exact(monkeypatch, events, form, item, each):
    monkeypatch.setattr(reader, "MAX_VALUES", 1005)
    fits = 1000 // each
    assert reader.documents(form % ",".join([item] * fits), "a")
    for count in (fits + 1, 100 * fits):
        events.clear()
        with pytest.raises(Failure, match=r"more than 1,005 values \[limit"):
            reader.documents(form % ",".join([item] * count), "a")
        assert events["events"] < 1010


def test_too_many_values_are_refused_before_any_is_built(monkeypatch):
    monkeypatch.setattr(reader, "MAX_VALUES", 100)
    built = []
    dialect = reader.KUBECTL._replace(resolve=built.append)
    with pytest.raises(Failure, match="a:104: one document holds more than 100 values"):
        reader.documents(HEAD + "---\n" + "- word\n" * 200, "a", dialect)
    assert not built


@pytest.mark.parametrize("document", ["---\n", "--- a\n", "---\x85", HEAD + "---\n", "{}"])
def test_too_many_documents_are_refused_unparsed(monkeypatch, events, document):
    monkeypatch.setattr(reader, "MAX_DOCUMENTS", 100)
    reader.documents(document * 100, "a")
    events.clear()
    with pytest.raises(Failure, match="more than 100 documents"):
        reader.documents(document * 102, "a")
    assert not events


@pytest.mark.parametrize(
    "text", [HEAD + "--- a\n" * 5000, f"{{kind: List, items: [{'1,' * 5000}]}}"], ids=len
)
def test_reading_stops_after_a_hundred_faults(monkeypatch, text):
    lookups = []
    monkeypatch.setattr(Origin, "line", lambda _, path: lookups.append(path) or 0)
    assert "not a Kubernetes object" in errors(text)
    assert len(lookups) in (101, 102)  # one more if a real object gets a warning


def test_an_endless_file():
    assert f"larger than the limit of {MAX_BYTES >> 20} MiB" in build("", "/dev/zero")


def test_a_full_disk():
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        assert "the output is incomplete: No space left" in build(STORE, stdout=full)


def test_a_closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        assert build(STORE, stdout=pipe).endswith("its reader closed the pipe [io]\n")


def test_real_sizes_are_well_inside_the_limits():
    schema = {f"field{n}": {"type": "string", "description": "word " * 30} for n in range(20_000)}
    thing = {"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": schema}
    objects = render(thing, RAY)
    assert len(objects.text) > 3 * 2**20 and objects.one("Thing") == thing
