"""The GitHub Action's comment step, run by bash with a stand-in for `gh`."""

import json
import os
import subprocess

import pytest
import yaml

from tests.hosts.support import program
from tests.system.harness.tools import CHECKOUT, need

WORKFLOW = yaml.safe_load(
    (CHECKOUT / "examples/repository/.github/workflows/tls-render.yaml").read_text()
)
ACTION = yaml.safe_load((CHECKOUT / "action.yml").read_text())
[STEP] = [each for each in ACTION["runs"]["steps"] if each.get("name") == "Comment"]
MARK, BOT = STEP["env"]["MARK"], "github-actions[bot]"
GH = """
import os, sys
given = sys.argv[1:]
if "--jq" in given:
    os.execvp("jq", ["jq", "-r", given[-1], "comments.json"])
method, path, _, body = given[given.index("-X") + 1 :]
print(method, path, open(body.removeprefix("body=@")).read(), end="")
"""
OTHERS = [(BOT, "Coverage is 90%"), ("someone", f"{MARK} by hand"), (BOT, f"About {MARK}")]


@pytest.mark.parametrize(
    ("comments", "request_made"),
    [
        (OTHERS, "POST repos/a/b/issues/7/comments"),
        ([(BOT, f"{MARK}\nold"), *OTHERS], "PATCH repos/a/b/issues/comments/1"),
    ],
)
def test_it_edits_only_its_own_comment(tmp_path, comments, request_made):
    need("jq")
    listed = [{"id": n, "user": {"login": by}, "body": b} for n, (by, b) in enumerate(comments, 1)]
    (tmp_path / "comments.json").write_text(json.dumps(listed))
    (tmp_path / "comment.md").write_text("new\n")
    env = {"MARK": MARK, "NUMBER": "7", "GITHUB_REPOSITORY": "a/b", "RUNNER_TEMP": str(tmp_path)}
    env["PATH"] = program(tmp_path / "bin", "gh", GH)

    said = subprocess.check_output(["bash", "-ec", STEP["run"]], env=os.environ | env, cwd=tmp_path)

    assert said.decode() == f"{request_made} {MARK}\nnew\n"


def test_it_may_read_actions_as_upload_sarif_needs():
    assert WORKFLOW["permissions"]["actions"] == "read"
