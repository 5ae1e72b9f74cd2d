"""The pre-commit hook and the GitHub Action stop a bad change, installed from a local clone.

The real pre-commit runs the one, and act runs the example workflow. Neither has a network.
"""

import json
import os
import shutil
import subprocess

import pytest

from tests.docs import examples
from tests.hosts.support import program, write
from tests.samples import git
from tests.system.harness.tools import CHECKOUT, need
from tests.system.release import committed, download_wheels, working_tree

WORKFLOW = ".github/workflows/tls-render.yaml"
RANKER = "apps/search/base/ranker.yaml"
# The store serves TLS on 443, so this call certainly fails.
BAD_CALL = "          command: [curl, 'http://feast-store-online.features-prod.svc:80/health']\n"
GH = """
import os, shutil, sys
if "POST" in sys.argv:
    shutil.copy(sys.argv[-1].removeprefix("body=@"), os.environ["POSTED"])
"""
# What stands in for GitHub's own two actions.
CHECKOUT_ACTION = """
inputs: {repository: {}, ref: {}, path: {}, persist-credentials: {}}
runs:
  using: composite
  steps:
  - shell: bash
    run: |
      git clone --quiet '${{ inputs.repository }}' '${{ inputs.path }}'
      git -C '${{ inputs.path }}' checkout --quiet '${{ inputs.ref }}'
"""
UPLOAD_ACTION = """
inputs: {sarif_file: {}}
runs:
  using: composite
  steps: [{shell: bash, run: "cp '${{ inputs.sarif_file }}' $UPLOADED"}]
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return working_tree(tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="module")
def wheels(tmp_path_factory, package_index):
    return download_wheels(tmp_path_factory.mktemp("wheels"))


@pytest.fixture
def repository(tmp_path):
    need("kustomize")
    return committed(shutil.copytree(CHECKOUT / "examples/repository", tmp_path / "repository"))


@pytest.fixture
def offline(repository, wheels, tmp_path):
    """Return a function that runs a command in the repository, in an empty network namespace."""
    isolated = [need("unshare"), "--map-root-user", "--net"]
    if subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make namespaces")
    own = {"HOME": tmp_path / "home", "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels}

    def run(*command, code=0, **env):
        env = {"PATH": os.environ["PATH"]} | own | env
        options = {"cwd": repository, "env": env, "text": True, "capture_output": True}
        done = subprocess.run([*isolated, *command], timeout=900, **options)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def append(file, text):
    file.write_text(file.read_text() + text)


def test_the_hook_lets_a_good_commit_pass_and_stops_a_bad_one(source, repository, offline):
    [config] = examples("docs/ci.md", "yaml", "## Before each commit")
    config = config.replace("URL", str(source)).replace("COMMIT", git(source, "rev-parse", "HEAD"))
    write(repository, {".pre-commit-config.yaml": config})
    commit = "git", "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-am", "Change"
    offline(need("pre-commit"), "install")
    git(repository, "add", ".")

    assert "Passed" in offline(*commit)

    append(repository / RANKER, BAD_CALL)
    assert "[wrong-port]" in offline(*commit, code=1)
    assert git(repository, "rev-list", "--count", "HEAD") == "2\n"


@pytest.mark.parametrize("is_bad", [False, True])
def test_the_workflow_comments_and_fails_on_a_fault(is_bad, source, repository, offline, tmp_path):
    append(repository / RANKER, BAD_CALL if is_bad else "          args: [--verbose]\n")
    git(repository, "commit", "-am", "Change")
    pull_request = {"number": 7, "head": {"repo": {"full_name": "team/apps"}}}
    files = {
        "event.json": json.dumps({"pull_request": pull_request}),
        "checkout/action.yml": CHECKOUT_ACTION,
        "codeql/upload-sarif/action.yml": UPLOAD_ACTION,
    }
    write(tmp_path, files)
    posted, uploaded = tmp_path / "posted.md", tmp_path / "uploaded.sarif"

    offline(
        need("act"),
        "pull_request",
        "--platform=ubuntu-latest=-self-hosted",
        "--container-daemon-socket=-",
        "--no-cache-server",
        f"--eventpath={tmp_path}/event.json",
        f"--local-repository=actions/checkout@v5={tmp_path}/checkout",
        f"--local-repository=github/codeql-action@v4={tmp_path}/codeql",
        f"--var=TLS_RENDER_REPOSITORY={source}",
        f"--var=TLS_RENDER_COMMIT={git(source, 'rev-parse', 'HEAD').strip()}",
        "--env=GITHUB_REPOSITORY=team/apps",
        "--secret=GITHUB_TOKEN=none",
        code=int(is_bad),
        ACT_DISABLE_VERSION_CHECK="1",
        PATH=program(tmp_path / "bin", "gh", GH),
        POSTED=posted,
        UPLOADED=uploaded,
    )

    results = json.loads(uploaded.read_text())["runs"][0]["results"]
    faults = {each["ruleId"] for each in results if each["level"] == "error"}
    assert ("wrong-port" in faults) if is_bad else not faults
    assert "## tls-render: 2 of 6 apps change" in posted.read_text()
    assert ("wrong-port" in posted.read_text()) == is_bad


def test_actionlint_holds_the_workflow_against_the_action(repository):
    write(repository, {".tls-render/action.yml": (CHECKOUT / "action.yml").read_text()})

    def lint():
        return subprocess.run([need("actionlint")], cwd=repository, capture_output=True, text=True)

    assert (lint().stdout, lint().returncode) == ("", 0)
    workflow = repository / WORKFLOW
    workflow.write_text(workflow.read_text().replace("outputs.sarif", "outputs.report"))
    assert 'property "report" is not defined' in lint().stdout
