"""What is copied of a Git revision, and which apps a change reaches."""

import json
import tracemalloc

import pytest

from render.sources.digests import Digests
from render.sources.git import checked_out
from tests.hosts.charts import app, below, config_map, metadata, small
from tests.hosts.support import write
from tests.samples import git
from tests.support import config, dump, run
from tests.system.harness.tools import need

pytestmark = pytest.mark.slow

OLD, NEW = (config_map("it", size=size) for size in ("small", "large"))


def commit(top):
    for arguments in (["init"], ["add", "."], ["commit", "--message=more"]):
        git(top, *arguments)


def listed(top, path):
    write(top / "app", {"tls-render.yaml": config(namespace="ml", resources=[str(path)])})


def linked(top):
    listed(top, "link.yaml")
    (top / "app/link.yaml").symlink_to(top / "far/templates/it.yaml")


def through_a_link_outside(top):
    (top.parent / "alias").symlink_to(top)
    listed(top, top.parent / "alias/far/templates/it.yaml")


def kustomized(top):
    need("kustomize")
    write(top, {"far/kustomization.yaml": {"resources": ["templates/it.yaml"]}})
    files = {"kustomization.yaml": {"resources": [f"{top}/far"]}, "tls-render.yaml": config()}
    write(top / "app", files)


def dependent(top, path, more=""):
    need("helm")
    wanted = {"name": "far", "version": "1.0.0", "repository": f"file://{path}"}
    write(top, {"chart/Chart.yaml": dump(metadata("a", wanted)) + more})
    app(top)


WAYS = {
    "an absolute path": lambda top: listed(top, top / "far/templates/it.yaml"),
    "a path that leaves and returns": lambda top: listed(top, "../../repo/far/templates/it.yaml"),
    "an absolute link": linked,
    "a link to the repository": through_a_link_outside,
    "an absolute base": kustomized,
    "an absolute dependency": lambda top: dependent(top, top / "far"),
    "a Chart.yaml with a repeated key": lambda top: dependent(top, "../far", "version: 1.0.0\n"),
}


@pytest.mark.parametrize("way", WAYS)
def test_diff_sees_a_change_behind(tmp_path, way):
    top = write(tmp_path / "repo", below("far", small("far") | {"templates/it.yaml": OLD}))
    WAYS[way](top)
    commit(top)
    run("diff", "--recursive", "HEAD", ".", cwd=top, code=0)
    write(top, {"far/templates/it.yaml": NEW})
    said = [run("diff", "--recursive", "HEAD", ".", cwd=top, code=1).stdout]
    commit(top)

    said += [run("diff", "--recursive", "HEAD~", "HEAD", cwd=top, code=1).stdout]
    said += [run("diff", "HEAD~", "HEAD", "--path=app", cwd=top, code=1).stdout]

    assert all("ConfigMap" in each and "data.size" in each for each in said)


def test_a_file_outside_the_repository_is_the_same_on_both_sides(tmp_path):
    write(tmp_path, {"outside.yaml": OLD})
    listed(top := tmp_path / "repo", "../../outside.yaml")
    commit(top)
    done = run("diff", "HEAD", "app", "-o", "json", cwd=top)
    assert [each["status"] for each in json.loads(done.stdout)["apps"]] == ["unchanged"]


@pytest.mark.parametrize(("text", "is_sure"), [("name: a", True), ("name: [", False)])
def test_an_app_whose_paths_cannot_be_read_counts_as_changed(tmp_path, text, is_sure):
    sides = [write(tmp_path / side, {"app/chart/Chart.yaml": text}) for side in ("old", "new")]
    old, new = (Digests(side).of(side / "app") for side in sides)
    assert (old == new) == is_sure


def test_only_what_an_app_reaches_is_copied_and_little_of_it_is_held(tmp_path):
    top = write(tmp_path / "repo", {"base/it.yaml": OLD, "other/tls-render.yaml": config()})
    write(top, {f"data/{n}.json": f"{n:02}" * 2**20 for n in range(24)} | {"other/it.yaml": NEW})
    listed(top, "../base")
    commit(top)

    with checked_out("HEAD", top) as copy:
        copy.fill([copy.top / "app"])
        copied = {str(each.relative_to(copy.top)) for each in copy.top.rglob("*.*")}
        tracemalloc.start()
        copy.fill([copy.top / "data"])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        size = sum(each.stat().st_size for each in (copy.top / "data").iterdir())

    assert copied == {"app/tls-render.yaml", "base/it.yaml", "other/tls-render.yaml"}
    assert size == 48 * 2**20 and peak < size * 2 / 3
