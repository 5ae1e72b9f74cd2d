"""Fixtures that run real programs."""

import subprocess
import sys

import pytest

from tests.system.harness.cluster import Cluster


@pytest.fixture
def cluster(request):
    """An empty played cluster. Parametrize indirectly with "ipv6" or "dual" to leave IPv4."""
    with Cluster(getattr(request, "param", "ipv4")) as played:
        yield played


@pytest.fixture(scope="session")
def package_index(tmp_path_factory):
    probe = [sys.executable, "-m", "pip", "download", "--retries=1", "--no-deps", "setuptools"]
    if subprocess.run(probe, cwd=tmp_path_factory.mktemp("pip"), capture_output=True).returncode:
        pytest.skip("needs a package index that pip can reach")
