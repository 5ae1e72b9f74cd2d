"""Every released template still works as an override."""

import jinja2
import jinja2.meta
import pytest

from tests.compatibility.support import CONFIGS, assert_kept, load_folder

APIS = "cert-manager.io/v1,monitoring.coreos.com/v1,bitnami.com/v1alpha1"
SPECS = [
    CONFIGS["local"] | {"proxy": CONFIGS["operator"]["proxy"]},
    CONFIGS["openshift"] | {"secrets": "sealed", "sealingCert": "controller.pem"},
    CONFIGS["cert-manager"] | {"ray": {"tokenAuth": False}},
]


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
        reached |= current("build", app, "--out", out).overrides

        assert_kept(old, load_folder(out))
    assert reached == overrides
