"""The manual's examples work, and its links lead somewhere.

Examples that need a cluster or an input of their own are run beside those: search for the page.
"""

import re
import shutil
import subprocess

import pytest

from tests.docs import examples, fits, steps
from tests.samples import RAY, STORE, app, git
from tests.support import SEED, dump, load, run
from tests.system.harness.tools import CHECKOUT, need
from tests.trust.support import CORP

pytestmark = pytest.mark.slow

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in CHECKOUT.glob("docs/*.md"))]
CONFIGS = {
    f"{page}-{number}": text
    for page in PAGES
    for number, text in enumerate(examples(page, "yaml"))
    if "kind: TLSRender" in text and not re.search("^  (helm|resources|accept):", text, re.M)
    if (page, number) != ("docs/connections.md", 0)  # it shows a fault
}


def read(page):
    return (CHECKOUT / page).read_text(encoding="utf-8")


def anchors(page):
    text = re.sub(r"^```.*?^```", "", read(page), flags=re.S | re.M)
    titles = re.findall(r"^#+ (.*)", text, re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?(.*?)\)", read(page)):
        target = (CHECKOUT / page).parent / path if path else CHECKOUT / page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES[1:] if f"({page})" not in read("README.md")] == []


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_renders(name, tmp_path):
    app(tmp_path / "platform", STORE, feast={"peers": [{"namespaceSelector": {}}]})
    (folder := tmp_path / "app").mkdir()
    (folder / "corp.pem").write_text(CORP)
    config, _, inputs = CONFIGS[name].partition("---\n")
    (folder / "tls-render.yaml").write_text(config)
    (folder / "input.yaml").write_text(inputs or dump([STORE, RAY]))

    assert "tls-render.dev/" in run("build", folder).stdout


def test_the_fault_of_the_connections_page(tmp_path):
    page = "docs/connections.md"
    (tmp_path / "app.yaml").write_text(examples(page, "yaml")[0])
    assert run("build", "app.yaml", cwd=tmp_path, code=1).stderr == examples(page, "text")[0]


@pytest.mark.parametrize("page", ["clients", "webhooks"])
def test_annotations_get_their_certificate(page, tmp_path):
    def secrets(*more):
        return load(run("build", app(tmp_path, STORE, RAY, *more)).stdout).all("Secret")

    assert len(secrets(examples(f"docs/{page}.md", "yaml")[0])) == len(secrets()) + 1


def shell(script, folder, code=0):
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, text=True, capture_output=True, check=False
    )
    assert done.returncode == code, done.stderr
    return done.stdout


@pytest.fixture
def specs(tmp_path):
    """A folder whose `app` has a store and a cluster, and no config yet."""
    (app(tmp_path / "app", STORE, RAY) / "tls-render.yaml").unlink()
    return tmp_path


def test_the_diff_of_the_concepts_page(tmp_path):
    _, *script, _, _ = examples("README.md", "sh", "## Use")[0].splitlines()
    shell("\n".join(script), tmp_path)
    shutil.copy(CHECKOUT / "overlays/base/raycluster.yaml", tmp_path / "app")
    shutil.copytree(tmp_path / "app", tmp_path / "old")
    shell("for each in example training; do tls-render rotate app --rekey $each; done", tmp_path)
    [shown] = examples("docs/concepts.md", "text", "### A diff")
    assert shell("tls-render diff old app", tmp_path, code=1) == shown


def test_the_tutorial_runs_the_commands_of_the_readme_and_the_sample_cluster():
    """tests/system/test_tutorial.py runs the tutorial, and so these too."""
    _, *commands = examples("README.md", "sh", "## Use")[0].splitlines()
    script = "".join(each for each, _ in steps("docs/tutorial.md"))
    lines = iter(script.splitlines())
    assert all(each.partition("  #")[0].rstrip() in lines for each in commands)
    assert load(re.search("ray.yaml <<END\n(.*?)END", script, re.S)[1]) == load(RAY)


def test_an_ellipsis_stands_only_for_the_text_in_its_place():
    assert fits("a\nb\nc 1\n", "a\n…\nc …\n")
    assert not any(fits("a\nb\n", shown) for shown in ("", "b\n…", "…\na\n", "…b\n…a\n…"))


def test_kustomize(specs):
    need("kustomize")
    (specs / "app/kustomization.yaml").write_text("namespace: ml\nresources: [input.yaml]\n")
    assert "kind: Secret" in shell(examples("docs/kustomize.md", "sh")[0], specs)


def test_kubectl(tmp_path, monkeypatch):
    need("kubectl")
    monkeypatch.setenv("TLS_RENDER_SEED", SEED)
    shutil.copytree(CHECKOUT / "overlays", tmp_path / "overlays")
    assert "kind: Secret" in shell(examples("docs/kustomize.md", "sh", "## kubectl")[0], tmp_path)


def test_flux(specs):
    git(specs, "init")
    shell(examples("docs/flux.md", "sh")[0], specs)
    assert list(specs.glob("rendered/*certificate*")) and not list(specs.glob("rendered/secret*"))


@pytest.mark.parametrize("line", examples("docs/rotation.md", "sh")[0].splitlines())
def test_rotation(line, specs):
    shell("tls-render init app --namespace ml", specs)
    before = shell("tls-render build app", specs)
    shell(line, specs)
    assert shell("tls-render build app", specs) != before


def test_templates(tmp_path):
    folder = app(tmp_path / "app", STORE)
    before = run("build", folder).stdout
    (tmp_path / "templates").symlink_to(CHECKOUT / "templates")
    shell(examples("docs/templates.md", "sh")[0], tmp_path)
    assert run("build", app(folder, STORE, templates="templates")).stdout == before


def test_pull_requests(tmp_path):
    need("kustomize")
    top = shutil.copytree(CHECKOUT / "examples/repository", tmp_path / "repository")
    for arguments in (["init"], ["add", "."], ["commit", "--message=first"]):
        git(top, *arguments)

    said = shell(examples("docs/pull-requests.md", "sh")[0], top, code=1)

    assert "6 apps checked: no faults\n" in said and "## tls-render: 3 of 6 apps change" in said
