"""The setup Job stops the previous control plane before a migration, and waits for tasks only before a long one."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from podyard import metadata_db
from podyard.admin.install import previous_version
from podyard.compat import queries
from tools.stack.shell import wait_for

# The columns that the setup Job reads before it migrates. The upgrade test runs it on the last release's real schema.
TABLES = """
CREATE TABLE podyard_schema AS SELECT 'the previous version' AS stamp;
CREATE TABLE task_instance (
    dag_id text, task_id text, state text, last_heartbeat_at timestamptz, queued_dttm timestamptz
);
INSERT INTO task_instance VALUES ('sales', 'load', 'running', now());
INSERT INTO task_instance VALUES ('sales', 'lost', 'running', now() - interval '1h')
"""


@pytest.fixture
def database(postgres, monkeypatch):
    monkeypatch.setenv(metadata_db.URL_VARIABLE, postgres.database())
    with metadata_db.connect() as connection:
        connection.execute(TABLES)
        yield connection


def stop(control_plane):
    with metadata_db.connect() as own:
        previous_version.stop(own, control_plane)


def stamps(database):
    return database.execute("SELECT stamp FROM podyard_schema").fetchall()


def scheduler_may_queue(database):
    return database.execute("SELECT pg_try_advisory_xact_lock(%s)", [queries.SCHEDULER_LOCK]).fetchone() == (True,)


def test_before_a_short_migration_it_clears_the_stamp_and_then_stops_the_pods_while_tasks_run(database):
    stamps_at_the_stop = []
    stop(Mock(stop=lambda: stamps_at_the_stop.append(stamps(database))))
    assert stamps_at_the_stop == [[]]


@pytest.fixture
def many_rows(database):
    finished = "INSERT INTO task_instance SELECT 'old', 'old', 'success', now() FROM generate_series(1, %s)"
    database.execute(finished, [previous_version.MAX_ROWS_FOR_A_SHORT_MIGRATION])


def test_a_task_that_was_just_queued_is_waited_for_too(database):
    database.execute("INSERT INTO task_instance VALUES ('sales', 'next', 'queued', NULL, now())")
    assert queries.live_tasks(database) == ["sales.load", "sales.next"]


def test_a_task_that_waits_for_a_held_task_does_not_block_the_upgrade(database, many_rows, monkeypatch, capsys):
    monkeypatch.setattr(previous_version, "FIRST_HOLD_SECONDS", 0.5)
    monkeypatch.setattr(previous_version, "RELEASE_SECONDS", 3)
    control_plane = Mock()
    with ThreadPoolExecutor() as pool:
        stopping = pool.submit(stop, control_plane)
        try:
            wait_for("the Job to hold tasks back", lambda: "held back" in capsys.readouterr().out)
            wait_for("the scheduler to get its lock", lambda: scheduler_may_queue(database))
            assert not control_plane.stop.called
        finally:
            database.execute("UPDATE task_instance SET state = 'success' WHERE task_id = 'load'")
        stopping.result(timeout=60)
    assert control_plane.stop.called


def test_before_a_long_migration_it_holds_new_tasks_back_until_the_running_ones_have_finished(
    database, many_rows, capsys
):
    control_plane = Mock()
    with ThreadPoolExecutor() as pool:
        stopping = pool.submit(stop, control_plane)
        try:
            wait_for(
                "the Job to name the task", lambda: "1 tasks have finished (sales.load)" in capsys.readouterr().out
            )
            assert not scheduler_may_queue(database)
            assert stamps(database) and not control_plane.stop.called
        finally:
            database.execute("UPDATE task_instance SET state = 'success' WHERE task_id = 'load'")
        stopping.result(timeout=60)
    assert control_plane.stop.called and not stamps(database)
    assert scheduler_may_queue(database)
