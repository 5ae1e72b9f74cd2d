"""The first example of each page, through the real command."""

import re

import pytest

from tests.support import load, run
from tests.system.harness.tools import CHECKOUT
from tests.trust.support import CORP


@pytest.mark.parametrize(("page", "made"), [("trust", "ConfigMap"), ("webhooks", "Secret")])
def test_the_example_builds(tmp_path, page, made):
    text = (CHECKOUT / f"docs/{page}.md").read_text()
    (tmp_path / "example.yaml").write_text(re.search(r"```yaml\n(.*?)```", text, re.S)[1])
    (tmp_path / "corp.pem").write_text(CORP)
    done = run("build", tmp_path / "example.yaml")
    assert load(done.stdout).one(made) and done.stderr == ""
