"""`preview --recursive`, and its table."""

import json
import re

from tests.commands.repository import caller
from tests.samples import ONLINE, RAY, STORE, app, certificate
from tests.support import load, run

NOW = "--now=2026-12-01"


def preview(top, output, code=0):
    return run("preview", "--recursive", "-o", output, NOW, cwd=top, seed=None, code=code)


def test_the_table_has_each_certificate_with_its_real_dates_and_the_soonest_first(tmp_path):
    app(tmp_path / "a", issuer={"type": "cert-manager"})
    app(tmp_path / "b", namespace="b")
    app(tmp_path / "c", STORE, namespace="c", issuer={"issuedAt": "2026-01-05"})
    head, *rows = (re.split("  +", line) for line in preview(tmp_path, "table").stdout.splitlines())
    assert head == ["APP", "CERTIFICATE", "ISSUER", "RENEWAL", "END"]
    assert "".join(row[0] for row in rows) == "bbbcccbaaaaa"  # b has leaves, and a CA
    assert {row[3] for row in rows if row[0] != "b"} == {"by commit", "by cert-manager"}

    def secrets(day):
        built = load(run("build", tmp_path / "b", f"--now={day}").stdout).all("Secret")
        return {f"b/{each['metadata']['name']}": each for each in built if "ca.crt" in each["data"]}

    own, now = [row for row in rows if row[0] == "b"], secrets("2026-12-01")
    assert {row[1] for row in own} == now.keys()
    for _, name, _, renewal, end in own:
        key = "ca.crt" if "ca.key" in now[name]["data"] else "tls.crt"
        assert str(certificate(now[name], key).not_valid_after_utc.date()) == end
        assert secrets(renewal)[name] != now[name]
    alone = run("preview", "b", "-o", "table", NOW, cwd=tmp_path, seed=None).stdout
    assert [re.split("  +", line) for line in alone.splitlines()[1:]] == own


def test_a_certificate_is_listed_with_its_own_app_and_not_with_its_callers(tmp_path):
    app(tmp_path / "store", STORE)
    app(tmp_path / "team", caller("", feast_client="ml/example"), namespace="a", uses=["../store"])
    _, *rows = preview(tmp_path, "table").stdout.splitlines()
    assert {row.split()[0] for row in rows} == {"store"}


def test_the_graph_has_calls_across_apps_but_not_across_trust_domains(tmp_path):
    app(tmp_path / "store", STORE)
    app(tmp_path / "good", caller("", feast_client="example"))
    app(tmp_path / 'b"ad', caller(f"http://{ONLINE}"), namespace="bad")
    app(tmp_path / "far", caller(f"http://{ONLINE}"), issuer={"trustDomain": "prod"})
    graph = preview(tmp_path, "mermaid").stdout
    titles = dict(re.findall(r'(\w\d+)\["([^"]*)"\]$', graph, re.M))
    edges = re.findall(r'(n\d+) [-.]+>\|"(.*)"\| (n\d+)', graph)
    assert {(titles[a], label, titles[b]) for a, label, b in edges if a in titles} == {
        ("Deployment ml/web", "TLS", "FeatureStore ml/example"),
        ("Deployment bad/web", "FAILS: wrong-port", "FeatureStore ml/example"),
    }
    assert {"b#34;ad", "trust domain prod"} <= set(titles.values())


def test_the_graph_of_many_apps_has_all_that_each_has_alone(tmp_path):
    def edges(graph):
        titles = dict(re.findall(r'(n\d+)[({[]+"(.*)"', graph))
        found = re.findall(r'(n\d+) \S+\|"(.*)"\| (n\d+)', graph)
        return [(titles[start], label, titles[end]) for start, label, end in found]

    alone = []
    for name in "ab":
        app(tmp_path / name, STORE, RAY, caller("", feast_client="example"), namespace=name)
        alone += edges(run("preview", tmp_path / name, "-o", "mermaid", NOW, seed=None).stdout)
    graph = preview(tmp_path, "mermaid").stdout
    assert edges(graph) == alone != []
    assert (graph.count('"tls-render default root 1"'), graph.count('"training CA"')) == (1, 2)


def test_each_format_shows_the_apps_that_render_and_names_the_one_that_does_not(tmp_path):
    app(tmp_path / "a", RAY)
    app(tmp_path / "b", RAY, namespace=None)
    app(tmp_path / "c", STORE)

    def alone(output):
        return [run("preview", tmp_path / n, "-o", output, NOW, seed=None).stdout for n in "ac"]

    done = preview(tmp_path, "json", code=1)
    assert "error: b/input.yaml" in done.stderr
    assert json.loads(done.stdout)["apps"] == [
        {"app": name} | json.loads(text) for name, text in zip("ac", alone("json"), strict=True)
    ]
    assert preview(tmp_path, "text", 1).stdout == "==> a\n\n{}\n==> c\n\n{}".format(*alone("text"))
    assert load(preview(tmp_path, "yaml", 1).stdout) == load("---\n".join(alone("yaml")))
