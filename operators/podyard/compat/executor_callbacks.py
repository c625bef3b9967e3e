"""Runs a function in a pod of a team, as Airflow does for a missed deadline.

Relies on the `Callback` model. The scheduler sends a pending executor callback to the executor of its DAG's team, and
needs `dag_id` and `dag_run_id` in its data. The task API takes the callback's team from `bundle_name`. Airflow has no
public way to queue a callback without a deadline.
"""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from airflow.models import DagRun
from airflow.models.callback import Callback
from airflow.sdk.definitions.callback import SyncCallback
from airflow.utils.state import CallbackState
from sqlalchemy import select
from sqlalchemy.orm import Session


def queue_once(
    session: Session,
    callback_id: UUID,
    function: Callable[..., None],
    arguments: dict[str, Any],
    *,
    dag_id: str,
    run_id: str,
) -> None:
    """Does nothing if a callback with this id exists, or if the run has been deleted."""
    run = session.scalar(select(DagRun).where(DagRun.dag_id == dag_id, DagRun.run_id == run_id))
    if run is None or session.get(Callback, callback_id):
        return
    callback = Callback.create_from_sdk_def(SyncCallback(function, arguments), dag_id=dag_id, dag_run_id=str(run.id))
    callback.id, callback.state, callback.bundle_name = callback_id, CallbackState.PENDING, run.dag_model.bundle_name
    session.add(callback)
