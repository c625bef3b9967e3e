from pathlib import Path

import pytest

CLUSTER_TESTS = [Path(__file__).parent / name for name in ("cluster", "production")]

collect_ignore = ["cluster/dags", "production/dags"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(map(item.path.is_relative_to, CLUSTER_TESTS)):
            item.add_marker(pytest.mark.cluster)
