"""The API server's view of a task's log.

The stock handler would also ask the task's pod, which needs rights in the teams' namespaces and repeats lines.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

import httpx
from airflow.models.dag import DagModel
from airflow.models.dag_version import DagVersion
from airflow.utils.log.file_task_handler import FileTaskHandler, StructuredLogMessage
from airflow.utils.log.log_stream_accumulator import LogStreamAccumulator
from airflow.utils.session import create_session
from airflow.utils.state import TaskInstanceState
from pydantic import ValidationError
from sqlalchemy import select

from podyard.hub import client

LINES_IN_MEMORY = 5000
LAST_LINES = timedelta(seconds=10)
"""A task reports its end before it sends them."""


class HubTaskHandler(FileTaskHandler):
    def _read(self, ti: Any, try_number: int, metadata: Any = None) -> Any:
        seen = (metadata or {}).get("log_pos", 0)
        growing = ti.try_number == try_number and ti.state in (TaskInstanceState.RUNNING, TaskInstanceState.DEFERRED)
        is_over = ti.end_date and ti.end_date < datetime.now(UTC) - LAST_LINES
        ended = ti.try_number != try_number or bool(is_over and not growing)
        lines = islice(_lines(_team(ti), self._render_filename(ti, try_number), ended=ended), seen, None)
        try:
            with LogStreamAccumulator((_parsed(line) for line in lines), LINES_IN_MEMORY) as log:
                if growing or seen or log.total_lines:
                    return log.stream, {"end_of_log": not growing, "log_pos": seen + log.total_lines}
            problem = "The hub holds no log for this try. If the task has run, the hub was away or full at the time."
        except httpx.HTTPError as error:
            problem = f"The log cannot be read from the hub now: {error!r}"
        return [StructuredLogMessage(event=problem)], {"end_of_log": True, "log_pos": seen}


def _team(ti: Any) -> str:
    """A DAG that moved to another team leaves its earlier logs with the team that wrote them."""
    # Not `ti.dag_version`: a streamed reply is read after the request's own session has closed.
    with create_session(scoped=False) as session:
        bundle = session.scalar(select(DagVersion.bundle_name).where(DagVersion.id == ti.dag_version_id))
        return str(bundle or DagModel.get_team_name(ti.dag_id, session=session))


def _lines(team: str, log_path: str, *, ended: bool) -> Iterator[bytes]:
    with (
        client.connect() as hub,
        hub.stream("GET", f"/logs/{team}", params={"path": log_path, "ended": ended}) as reply,
    ):
        # `iter_lines` would also split at U+2028 and the like, which a JSON line may hold.
        rest = b""
        for chunk in reply.raise_for_status().iter_bytes():
            *whole, rest = (rest + chunk).split(b"\n")
            yield from whole


def _parsed(line: bytes) -> StructuredLogMessage:
    try:
        return StructuredLogMessage.model_validate_json(line)
    except ValidationError:
        return StructuredLogMessage(event=line.decode(errors="replace"))
