"""One cluster for all these tests. A controller starts when a test first needs it."""

import pytest

from tests.system.harness import kuberay

from . import cert_manager
from .control_plane import hand_built, running_control_plane


@pytest.fixture(scope="package")
def plane(tmp_path_factory):
    with running_control_plane(tmp_path_factory.mktemp("node")) as running:
        yield running


@pytest.fixture(scope="package")
def with_cert_manager(plane, shared):
    return cert_manager.install(plane, shared / "crds")


@pytest.fixture(scope="package")
def with_kuberay(plane, shared):
    program = hand_built("kuberay-operator")
    for file in (shared / "crds").glob("ray.io_*.yaml"):
        plane.api.install_crds(file)
    return plane.run_controller(
        program,
        "--enable-leader-election=false",
        "--feature-gates=RayCronJob=true",
        namespace="ray-system",
        labels=kuberay.operator_labels(),
    )


@pytest.fixture(scope="package")
def with_feast_operator(plane, shared):
    program = hand_built("feast-operator")
    plane.api.install_crds(shared / "crds/feast-0.66")
    return plane.run_controller(program, namespace="feast-operator-system")


@pytest.fixture
def namespace(plane):
    with plane.namespace() as made:
        yield made


@pytest.fixture
def other_namespace(plane):
    with plane.namespace() as made:
        yield made


@pytest.fixture
def dry_namespace(plane):
    with plane.namespace(dry=True) as made:
        yield made


@pytest.fixture
def no_policies(plane):
    """No policy is enforced, so that only TLS or a token can refuse a caller."""
    with plane.node.network_plugin(None):
        yield
