from pathlib import Path

import pytest

CLUSTER_TESTS = Path(__file__).parent / "cluster"

collect_ignore = ["cluster/dags"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(CLUSTER_TESTS):
            item.add_marker(pytest.mark.cluster)
