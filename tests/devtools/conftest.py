import pytest
from typer.testing import CliRunner

from podyard.cli import build_app


@pytest.fixture
def in_process(tmp_path, monkeypatch):
    """Runs a `podyard` command that starts no Airflow, in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(build_app(), arguments, env={"NO_COLOR": "1", "COLUMNS": "200"})
