"""Requests from a task's process to its supervisor, which passes them to the API server.

Relies on `task_runner.SUPERVISOR_COMMS` and two of its messages. `Variable.get` and `Connection.get` report a failing
API server as "not found".
"""

from typing import Any

from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.comms import ErrorResponse, GetConnection, GetVariable


def has_supervisor() -> bool:
    return getattr(task_runner, "SUPERVISOR_COMMS", None) is not None


def get_variable(key: str) -> str | None:
    """Returns None if there is no such Variable. Raises PermissionError or ConnectionError if the request fails."""
    reply = _get(GetVariable(key=key))
    return None if reply is None or reply.value is None else str(reply.value)


def get_connection_json(conn_id: str) -> str | None:
    """Returns None and raises as `get_variable` does."""
    reply = _get(GetConnection(conn_id=conn_id))
    return None if reply is None else str(reply.model_dump_json(by_alias=True, exclude={"type", "conn_id"}))


def _get(request: GetConnection | GetVariable) -> Any:
    reply: Any
    try:
        reply = task_runner.SUPERVISOR_COMMS.send(request)
    except AirflowRuntimeError as error:
        reply = error.error
    if not isinstance(reply, ErrorResponse):
        return reply
    if reply.error in (ErrorType.CONNECTION_NOT_FOUND, ErrorType.VARIABLE_NOT_FOUND):
        return None
    message = (reply.detail or {}).get("message", reply.error.value)
    raise PermissionError(message) if reply.error == ErrorType.PERMISSION_DENIED else ConnectionError(message)
