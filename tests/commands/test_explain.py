"""`explain`, and the pages that it prints. Each example is run as it is printed."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from render.codes import BY_NAME, pages
from tests.golden.process import tls_render
from tests.samples import RAY, STORE, app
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
    for program, sign in (
        ("kustomize", "kustomization.yaml"),
        ("helm", "Chart.yaml"),
        ("kubectl", "kubectl create"),
        ("flock", "flock "),
    ):
        if sign in example + fix:
            need(program)

    write_files(example, tmp_path)
    _, found, said = outcome(commands(example), tmp_path)
    assert name in found, said

    if blocks(fix):
        write_files(fix, tmp_path)
        status, left, said = outcome(commands(fix) or commands(example)[-1:], tmp_path)
        assert status == 0 and name not in left, said


def test_the_example_of_a_bug_is_what_one_looks_like(monkeypatch, tmp_path):
    monkeypatch.setattr("render.commands.explain.run", lambda name: {}[name])
    _, said = run_line("tls-render explain io", tmp_path)
    [(_, shown)] = blocks(pages.page_of(BY_NAME["bug"]).markdown)
    assert said.startswith(shown)


@pytest.mark.parametrize("name", BY_NAME)
def test_a_page_has_every_part(name):
    page = pages.page_of(BY_NAME[name])
    prose = re.sub(r"^```.*?^```$", "", page.markdown, flags=re.S | re.M)
    headings = re.findall(r"^#.*", prose, re.M)
    assert headings == [f"# {name}", "## Why it matters", "## Example", "## Fix"]
    assert all(each.endswith(".") for each in (page.summary, page.reason, page.fix))
    assert "|" not in page.summary + page.fix  # they go into a table
    assert not re.search("follow the message", prose, re.I)
    assert all((CHECKOUT / path).is_file() for path in re.findall(r"docs/[\w-]+\.md", prose))


def test_each_page_is_of_a_declared_code():
    assert sorted(each.stem for each in CHECKOUT.glob("render/codes/*/*.md")) == sorted(BY_NAME)


def test_with_no_code_it_lists_them_all():
    listed = re.findall(r"^  (\S+) +(\w+) +\S", run("explain").stdout, re.M)
    assert dict(listed) == {name: code.severity for name, code in BY_NAME.items()}


@pytest.mark.parametrize("spelt", ["[wrong-port]", "WRONG_PORT"])
def test_a_code_may_be_pasted_with_its_brackets(spelt):
    assert run("explain", spelt).stdout.startswith("# wrong-port\n")


@pytest.mark.parametrize(
    ("given", "guess"),
    [
        ("untrusted-cs", "Did you mean untrusted-ca? "),
        ("renewal", "Did you mean renewal-erases or renewal-outage? "),
        ("../calls/wrong-zzzzzzzzzz", ""),
        ("", ""),
    ],
)
def test_an_unknown_code_gets_the_nearest_names(given, guess):
    done = run("explain", given, code=1)
    assert done.stdout == ""
    assert done.stderr == (
        f"error: there is no code {given!r} [invalid-option]\n"
        f"  {guess}`tls-render explain` lists all codes.\n"
    )


def test_a_shell_completes_the_codes():
    words = {"COMP_WORDS": "tls-render explain renewal-", "COMP_CWORD": 2}
    done = run(env={"_TLS_RENDER_COMPLETE": "bash_complete", **words})
    assert done.stdout.split() == ["plain,renewal-erases", "plain,renewal-outage"]


@pytest.mark.parametrize("command", [["build"], ["preview"], ["check", "--render"]])
def test_only_a_terminal_is_told_of_explain_and_only_once(command, tmp_path, monkeypatch):
    def told(*inputs, code=0):
        said = run(*command, app(tmp_path, *inputs), code=code).stderr
        return re.findall(r"tls-render explain (\S+)", said)

    old = re.sub(r"2\.\d+\.\d+", "2.46.0", RAY)
    misspelt = STORE.replace("kind: FeatureStore", "kind: Featurestore")
    assert told(old) == []

    monkeypatch.setattr(os, "isatty", lambda descriptor: descriptor == 2)
    assert told(old) == ["token-auth-off"]
    assert told(old, misspelt, code=1) == ["unknown-kind"]
    assert told(RAY) == []


def test_other_commands_read_no_page(tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "files", None)
    for command in (["build"], ["preview"], ["check", "--render"]):
        run(*command, app(tmp_path))
    assert "[bug]" in run_line("tls-render explain io", tmp_path)[1]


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
