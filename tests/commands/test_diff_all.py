"""`diff --recursive`, and its JSON and Markdown."""

import json
import os
import re
import shutil

import pytest
from markdown_it import MarkdownIt

from render.apps import Renderer, find_apps
from render.commands.rendering import render_paths
from render.config.reading import Overrides
from render.identity import ResourceId
from render.reports.diff import markdown as comments
from render.reports.diff.result import (
    AppDiff,
    CallChange,
    Changes,
    Diff,
    Harm,
    ObjectChange,
    Restart,
)
from render.sources.digests import Digests
from render.sources.files import Disk
from render.sources.keys import Keys
from tests.commands.repository import base, caller, files, overlay
from tests.connections.support import policy
from tests.feast.specs import RESTART
from tests.hosts.charts import chart
from tests.samples import ONLINE, RAY, STORE, app, git
from tests.support import SEED, TODAY, config, dump, run
from tests.system.harness.tools import CHECKOUT, need

pytestmark = pytest.mark.slow

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])
CA = (CHECKOUT / "tests/compatibility/controller.pem").read_text()


def trusting(path):
    return {"trust": {"sources": [{"publicRoots": False}, path]}}


@pytest.fixture(scope="module")
def tangle(tmp_path_factory):
    """Apps that read outside their folders in every way that there is."""
    need("helm")
    top = tmp_path_factory.mktemp("tangle")
    base(top)
    overlay(top / "overlay", feast={"networkPolicy": False})
    overlay(top / "composed", {"resources": ["../middle"], "components": ["../component"]})
    template = (CHECKOUT / "templates/tls/secret.yaml.j2").read_text()
    component = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
    generator = config(resources=["../specs/ray.yaml"], namespace="ml")
    subchart = {"apiVersion": "v2", "name": "sub", "version": "1.0.0"}
    contents = {
        "middle/kustomization.yaml": {"bases": ["../base"], "patches": [{"path": ".p/a.yaml"}]},
        "middle/.p/a.yaml": RAY,
        "component/kustomization.yaml": component | {"resources": ["web.yaml"]},
        "component/web.yaml": caller(""),
        "specs/ray.yaml": RAY,
        "specs/store.yaml": STORE,
        "certs/a b.pem": CA,
        "bundle/deep/b.pem": CA,
        "far.pem": CA,
        "templates/tls/secret.yaml.j2": template,
        "values/prod.yaml": "feast: true",
        "listed/tls-render.yaml": generator,
        "generated/kustomization.yaml": {"generators": ["plugins/ours.yaml"]},
        "generated/plugins/ours.yaml": generator,
        "generated/tls-render.yaml": generator,
        "inline/kustomization.yaml": {"generators": [dump(generator)]},
        "inline/tls-render.yaml": config(namespace="ml"),
        "shared/plugins/kustomization.yaml": {"resources": ["ours.yaml"]},
        "shared/plugins/ours.yaml": generator,
        "hosted/kustomization.yaml": {"generators": ["../shared/plugins"]},
        "hosted/tls-render.yaml": config(namespace="ml"),
        "shared/config.yaml": config(namespace="ml", **trusting({"file": "../far.pem"})),
        "charts/sub/Chart.yaml": subchart,
        "charts/sub/templates/web.yaml": caller(""),
    }
    files(top, contents)
    chart(top / "charts/platform")
    files(top, {"charts/parent/Chart.yaml": subchart | {"name": "parent"}})
    (top / "charts/parent/charts").mkdir()
    (top / "charts/parent/charts/sub").symlink_to("../../sub")
    helm = {"chart": "../charts/platform", "valuesFiles": ["../values/prod.yaml"]}
    files(top / "charted", {"tls-render.yaml": config(namespace="ml", helm=helm)})
    files(
        top / "parent",
        {"tls-render.yaml": config(namespace="ml", helm={"chart": "../charts/parent"})},
    )
    inflated = {"helmGlobals": {"chartHome": "../values"}, "resources": []}
    overlay(top / "inflated", inflated | {"helmCharts": [{"name": "../charts/platform"}]})
    app(top / "file", **trusting({"file": "../certs/a b.pem"}), templates="../templates")
    app(top / "folder", **trusting({"folder": "../bundle"}))
    saved = top / "folder/tls-render.yaml"
    saved.write_bytes(saved.read_text().encode("utf-16"))
    files(top / "linked", {"web.yaml": caller("")})
    (top / "linked/store.yaml").symlink_to("../specs/store.yaml")
    (top / "linked/tls-render.yaml").symlink_to("../shared/config.yaml")
    app(top / "user", caller("", feast_client="overlay/example"), uses=["../overlay", "../next"])
    app(top / "next", caller("", name="next"), uses=["../user", "../listed"])
    app(top / "alone")
    return top


def test_a_change_to_any_file_that_a_render_reads_reaches_that_app(tangle):
    apps, readers = find_apps([tangle]), {}
    for folder in apps:
        renderer = Renderer(Overrides(), Keys(None, SEED), TODAY, Disk(log=(log := [])))
        render_paths([folder], None, renderer)
        for file in log:
            readers.setdefault(file.resolve(), set()).add(folder.name)
    assert readers.keys() == {each.resolve() for each in tangle.rglob("*") if each.is_file()}

    def digests():
        return dict(zip(apps, map(Digests(tangle).of, apps), strict=True))

    before = digests()
    for file, names in readers.items():
        data = file.read_bytes()
        for change in (lambda f=file, d=data: f.write_bytes(d + b"\n\n"), file.unlink):
            change()
            reached = {each.name for each, digest in digests().items() if digest != before[each]}
            file.write_bytes(data)
            assert names <= reached, file
            assert ("alone" in reached) == ("alone" in names)


def test_a_new_file_and_a_moved_link_reach_their_apps(tangle, tmp_path):
    new = shutil.copytree(tangle, tmp_path / "new", symlinks=True)
    files(new, {"bundle/new.pem": CA, "unrelated.yaml": RAY})
    (new / "linked/store.yaml").unlink()
    (new / "linked/store.yaml").symlink_to("../specs/ray.yaml")
    names = [each.name for each in find_apps([new])]
    reached = {n for n in names if Digests(tangle).of(tangle / n) != Digests(new).of(new / n)}
    assert reached == {"folder", "linked"}


@pytest.fixture
def repo(tmp_path):
    top = tmp_path / "repo"
    base(top / "apps")
    for name in "abc":
        overlay(top / "apps" / name)
    git(top, "init")
    git(top, "add", ".")
    git(top, "commit", "--message=first")
    return top


def diff(repo, *arguments, code=1, **options):
    return run("diff", "--recursive", *arguments, cwd=repo, seed=None, code=code, **options)


def statuses(done):
    return {each["app"]: each["status"] for each in json.loads(done.stdout)["apps"]}


def test_only_the_app_that_changes_is_rendered(repo, tmp_path):
    script = f'#!/bin/sh\nbasename "$2" >>{tmp_path}/built\nexec {need("kustomize")} "$@"\n'
    (files(tmp_path / "bin", {"kustomize": script}) / "kustomize").chmod(0o755)
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    assert diff(repo, "HEAD", ".", code=0, env=env).stdout == ""
    overlay(repo / "apps/b", issuer={"generation": 2})

    text = diff(repo, "HEAD", ".", env=env).stdout

    assert (tmp_path / "built").read_text().split() == ["b", "b"]
    alone = run("diff", "HEAD", "apps/b", cwd=repo, seed=None, code=1).stdout
    *changes, calls, objects = alone.splitlines()
    reach = f"{calls} Out of this change's reach: 2 apps or folders."
    heading, total = "==> apps/b (changed)", "1 of 3 apps changes."
    assert text.splitlines() == [heading, "", *changes, objects, "", reach, total]
    git(repo, "commit", "--all", "--message=second")
    assert diff(repo, "HEAD~", "HEAD").stdout == text
    assert diff(repo, "HEAD~", "HEAD", "--path=apps").stdout == text
    assert diff(repo, "HEAD~:apps", "HEAD:apps").stdout == text


def test_stdin_is_no_folder_of_apps(repo):
    assert "not stdin" in diff(repo, "-", ".", code=2).stderr


def test_a_base_and_a_date_reach_every_app(repo):
    dates = ("--old-now=2027-01-01", "--now=2027-12-01")
    assert set(statuses(diff(repo, ".", *dates, "-o", "json")).values()) == {"changed"}
    files(repo, {"apps/base/ray.yaml": f"# A comment\n{RAY}"})
    assert "nothing changes" in diff(repo, "HEAD", ".", "-o", "markdown", code=0).stdout
    files(repo, {"apps/base/ray.yaml": RAY.replace("rayproject/", "mirror/")})
    assert set(statuses(diff(repo, "HEAD", ".", "-o", "json")).values()) == {"changed"}


def test_apps_that_come_go_and_break(repo):
    shutil.rmtree(repo / "apps/a")
    files(repo, {"apps/a/.DS_Store": "", "apps/b/kustomization.yaml": "resources: [gone.yaml]"})
    overlay(repo / "apps/d")
    done = diff(repo, "HEAD", ".", "-o", "json", code=2)
    assert list(statuses(done).values()) == ["removed", "failed", "unchanged", "added"]
    assert "gone.yaml does not exist" in done.stderr
    git(repo, "add", ".")
    git(repo, "commit", "--message=second")
    comment = diff(repo, "HEAD~", "HEAD", "-o", "markdown", code=2).stdout
    assert "- `apps/b`: `HEAD:apps/b/kustomization.yaml` gone.yaml does not exist." in comment


def test_a_change_that_shuts_out_an_unchanged_app_breaks_it(tmp_path):
    client = caller("", feast_client="ml/example")
    for side, peers in (("open", [{"namespaceSelector": {}}]), ("shut", [])):
        app(tmp_path / side / "store", STORE, feast={"networkPolicy": True, "peers": peers})
        app(tmp_path / side / "team", client, namespace="team", uses=["../store"])

    comment = diff(tmp_path, "open", "shut", "-o", "markdown").stdout

    assert "- `shut/team`: `Deployment team/web` calls online" in sections(comment)["Breaks"]
    assert "New warnings" not in comment
    assert "Calls that begin to work" in diff(tmp_path, "shut", "open").stdout
    run("diff", "open/team", "shut/team", cwd=tmp_path, seed=None, code=1)
    run("diff", "shut/team", "shut/team", cwd=tmp_path, seed=None)


def test_a_change_in_a_used_app_is_reported_for_that_app_alone(tmp_path):
    for side, version in (("old", "0.60.0"), ("new", "0.68.0")):
        app(tmp_path / side / "store", STORE, feast={"mode": "operator", "version": version})
        app(tmp_path / side / "team", caller(""), namespace="team", uses=["../store"])
    store, team = json.loads(diff(tmp_path, "old", "new", "-o", "json").stdout)["apps"]
    assert any("auth" in each["message"] for each in store["harms"]) and not team["harms"]


def sections(comment):
    return dict(re.findall(r"^### (.*) \(.*\n\n((?:.*\n)*?)(?=\n###|\Z)", f"{comment}\n", re.M))


@pytest.mark.parametrize(
    ("strict", "title", "field"),
    [(False, "New warnings", "newWarnings"), (True, "Won't sync under `strict`", "strictErrors")],
)
def test_a_change_that_opens_a_door_is_not_called_harmless(tmp_path, strict, title, field):
    spec = {"strict": strict, "ray": {"tokenAuth": False}, "accept": [{"code": "token-auth-off"}]}
    app(tmp_path / "old", RAY, **spec)
    app(tmp_path / "new", RAY, policy(ingress=[{}]), **spec)
    comment, data = (diff(tmp_path, "old", "new", "-o", o).stdout for o in ("markdown", "json"))
    assert "lets anyone run code" in sections(comment)[title] and "Nothing breaks" not in comment
    assert json.loads(data)["apps"][0][field][-1]["code"] == "opened-by-policy"
    assert "Nothing breaks" in diff(tmp_path, "new", "old", "-o", "markdown").stdout


def test_a_command_names_the_namespace_of_a_resource_that_does_not(tmp_path):
    app(tmp_path / "old", RAY)
    files(tmp_path / "new", {"input.yaml": RAY})
    assert "kubectl -n ml delete pod" in run("diff", "old", "new", cwd=tmp_path, code=1).stdout


def test_the_comment_has_the_worst_first_and_json_has_the_same(tmp_path):
    files(tmp_path / "old", {"input.yaml": [STORE, RAY, caller(f"http://{ONLINE}")]})
    app(tmp_path / "new", STORE, RAY, caller(f"http://{ONLINE}"), feast=RESTART)
    app(
        tmp_path / "newer",
        STORE,
        RAY,
        caller("", feast_client="example"),
        issuer={"generation": 2},
        feast=RESTART,
    )
    for sides, titles in (
        (
            ("old", "new"),
            [
                "New faults",
                "Breaks",
                "Loses data",
                "Needs a hand",
                "New warnings",
                "Also",
                "Details",
            ],
        ),
        (("new", "newer"), ["Loses data", "Restarts", "Also", "Details"]),
    ):
        comment, data = (
            run("diff", *sides, "-o", output, cwd=tmp_path, code=1).stdout
            for output in ("markdown", "json")
        )
        assert list(sections(comment)) == titles, comment
        [entry], shown = json.loads(data)["apps"], comment.replace("\\", "").replace("&#8203;", "")
        said = [each["message"] for each in entry["calls"] + entry["harms"]]
        said += [each["command"] or each["effect"] for each in entry["restarts"]]
        assert said and all(words in shown for words in said)


def with_text(text, count=1):
    name = ResourceId(text, "", text)
    found = Changes(
        count,
        [ObjectChange(name, "~", name, text, (text,))] * count,
        [],
        [CallChange(name, True, "wrong-port", text, text)] * count,
        [Harm(name, (text,), False, text, text)] * count,
        [Restart(name, text, False, text), Restart(name, text, True, "")] * count,
        [text],
    )
    return AppDiff(text, "changed", found)


def markdown(apps):
    return comments.write(Diff(apps))


@pytest.mark.parametrize(
    "text",
    [
        "</details><img src=x> <!--",
        "`` ` [a](https://example.com) ![b](c) **d** _e_ ~~f~~ &amp; \\",
        "a\n```\n````\n# b\n\n| c |\n|---|\n- d",
    ],
)
def test_text_in_a_comment_stays_text(text):
    def tags(words):
        return re.findall(r"<[/!]?[-\w]+", GITHUB.render(markdown([with_text(words)])))

    assert tags(text) == tags("plain")


def test_a_comment_notifies_nobody():
    outside_code = re.sub(r"(?s)<code.*?</code>", "", GITHUB.render(markdown([with_text("@a #1")])))
    assert "@\u200ba" in outside_code and not re.search(r"[@#]\w", outside_code)


@pytest.mark.parametrize(("text", "apps"), [("name", 2000), ("<é😀`" * 1000, 50)])
def test_a_long_comment_fits_and_counts_what_it_leaves_out(text, apps):
    comment = markdown([with_text(text, 3)] * apps)
    assert len(comment.encode()) < 65_536
    assert comment.count("<details>") == comment.count("</details>")
    assert len(sections(comment)) == 6
    for title, body in sections(comment).items():
        total = re.search(rf"### {title} \((.*)\)", comment)[1].replace(",", "")
        left = re.search(r"^And (.*) more", body, re.M)[1].replace(",", "")
        assert len(re.findall(r"^(- `|<details>)", body, re.M)) + int(left) == int(total)
