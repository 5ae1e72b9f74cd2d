"""The promises that must hold for any input."""

import base64
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from render.manifests.parse import parse
from render.problems import Failure, Problems, mask
from tests.commands.test_check import INPUTS
from tests.manifests.test_round_trip import PIECES
from tests.mutation import REMOVED, mutated
from tests.reports import check, compare, previewed
from tests.samples import RAY, STORE, parsed
from tests.support import SEED, TODAY, dump, load, render, rendered
from tests.system.harness import certs
from tests.system.harness.tools import SHARED

pytestmark = pytest.mark.slow

HOSTILE = [
    *PIECES,
    "{{ 7*7 }}",
    "{% raw %}",
    "\n---\n",
    "\nkind: X\n",
    "`id`",
    "'; id #",
    "\ue0000\ue001",
]
texts = st.lists(st.sampled_from(HOSTILE) | st.text(max_size=3), min_size=1, max_size=5).map(
    "".join
)
WRONG = [None, "", "x", "a" * 300, 0, -1, 2**40, 1.5, True, [], {}, [None], [{}], ["x"], {"x": 1}]
junk = st.sampled_from([*WRONG, REMOVED, REMOVED])
issuers = st.sampled_from(["local", "openshift", "cert-manager"])

SPEC = {
    "ingressDomain": "apps.example.com",
    "trust": {"sources": [{"pem": certs.self_signed("Corp")[0]}, {"publicRoots": False}]},
    "proxy": {"https": "http://proxy:3128"},
    "adopt": True,
}
KEY = certs.self_signed("a")[1]


def with_text(text):
    """A store and a cluster with `text` in each field that may hold anything."""
    store, ray, env = parsed(STORE), parsed(RAY), [{"name": "FREE", "value": text}]
    store["spec"]["services"]["onlineStore"]["server"] |= {"env": env, "image": text}
    git = {"url": text, "ref": text, "configs": {"http.extraHeader": text}, "env": env}
    store["spec"]["feastProjectDir"] = {"git": git}
    store["spec"]["cronJob"] = {"annotations": {"note": text}}
    head = ray["spec"]["headGroupSpec"]
    head["rayStartParams"]["resources"] = text
    head["template"]["spec"]["containers"][0] |= {"env": env, "image": text, "args": [text]}
    for each in (store, ray):
        each["metadata"]["annotations"] = {"note": text}
    return render(store, ray, platform="openshift", issuer={"type": "local"}, **SPEC)


def shape(value, key=""):
    """Everything but the strings, unless they are scripts."""
    if type(value) is dict:
        return {name: shape(item, name) for name, item in value.items()}
    if type(value) is list:
        return [shape(item, key) for item in value]
    return value if type(value) is not str or key == "command" else ""


@cache
def plain_shape():
    return shape(list(with_text("plain")))


@given(texts)
def test_text_stays_text(text):
    objects = with_text(f"a{text}z")
    assert shape(list(objects)) == plain_shape()
    head = objects.one("RayCluster")["spec"]["headGroupSpec"]["template"]["spec"]
    assert head["initContainers"][0]["image"] == f"a{text}z"


@cache
def sample(file):
    """The objects of an upstream sample, or our own for None."""
    return list(load(dump(file or list(INPUTS))))


files = st.sampled_from([*[None] * 20, *sorted(SHARED.glob("corpus/[fr]*/*.yaml"))])
modes = st.sampled_from(["standalone", "operator"])


@given(st.data(), files, junk, issuers, modes)
@settings(max_examples=300)
def test_a_mutated_spec_gives_output_or_a_clean_error(data, file, value, issuer, mode):
    objects = mutated(data, sample(file), value)
    try:
        result = rendered(objects, issuer={"type": issuer}, feast={"mode": mode}, **SPEC)
    except Failure as failed:
        assert "template " not in {each.at.file[:9] for each in failed.problems}, failed
    else:
        assert previewed(result, "text")


@given(st.data(), junk, issuers)
@settings(max_examples=60)
def test_check_and_diff_read_any_mutated_output(data, value, issuer):
    before = rendered(*INPUTS, issuer={"type": issuer}, **SPEC)
    text = dump(mutated(data, [each.body for each in before.resources], value))
    after = before._replace(resources=parse(text.encode(), "", Problems()))
    assert all(each.message for each in check(after.resources, TODAY, 30, None))
    is_same = [each.body for each in before.resources] == [each.body for each in after.resources]
    assert bool(compare(before, after)) != is_same


@given(st.permutations(load(dump(*INPUTS))), issuers)
@settings(max_examples=20)
def test_input_order_changes_nothing(shuffled, issuer):
    spec = SPEC | {"issuer": {"type": issuer}}
    assert render(shuffled, **spec).text == render(*INPUTS, **spec).text


@given(st.data(), st.sampled_from([KEY, base64.b64encode(KEY.encode()).decode()]), st.booleans())
@settings(max_examples=80)
def test_no_key_reaches_a_message(data, key, is_in_config):
    objects = sample(None)
    spec = SPEC | {"issuer": {"type": "local", "seedFingerprint": "", "issuedAt": "2026-12-01"}}
    if is_in_config:
        spec = mutated(data, spec, key)
    else:
        objects = mutated(data, objects, key)
    try:
        said = render(objects, **spec).warnings
    except Failure as failed:
        said = str(failed)
    assert not any(part in said for part in (SEED, KEY.splitlines()[1][10:40], key[60:90]))


@pytest.mark.parametrize("login", ["u:pass", ":pass", "u:p@ss", "u:p/ss", "ghp_token"])
def test_no_login_in_a_url_reaches_a_message(login):
    assert mask(f"at https://{login}@host/repo, a@b") == "at https://[hidden]@host/repo, a@b"
