"""Fixtures that run real programs."""

import pytest

from tests.system.harness.cluster import Cluster


@pytest.fixture
def cluster(request):
    """An empty played cluster. Parametrize indirectly with "ipv6" or "dual" to leave IPv4."""
    with Cluster(getattr(request, "param", "ipv4")) as played:
        yield played
