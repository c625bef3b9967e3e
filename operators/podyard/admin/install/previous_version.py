"""Stops the previous control plane before a migration, because its pods cannot use the new schema.

Running tasks are not stopped. The migration keeps their rows, the new API server accepts their calls, and the new
scheduler adopts their pods. But the API server renews a task's token only in its last two minutes, so a task is sure to
survive only a shorter outage than that. Before a migration that may take longer, the setup Job waits for the tasks.
"""

import time
from itertools import count

from podyard import metadata_db
from podyard.admin.install.control_plane import ControlPlane
from podyard.admin.install.database import clear_stamp
from podyard.compat import queries

MAX_ROWS_FOR_A_SHORT_MIGRATION = 200_000
REPORT_SECONDS = 30
FIRST_HOLD_SECONDS = 600
RELEASE_SECONDS = 10


def stop(database: metadata_db.Connection, control_plane: ControlPlane) -> None:
    is_long = queries.count_task_rows(database) > MAX_ROWS_FOR_A_SHORT_MIGRATION
    for attempt in count():
        # The lock is held by a transaction, so that it also holds through a pooler.
        with metadata_db.connect() as lock, lock.transaction():
            # A scheduler that cannot get this lock queues no task.
            lock.execute("SELECT pg_advisory_xact_lock(%s)", [queries.SCHEDULER_LOCK])
            if not is_long or _tasks_finish_within(FIRST_HOLD_SECONDS * 2**attempt, database):
                print("Stopping Airflow's control plane for the migration.", flush=True)
                clear_stamp(database)
                control_plane.stop()
                return
        # Each attempt holds new tasks back twice as long as the last, so that long tasks can finish too.
        print("New tasks may start for a moment, because a running task may be waiting for one.", flush=True)
        time.sleep(RELEASE_SECONDS)


def _tasks_finish_within(seconds: float, database: metadata_db.Connection) -> bool:
    report_at, deadline = 0.0, time.monotonic() + seconds
    while names := queries.live_tasks(database):
        if time.monotonic() > deadline:
            return False
        if time.monotonic() > report_at:
            report_at = time.monotonic() + REPORT_SECONDS
            print(
                f"The migration may take longer than a running task can wait, so it starts when {len(names)} tasks "
                f"have finished ({', '.join(names[:5])}). New tasks are held back.",
                flush=True,
            )
        time.sleep(1)
    return True
