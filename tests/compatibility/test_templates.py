"""Every released template still works as an override, unless it would ignore a setting."""

import re
import shutil
import subprocess

import jinja2
import jinja2.meta
import pytest

from render.templating import FOLDER
from tests.compatibility.support import CONFIGS, assert_kept, load_folder
from tests.ray.specs import containers, ray
from tests.samples import STORE
from tests.support import errors, render, unrecorded
from tests.system.harness.tools import CHECKOUT

APIS = "cert-manager.io/v1,monitoring.coreos.com/v1,bitnami.com/v1alpha1"
SPECS = [
    CONFIGS["local"] | {"proxy": CONFIGS["operator"]["proxy"]},
    CONFIGS["openshift"] | {"secrets": "sealed", "sealingCert": "controller.pem"},
    CONFIGS["cert-manager"] | {"ray": {"tokenAuth": False}},
]
# For each of those, the templates of c42777a that ignore a setting.
POLICIES = ("ray/network-policies.yaml.j2", "ray.networkPolicy")
HTTPS = {("ray/network-policies.yaml.j2", "ray.https"), ("ray/pod-client.yaml.j2", "ray.https")}
OUTDATED = [
    {POLICIES, *HTTPS},
    {POLICIES, *HTTPS},
    {POLICIES, ("ray/pod-mtls.yaml.j2", "issuer.type")},
]


def ignored(said):
    return set(re.findall(r"template (\S+): ignores the setting (\S+): ", said))


def needing_its_whole_context(source):
    """Fails without any name that it uses, even in a branch that these inputs don't take."""
    environment = jinja2.Environment()
    environment.filters["literal"] = str
    tree = environment.parse(source)
    assigned = {node.name for node in tree.find_all(jinja2.nodes.Name) if node.ctx == "store"}
    names = sorted(jinja2.meta.find_undeclared_variables(tree) - assigned)
    guards = (f"{{% if {name} is undefined %}}{{{{ {name} }}}}{{% endif %}}\n" for name in names)
    return "".join(guards) + source


@pytest.fixture
def overrides(release, tmp_path):
    """The names of the released templates, which are copied to app/templates."""
    folder = release / "render/templates"
    names = {path.relative_to(folder).as_posix() for path in folder.rglob("*.j2")}
    for name in names:
        copy = tmp_path / "app/templates" / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(needing_its_whole_context((folder / name).read_text()))
    return names


def test_each_is_reached_and_works(overrides, released, current, make_app, environment, tmp_path):
    environment["KUBE_API_VERSIONS"] = f"{APIS},route.openshift.io/v1"
    reached = set()
    for number, spec in enumerate(SPECS):
        settings = {"platform": "kubernetes", "templates": "templates"} | spec
        app = make_app(**settings)
        out = tmp_path / f"out-{number}"
        released("build", app, "--out", out)
        old = load_folder(out)

        make_app(**settings, feast={"uiRoute": True})
        assert ignored(current("build", app, "--out", out, code=1).stderr) == OUTDATED[number]
        assert load_folder(out) == old

        copies = {name: (app / "templates" / name).read_text() for name, _ in OUTDATED[number]}
        for name in copies:  # as the error advises
            shutil.copy(FOLDER / name, app / "templates" / name)
        reached |= current("build", app, "--out", out).overrides

        assert_kept(old, load_folder(out))
        for name, text in copies.items():
            (app / "templates" / name).write_text(text)
    assert reached == overrides


@pytest.fixture
def copies_of_0_1_0(release, tmp_path):
    """The settings under which a render uses every template of that release."""
    archive = tmp_path / "templates.zip"
    subprocess.run(
        ["git", "-C", CHECKOUT, "archive", "-o", archive, "1c5301a", "templates"], check=True
    )
    shutil.unpack_archive(archive, tmp_path)
    for file in [each for each in (tmp_path / "templates").rglob("*.*") if each.suffix != ".j2"]:
        file.unlink()
    return {"base": tmp_path, "templates": "templates"}


def test_copies_of_0_1_0_are_told_of_the_new_defaults(copies_of_0_1_0):
    old = containers(image="rayproject/ray:2.46.0")
    inputs = STORE, ray(), ray("RayJob", "old", head=old, worker=old, rayVersion="2.46.0")
    said = errors(*inputs, **copies_of_0_1_0)
    assert ignored(said) == {
        ("feast/network-policy.yaml.j2", "feast.networkPolicy"),
        ("ray/network-policies.yaml.j2", "ray.operatorNamespace"),
    }
    assert "Copy templates/ray/network-policies.yaml.j2 of this release" in said

    settings = {"feast": {"networkPolicy": True}, "ray": {"operatorNamespace": "ops"}}
    assert "https-proxy" in render(*inputs, **settings, **copies_of_0_1_0).text
    settings["ray"]["https"] = False  # that release's proxy is no native sidecar
    settings["feast"]["renewal"] = "restart"  # and its reloader gets an empty variable
    replaced = render(*inputs, **settings, **copies_of_0_1_0)
    ours = render(*inputs, **settings)
    # An old copy lacks the rules for `calls`. The analysis reports a caller that needs one.
    policy = ours.one("NetworkPolicy", "feast-example")["spec"]
    policy["ingress"] = [rule for rule in policy["ingress"] if "/calls." not in str(rule)]
    assert unrecorded(replaced) == unrecorded(ours)
