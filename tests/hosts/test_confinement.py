"""What a repository can't make the sidecar do. Canaries stand for all that lies outside it."""

import json
import os
import shutil

import pytest

from tests.hosts.support import (
    CANARY,
    NOW,
    build,
    builtin,
    finished,
    function,
    kustomize,
    overlay,
    program,
    ray,
    store,
    write,
)
from tests.support import SEED, config, dump, run
from tests.system.harness.tools import need

pytestmark = pytest.mark.slow

OUTSIDE = "is outside the repository"
GENERATOR = {"resources": None, "transformers": None, "generators": ["tls-render.yaml"]}


@pytest.fixture(autouse=True)
def _kustomize():
    need("kustomize")


@pytest.fixture(params=["dots", "absolute", "link"])
def outside(request, sidecar, repo):
    """How the app names a folder beside the repo copy, as another app's copy would be."""
    folder = sidecar.root / "tmp/_cmp_server/neighbour"
    write(folder, {"it.yaml": CANARY, "kustomization.yaml": {"resources": ["it.yaml"]}})
    if request.param == "link":
        (repo / "app").mkdir(parents=True)
        (repo / "app/link").symlink_to(folder)
    return {"dots": "../../neighbour", "absolute": str(folder), "link": "link"}[request.param]


def refused(sidecar, repo):
    said = sidecar.generate(repo, code=1)
    assert "sings-when-read" not in said
    return said


def test_a_config_reads_nothing_outside(sidecar, repo, outside):
    file = f"{outside}/it.yaml"
    spec = {
        "resources": ["ray.yaml", file, outside],
        "trust": {"sources": [{"file": file}, {"folder": outside}]},
        "templates": outside,
        "secrets": "sealed",
        "sealingCert": file,
    }
    write(repo / "app", {"tls-render.yaml": config(**spec), "ray.yaml": ray()})

    lines = [line for line in refused(sidecar, repo).splitlines() if OUTSIDE in line]

    for field in ("resources[1]", "resources[2]", "].file", "].folder", "templates", "sealingCert"):
        assert any(f"{field}: " in line for line in lines), field


def naming(file):
    """Each way in which a kustomization can name a file."""
    return [
        {"resources": [file]},
        {"Resources": [file], "resources": ...},
        {"transformers": [file]},
        {"configurations": [file]},
        {"crds": [file]},
        {"openapi": {"path": file}},
        {"patches": [{"path": file}]},
        {"patchesStrategicMerge": [file]},
        {"patchesJson6902": [{"path": file, "target": {"kind": "RayCluster", "name": "training"}}]},
        {"replacements": [{"path": file}]},
        {"configMapGenerator": [{"name": "a", "files": [f"key={file}"]}]},
        {"secretGenerator": [{"name": "a", "envs": [file]}]},
        {"generators": [dump(builtin("ConfigMapGenerator", files=[file]))]},
        {"transformers": [dump(builtin("ValueAddTransformer", targetFilePath=file))]},
    ]


def kustomized(repo, fields):
    listing = {"resources": ["specs.yaml"]} | fields
    listing = {key: value for key, value in listing.items() if value is not ...}
    return overlay(repo, ray(), files={"kustomization.yaml": listing})


def test_a_base_is_not_read_outside(sidecar, repo, outside):
    for entry in (outside, f"{outside}/it.yaml"):
        kustomized(repo, {"resources": [entry]})
        assert OUTSIDE in refused(sidecar, repo)


@pytest.mark.parametrize("outside", ["link"], indirect=True)
def test_no_field_of_a_kustomization_reads_outside(sidecar, repo, outside):
    folders = [{key: [outside]} for key in ("bases", "components", "transformers")]

    for fields in naming(f"{outside}/it.yaml") + folders:
        kustomized(repo, fields)
        assert OUTSIDE in refused(sidecar, repo), fields


def test_a_generator_reads_nothing_outside(sidecar, repo, outside):
    folder = overlay(repo, ray(), spec={"resources": [f"{outside}/it.yaml"]}, **GENERATOR)

    assert OUTSIDE in refused(sidecar, repo)
    if outside != "../../neighbour":  # a person may read it
        assert build(folder).one("ConfigMap", "sings-when-read")


def test_a_refusal_does_not_tell_whether_the_file_exists(sidecar, repo, outside):
    said = []
    for name in ("it.yaml", "no.yaml"):
        kustomized(repo, {"patches": [{"path": f"{outside}/{name}"}]})
        said.append(refused(sidecar, repo).replace(name, ""))

    assert said[0] == said[1]


@pytest.mark.parametrize("name", ["a.yaml", "kustomization.yaml", "tls-render.yaml", "tpl/_a"])
def test_a_link_that_is_only_found_is_not_followed(sidecar, repo, tmp_path, name):
    files = {"tls-render.yaml": config(templates="tpl"), "ray.yaml": ray(), "tpl/a.md": ""}
    link = write(repo / "app", files) / name
    link.unlink(missing_ok=True)
    link.symlink_to(write(tmp_path, {"canary.yaml": CANARY}) / "canary.yaml")

    assert OUTSIDE in refused(sidecar, repo)


def test_a_template_includes_nothing_outside(sidecar, repo, tmp_path):
    canary = write(tmp_path, {"canary.yaml": CANARY}) / "canary.yaml"
    for name in (canary, "../" * 20 + str(canary)):
        files = {"tls-render.yaml": config(templates="tpl"), "specs.yaml": store()}
        write(repo / "app", files | {"tpl/tls/secret.yaml.j2": f'{{% include "{name}" %}}'})

        assert "template tls/secret.yaml.j2" in refused(sidecar, repo)


def test_links_within_the_repo_work(sidecar, repo):
    write(repo, {"base/kustomization.yaml": {"resources": ["ray.yaml"]}, "base/ray.yaml": ray()})
    folder = overlay(repo, resources=["link", "same.yaml"], files={"own/it.yaml": CANARY})
    (folder / "link").symlink_to("../base")
    (folder / "same.yaml").symlink_to("own/it.yaml")

    assert sidecar.everywhere(folder).one("ConfigMap", "sings-when-read")


def test_outside_the_cmp_servers_folder_the_source_path_sets_the_limit(repo):
    files = {"app/tls-render.yaml": config(resources=["../ray.yaml"]), "ray.yaml": ray()}
    request = NOW | {"ARGOCD_APP_NAMESPACE": "ml", "KUBE_API_VERSIONS": "v1"}
    folder = write(repo, files) / "app"

    run("argocd", "generate", cwd=folder, env=request | {"ARGOCD_APP_SOURCE_PATH": "app"})

    for path in (".", "other/app", "../app"):
        env = request | {"ARGOCD_APP_SOURCE_PATH": path}
        assert OUTSIDE in run("argocd", "generate", cwd=folder, env=env, code=1).stderr


@pytest.fixture
def trap(tmp_path):
    """A script that leaves a file if anything runs it."""
    script, sprung = tmp_path / "bin/trap", tmp_path / "sprung"
    program(script.parent, "trap", f"open({str(sprung)!r}, 'w'); raise SystemExit(1)")
    return script, sprung


def running(script, resource):
    how = {"config.kubernetes.io/function": f"exec: {{path: {script}}}"}
    return resource | {"metadata": {"name": "it", "annotations": how}}


def test_our_own_entry_runs_nothing(sidecar, repo, trap):
    script, sprung = trap
    folder = overlay(repo, ray(), files={"tls-render.yaml": running(script, function())})

    assert sidecar.generate(repo).all("Secret")
    assert build(folder).all("Secret")
    assert not sprung.exists()

    kustomize(folder, code=1)
    assert sprung.exists(), "the trap does not work"


@pytest.mark.parametrize("key", ["generators", "transformers", "validators"])
@pytest.mark.parametrize("entry", ["plugins/it.yaml", "plugins"])
def test_other_plugins_are_refused(sidecar, repo, trap, key, entry):
    script, sprung = trap
    other = running(script, {"apiVersion": "example.com/v1", "kind": "Other"})
    write(
        repo / "app/plugins", {"it.yaml": other, "kustomization.yaml": {"resources": ["it.yaml"]}}
    )
    kustomized(repo, {key: [entry]})

    assert "is a plugin, and tls-render runs none" in refused(sidecar, repo)
    assert not sprung.exists()


def test_nothing_in_the_working_folder_is_run_or_imported(sidecar, repo, trap):
    script, sprung = trap
    folder = overlay(repo, ray())
    for name in ("kustomize", "render.py", "click.py", "sitecustomize.py"):
        shutil.copy(script, folder / name)

    assert sidecar.generate(repo).all("Secret")
    # Here the file modes are kept.
    assert build(".", cwd=folder, env={"PATH": f".::{os.environ['PATH']}"}).all("Secret")
    assert not sprung.exists()


@pytest.mark.parametrize("role", ["generator", "transformer"])
def test_kustomize_sees_no_seed_and_no_key(sidecar, repo, tmp_path, role):
    log = tmp_path / "seen"
    spy = f"""
import json, os, pathlib, sys
files = [each.read_text() for each in pathlib.Path(sys.argv[2]).rglob("*") if each.is_file()]
print(json.dumps([sys.argv[1:], dict(os.environ), files]), file=open({str(log)!r}, "a"))
os.execv({need("kustomize")!r}, sys.argv)
"""
    later = {"later.yaml": builtin("LabelTransformer", labels={})}
    if role == "generator":
        folder = overlay(repo, store(), spec={"resources": ["specs.yaml"]}, **GENERATOR)
    else:
        folder = overlay(repo, store(), files=later, transformers=["tls-render.yaml", *later])
    env = {"PATH": program(tmp_path / "bin", "kustomize", spy), "TLS_RENDER_SEED": SEED}

    objects = sidecar.generate(repo, env=env)
    assert build(folder, env=env).text == objects.text

    seen = log.read_text()
    assert objects.all("Secret")[0]["data"]["ca.crt"] in seen, "the spy missed the Secrets"
    for secret in objects.all("Secret"):
        assert secret["data"]["tls.key"] not in seen
    assert SEED not in seen
    assert "TLS_RENDER_" not in seen
    assert {len(json.loads(line)[0]) for line in seen.splitlines()} == {2}, "it was given flags"


def test_nothing_is_fetched(sidecar, repo, server):
    url, requests = server
    for fields in naming(url):
        kustomized(repo, fields)
        assert "`kustomize localize` copies it" in refused(sidecar, repo), fields
    assert requests == []

    folder = kustomized(repo, {"resources": [url]})
    assert build(folder, env={"NO_PROXY": "*"}).one("ConfigMap", "sings-when-read")


def test_a_file_named_like_a_url_is_only_a_file(sidecar, repo, server):
    url, requests = server
    write(kustomized(repo, {"resources": [url]}), {url: ray()})

    assert sidecar.generate(repo).one("RayCluster")
    assert requests == []


def test_a_url_patched_into_a_plugin_is_not_fetched(sidecar, repo, server):
    url, requests = server
    edit = json.dumps([{"op": "add", "path": "/path", "value": url}])
    listing = {"resources": ["it.yaml"], "patches": [{"target": {"name": "it"}, "patch": edit}]}
    files = {"it.yaml": builtin("PatchTransformer"), "kustomization.yaml": listing}
    write(kustomized(repo, {"transformers": ["plugins"]}) / "plugins", files)

    assert "is remote" in refused(sidecar, repo)
    assert requests == []


def test_a_repository_gives_kubectl_no_flags(sidecar, repo, tmp_path):
    """The image has kubectl for kustomize. With no home, it takes the working folder for one."""
    (programs := tmp_path / "bin").mkdir()
    (programs / "kubectl").symlink_to(need("kubectl"))
    flag = {"name": "output", "default": str(written := tmp_path / "written")}
    preferences = {"apiVersion": "kubectl.config.k8s.io/v1beta1", "kind": "Preference"}
    preferences["defaults"] = [{"command": "kustomize", "options": [flag]}]
    folder = overlay(repo, ray(), files={".kube/kuberc": preferences})
    env = {"PATH": str(programs), "HOME": ""}

    assert sidecar.generate(repo, env=env).text == build(folder, env=env, cwd=folder).text
    assert not written.exists()

    write(folder, {"kustomization.yaml": {"resources": ["specs.yaml"]}})
    assert not finished([programs / "kubectl", "kustomize"], env={}, cwd=folder)
    assert "RayCluster" in written.read_text()
