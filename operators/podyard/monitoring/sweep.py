"""Tells the hub what Airflow's database says of each ended try, and alerts for those that could not speak.

Only the database knows a try's queue time, and of a try that was killed. No listener or callback hears of them all:
there is none for a task stuck in the queue, nor for a process killed under a living supervisor.
It runs in each API server. Repeating any step is harmless, so the database is its only buffer.
"""

import logging
import threading
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.models import DagModel, DagRun, Log, TaskInstance
from airflow.models.callback import Callback
from airflow.models.dagbag import DBDagBag
from airflow.sdk.definitions.callback import SyncCallback
from airflow.utils.session import create_session
from airflow.utils.state import CallbackState
from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from podyard import settings
from podyard.hub import client
from podyard.monitoring import alerts
from podyard.monitoring.records import Record

log = logging.getLogger(__name__)

EVERY_SECONDS = 10
AT_START = timedelta(hours=6)
OVERLAP = timedelta(minutes=5)
"""A try's end may reach the database some time after it happened."""
RETRY_GRACE = timedelta(seconds=30)
"""A try that will be repeated reports its state first and its record then. A final failure does the reverse."""
BATCH = 200
_KEY = ("dag_id", "task_id", "run_id", "map_index", "try_number")
_DEATHS = ("state mismatch", "heartbeat timeout", "stuck in queued tries exceeded")


def run(stop: threading.Event) -> None:
    since = datetime.now(UTC) - AT_START
    done: set[uuid.UUID] = set()
    while not stop.wait(EVERY_SECONDS):
        began = datetime.now(UTC)
        try:
            done, since = sweep(since, done), began - OVERLAP
        except Exception as error:
            log.warning("Ended tries could not be recorded, and will be tried again: %r", error)


def sweep(since: datetime, done: set[uuid.UUID]) -> set[uuid.UUID]:
    with create_session(scoped=False) as session, client.connect() as hub:
        ended = {_id_of(record): record for record in _ended(session, since)}
        new = [record for key, record in ended.items() if key not in done]
        teams = DagModel.get_dag_id_to_team_name_mapping(list({record.dag_id for record in new}), session=session)
        for team in settings.current().teams:
            own = [record for record in new if teams.get(record.dag_id) == team.name]
            for batch in (own[start : start + BATCH] for start in range(0, len(own), BATCH)):
                failures = [record for record in batch if record.state in ("failed", "up_for_retry")]
                for record in failures:
                    record.error = _cause(session, record)
                body = [record.model_dump(exclude_defaults=True) for record in batch]
                spoke = hub.post(f"/records/{team.name}/ended", json=body).raise_for_status().json()
                for record, has_spoken in zip(batch, spoke, strict=True):
                    if record.error and not has_spoken:
                        _queue_alert(session, team.name, record)
                session.commit()
    return set(ended)


def _id_of(record: Record) -> uuid.UUID:
    return uuid.uuid5(uuid.NAMESPACE_OID, repr([getattr(record, name) for name in (*_KEY, "queued")]))


def _ended(session: Session, since: datetime) -> Iterator[Record]:
    facts = (*_KEY, "state", "operator", "custom_operator_name", "queued_dttm", "start_date", "end_date", "working_set")
    rows = session.execute(
        select(*(getattr(TaskInstance, name) for name in facts))
        .join(TaskInstance.dag_run)
        .where(or_(DagRun.end_date.is_(None), DagRun.end_date >= since), TaskInstance.end_date >= since)
        .where(TaskInstance.try_number > 0, TaskInstance.state.in_(["success", "failed", "skipped"]))
        .execution_options(include_all_attempts=True)
    )
    for row in rows:
        state = "up_for_retry" if not row.working_set and row.state == "failed" else row.state
        if state != "up_for_retry" or row.end_date < datetime.now(UTC) - RETRY_GRACE:
            yield _record(row, state)


def _record(row: Any, state: Any) -> Record:
    queued, ended = row.queued_dttm and row.queued_dttm.timestamp(), row.end_date.timestamp()
    started = row.start_date.timestamp() if row.start_date else ended
    return Record(
        **{name: getattr(row, name) for name in _KEY},
        operator=row.custom_operator_name or row.operator or "",
        state=state,
        ended=ended,
        queued=queued,
        # A task that was deferred or rescheduled is queued again after its start.
        queue_seconds=started - queued if queued and queued <= started else None,
        seconds=max(ended - started, 0),
    )


def _cause(session: Session, record: Record) -> str:
    of_this_try = [getattr(Log, name) == getattr(record, name) for name in _KEY]
    said = session.scalar(select(Log.extra).where(*of_this_try, Log.event.in_(_DEATHS)).order_by(Log.id.desc())) or ""
    detail = said.partition("Extra info: ")[2] if said.startswith("Executor ") else said
    detail = detail.removesuffix("Pod failed because of None")[: alerts.MAX_CAUSE]
    return f"{alerts.NO_EXCEPTION} {detail}".strip()


def _task_of(session: Session, run: DagRun, task_id: str) -> Any:
    try:
        dag = DBDagBag().get_dag_for_run(run, session)
    except Exception as error:
        # One DAG that cannot be read must not hold up every team's alerts.
        log.warning("Whom %s.%s mails is unknown: %r", run.dag_id, task_id, error)
        return None
    return dag.task_dict.get(task_id) if dag else None


def _queue_alert(session: Session, team: str, record: Record) -> None:
    """Have the team's executor send it from a pod, as it does for a deadline: only there are the team's secrets."""
    run = session.scalar(select(DagRun).where(DagRun.dag_id == record.dag_id, DagRun.run_id == record.run_id))
    if run is None or session.get(Callback, _id_of(record)):
        return
    task, final = _task_of(session, run, record.task_id), record.state == "failed"
    emails = task.email if task and (task.email_on_failure if final else task.email_on_retry) else None
    channels = settings.current().team(team).alerts
    if emails or (final and alerts.concerns_the_team(record.dag_id) and (channels.emails or channels.slack_connection)):
        facts = record.model_dump(include={*_KEY, "error"}) | {"final": final, "emails": emails}
        callback = Callback.create_from_sdk_def(
            SyncCallback(alerts.alert_on_death, facts), dag_id=record.dag_id, dag_run_id=str(run.id)
        )
        # With the id taken from the try, a second API server cannot queue a second alert.
        callback.id, callback.state, callback.bundle_name = _id_of(record), CallbackState.PENDING, team
        session.add(callback)
