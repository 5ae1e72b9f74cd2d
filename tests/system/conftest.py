"""Fixtures that run real programs."""

import subprocess
import sys

import pytest

from tests.system.node.cluster import running_node


@pytest.fixture(scope="package")
def shared_node(tmp_path_factory):
    """The one real node of this process. A fixture that outlives a test uses `emptied_after`."""
    with running_node(tmp_path_factory.mktemp("node")) as running:
        yield running


@pytest.fixture(scope="class")
def class_node(shared_node):
    """The real node, for tests of one class that share their pods."""
    with shared_node.emptied_after():
        yield shared_node


@pytest.fixture
def node(shared_node):
    """The real node. The namespaces that a test makes are deleted after it."""
    with shared_node.emptied_after():
        yield shared_node


@pytest.fixture(scope="session")
def package_index(tmp_path_factory):
    probe = [sys.executable, "-m", "pip", "download", "--retries=1", "--no-deps", "setuptools"]
    if subprocess.run(probe, cwd=tmp_path_factory.mktemp("pip"), capture_output=True).returncode:
        pytest.skip("needs a package index that pip can reach")
