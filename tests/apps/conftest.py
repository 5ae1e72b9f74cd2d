import pytest

from tests.apps.support import Repository


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path / "repo")
