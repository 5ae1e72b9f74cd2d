import json
import re
import shutil
from datetime import date, timedelta

import pytest

from tests.commands.test_check import INPUTS
from tests.samples import RAY, STORE, app, certificate, online_secret, ray_ca
from tests.support import OTHER_SEED, SEED, load, render, run
from tests.system.harness import certs
from tests.system.harness.tools import CHECKOUT

NOW = "--now=2026-12-01"


def preview(folder, *options, seed=None):
    return run("preview", folder, NOW, *options, seed=seed).stdout


@pytest.mark.parametrize("issuer", ["local", "openshift", "cert-manager"])
@pytest.mark.parametrize("mode", ["standalone", "operator"])
def test_it_fits_80_columns_and_shows_every_workload(tmp_path, issuer, mode):
    long = RAY.replace("training", "a-long-name-" * 3 + "x")
    spec = {"issuer": {"type": issuer}, "feast": {"mode": mode}}
    text = preview(app(tmp_path, *INPUTS, long, trust={"sources": [{"publicRoots": True}]}, **spec))
    assert max(map(len, text.splitlines())) <= 80 and "\x1b" not in text
    assert "online at feast-example-online:443, TLS" in text
    assert "dashboard and jobs at training-head-svc:8265, PLAINTEXT" in text
    assert re.search(r"Pod ml/a\n├─ trusts  feast-example-\w+\.ml", text)
    assert re.search(r"Configuration hook\n└─ trusts  hook.ml.svc:443", text)
    assert "FAILS" not in text


def test_what_it_says_is_what_the_build_holds(tmp_path):
    store, cluster = json.loads(preview(app(tmp_path), "-o", "json"))["workloads"]
    [online] = [each["certificate"] for each in store["serves"] if each["title"] == "online"]
    built = certificate(online_secret(render(STORE)))
    assert online["notAfter"] == str(built.not_valid_after_utc.date())
    assert online["names"] == [name.value for name in built.extensions[-1].value]
    for spec, pick, shown in (
        (STORE, online_secret, online),
        (RAY, ray_ca, cluster["serves"][0]["certificate"]),
    ):
        day = date.fromisoformat(shown["nextRenewal"])
        eve, then = (pick(render(spec, now=each)) for each in (day - timedelta(1), day))
        assert pick(render(spec)) == eve != then


def test_what_stays_plaintext_is_shown(tmp_path):
    plain = STORE.replace("server: {}", "server: {tls: {disable: true}}", 1)
    off = dict.fromkeys(("mtls", "networkPolicy", "tokenAuth"), False)
    text = preview(app(tmp_path, plain, RAY, ray=off))
    assert "registry at feast-example-registry:80, PLAINTEXT" in text
    assert "training-head-svc:10001, PLAINTEXT" in text and "anyone who reaches it" in text


@pytest.mark.parametrize("mode", ["standalone", "operator"])
def test_a_registrys_rest_port_is_shown(tmp_path, mode):
    rest = STORE.replace("server: {}", "server: {restAPI: true, tls: {disable: true}}", 1)
    text = preview(app(tmp_path, rest, feast={"mode": mode}))
    assert "at feast-example-registry-rest:80, PLAINTEXT" in text and "2 plaintext" in text


def test_the_operator_has_service_ca_sign_for_rest_if_it_runs_alone(tmp_path):
    rest = STORE.replace("server: {}", "server: {restAPI: true, grpc: false}", 1)
    text = preview(app(tmp_path, rest, feast={"mode": "operator"}, platform="openshift"))
    assert "names   feast-example-registry-rest.ml.svc" in text and "registry:443" not in text


def test_a_certificate_with_an_empty_name_is_drawn(tmp_path):
    objects = render(STORE, issuer={"type": "cert-manager"})
    objects.one("Certificate", "feast-example-online-tls")["spec"]["dnsNames"] = [""]
    assert "online at feast-example-online:443, TLS" in preview(app(tmp_path, objects))


@pytest.mark.parametrize("output", ["text", "json", "mermaid"])
def test_no_seed_shows_through(tmp_path, output):
    app(tmp_path, *INPUTS)
    assert len({preview(tmp_path, "-o", output, seed=s) for s in (None, SEED, OTHER_SEED)}) == 1


def test_yaml_hides_every_secret(tmp_path):
    key = certs.self_signed("a")[1]
    own = {"apiVersion": "v1", "metadata": {"name": "own"}}
    inputs = own | {"kind": "Secret", "stringData": {"p": "hunter2"}}
    folder = app(tmp_path, STORE, RAY, inputs, own | {"kind": "ConfigMap", "data": {"k": key}})
    shown, built = (
        load(preview(folder, "-o", "yaml", seed=SEED)),
        load(run("build", folder, NOW).stdout),
    )
    assert shown.one("Deployment") == built.one("Deployment") and len(shown) == len(built)
    values = [v for each in built.all("Secret") for v in each.get("data", {}).values()]
    assert not any(value in shown.text for value in [*values, "hunter2", key.splitlines()[1]])


def test_mermaid_joins_signers_servers_and_clients(tmp_path):
    graph = preview(app(tmp_path, *INPUTS), "-o", "mermaid")
    titles = dict(re.findall(r'^  (n\d+)[({[]+"(.*)"', graph, re.M))
    edges = re.findall(r'^  (n\d+) \S+\|"(.*)"\| (n\d+)$', graph, re.M)
    named = {(titles[start], label, titles[end]) for start, label, end in edges}
    store, ray = "FeatureStore ml/example", "RayCluster ml/training"
    assert ("tls-render default root 1", "signs offline, online, registry", store) in named
    signs = "signs gRPC and ray://, dashboard and jobs over HTTPS"
    assert {("Pod ml/b", "mutual TLS", ray), ("training CA", signs, ray)} <= named
    assert "subgraph" not in graph


def test_the_manual_shows_the_real_output(tmp_path):
    run("init", tmp_path, "--namespace", "ml")
    for name in ("featurestore.yaml", "raycluster.yaml"):
        shutil.copy(CHECKOUT / "overlays/base" / name, tmp_path)
    text = preview(tmp_path)
    page = (CHECKOUT / "docs/concepts.md").read_text(encoding="utf-8")
    [sample] = re.findall(r"```text\n(Deployment .*?)```", page, re.S)
    assert all(part in text for part in sample.split("…\n"))
