import pytest

from tests.hosts.support import Sidecar


@pytest.fixture
def sidecar(tmp_path):
    return Sidecar(tmp_path / "pod")


@pytest.fixture
def repo(tmp_path):
    return tmp_path / "repo"
