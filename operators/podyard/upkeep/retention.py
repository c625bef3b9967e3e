"""Removes what is old and that nothing needs.

`airflow db clean` goes by age alone: it takes runs that are still going, and the tasks of the last run, which
`depends_on_past` looks at.
"""

from datetime import datetime

from podyard import metadata
from podyard.upkeep import hub

BATCH = 200

# The next schedule follows from the newest scheduled run, `prev_*_success` from the newest successful one, and
# `depends_on_past` looks at the run before, of any kind or of a scheduled one.
_OLD_RUNS = """
SELECT id FROM (
    SELECT id, state, end_date,
        row_number() OVER (PARTITION BY dag_id, run_type, state, logical_date IS NULL ORDER BY place DESC) AS age,
        lead(state) OVER (PARTITION BY dag_id, logical_date IS NULL ORDER BY place) AS next,
        lead(state) OVER (PARTITION BY dag_id, run_type = 'manual', logical_date IS NULL ORDER BY place) AS next_alike
    FROM (SELECT *, coalesce(logical_date, run_after) AS place FROM dag_run) AS placed
) AS runs
WHERE end_date < %(before)s AND age > 1
    AND ARRAY[state, coalesce(next, state), coalesce(next_alike, state)]::text[] <@ ARRAY['success', 'failed']
"""
# Asked again, as someone may have cleared the run meanwhile. Its tasks, XComs and notes go with it.
_REMOVE_RUNS = (
    "DELETE FROM dag_run WHERE id = ANY(%(ids)s) AND end_date < %(before)s AND state IN ('success', 'failed')"
)
_LEFTOVERS = {
    "dag_version": """created_at < %(before)s
        AND EXISTS (SELECT FROM dag_version v WHERE v.dag_id = old.dag_id AND v.version_number > old.version_number
            AND v.created_at < %(before)s)
        AND NOT EXISTS (SELECT FROM dag_run WHERE created_dag_version_id = old.id)
        AND NOT EXISTS (SELECT FROM task_instance WHERE dag_version_id = old.id)""",
    "asset_event": """timestamp < %(before)s AND partition_key IS NULL
        AND EXISTS (SELECT FROM asset_event e WHERE e.asset_id = old.asset_id AND e.timestamp > old.timestamp)
        AND NOT EXISTS (SELECT FROM asset_dag_run_queue WHERE asset_id = old.asset_id)
        AND NOT EXISTS (SELECT FROM dagrun_asset_event WHERE event_id = old.id)""",
    # Only the changes of a try's state. What people did stays.
    "log": """dttm < %(before)s AND try_number IS NOT NULL
        AND NOT EXISTS (SELECT FROM dag_run r WHERE r.dag_id = old.dag_id AND r.run_id = old.run_id)""",
    "job": """latest_heartbeat < %(before)s AND NOT EXISTS (
        SELECT FROM task_instance WHERE queued_by_job_id = old.id AND state IN ('queued', 'running', 'restarting'))""",
    "callback": """created_at < %(before)s AND state IN ('success', 'failed')
        AND NOT EXISTS (SELECT FROM deadline WHERE callback_id = old.id)""",
    "session": "expiry < %(before)s",
    "revoked_token": "exp < %(before)s",
}
_VERSIONS_IN_USE = """
SELECT bundle_version FROM dag_run UNION SELECT bundle_version FROM dag UNION SELECT bundle_version FROM dag_version
"""


def remove_old_rows(database: metadata.Connection, before: datetime) -> dict[str, int]:
    ids = [run for (run,) in database.execute(_OLD_RUNS, {"before": before})]
    # In batches, so that no scheduler waits long for a row.
    batches = ({"ids": ids[start : start + BATCH], "before": before} for start in range(0, len(ids), BATCH))
    removed = {"dag_run": sum(database.execute(_REMOVE_RUNS, batch).rowcount for batch in batches)}
    for table, condition in _LEFTOVERS.items():
        removed[table] = database.execute(f"DELETE FROM {table} AS old WHERE {condition}", {"before": before}).rowcount
    return removed


def remove_old_files(database: metadata.Connection, before: datetime) -> dict[str, int]:
    """Logs and DAG archives, but those of the runs that are left."""
    old_runs = "SELECT dag_id, run_id FROM dag_run WHERE least(created_at, queued_at, start_date, run_after) < %s"
    kept = {
        "kept_runs": database.execute(old_runs, [before]).fetchall(),
        "kept_versions": [version for (version,) in database.execute(_VERSIONS_IN_USE) if version],
    }
    return dict(hub.ask("POST", "/upkeep/remove-old", json=kept | {"before": before.timestamp()}).json())
