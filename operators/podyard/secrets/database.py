"""Airflow's database, asked through the task's supervisor.

Airflow's own back end for this takes a failing API server for "not found", and so hands a task its default.
"""

from typing import Any

from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.comms import ErrorResponse, GetConnection, GetVariable

from podyard.secrets.errors import SecretDenied, StoreUnreachable
from podyard.secrets.layout import Kind


def is_reachable() -> bool:
    """False outside a task."""
    return getattr(task_runner, "SUPERVISOR_COMMS", None) is not None


def read(kind: Kind, name: str) -> str | None:
    reply: Any
    try:
        request = GetConnection(conn_id=name) if kind == "connection" else GetVariable(key=name)
        reply = task_runner.SUPERVISOR_COMMS.send(request)
    except AirflowRuntimeError as error:
        reply = error.error
    if not isinstance(reply, ErrorResponse):
        text = reply.value if kind == "variable" else reply.model_dump_json(by_alias=True, exclude={"type", "conn_id"})
        return None if text is None else str(text)
    if reply.error in (ErrorType.CONNECTION_NOT_FOUND, ErrorType.VARIABLE_NOT_FOUND):
        return None
    if reply.error == ErrorType.PERMISSION_DENIED:
        raise SecretDenied("the API server refuses it to this task; it may be another team's")
    raise StoreUnreachable(f"the API server failed: {(reply.detail or {}).get('message', reply.error.value)}")
