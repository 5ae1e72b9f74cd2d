"""The golden cases are only as good as their runner."""

import base64
import subprocess
import sys
from pathlib import Path

import pytest

from tests.golden.case import ENVIRONMENT
from tests.golden.digests import abridge
from tests.golden.own_ca import own_ca
from tests.golden.process import in_a_new_process, tls_render

CASES = Path(__file__).parents[1] / "cases"
COMMANDS = Path(__file__).parents[2] / "render/commands"
KEY = own_ca().decode().partition("-----BEGIN CERTIFICATE")[0]
TOKEN = "0123456789abcdef" * 4


@pytest.mark.parametrize("name", ["ray-job", "errors-ray"])
def test_a_fork_gives_what_a_new_process_gives(name):
    new = in_a_new_process(["build"], cwd=CASES / name, env=ENVIRONMENT)

    fork = tls_render(["build"], cwd=CASES / name, env=ENVIRONMENT)

    assert (fork.code, fork.stdout, fork.stderr) == (new.code, new.stdout, new.stderr)


@pytest.mark.slow
@pytest.mark.parametrize("module", sorted(COMMANDS.glob("[a-z]*.py")), ids=lambda file: file.stem)
def test_a_command_loads_with_nothing_imported_before_it(module):
    """A fork has every module already, which would hide a circle of imports."""
    subprocess.run([sys.executable, "-c", f"import render.commands.{module.stem}"], check=True)


@pytest.mark.parametrize("private", [KEY, TOKEN], ids=["key", "token"])
@pytest.mark.parametrize(
    "written",
    [str, lambda text: f"  key: {base64.b64encode(text.encode()).decode()}\n"],
    ids=["plain", "base64"],
)
def test_a_digest_hides_a_value_and_shows_a_change(private, written):
    text, changed = written(private), written(f"{private[:40]}Z{private[41:]}")

    assert text[30:50] not in abridge(text)
    assert abridge(changed) != abridge(text)


def test_no_case_holds_a_private_key():
    label = b"PRIVATE KEY-----"
    # In base64 it has three spellings, by where it starts.
    spellings = [label, *(base64.b64encode(label[start:][:12]) for start in range(3))]
    files = {path: path.read_bytes() for path in CASES.rglob("*") if path.is_file()}

    assert any(each in base64.b64encode(KEY.encode()) for each in spellings)
    assert [path for path, data in files.items() if any(each in data for each in spellings)] == []
