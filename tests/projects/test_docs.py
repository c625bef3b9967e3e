import shlex

import yaml
from typer.testing import CliRunner

from podyard.cli import build_app
from podyard.settings import Settings
from tests.projects.trees import snippet, write_files


def test_the_values_are_valid():
    assert Settings.model_validate(yaml.safe_load(snippet("yaml"))).dags.git.credentials_secret == "dags-git"


def test_the_command_builds(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"dags/data_engineering/shop/Dockerfile": snippet("dockerfile")}))
    result = CliRunner().invoke(build_app(), shlex.split(snippet("sh"))[1:])
    assert (result.exit_code, "data_engineering-shop:pr-7" in result.stdout) == (0, True)
