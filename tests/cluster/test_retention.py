"""Checks which rows retention deletes, on Airflow's real schema, in a transaction that is rolled back."""

from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from podyard.compat.queries import remove_old_rows
from podyard.k8s.orphaned_pods import remove_finished
from tools.stack.shell import wait_for

# Long before any real row.
BEFORE = datetime(2001, 1, 1, tzinfo=UTC)
ADD_RUN = """
INSERT INTO dag_run (dag_id, run_id, run_type, state, logical_date, run_after, end_date, log_template_id)
VALUES ('aged', %(id)s, %(kind)s, %(state)s, %(date)s, %(date)s, %(end)s, 1)
"""
KINDS = {"s": "scheduled", "m": "manual", "b": "backfill"}
STATES = {"+": "success", "-": "failed", "~": "running", "!": "success"}


@pytest.fixture
def database(stack):
    with psycopg.connect(stack.metadata_url) as connection, connection.transaction(force_rollback=True):
        yield connection


@pytest.mark.parametrize(
    ("runs", "kept"),
    [
        # A run is its kind, then its state; `!` is an old run that was cleared and ended lately.
        ("s+ s+ s+", "2"),
        ("s+ s+ m+ m+", "1 3"),
        ("s+ s+ s- s-", "1 3"),
        ("s+ s+ s~ s+ s+", "1 2 4"),
        ("s+ s+ m+ s~ m+ s+", "1 2 3 4 5"),
        ("s+ s! s+ s+", "1 3"),
        ("b+ b+ s+", "1 2"),
    ],
)
def test_old_runs_are_deleted_unless_a_schedule_or_an_unfinished_run_needs_them(database, runs, kept):
    for number, (kind, state) in enumerate(runs.split()):
        date = datetime(2000, 1, 1 + number, tzinfo=UTC)
        end = {"~": None, "!": datetime.now(UTC)}.get(state, date)
        row = {"id": str(number), "kind": KINDS[kind], "state": STATES[state], "date": date, "end": end}
        database.execute(ADD_RUN, row)
    remove_old_rows(database, BEFORE)
    left = database.execute("SELECT run_id FROM dag_run WHERE dag_id = 'aged' ORDER BY 1").fetchall()
    assert " ".join(run for (run,) in left) == kept


def test_users_audit_entries_and_an_assets_newest_event_are_kept(database):
    database.execute(
        "INSERT INTO log (dttm, dag_id, event, try_number) "
        "VALUES ('2000-01-01', 'aged', 'running', 1), ('2000-01-01', 'aged', 'clear', NULL)"
    )
    database.execute(
        "INSERT INTO asset_event (asset_id, extra, timestamp) VALUES (-1, '{}', '2000-01-01'), (-1, '{}', '2000-01-02')"
    )
    remove_old_rows(database, BEFORE)
    assert database.execute("SELECT event FROM log WHERE dag_id = 'aged'").fetchall() == [("clear",)]
    assert database.execute("SELECT extract(day FROM timestamp) FROM asset_event WHERE asset_id = -1").fetchall() == [
        (2,)
    ]


def test_a_dag_version_is_deleted_only_once_a_later_one_is_old_too(database):
    [(dag, bundle)] = database.execute("SELECT dag_id, bundle_name FROM dag LIMIT 1")
    for number, made in ((-3, "2000-01-01"), (-2, "2000-06-01"), (-1, "2002-01-01")):
        database.execute(
            "INSERT INTO dag_version (id, version_number, dag_id, bundle_name, created_at, last_updated) "
            "VALUES (gen_random_uuid(), %s, %s, %s, %s, now())",
            [number, dag, bundle, made],
        )
    remove_old_rows(database, BEFORE)
    left = database.execute("SELECT version_number FROM dag_version WHERE version_number < 0 ORDER BY 1")
    assert left.fetchall() == [(-2,), (-1,)]


def test_only_old_finished_task_pods_are_deleted(stack):
    for name, command, labels in (
        ("ended", "true", {"dag_id": "d"}),
        ("busy", "sleep 3600", {"dag_id": "d"}),
        ("foreign", "true", {}),
    ):
        container = {"name": "base", "image": stack.images["loader"], "command": command.split()}
        spec = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "containers": [container]}
        stack.core.create_namespaced_pod(
            "default", {"metadata": {"name": name, "labels": labels | {"aged": ""}}, "spec": spec}
        )
    try:
        ended = {"label_selector": "aged", "field_selector": "status.phase=Succeeded"}
        wait_for(
            "two pods to end", lambda: len(stack.core.list_namespaced_pod("default", **ended).items) == 2, interval=1
        )
        assert remove_finished(stack.core, "default", timedelta(hours=1)) == []
        assert remove_finished(stack.core, "default", timedelta(0)) == ["ended"]
    finally:
        stack.core.delete_collection_namespaced_pod("default", label_selector="aged")
