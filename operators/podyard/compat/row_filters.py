"""Hides other teams' rows from the queries of one request, so that counts, order, paging and filters omit them too.

Relies on Airflow's routes reading these models through SQLAlchemy's ORM, on the tables that link assets to DAGs, and on
the names of three audit events. Airflow does not ask the auth manager about such rows.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from airflow.jobs.job import Job
from airflow.models import Log, TaskInstance, asset
from airflow.models.base import Base
from sqlalchemy import ColumnElement, Select, event, func, or_, select, union_all
from sqlalchemy.orm import ORMExecuteState, Session, with_loader_criteria

from podyard.compat.asset_events import SENDERS

RowFilter = Callable[[Collection[str]], dict[Any, ColumnElement[bool]]]
"""Takes the caller's teams, and returns for each model the condition that its visible rows meet."""

_REFERENCES = (asset.TaskOutletAssetReference, asset.TaskInletAssetReference, asset.DagScheduleAssetReference)
# Airflow files these events under the DAG that produced an asset, and names the consuming DAGs in them.
_EVENTS_ABOUT_CONSUMERS = ("missing partition key", "failed to map partition_key", "partition fan-out exceeded")

_options: ContextVar[tuple[Any, ...]] = ContextVar("row_filters", default=())


@event.listens_for(Session, "do_orm_execute")
def _add_options(state: ORMExecuteState) -> None:
    if state.is_select and (options := _options.get()):
        state.statement = state.statement.options(*options)


@contextmanager
def applied(row_filter: RowFilter, teams: Collection[str]) -> Iterator[None]:
    """Filters the queries of the current asyncio task, and of the threads to which it hands work."""
    conditions = row_filter(teams).items()
    token = _options.set(tuple(with_loader_criteria(*each, include_aliases=True) for each in conditions))
    try:
        yield
    finally:
        _options.reset(token)


def _columns(table: str) -> Any:
    """Uses a new alias, so that a subquery is never correlated with the same table in Airflow's query."""
    return Base.metadata.tables[table].alias().c


def _dag_ids(teams: Collection[str]) -> Select[Any]:
    dag, bundle = _columns("dag"), _columns("dag_bundle_team")
    return select(dag.dag_id).where(dag.bundle_name == bundle.dag_bundle_name, bundle.team_name.in_(teams))


def task_instances(teams: Collection[str]) -> dict[Any, ColumnElement[bool]]:
    return {TaskInstance: TaskInstance.dag_id.in_(_dag_ids(teams))}


def asset_references(teams: Collection[str]) -> dict[Any, ColumnElement[bool]]:
    return {model: model.dag_id.in_(_dag_ids(teams)) for model in _REFERENCES}


def asset_events(teams: Collection[str]) -> dict[Any, ColumnElement[bool]]:
    """Keeps the events that the teams sent or received. Airflow itself filters a task's events by their DAG's id."""
    own, events = _dag_ids(teams), asset.AssetEvent
    consumed, run = _columns("dagrun_asset_event"), _columns("dag_run")
    queued, partitioned = _columns("asset_dag_run_queue"), _columns("partitioned_asset_key_log")
    delivered = union_all(
        select(consumed.event_id).where(consumed.dag_run_id == run.id, run.dag_id.in_(own)),
        select(queued.asset_event_id).where(queued.target_dag_id.in_(own)),
        select(partitioned.asset_event_id).where(partitioned.target_dag_id.in_(own)),
    )
    watcher, trigger = _columns("asset_watcher"), _columns("trigger")
    watched = select(watcher.asset_id).where(watcher.trigger_id == trigger.id, trigger.team_name.in_(teams))
    senders = select(SENDERS.c.teams.overlap(sorted(teams))).where(SENDERS.c.event_id == events.id).scalar_subquery()
    is_own = func.coalesce(senders, events.source_dag_id.is_not(None) | events.asset_id.in_(watched))
    return {events: or_(is_own, events.id.in_(delivered))}


def audit_log(teams: Collection[str]) -> dict[Any, ColumnElement[bool]]:
    """The log outlives a deleted DAG, whose id another team may then use. Rows from before Airflow 3.4 name no team."""
    dag = _columns("dag")
    is_named = func.strpos(Log.extra, func.concat("'", dag.dag_id, "'")) > 0
    names_other_dag = select(dag.dag_id).where(is_named, dag.dag_id.not_in(_dag_ids(teams))).exists()
    is_own = or_(Log.team_name.is_(None), Log.team_name.in_(teams))
    return {Log: is_own & or_(Log.event.not_in(_EVENTS_ABOUT_CONSUMERS), ~names_other_dag)}


def jobs(teams: Collection[str]) -> dict[Any, ColumnElement[bool]]:
    served = _columns("job_team")
    of_others = select(served.job_id).group_by(served.job_id).having(func.bool_and(served.team_name.not_in(teams)))
    return {Job: Job.id.not_in(of_others)}
