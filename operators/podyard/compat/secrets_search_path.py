"""Replaces the last of a task's secrets back ends, which asks the API server.

The stock one reports a failing API server as "not found", so a task would get a Variable's default. The configurable
back end cannot ask in its place, because `Variable.set` warns that any value from that back end hides the database's.

Relies on the list `DEFAULT_SECRETS_SEARCH_PATH_WORKERS`, which has no setting, and on `Variable.set` skipping
subclasses of `ExecutionAPISecretsBackend`.
"""

from airflow.sdk.execution_time.secrets import DEFAULT_SECRETS_SEARCH_PATH_WORKERS
from airflow.sdk.execution_time.secrets.execution_api import ExecutionAPISecretsBackend


class ApiServerBackend(ExecutionAPISecretsBackend):
    """The base class of the replacement, which overrides `get_variable`."""

    # Without this method, Airflow serves coroutines by calling `get_variable` in a thread.
    aget_variable = None  # type: ignore[assignment]


def install(backend: type[ApiServerBackend]) -> None:
    DEFAULT_SECRETS_SEARCH_PATH_WORKERS[-1] = f"{backend.__module__}.{backend.__name__}"
