"""The GitHub Action's steps, run by bash with a stand-in for `gh`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.hosts.support import program
from tests.samples import STORE, app, git
from tests.system.harness.tools import CHECKOUT, need

WORKFLOW = yaml.safe_load(
    (CHECKOUT / "examples/repository/.github/workflows/tls-render.yaml").read_text()
)
ACTION = yaml.safe_load((CHECKOUT / "action.yml").read_text())
STEPS = {each["name"]: each for each in ACTION["runs"]["steps"]}
STEP = STEPS["Comment"]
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


@pytest.fixture
def pull_request(tmp_path):
    """A repository at the merge of a branch. Only the first of its two commits changes the app."""
    repository = tmp_path / "repository"
    app(repository / "ml", STORE)
    git(repository, "init", "--initial-branch=main")
    git(repository, "add", ".")
    git(repository, "commit", "-m", "Start")
    git(repository, "switch", "--create", "topic")
    app(repository / "ml", STORE, feast={"version": "0.67.0"})
    git(repository, "commit", "-am", "Upgrade")
    git(repository, "commit", "--allow-empty", "-m", "Run it again")
    git(repository, "switch", "main")
    git(repository, "merge", "--no-ff", "--no-edit", "topic")
    return repository


def diff_step(folder, merge, temporary):
    """Run the step where `folder` is checked out. Return its result and the job's summary."""
    (temporary / "tls-render").mkdir()
    (temporary / "tls-render/bin").symlink_to(Path(sys.executable).parent)
    (summary := temporary / "summary.md").touch()
    env = {"GITHUB_SHA": merge.strip(), "RUNNER_TEMP": temporary, "GITHUB_STEP_SUMMARY": summary}
    command = ["bash", "-ec", STEPS["Diff"]["run"]]
    done = subprocess.run(command, env=os.environ | env, cwd=folder, capture_output=True, text=True)
    return done, summary.read_text()


def test_the_summary_covers_every_commit_of_a_pull_request(pull_request, tmp_path):
    done, summary = diff_step(pull_request, git(pull_request, "rev-parse", "main"), tmp_path)
    assert done.returncode == 0 and "1 of 1 app" in summary, done.stderr


@pytest.mark.parametrize("option", ["--branch=topic", "--depth=1"])
def test_it_fails_unless_the_merge_and_its_parent_are_checked_out(option, pull_request, tmp_path):
    git(tmp_path, "clone", option, pull_request.as_uri(), "clone")
    done, summary = diff_step(tmp_path / "clone", git(pull_request, "rev-parse", "main"), tmp_path)
    assert (done.returncode, summary) == (1, "")
    assert "fetch-depth: 2, and no ref" in done.stdout


def test_no_step_has_an_expression_in_its_script():
    """GitHub would paste a branch's name or a title into the script before bash reads it."""
    assert [name for name, step in STEPS.items() if "${{" in step["run"]] == []


def test_it_may_read_actions_as_upload_sarif_needs():
    assert WORKFLOW["permissions"]["actions"] == "read"
