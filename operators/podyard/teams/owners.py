"""Whose a task, a DAG, a Variable or an asset is, as the metadata database has it at this moment."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any
from uuid import UUID

from airflow.utils.session import create_session_async
from sqlalchemy import Row, text

TEAM_OF_DAG = "JOIN dag USING (dag_id) JOIN dag_bundle_team ON dag_bundle_name = dag.bundle_name"

# A retry gives the task instance a new id before the failed try's callbacks have run.
_TASK = f"""
SELECT team_name, working_set IS NULL AS ended FROM task_instance {TEAM_OF_DAG} WHERE id = :id
"""
_DAG = """
SELECT team_name, ARRAY(SELECT name::text FROM dag_tag WHERE dag_id = :dag_id) AS tags
FROM dag LEFT JOIN dag_bundle_team ON dag_bundle_name = bundle_name WHERE dag_id = :dag_id
"""
_STARTED_BY_RUN = f"""
SELECT 1 FROM asset_event JOIN dagrun_asset_event ON event_id = asset_event.id
JOIN dag_run ON dag_run.id = dag_run_id {TEAM_OF_DAG}
WHERE source_dag_id = :dag_id AND source_run_id = :run_id AND team_name = :team LIMIT 1
"""
_PRODUCERS = f"""
SELECT asset.name, team_name, allow_consumer_teams::jsonb AS consumers
FROM asset JOIN task_outlet_asset_reference ON asset_id = asset.id {TEAM_OF_DAG}
WHERE asset.name = :name OR asset.uri = :uri OR asset.id IN (
    SELECT asset_id FROM asset_alias_asset JOIN asset_alias ON asset_alias.id = alias_id WHERE name = :alias
)
"""
_claiming = asyncio.Lock()


async def _rows(statement: str, **parameters: object) -> Sequence[Row[Any]]:
    async with create_session_async() as session:
        return list(await session.execute(text(statement), parameters))


async def _first(statement: str, **parameters: object) -> Row[Any] | None:
    return next(iter(await _rows(statement, **parameters)), None)


async def task(instance: UUID) -> Row[Any] | None:
    return await _first(_TASK, id=instance)


async def dag(dag_id: str) -> Row[Any] | None:
    return await _first(_DAG, dag_id=dag_id)


async def variable(key: str) -> Row[Any] | None:
    return await _first("SELECT team_name FROM variable WHERE key = :key", key=key)


async def producers(name: str | None = None, uri: str | None = None, alias: str | None = None) -> Sequence[Row[Any]]:
    return await _rows(_PRODUCERS, name=name, uri=uri, alias=alias)


async def was_started_by(team: str, dag_id: str, run_id: str) -> bool:
    """Whether an asset event of that run started a run of the team's."""
    return await _first(_STARTED_BY_RUN, team=team, dag_id=dag_id, run_id=run_id) is not None


@asynccontextmanager
async def sole_claim(key: str) -> AsyncIterator[None]:
    """Across API servers. Each lets in one at a time, or the waiting calls could take all of its connections."""
    async with _claiming, create_session_async() as session:
        await session.execute(text("SET LOCAL lock_timeout = '20s'"))
        await session.execute(text("SELECT pg_advisory_xact_lock(hashtext('variable'), hashtext(:key))"), {"key": key})
        yield
