"""Looks up one try of a task in Airflow's database, for the executors.

Relies on each try having its own `task_instance` row, on `working_set` marking the latest, and on the option
`include_all_attempts`, without which queries skip the others. Airflow tells an executor nothing when a task is cleared,
marked or rescheduled.
"""

from typing import NamedTuple
from uuid import UUID

from airflow.models.taskinstance import TaskInstance
from airflow.utils.session import create_session
from sqlalchemy import select


class TaskTry(NamedTuple):
    state: str | None = None
    """None if the try was deleted, or a later one has replaced it."""
    host: str | None = None


def find_try(task_instance_id: UUID) -> TaskTry:
    query = select(TaskInstance.state, TaskInstance.hostname, TaskInstance.working_set).filter_by(id=task_instance_id)
    with create_session(scoped=False) as session:
        row = session.execute(query.execution_options(include_all_attempts=True)).one_or_none()
    return TaskTry(row.state if row.working_set else None, row.hostname) if row else TaskTry()
