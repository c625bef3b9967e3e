import pytest

from tests.cluster.conftest import browser, page  # noqa: F401
from tools.stack import cluster as clusters


@pytest.fixture(scope="session")
def cluster():
    return clusters.chosen()
