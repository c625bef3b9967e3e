import json
import os
import tempfile

import pytest

from podyard import settings

# Airflow reads this when it is first imported, which is while tests are collected.
os.environ.setdefault("AIRFLOW_HOME", tempfile.mkdtemp(prefix="podyard-tests-"))


@pytest.fixture
def install(monkeypatch):
    """Sets the chart's values for this test."""

    def use(**values):
        monkeypatch.setenv(settings.SETTINGS_VARIABLE, json.dumps(values))
        settings.current.cache_clear()

    use()
    yield use
    settings.current.cache_clear()
