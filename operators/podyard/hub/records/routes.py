"""The routes that write and read monitoring records."""

from functools import cache
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query

from podyard import settings
from podyard.hub import storage
from podyard.hub.auth import Caller, only_control_plane
from podyard.hub.records.store import RecordStore
from podyard.hub.request_body import json_body
from podyard.monitoring import MAX_RECORD_BYTES
from podyard.monitoring.records import DriftFinding, Record


@cache
def store() -> RecordStore:
    """Opens the store on first use, so that a damaged file does not stop the routes for logs and DAGs."""
    return RecordStore(storage.root() / "monitoring" / "records.sqlite", settings.current().monitoring.history_days)


async def _require_team(team: str, caller: Caller) -> None:
    caller.require(team)


router = APIRouter(prefix="/records", dependencies=[Depends(_require_team)])


@router.post("/{team}")
def add(team: str, record: Annotated[Record, Depends(json_body(Record, MAX_RECORD_BYTES))]) -> list[DriftFinding]:
    return store().add(team, [record])[0].findings


@router.post("/{team}/ended", dependencies=[Depends(only_control_plane)])
def add_ended(team: str, records: Annotated[list[Record], Depends(json_body(list[Record]))]) -> list[bool]:
    """Returns, for each try, whether the task itself has already sent a record."""
    return [record.from_task for record in store().add(team, records)]


@router.get("/{team}")
def history(team: str, dag: str, task: str, limit: Annotated[int, Query(ge=1, le=200)] = 60) -> list[Record]:
    return store().history(team, dag, task, limit)


@router.get("/{team}/tasks")
def tasks(team: str, dag: str | None = None) -> list[dict[str, Any]]:
    return store().tasks(team, dag)


@router.get("/{team}/totals")
def totals(team: str) -> dict[str, float]:
    return store().totals(team)
