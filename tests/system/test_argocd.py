"""The sidecar: its user, its image's recipe, and its place in argocd-repo-server."""

import os
import re
import shutil
import subprocess

import pytest
import yaml

from tests.hosts.support import (
    OVERLAYS,
    PLUGIN,
    SIDECAR,
    UID,
    Unprivileged,
    build,
    finished,
    kustomize,
    write,
)
from tests.support import load, run
from tests.system.harness.tools import CHECKOUT, need

DOCKERFILE = (CHECKOUT / "Dockerfile").read_text()
APPLICATION = yaml.safe_load((CHECKOUT / "argocd/application.yaml").read_text())["spec"]


@pytest.fixture
def sidecar(tmp_path):
    return Unprivileged(tmp_path / "pod")


@pytest.fixture
def repo(tmp_path):
    return shutil.copytree(OVERLAYS, tmp_path / "repo/overlays").parent


def test_the_stand_in_is_as_confined_as_the_sidecar(sidecar):
    script = 'echo "uid: $(id -u)"; ! touch "$HOME/a" 2>/dev/null && touch "$TMPDIR/a"'

    printed = finished(sidecar.wrap(["sh", "-c", script]), env=sidecar.env)

    assert printed == [{"uid": 999}]


def test_the_example_application_renders_as_the_sidecars_user(sidecar, repo):
    path = APPLICATION["source"]["path"]
    request = {
        "ARGOCD_APP_PROJECT_NAME": APPLICATION["project"],
        "ARGOCD_APP_NAMESPACE": APPLICATION["destination"]["namespace"],
    }
    assert APPLICATION["source"]["plugin"]["name"] == PLUGIN["metadata"]["name"]
    assert "Permission denied" in sidecar.generate(repo, path, env=request, code=1)

    sidecar.give_seeds_to_group(UID)
    objects = sidecar.generate(repo, path, env=request)

    assert objects.text == build(repo / path).text
    assert objects.one("RayCluster", namespace=APPLICATION["destination"]["namespace"])


def test_the_application_ignores_what_the_autoscaler_writes(shared):
    crd = yaml.load((shared / "crds/ray.io_rayclusters.yaml").read_text(), yaml.CSafeLoader)["spec"]
    [rule] = APPLICATION["ignoreDifferences"]
    assert (rule["group"], rule["kind"]) == (crd["group"], crd["names"]["kind"])

    for expression in rule["jqPathExpressions"]:
        schema = crd["versions"][0]["schema"]["openAPIV3Schema"]
        for step in re.findall(r"\w+|\[]", expression):
            schema = schema["items"] if step == "[]" else schema["properties"][step]
        assert schema["type"] in ("integer", "object")


def lint(file):
    done = subprocess.run([need("dockerfile-utils"), "lint", file], capture_output=True, text=True)
    return done.stdout + done.stderr


def test_the_dockerfile_passes_its_linter(tmp_path):
    broken = write(tmp_path, {"Dockerfile": DOCKERFILE.replace("COPY plugin", "COPPY plugin")})

    assert lint(CHECKOUT / "Dockerfile") == ""
    assert "COPPY" in lint(broken / "Dockerfile")


def test_the_image_fits_the_sidecar_and_the_tests():
    assert re.findall(r"^USER (.*)", DOCKERFILE, re.M) == [str(UID)]
    for name in ("kustomize", "helm"):
        tested = subprocess.check_output([need(name), "version"], text=True)
        assert re.search(f"{name}[ :]{re.search(r'[0-9]+[.][0-9.]+', tested)[0]}", DOCKERFILE)


def repo_server(*volumes):
    """As much of Argo CD's own Deployment as the component relies on."""
    labels = {"app": "repo-server"}
    pod = {
        "containers": [{"name": "argocd-repo-server", "image": "argocd", "securityContext": {}}],
        "volumes": [{"name": name, "emptyDir": {}} for name in volumes],
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "argocd-repo-server", "namespace": "argocd"},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }


def with_sidecar(folder, deployment):
    listing = {
        "resources": ["argocd.yaml"],
        "components": [os.path.relpath(CHECKOUT / "argocd/sidecar", folder)],
        "images": [{"name": SIDECAR["image"], "newName": "example.com/ours", "newTag": "v1"}],
    }
    write(folder, {"argocd.yaml": deployment, "kustomization.yaml": listing})
    return kustomize(folder, flags=[]).one("Deployment")


def test_the_api_server_accepts_the_patched_repo_server(api, tmp_path):
    patched = with_sidecar(tmp_path, repo_server("var-files", "plugins", "tmp"))
    template = patched["spec"]["template"]
    containers = {each["name"]: each for each in template["spec"]["containers"]}

    assert api.apply([patched]) == []
    assert containers["tls-render"]["image"] == "example.com/ours:v1"
    assert "volumeMounts" not in containers.pop("argocd-repo-server"), "it could read the seeds"
    mounts = {each["mountPath"]: each for each in containers["tls-render"]["volumeMounts"]}
    assert mounts["/tmp"]["name"] != "tmp"
    for each in SIDECAR["env"]:
        assert not each["name"].endswith("_DIR") or mounts[each["value"]]["readOnly"]
    alone = template["spec"] | {"containers": list(containers.values())}
    assert api.restricted_violations({"spec": alone}) == []

    [refusal] = api.apply([with_sidecar(tmp_path, repo_server("tmp"))])
    assert "var-files" in refusal


def printed(installer, image="example.com/ours:v1"):
    return run("argocd", "setup", "--for", installer, "--image", image).stdout


def test_the_printed_component_is_the_one_in_the_repository(tmp_path):
    deployment = repo_server("var-files", "plugins")
    listing = {"resources": ["argocd.yaml"], "components": ["tls-render"]}
    files = {"argocd.yaml": deployment, "tls-render/kustomization.yaml": printed("kustomize")}
    folder = write(tmp_path / "printed", files | {"kustomization.yaml": listing})

    assert kustomize(folder, flags=[]) == [with_sidecar(tmp_path / "shipped", deployment)]
    assert "--image: must be" in run("argocd", "setup", "--image", "a b", code=1).stderr


def test_the_api_server_accepts_the_sidecar_of_the_chart_and_of_the_operator(api):
    chart = load(printed("helm"))[0]["repoServer"]
    operator = load(printed("operator"))[0]["spec"]["repo"]
    assert chart["extraContainers"] == [SIDECAR | {"image": "example.com/ours:v1"}]
    assert "runAsUser" not in operator["sidecarContainers"][0]["securityContext"]

    for given, key in ((chart, "extraContainers"), (operator, "sidecarContainers")):
        deployment = repo_server("var-files", "plugins")
        pod = deployment["spec"]["template"]["spec"]
        pod["containers"] += given[key]
        assert api.apply([deployment]), "it needs its volumes"
        pod["volumes"] += given["volumes"]
        assert api.apply([deployment]) == []
