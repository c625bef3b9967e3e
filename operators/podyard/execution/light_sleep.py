"""Ends the scheduler's idle sleep as soon as a run is queued or a task ends.

One of its loops costs as much as twenty of these looks at the database.
"""

import time
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from sqlalchemy import Engine, text
from sqlalchemy.exc import SQLAlchemyError

PAUSE_SECONDS = 0.025
PAUSE_PER_SECOND_OF_LOOKING = 20
"""So that a large, busy or distant database is asked less often."""

_WORK_IN_HAND = text(
    "SELECT (SELECT count(*) FROM dag_run WHERE state = 'queued'),"
    " (SELECT count(*) FROM task_instance WHERE state IN ('queued', 'running', 'deferred'))"
)


class LightSleep:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine.execution_options(isolation_level="AUTOCOMMIT")
        # Kept from one sleep to the next, so that what changes during a loop is not missed.
        self._seen: Any = None
        self._woke = time.monotonic()

    def __call__(self, seconds: float) -> None:
        now = time.monotonic()
        # When tasks end all the time, the scheduler still rests for as long as it has worked.
        deadline, rested = now + seconds, now + min(seconds, now - self._woke)
        # Its own queries deal with a database that is away.
        with suppress(SQLAlchemyError), self._engine.connect() as database:
            while (began := time.monotonic()) < deadline:
                before, self._seen = self._seen, database.execute(_WORK_IN_HAND).one()
                if self._seen != before:
                    deadline = rested
                pause = max(PAUSE_SECONDS, (time.monotonic() - began) * PAUSE_PER_SECOND_OF_LOOKING)
                _sleep_until(min(began + pause, deadline))
        _sleep_until(deadline)
        self._woke = time.monotonic()


def _sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.monotonic()))


def install() -> None:
    """Airflow has no setting for it. That module sleeps in no other place."""
    from airflow.jobs import scheduler_job_runner
    from airflow.settings import get_engine

    vars(scheduler_job_runner)["time"] = SimpleNamespace(**vars(time) | {"sleep": LightSleep(get_engine())})
