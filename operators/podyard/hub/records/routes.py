"""The hub's side of monitoring."""

from functools import cache
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query

from podyard import settings
from podyard.hub import storage
from podyard.hub.auth import Caller, only_control_plane
from podyard.hub.records.store import Store
from podyard.hub.request_body import json_body
from podyard.monitoring import MAX_RECORD_BYTES
from podyard.monitoring.records import Finding, Record

router = APIRouter(prefix="/records")


@cache
def store() -> Store:
    """Opened at first use, so that a damaged file stops neither logs nor DAGs."""
    return Store(storage.root() / "monitoring" / "records.sqlite", settings.current().monitoring.history_days)


async def _team(team: str, caller: Caller) -> str:
    caller.require(team)
    return team


Team = Annotated[str, Depends(_team)]


@router.post("/{team}")
def add(team: Team, record: Annotated[Record, Depends(json_body(Record, MAX_RECORD_BYTES))]) -> list[Finding]:
    return store().add(team, [record])[0].findings


@router.post("/{team}/ended", dependencies=[Depends(only_control_plane)])
def add_ended(team: Team, records: Annotated[list[Record], Depends(json_body(list[Record]))]) -> list[bool]:
    """Gives, for each try, whether its task has told of it."""
    return [record.from_task for record in store().add(team, records)]


@router.get("/{team}")
def history(team: Team, dag: str, task: str, limit: Annotated[int, Query(ge=1, le=200)] = 60) -> list[Record]:
    return store().history(team, dag, task, limit)


@router.get("/{team}/tasks")
def tasks(team: Team, dag: str | None = None) -> list[dict[str, Any]]:
    return store().tasks(team, dag)


@router.get("/{team}/totals")
def totals(team: Team) -> dict[str, float]:
    return store().totals(team)
