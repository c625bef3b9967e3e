"""Replaces Airflow's last secrets back end in a task, which reads the database's Variables through the API server.

Airflow's version reports a failing API server as "not found", so a task would get a Variable's default. If the custom
back end, `PodyardBackend`, read them instead, `Variable.set` would warn that its value hides the database's.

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
