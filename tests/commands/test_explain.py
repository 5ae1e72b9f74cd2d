"""`explain`, and the pages that it prints. Each example is run as it is printed."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from render.codes import BY_NAME, pages
from tests.golden.process import tls_render
from tests.support import run
from tests.system.harness.tools import CHECKOUT, need

MESSAGES = CHECKOUT / "docs/messages.md"
WITH_INPUT = sorted(BY_NAME.keys() - {"bug"})


def blocks(markdown):
    return re.findall(r"^```(\w+)\n(.*?)^```$", markdown, re.S | re.M)


def write_files(markdown, folder):
    """Write each block that starts with `# FILE`, and apply each diff."""
    for language, text in blocks(markdown):
        if language == "diff":
            apply_diff(text, folder)
        elif language != "sh" and (named := re.match(r"# (\S+)\n", text)):
            (file := folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text[named.end() :])


def apply_diff(diff, folder):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(each[1:] for each in lines if each[0] != sign) for sign in "+-")
    [file] = [each for each in folder.rglob("*.*") if each.is_file() and old in each.read_text()]
    assert file.read_text().count(old) == 1
    file.write_text(file.read_text().replace(old, new))


def commands(markdown):
    return [line for kind, text in blocks(markdown) if kind == "sh" for line in text.splitlines()]


def run_line(line, folder):
    """Return the exit code and all output. A fork is quicker than a shell, where it will do."""
    if line.startswith("tls-render ") and not re.search(r"[|<>$&;]", line):
        done = tls_render(shlex.split(line)[1:], cwd=folder, env=dict(os.environ))
        return done.code, done.stdout + done.stderr
    done = subprocess.run(line, shell=True, cwd=folder, text=True, capture_output=True, input="")
    return done.returncode, done.stdout + done.stderr


def outcome(lines, folder):
    """Run the lines. Return the last one's exit code, the codes that it reports, and its output."""
    for line in lines[:-1]:
        status, said = run_line(line, folder)
        assert status == 0, said
    status, said = run_line(lines[-1], folder)
    return status, set(re.findall(r" \[([a-z-]+)\]$", said, re.M)), said


@pytest.mark.parametrize("name", WITH_INPUT)
def test_the_example_gets_its_code_and_the_fix_removes_it(name, tmp_path):
    example, fix = run("explain", name).stdout.partition("\n## Example\n")[2].split("\n## Fix\n")
    for program, sign in (("kustomize", "kustomization.yaml"), ("helm", "Chart.yaml")):
        if sign in example + fix:
            need(program)

    write_files(example, tmp_path)
    _, found, said = outcome(commands(example), tmp_path)
    assert name in found, said

    if blocks(fix):
        write_files(fix, tmp_path)
        status, left, said = outcome(commands(fix) or commands(example)[-1:], tmp_path)
        assert status == 0 and name not in left, said


def table(topic, found):
    rows = []
    for page in found:
        [file] = CHECKOUT.glob(f"render/codes/*/{page.code}.md")
        link = f"[`{page.code}`]({Path('..', file.relative_to(CHECKOUT))})"
        rows.append(f"| {link} | {page.code.severity} | {page.summary} | {page.fix} |\n")
    head = "| Code | Severity | What it finds | Fix |\n|---|---|---|---|\n"
    return f"\n## {topic}\n\n{head}{''.join(rows)}"


def test_the_docs_list_each_code_as_it_is_declared(request):
    """`--update` writes the tables."""
    topics = pages.by_topic()
    introduction = MESSAGES.read_text(encoding="utf-8").partition(f"\n## {next(iter(topics))}\n")[0]
    page = introduction + "".join(table(*each) for each in topics.items())
    if request.config.getoption("--update"):
        MESSAGES.write_text(page, encoding="utf-8")
    assert MESSAGES.read_text(encoding="utf-8") == page
