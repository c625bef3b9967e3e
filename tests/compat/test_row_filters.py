"""tests/api_server/ checks each filter through a running API server."""

import inspect

from airflow.assets import manager
from airflow.jobs.job import Job
from airflow.models import Log, TaskInstance
from airflow.models.asset import AssetEvent, AssetModel
from sqlalchemy import func, select

from podyard.compat import row_filters


def count(session, statement):
    return session.scalar(select(func.count()).select_from(statement.subquery()))


def test_a_filter_holds_in_subqueries_and_only_while_it_is_applied(session):
    for row_filter, statement in {
        row_filters.task_instances: select(TaskInstance.id),
        row_filters.asset_references: select(AssetModel.id).where(AssetModel.producing_tasks.any()),
        row_filters.audit_log: select(Log.id).where(Log.team_name == "sales"),
    }.items():
        counts = []
        for teams in ({"sales"}, {"risk"}, set()):
            with row_filters.applied(row_filter, teams):
                counts.append(count(session, statement))
        assert counts == [count(session, statement), 0, 0] != [0, 0, 0]


def test_the_events_of_tasks_and_the_jobs_of_no_team_are_left_to_airflow(session):
    session.add(Job(job_type="SchedulerJob"))
    for row_filter, model in {row_filters.asset_events: AssetEvent, row_filters.jobs: Job}.items():
        every = count(session, select(model.id))
        with row_filters.applied(row_filter, {"risk"}):
            assert count(session, select(model.id)) == every > 0


def test_the_asset_manager_writes_only_the_known_audit_events():
    source = inspect.getsource(manager)
    assert all(f'event="{name}"' in source for name in row_filters._EVENTS_ABOUT_CONSUMERS)
    assert source.count(" Log(") == len(row_filters._EVENTS_ABOUT_CONSUMERS)
