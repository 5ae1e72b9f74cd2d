"""Nothing that we add changes under Flux's postBuild, or under the kubelet's expansion."""

import re
import subprocess

import pytest

from render.templating import FOLDER
from tests.compatibility.support import CONFIGS
from tests.ray.specs import KINDS, client, containers, ray
from tests.support import load, render
from tests.system.harness.tools import CHECKOUT, need

INPUTS = [
    CHECKOUT / "overlays/base/featurestore.yaml",
    CHECKOUT / "tests/compatibility/workloads.yaml",
    CHECKOUT / "overlays/base/raycluster.yaml",
    [ray(kind, name, enableInTreeAutoscaling=True) for kind in KINDS for name in ("a", "b-")],
    client("RayCluster/a", "caller"),
]
JOINED = {"sources": [{"openshift": True}, {"publicRoots": True}]}
SETTINGS = CONFIGS | {
    "joined": CONFIGS["openshift"] | {"trust": JOINED},
    "https": {"ray": {"https": True, "tokenAuth": True}},
}
FOR_THE_KUBELET = {"$(KUBERNETES_SERVICE_HOST)", "$(TLS_RENDER_POD_IPS)"}


def envsubst(text, **variables):
    command = [need("flux"), "envsubst", "--strict"]
    return subprocess.run(command, input=text, env=variables, capture_output=True, text=True)


def assert_untouched(text):
    done = envsubst(text)
    assert done.returncode == 0, done.stderr
    assert done.stdout == text
    # The kubelet halves $$, and fills in $(NAME) if the container has such a variable.
    assert set(re.findall(r"\$\$|\$\([-.\w]+\)", text)) <= FOR_THE_KUBELET


@pytest.mark.parametrize("name", SETTINGS)
def test_rendered_output(name):
    assert_untouched(render(INPUTS, **SETTINGS[name]).text)


def test_every_script_and_template_whichever_branch_is_taken():
    files = [file for suffix in ("sh", "py", "j2") for file in FOLDER.glob(f"*/*.{suffix}")]
    assert len(files) > 30
    text = "".join(file.read_text(encoding="utf-8") for file in files)
    assert_untouched(re.sub(r"(?s)\{#.*?#\}", "", text))


def test_the_users_own_variables_still_work():
    text = render(ray(head=containers(image="rayproject/ray:${TAG}"))).text
    assert envsubst(text).returncode != 0
    cluster = load(envsubst(text, TAG="2.61.0").stdout).one("RayCluster")
    head = cluster["spec"]["headGroupSpec"]["template"]["spec"]
    images = {each["name"]: each["image"] for each in head["initContainers"] + head["containers"]}
    assert images["create-cert"] == images["ray"] == "rayproject/ray:2.61.0"
