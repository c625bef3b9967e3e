"""Ends the scheduler's idle sleep as soon as a run is queued or a task ends.

Relies on `airflow.jobs.scheduler_job_runner` calling `time.sleep` in one place only, when a loop found no work. Airflow
has a setting for the length of that sleep, but no hook to end it. A shorter sleep is no substitute, because one
scheduler loop costs as much as twenty of these queries.
"""

import time
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from airflow.jobs import scheduler_job_runner
from airflow.models import DagRun, TaskInstance
from airflow.settings import get_engine
from sqlalchemy import Engine, func, select
from sqlalchemy.exc import SQLAlchemyError

POLL_SECONDS = 0.025
POLL_SECONDS_PER_QUERY_SECOND = 20
"""Polls a large, busy or distant database less often."""

_ACTIVE_WORK = select(
    select(func.count()).where(DagRun.state == "queued").scalar_subquery().label("podyard_queued_runs"),
    select(func.count())
    .where(TaskInstance.working_set.is_(True), TaskInstance.state.in_(["queued", "running", "deferred"]))
    .scalar_subquery(),
)


class InterruptibleSleep:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine.execution_options(isolation_level="AUTOCOMMIT")
        # The counts are kept between sleeps, so that a change during a scheduler loop is not missed.
        self._counts: Any = None
        self._woke = time.monotonic()

    def __call__(self, seconds: float) -> None:
        now = time.monotonic()
        # When tasks end all the time, the scheduler still sleeps for as long as its last loop took.
        deadline, earliest = now + seconds, now + min(seconds, now - self._woke)
        # The scheduler's own queries handle an unavailable database.
        with suppress(SQLAlchemyError), self._engine.connect() as database:
            while (began := time.monotonic()) < deadline:
                before, self._counts = self._counts, database.execute(_ACTIVE_WORK).one()
                if self._counts != before:
                    deadline = earliest
                pause = max(POLL_SECONDS, (time.monotonic() - began) * POLL_SECONDS_PER_QUERY_SECOND)
                _sleep_until(min(began + pause, deadline))
        _sleep_until(deadline)
        self._woke = time.monotonic()


def _sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.monotonic()))


def install() -> None:
    vars(scheduler_job_runner)["time"] = SimpleNamespace(**vars(time) | {"sleep": InterruptibleSleep(get_engine())})
