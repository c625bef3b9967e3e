import pytest

STOCK_LAST_BACKEND = """
from airflow.sdk.execution_time.secrets import DEFAULT_SECRETS_SEARCH_PATH_WORKERS as path
print([name.rpartition(".")[2] for name in path])
"""


def test_the_replaced_back_end_is_the_one_that_asks_the_api_server(run_python):
    assert run_python(STOCK_LAST_BACKEND) == "['EnvironmentVariablesBackend', 'ExecutionAPISecretsBackend']"


@pytest.mark.parametrize("method", ["get", "aget"])
def test_a_failing_api_server_does_not_give_a_variable_its_default(probes, method):
    assert probes.xcoms["search_path"][method] == ["text", "LookupFailed"]


def test_setting_a_variable_of_the_database_gives_no_warning(probes):
    assert probes.variables_set["plain"]["val"] == "new"
    assert "is defined in" not in probes.logs["search_path"]
