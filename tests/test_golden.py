"""The bytes of every command, pinned. After a change that is meant, run this with --update."""

import difflib
import functools
import re
from contextlib import suppress
from pathlib import Path

import pytest

from tests import support
from tests.golden.case import COMMANDS, EXPECTED, Run
from tests.golden.process import TEMPLATES
from tests.system.harness.tools import CHECKOUT

CASES = sorted(path for path in Path(__file__).with_name("cases").iterdir() if path.is_dir())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return functools.cache(lambda case: Run(case, tmp_path_factory.mktemp("golden")))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, run, request):
    file, actual = case / EXPECTED, run(case).transcript
    assert "This is a bug" not in actual and "Traceback" not in actual, actual
    if request.config.getoption("--update"):
        file.write_bytes(actual.encode())
    expected = file.read_bytes().decode() if file.exists() else ""
    if actual != expected:
        lines = (text.splitlines(keepends=True) for text in (expected, actual))
        diff = "".join(difflib.unified_diff(*lines, f"{case.name}/{EXPECTED}", "actual"))
        pytest.fail(f"{diff}\nIf this is meant: pytest tests/test_golden.py --update", False)


def test_the_committed_schema_is_current(request):
    file, actual = CHECKOUT / "tls-render.schema.json", support.run("schema").stdout
    if request.config.getoption("--update"):
        file.write_bytes(actual.encode())

    assert file.read_bytes().decode() == actual, "Run pytest tests/test_golden.py --update"


def test_every_template_and_script_is_reached(run):
    files = (path for path in TEMPLATES.glob("*/**/*") if path.suffix in (".j2", ".sh", ".py"))
    reached = set()
    for case in CASES:
        with suppress(pytest.skip.Exception):  # It needs a program, and its own test says so.
            reached |= run(case).templates

    assert reached == {path.relative_to(TEMPLATES).as_posix() for path in files}


def test_every_command_is_run(run):
    [usage] = [run(case).transcript for case in CASES if case.name == "help"]
    commands = re.findall(r"^  ([a-z-]+)  ", usage.split("Commands:\n")[1].split("$")[0], re.M)
    scripts = "".join((case / COMMANDS).read_text() for case in CASES if case.name != "help")

    assert "build" in commands
    commands.remove("schema")  # Its output is committed.
    assert [name for name in commands if f"tls-render {name}" not in scripts] == []
