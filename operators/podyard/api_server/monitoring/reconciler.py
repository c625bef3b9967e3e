"""Sends each ended try from Airflow's database to the hub, and queues alerts for tries that sent none themselves.

Only the database has a try's queue time, and the tries that were killed or never started. This runs in each API
server. Repeating any step is harmless, so the database is its only buffer.
"""

import logging
import threading
import uuid
from datetime import UTC, datetime, timedelta

from airflow.utils.session import create_session
from sqlalchemy.orm import Session

from podyard import settings
from podyard.compat import executor_callbacks, ownership, try_history
from podyard.compat.try_history import Try
from podyard.hub_client import client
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
    """Handles the tries that are not in `done`, and returns the ids of all that have been handled."""
    with create_session(scoped=False) as session, client.connect() as hub:
        settled = datetime.now(UTC) - RETRY_GRACE
        ended = [
            each
            for each in try_history.ended_since(session, since)
            if each.state != "up_for_retry" or each.ended < settled
        ]
        new = [each for each in ended if _id_of(each) not in done]
        teams = ownership.teams_by_name("dag", session) if new else {}
        for team in settings.current().teams:
            own = [each for each in new if teams.get(each.dag_id) == team.name]
            for batch in (own[start : start + BATCH] for start in range(0, len(own), BATCH)):
                records = [_record(session, each) for each in batch]
                body = [record.model_dump(mode="json", exclude_defaults=True) for record in records]
                reported = hub.post(f"/records/{team.name}/ended", json=body).raise_for_status().json()
                for each, record, was_reported_by_task in zip(batch, records, reported, strict=True):
                    if record.error and not was_reported_by_task:
                        _queue_alert(session, team.name, each, record)
                session.commit()
    return set(map(_id_of, ended))


def _id_of(ended: Try) -> uuid.UUID:
    """Also the id of the try's alert. Other API servers and release 0.1.0 derive the same id, so it is sent once."""
    parts = [*(getattr(ended, name) for name in _KEY), ended.queued and ended.queued.timestamp()]
    in_loop = [ended.iteration, str(ended.region_id)] if ended.iteration else []
    return uuid.uuid5(uuid.NAMESPACE_OID, repr(parts + in_loop))


def _record(session: Session, ended: Try) -> Record:
    queued, end = ended.queued and ended.queued.timestamp(), ended.ended.timestamp()
    started = ended.started.timestamp() if ended.started else end
    error = ""
    if ended.state in ("failed", "up_for_retry"):
        error = f"{alerts.NO_EXCEPTION} {try_history.failure_reason(session, ended.id)[: alerts.MAX_CAUSE]}".strip()
    return Record(
        **{name: getattr(ended, name) for name in _KEY},
        iteration=ended.iteration,
        region_id=ended.region_id if ended.iteration else None,
        operator=ended.operator,
        state=ended.state,
        ended=end,
        queued=queued,
        # A task that was deferred or rescheduled is queued again after its start.
        queue_seconds=started - queued if queued and queued <= started else None,
        seconds=max(end - started, 0),
        error=error,
    )


def _queue_alert(session: Session, team: str, failed: Try, record: Record) -> None:
    """The alert is sent from a pod of the team, because only that pod can read the team's secrets."""
    try:
        emails = try_history.mail_recipients(session, failed)
    except Exception as error:
        # One DAG that cannot be read must not block the alerts of all teams.
        log.warning("The mail recipients of %s.%s could not be read: %r", failed.dag_id, failed.task_id, error)
        emails = None
    channels, final = settings.current().team(team).alerts, failed.state == "failed"
    if emails or (final and alerts.concerns_the_team(failed.dag_id) and (channels.emails or channels.slack_connection)):
        facts = record.model_dump(mode="json", include={*_KEY, "iteration", "region_id", "error"})
        arguments = facts | {"final": final, "emails": emails}
        executor_callbacks.queue_once(
            session, _id_of(failed), alerts.alert_on_death, arguments, dag_id=failed.dag_id, run_id=failed.run_id
        )
