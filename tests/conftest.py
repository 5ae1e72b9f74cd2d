"""What every test can rely on: a neutral environment, repeatable runs and no silent skips."""

import gc
import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from tests.golden.process import import_everything
from tests.system.harness.apiserver import running_api_server
from tests.system.harness.crds import write_stand_ins
from tests.system.harness.tools import SHARED, search_path

settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")

# These need programs built by hand. They run only if the command line names them.
collect_ignore = ["controllers"]

IN_CI = os.environ.get("CI") == "true"
# By the start of the path. What is not listed takes seconds, and comes last.
SLOWEST_FIRST = (
    "tests/system/test_argocd",
    "tests/system/test_image",
    "tests/system/test_ray",
    "tests/system/test_feast",
    "tests/system/",
    "tests/compatibility/",
    "tests/test_",
    "tests/hosts/",
    "",
)


def pytest_addoption(parser):
    parser.addoption(
        "--update", action="store_true", help="rewrite generated files, such as the golden cases'"
    )


def pytest_collection_modifyitems(config, items):
    for item in items:
        if {"api", "shared"} & set(item.fixturenames):
            item.add_marker("slow")
    if hasattr(config, "workerinput"):
        order_for_workers(items)


def order_for_workers(items):
    """Put slow files first, so that no worker ends alone on one.

    System tests that need no node go before those that do. Once started, a node stays for the
    rest of them, and `tests.support.run` can't fork beside its thread.
    """
    on_the_node = {item.path for item in items if "shared_node" in item.fixturenames}

    def rank(item):
        is_early = item.nodeid.startswith("tests/system/") and item.path not in on_the_node
        return not is_early, [*map(item.nodeid.startswith, SLOWEST_FIRST)].index(True)

    items.sort(key=rank)


def pytest_collection_finish():
    # Hypothesis draws on the constants of imported modules, which must not depend on test order.
    import_everything()
    # What exists now lasts to the end. Searching it for garbage would slow each test and fork.
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on each test's name, and a long value may be a fresh certificate."""
    return argname if isinstance(val, str | bytes) and len(val) > 100 else None


def fail_skips_in_ci(report):
    # CI installs everything, so a skip there means that set-up broke and coverage was lost.
    if IN_CI and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in CI. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_skips_in_ci((yield))


def neutralise(patch, config_home):
    for name in list(os.environ):
        if name.startswith(("TLS_RENDER_", "ARGOCD_")) or name == "KUBE_API_VERSIONS":
            patch.delenv(name)
    patch.setenv("XDG_CONFIG_HOME", str(config_home))


@pytest.fixture(scope="session", autouse=True)
def _session_environment(tmp_path_factory):
    """Covers module and session fixtures, which run before the guard below."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", search_path())
        neutralise(patch, tmp_path_factory.mktemp("config"))
        yield


@pytest.fixture(autouse=True)
def _neutral_environment(tmp_path_factory):
    """Keeps the developer's own seed, and any that another test made, out of this test."""
    with pytest.MonkeyPatch.context() as patch:
        # Not mktemp, which lists all earlier folders to number the next.
        neutralise(patch, tempfile.mkdtemp(prefix="config-", dir=tmp_path_factory.getbasetemp()))
        yield


def in_shared(*names):
    for name in names:
        if not (SHARED / name).is_dir():
            pytest.skip(f"needs {SHARED / name}: see docs/development.md")
    return SHARED


@pytest.fixture(scope="session")
def shared():
    """The folder of upstream CRDs and sample specs, which is kept outside the repository."""
    return in_shared("corpus", "crds")


@pytest.fixture(scope="session")
def shared_cases():
    """Inputs with their right answers. They are not published, so `shared` may lack them."""
    return in_shared("cases") / "cases"


@pytest.fixture(scope="session")
def crds(tmp_path_factory):
    """A folder of CRDs: upstream's, or else stand-ins. To rely on a schema, ask for `shared`."""
    upstream = SHARED / "crds"
    return upstream if upstream.is_dir() else write_stand_ins(tmp_path_factory.mktemp("crds"))


@pytest.fixture(scope="session")
def api(crds, tmp_path_factory):
    """A real kube-apiserver that knows those CRDs. No controller runs."""
    with running_api_server(tmp_path_factory.mktemp("api")) as server:
        server.install_crds(crds)
        yield server
