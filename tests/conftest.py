from pathlib import Path

import pytest

from tests.servers import gcs as gcs_server
from tests.servers import postgres as postgres_server
from tests.servers import s3 as s3_server

CLUSTER_TESTS = [Path(__file__).parent / name for name in ("cluster", "production", "upgrade")]

collect_ignore = ["cluster/dags", "production/dags", "upgrade/dags"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(map(item.path.is_relative_to, CLUSTER_TESTS)):
            item.add_marker(pytest.mark.cluster)


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with s3_server.serve(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session")
def gcs():
    with gcs_server.serve() as server:
        yield server


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with postgres_server.serve(tmp_path_factory.mktemp("postgres")) as server:
        yield server
