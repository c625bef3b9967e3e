import json

import pytest

from podyard import settings


@pytest.fixture
def use_values(monkeypatch):
    """Sets the chart's values for this test."""

    def use(**values):
        monkeypatch.setenv(settings.SETTINGS_VARIABLE, json.dumps(values))
        settings.current.cache_clear()

    use()
    yield use
    settings.current.cache_clear()
