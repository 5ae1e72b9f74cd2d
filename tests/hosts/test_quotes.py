"""Another program's error may quote a secret, so no report holds it."""

import json
import os

import pytest

from render import codes
from render.problems import NOWHERE, Quote, quoting_failure
from tests.hosts.charts import app, chart
from tests.hosts.support import program, write
from tests.samples import STORE, git
from tests.support import config, run
from tests.system.harness.tools import need

pytestmark = pytest.mark.slow

PASSWORD = "lazy-otter"
REPORTS = [
    "check --render app",
    "check --render app -o sarif",
    "check --recursive",
    "check --recursive -o json",
    "check --recursive -o sarif",
    "diff HEAD app",
    "diff --recursive HEAD .",
    "diff --recursive HEAD . -o json",
    "diff --recursive HEAD . -o markdown",
    "preview app",
    "preview --recursive",
    "build app --out=rendered --check",
]


def helm_schema(top):
    schema = {"properties": {"password": {"type": "string", "pattern": "^[a-z]+$"}}}
    chart(top / "chart", {"values.schema.json": json.dumps(schema)})
    app(top, {"values.yaml": f"password: {PASSWORD}"}, valuesFiles=["values.yaml"])


def secret_generator(top):
    need("kustomize")
    generator = {"secretGenerator": [{"name": "db", "envs": ["db.env"]}]}
    write(top / "app", {"kustomization.yaml": generator, "tls-render.yaml": config(namespace="ml")})
    (top / "app/db.env").write_bytes(f"password={PASSWORD}".encode() + b"\xff")


def template(top):
    files = {
        "tls-render.yaml": config(namespace="ml", templates="../templates"),
        "store.yaml": STORE,
        "../templates/tls/secret.yaml.j2": f"a: {{{{ name['{PASSWORD}'] }}}}",
    }
    write(top / "app", files)


def committed(top):
    write(top / "app", {"tls-render.yaml": config(namespace="ml")})
    for arguments in (["init"], ["add", "."], ["commit", "--message=first"]):
        git(top, *arguments)


def said_by(command, top, **options):
    done = run(*command.split(), cwd=top, code=2 if command.startswith("diff") else 1, **options)
    return done.stdout + done.stderr


@pytest.mark.parametrize("break_app", [helm_schema, secret_generator, template])
def test_reports_say_how_to_see_it_and_that_works(tmp_path, break_app):
    committed(tmp_path)
    break_app(tmp_path)

    for command in REPORTS:
        said = said_by(command, tmp_path)
        assert PASSWORD not in said and "tls-render build PATH" in said, command
        assert "`TLS_RENDER_DEBUG=1 tls-render preview PATH`" in said, command

    assert PASSWORD in said_by("build app", tmp_path)
    assert PASSWORD in said_by("preview app", tmp_path, seed=None, env={"TLS_RENDER_DEBUG": "1"})


def test_git_is_not_quoted_either(tmp_path):
    committed(top := write(tmp_path / "repo", {"app/store.yaml": STORE}))
    code = f"import sys\nprint('tree') if 'rev-parse' in sys.argv else sys.exit('{PASSWORD}')"
    path = {"PATH": f"{program(tmp_path / 'bin', 'git', code)}:{os.environ['PATH']}"}

    said = said_by("diff HEAD app", top, env=path)

    assert "git failed" in said and "TLS_RENDER_DEBUG=1" in said and PASSWORD not in said
    assert PASSWORD in said_by("diff HEAD app", top, env=path | {"TLS_RENDER_DEBUG": "1"})


@pytest.mark.parametrize(
    "text", ["a: [{}", 'a: "{}\\q"', "a: {}: b", "a: *{}", "a: !!int {}", "a: &{0} [*{0}]", "%{}"]
)
def test_a_syntax_error_gives_the_line_and_not_its_text(text):
    said = run("check", "-", stdin=text.format(PASSWORD), code=1).stderr
    assert "stdin:" in said and PASSWORD not in said


def test_no_way_of_printing_a_problem_shows_its_quote():
    failed = quoting_failure(codes.PROGRAM_FAILED, NOWHERE, "it failed", Quote(PASSWORD))
    [problem] = failed.problems
    shown = [str(failed), repr(failed), repr(problem), json.dumps(problem, default=str)]
    assert PASSWORD not in "".join([*shown, problem.styled()])
    assert str(problem.with_quote_shown()) == f"error: it failed: {PASSWORD} [program-failed]"
