"""Stops the previous version of Airflow before a migration, which its pods would disturb and then fail on.

Running tasks are not stopped. The migration keeps their rows, the new API server accepts their calls, and the new
scheduler adopts their pods. But the API server renews a task's token only in its last two minutes, so a task is sure to
survive only a shorter outage than that. Before a migration that may take longer, the setup Job waits for the tasks.
"""

import time

from podyard import metadata
from podyard.compat import queries
from podyard.install.control_plane import ControlPlane
from podyard.install.database import clear_stamp

MAX_ROWS_FOR_A_SHORT_MIGRATION = 200_000
REPORT_SECONDS = 30


def stop(database: metadata.Connection, control_plane: ControlPlane) -> None:
    # The lock is held by a transaction, so that it also holds through a pooler.
    with metadata.connect() as lock, lock.transaction():
        # A scheduler that cannot get this lock queues no task.
        lock.execute("SELECT pg_advisory_xact_lock(%s)", [queries.SCHEDULER_LOCK])
        if queries.count_task_rows(database) > MAX_ROWS_FOR_A_SHORT_MIGRATION:
            _wait_for_running_tasks(database)
        print("Stopping Airflow's control plane for the migration.", flush=True)
        clear_stamp(database)
        control_plane.stop()


def _wait_for_running_tasks(database: metadata.Connection) -> None:
    report_at = 0.0
    while names := queries.tasks_with_a_heartbeat(database):
        if time.monotonic() > report_at:
            report_at = time.monotonic() + REPORT_SECONDS
            print(
                f"The migration may take longer than a running task can wait, so it starts when {len(names)} tasks "
                f"have finished ({', '.join(names[:5])}). No new task starts until then.",
                flush=True,
            )
        time.sleep(1)
