"""Sends each ended try from Airflow's database to the hub, and queues alerts for tries that sent none themselves.

Only the database has a try's queue time, and the tries that were killed or never started. This runs in each API
server. Repeating any step is harmless, so a step that fails is repeated, and delays no other team or try.
"""

import logging
import threading
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import httpx
from airflow.utils.session import create_session
from pydantic import TypeAdapter
from sqlalchemy.orm import Session

from podyard import settings
from podyard.compat import executor_callbacks, ownership, statistics, try_history
from podyard.compat.try_history import Try
from podyard.hub_client import client
from podyard.monitoring import alerts
from podyard.monitoring.records import Record

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 10
LOOKBACK = timedelta(hours=6)
OVERLAP = timedelta(minutes=5)
"""A try's end may reach the database some time after it happened."""
RETRY_GRACE = timedelta(seconds=30)
"""A try that will be retried reports its state before its record, so the reconciler waits for the record."""
BATCH = 200
_KEY = ("dag_id", "task_id", "run_id", "map_index", "try_number")
_RECIPIENTS: TypeAdapter[str | list[str] | None] = TypeAdapter(str | list[str] | None)


def run(stop: threading.Event) -> None:
    reconciler, has_backlog = Reconciler(), False
    while not stop.wait(0 if has_backlog else INTERVAL_SECONDS):
        try:
            has_backlog = reconciler.reconcile()
        except Exception as error:
            has_backlog = False
            log.warning("Ended tries could not be recorded, and will be tried again: %r", error)


def trim_dag_versions(stop: threading.Event) -> None:
    """Tells the hub each minute which DAG versions are needed, so that it can remove others to keep its budgets."""
    while not stop.wait(60):
        try:
            with create_session(scoped=False) as session, client.connect() as hub:
                hub.post("/trim-dag-versions", json=statistics.needed_bundle_versions(session)).raise_for_status()
        except Exception as error:
            log.warning("Old DAG versions could not be removed from the hub: %r", error)


class Reconciler:
    def __init__(self) -> None:
        self._since = datetime.now(UTC) - LOOKBACK
        self._seen: set[uuid.UUID] = set()
        self._pending: dict[str, deque[Try]] = {team.name: deque() for team in settings.current().teams}

    def reconcile(self) -> bool:
        """Handles one batch of each team, and returns whether a team has more that should follow at once.

        Raises only if the database or the hub is unavailable.
        """
        has_backlog = False
        with create_session(scoped=False) as session:
            self._find_new_tries(session)
            for team, pending in self._pending.items():
                batch = [pending.popleft() for _ in range(min(BATCH, len(pending)))]
                failed = batch
                try:
                    failed = _handle(session, team, batch) if batch else []
                except (httpx.ConnectError, httpx.ConnectTimeout):
                    raise
                except httpx.HTTPError as error:
                    log.warning("The records of team %s were not stored, and will be sent again: %r", team, error)
                finally:
                    pending.extend(failed)
                has_backlog |= bool(pending) and not failed
        return has_backlog

    def _find_new_tries(self, session: Session) -> None:
        now = datetime.now(UTC)
        ended = {
            _id_of(each): each
            for each in try_history.ended_since(session, self._since)
            if each.state != "up_for_retry" or each.ended < now - RETRY_GRACE
        }
        new = [each for key, each in ended.items() if key not in self._seen]
        teams = ownership.teams_by_name("dag", session) if new else {}
        for each in new:
            if (team := teams.get(each.dag_id)) in self._pending:
                self._pending[team].append(each)
        self._since, self._seen = now - OVERLAP, set(ended)


def _handle(session: Session, team: str, batch: list[Try]) -> list[Try]:
    """Returns the tries to handle again."""
    failed: list[Try] = []
    records: dict[Try, Record] = {}
    texts: list[str] = []

    @contextmanager
    def isolated(ended: Try) -> Iterator[None]:
        try:
            yield
            session.commit()
        except Exception as error:
            log.warning("A try of %r.%r could not be recorded or alerted: %r", ended.dag_id, ended.task_id, error)
            session.rollback()
            if ended.ended > datetime.now(UTC) - LOOKBACK:
                failed.append(ended)

    for each in batch:
        with isolated(each):
            record = _record(session, each)
            texts.append(record.model_dump_json(exclude_defaults=True))
            records[each] = record
    # Each team gets a connection of its own, because the hub closes one on which a request has failed.
    with client.connect() as hub:
        reported = hub.post(f"/records/{team}/ended", content=f"[{','.join(texts)}]").raise_for_status().json()
    for (each, record), was_reported_by_task in zip(records.items(), reported, strict=True):
        if record.error and not was_reported_by_task:
            with isolated(each):
                _queue_alert(session, team, each, record)
    return failed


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
        emails = _RECIPIENTS.validate_python(try_history.mail_recipients(session, failed))
    except Exception as error:
        # The team's own channels still get the alert.
        log.warning("The mail recipients of %r.%r could not be read: %r", failed.dag_id, failed.task_id, error)
        session.rollback()
        emails = None
    channels, final = settings.current().team(team).alerts, failed.state == "failed"
    if emails or (final and alerts.concerns_the_team(failed.dag_id) and (channels.emails or channels.slack_connection)):
        facts = record.model_dump(mode="json", include={*_KEY, "iteration", "region_id", "error"})
        arguments = facts | {"final": final, "emails": emails}
        executor_callbacks.queue_once(
            session, _id_of(failed), alerts.alert_on_death, arguments, dag_id=failed.dag_id, run_id=failed.run_id
        )
